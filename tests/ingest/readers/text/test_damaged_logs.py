"""A damaged log may give less information than the complete log, but never different information."""

import io
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rungraph_ingest.readers.lines import keyword_scan
from rungraph_ingest.readers.text.api import parse_log
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import graph
from rungraph_ingest.redaction.credentials import CREDENTIAL_PATTERNS
from rungraph_schema.errors import LimitExceeded
from tests.fuzz.invariants import check_invariants
from tests.ingest.readers.text.support import (
    WRAPPERS,
    build_modern_log,
    parse_recorded_run,
    parse_runs,
    parse_single_run,
    read_recorded_log,
)

NAMES = st.sampled_from(
    [
        "tf1.11.4-secrets",
        "lattice/tf1.14.9-plan",
        "lattice/tf1.5.7-apply",
        "tf1.15.5-features-change-apply-debug",
        "tf0.13.7-features-fail-logpath",
        "tf0.11.14-features-plan-debug",
    ]
)
WRAPPED = st.sampled_from([bytes, *WRAPPERS.values()])


def assert_shape_is_subset(run, complete):
    for part in ("nodes", "references", "attachments"):
        known = set(getattr(complete.shape, part))
        assert set(getattr(run.shape, part)) <= known
    assert b"CANARY" not in run.model_dump_json().encode()


@settings(max_examples=100)
@given(NAMES, WRAPPED, st.randoms(use_true_random=True), st.booleans())
def test_truncated_log_gives_subset_of_complete_run(name, wrap, random, loses_head):
    log, complete = wrap(read_recorded_log(name)), parse_recorded_run(name)
    start, end = sorted(random.randrange(len(log)) for _ in range(2))
    for run in parse_runs(log[start * loses_head : end]):
        assert_shape_is_subset(run, complete)
        # The console's plan, with no surrounding lines, is parsed as a separate plan run.
        assert run.outcome in ("unknown", complete.outcome) or (run.command, run.graph) == ("plan", "none")
        if run.graph == "complete":
            assert run.shape == complete.shape
        if run.changes_known:
            assert {change.address for change in run.changes} == {change.address for change in complete.changes}


@settings(max_examples=60)
@given(NAMES, st.randoms(use_true_random=True))
def test_corrupted_graph_lines_give_subset_of_complete_shape(name, random):
    """Truncate graph lines at the end or the start, or join them with the next message."""
    lines = read_recorded_log(name).splitlines(keepends=True)
    graph_line_indexes = [
        number for number, line in enumerate(lines) if b" references: " in line or b" provider" in line
    ]
    for number in random.sample(graph_line_indexes, 8):
        line = lines[number]
        cut = random.randrange(len(line))
        lines[number] = random.choice([line[:cut] + b"\n", line[cut:], line[:cut]])
    for run in parse_runs(b"".join(lines)):
        assert_shape_is_subset(run, parse_recorded_run(name))


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (b".DiffTransformer", b"DiffTransformer complete"),
        (b"DiffTransformer starting", b"found Read change"),
        (b"found Read change", b"DiffTransformer complete"),
        (b"found Forget change", b"found Forget change"),
    ],
)
def test_gap_in_saved_plan_change_list_leaves_changes_unknown(first, last):
    name = "tf1.15.5-features-change-savedplan-trace"
    log = read_recorded_log(name)
    start, end = log.rindex(b"\n", 0, log.index(first)), log.index(b"\n", log.index(last))
    assert start < end
    assert parse_recorded_run(name).changes_known
    assert not parse_single_run(log[:start] + log[end:]).changes_known


def test_provider_truncated_before_alias_is_ignored():
    name = "tf1.9.8-features-apply-debug"
    corrupted = re.sub(rb"(\) needs provider\S+\])\.west", rb"\1", read_recorded_log(name), count=1)
    assert corrupted != read_recorded_log(name)
    assert parse_single_run(corrupted).shape == parse_recorded_run(name).shape


@settings(max_examples=100)
@given(st.randoms(use_true_random=True), st.binary(max_size=8))
def test_arbitrary_bytes_give_valid_redacted_runs(random, garbage):
    lines = read_recorded_log("tf1.11.4-secrets").splitlines(keepends=True)
    log = b"".join(random.sample(lines[:20] + lines[-120:], 80))
    position = random.randrange(len(log))
    check_invariants(log[:position] + garbage + log[position:])


def test_read_error_is_raised_after_earlier_runs():
    class TruncatedStream(io.BytesIO):
        def read(self, size):
            if data := super().read(size):
                return data
            raise EOFError("truncated stream")

    runs = parse_log(TruncatedStream(read_recorded_log("tf1.11.4-secrets")[:100_000]), "test.log")
    assert next(runs).id == parse_recorded_run("tf1.11.4-secrets").id
    with pytest.raises(EOFError, match="truncated stream"):
        next(runs)


def test_oversized_line_is_rejected_after_finished_runs():
    runs = parse_log(
        io.BytesIO(build_modern_log("").encode() * 2 + b"x" * (keyword_scan.MAX_LINE_BYTES + 1)), "test.log"
    )
    assert next(runs).command == "apply"
    with pytest.raises(LimitExceeded, match="longer than 16 MiB"):
        next(runs)


def test_node_count_above_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(graph, "MAX_NODES", 10)
    with pytest.raises(LimitExceeded, match="more than 10 nodes"):
        parse_single_run(read_recorded_log("lattice/tf1.5.7-plan"))


LINE_STARTS = [
    "",
    '[DEBUG] ReferenceTransformer: "a.b" references: [',
    '[ERROR] vertex "a.b" error: ',
    '[INFO] CLI args: []string{"terraform", "-var", "a=[',
    "[ERROR] root: eval: *terraform.EvalDiff, err: ",
    "Error: x\non main.tf line 1\n\n",
]
FILLERS = ['"', '\\"', 'a["', " (", " ", "module.a.", "a", "\x1b]", "://a:", "provider[", "eyJ-", "token ", "-"]


@pytest.mark.parametrize("line_start", LINE_STARTS)
def test_long_lines_take_linear_time(line_start):
    keywords = [
        " ".join(word for entry in table for word in entry.keywords)
        for table in (messages.ALL_MESSAGES, CREDENTIAL_PATTERNS)
    ]
    for filler in FILLERS + keywords:
        log = build_modern_log(line_start + filler * (60_000 // len(filler)) + " ".join(keywords) + "]")
        start = time.process_time()
        parse_runs(log)
        # A linear pass takes hundredths of a second, and a quadratic one many seconds.
        assert time.process_time() - start < 2, filler[:20]
