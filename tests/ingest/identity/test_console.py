"""Stored console runs keep their identity, and different runs get different identities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rungraph_ingest.redaction import text as redaction
from tests.ingest.readers.text.console.support import (
    build_apply_output,
    build_boxed_error,
    build_plan_output,
    parse_console_runs,
    read_recording,
)
from tests.ingest.redaction.test_redaction import LEAKS

# As release 0.1.0 stored them.
STORED_IDS = {
    "plain-deposed": ["869f4807c3002c49bd0da80f"],
    "color-moved": ["a07ee19fb33fcda7113b6a4b"],
    "color-targeted": ["fa0a6e6517d5dfd71ae855fb"],
    "json-deposed": ["534e3b02f601ad8c4a4c1088"],
    "json-replace-plan": ["da4884c95eae215e0758b053"],
    "plain-replace-apply": ["af10d325bd6bedae4209d99a"],
    "color-replace-plan": ["20bec0fcc72c624fbbceac7f"],
    "plain-unchanged": ["7196f30e9a7cc1c16a3d389d"],
    "terragrunt-pretty-off": ["35c6c1761c08e9544202d1e4", "ba30c376bf7ad405318f7025", "cc0c924597c9ca840d932ef1"],
}


def is_same_run(first, second):
    pairs = [(first.fingerprints, second.fingerprints), (first.checkpoints, second.checkpoints)]
    return all(a == b for lists in pairs for a, b in zip(*lists, strict=False))


@pytest.mark.parametrize("name", STORED_IDS)
def test_ids_match_stored_ids(name):
    assert sorted(run.id for run in parse_console_runs(read_recording(name))) == STORED_IDS[name]


def test_plan_fingerprints_are_prefix_of_joined_plan_and_apply():
    [joined] = parse_console_runs("plan\n", build_plan_output("a.b"), build_apply_output("a.b"))
    plan, _ = parse_console_runs(
        "+ terraform plan -out p\n", build_plan_output("a.b"), "+ terraform apply p\n", build_apply_output("a.b")
    )
    assert (plan.position, plan.fingerprints) == (joined.position, joined.fingerprints[: len(plan.fingerprints)])


@pytest.mark.parametrize("name", ["plain-deposed", "color-create", "json-tainted"])
def test_truncated_copy_is_same_run(name):
    text = read_recording(name)
    [complete] = parse_console_runs(text)
    assert all(
        is_same_run(run, complete) for size in range(0, len(text), 61) for run in parse_console_runs(text[:size])
    )


def test_identical_applies_of_different_plans_are_different_runs():
    def parse_apply_with_move(target):
        move = f"  # a.b has moved to {target}\n"
        return parse_console_runs(
            build_plan_output().replace("Plan:", f"{move}Plan:"), "Saved the plan to: p\n", build_apply_output()
        )[1]

    assert parse_apply_with_move("a.c").changes[0].address == "a.c"
    assert not is_same_run(parse_apply_with_move("a.c"), parse_apply_with_move("a.d"))


def test_identical_errors_of_different_instances_are_different_runs():
    assert not is_same_run(
        *(parse_console_runs(build_boxed_error("no room", address))[0] for address in ("a.b", "a.c"))
    )


def test_legacy_plans_with_equal_counts_are_different_runs():
    text = "The Terraform execution plan has been generated\n+ a.{}\nPlan: 1 to add, 0 to change, 0 to destroy.\n"
    assert not is_same_run(*(parse_console_runs(text.format(name))[0] for name in "bc"))


@given(st.sampled_from(LEAKS), st.sampled_from([str, str.upper, str.lower, str.swapcase]))
def test_keyword_prefilter_has_no_false_negatives(leak, case):
    text = case(leak)
    assert redaction._may_contain_secret(text) or not any(pattern.search(text) for pattern in redaction._PATTERNS)
