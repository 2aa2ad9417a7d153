"""One small input for each format in which CI systems save console output. Expected values are model-labelled."""

import io
import json
from itertools import permutations
from pathlib import Path

import pytest

from rungraph_ingest.api import read_runs
from rungraph_ingest.readers.options import ParseOptions

CASES = Path(__file__).parent / "cases"
EXPECTED_BY_CASE = json.loads((CASES / "answers.json").read_text())
PREFIX = b"2026-03-04T09:15:02.1234567Z "


def matches_expected(expected, actual):
    """Compare `actual` with `expected`, ignoring list order and the keys that `expected` lacks."""
    if isinstance(expected, dict):
        return all(matches_expected(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list):
        return len(expected) == len(actual) and any(
            all(map(matches_expected, expected, order, strict=False)) for order in permutations(actual)
        )
    return expected == actual


def parse_to_json(log):
    return [run.model_dump(mode="json") for run in read_runs(io.BytesIO(log), "job.log", ParseOptions())]


@pytest.mark.parametrize("name", EXPECTED_BY_CASE)
def test_case_matches_expected_runs(name):
    assert matches_expected(EXPECTED_BY_CASE[name]["runs"], parse_to_json((CASES / f"{name}.log").read_bytes()))


@pytest.mark.parametrize("name", [name for name in EXPECTED_BY_CASE if name != "powershell-codepage"])
def test_case_with_additional_prefix_matches_expected_runs(name):
    lines = (CASES / f"{name}.log").read_bytes().splitlines()
    assert matches_expected(
        EXPECTED_BY_CASE[name]["runs"], parse_to_json(b"".join(PREFIX + line + b"\r\n" for line in lines))
    )
