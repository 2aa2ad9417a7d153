"""A run that calls `terraform`, which appends to the same log."""

import pytest

from tests.ingest.readers.text.support import get_statuses, parse_runs, read_recorded_log

OUTER = {"terraform_data.vpc", "terraform_data.subnet"}


@pytest.mark.parametrize("level", ["trace", "debug"])
def test_each_run_keeps_its_own_changes(level):
    runs = parse_runs(read_recorded_log(f"runs/tf1.15.5-nested-{level}"))
    assert [(run.command, set(get_statuses(run))) for run in runs] == [
        ("apply", OUTER),
        ("init", set()),
        ("apply", {"terraform_data.inner"}),
        ("output", set()),
    ]
    assert (runs[0].outcome == "succeeded") is (level == "trace")
    assert (runs[2].directory, runs[2].unit, runs[2].provides) == ("inner", None, [])


def test_nested_apply_without_chdir_gets_nested_unit():
    runs = parse_runs(read_recorded_log("runs/tf1.15.5-nested-trace").replace(b'"-chdir=inner", ', b""))
    assert [run.unit for run in runs] == [None, None, "nested", None]


@pytest.mark.parametrize("level", ["trace", "debug"])
def test_parent_may_resume_directly_after_nested_apply(level):
    lines = read_recorded_log(f"runs/tf1.15.5-nested-{level}").splitlines(keepends=True)
    start = max(number for number, line in enumerate(lines) if b"Terraform version: " in line)
    end = max(number for number, line in enumerate(lines) if b"checking for provisioner" in line)
    outer, _, inner = parse_runs(b"".join(lines[:start] + lines[end + 1 :]))
    assert (set(get_statuses(outer)), set(get_statuses(inner))) == (OUTER, {"terraform_data.inner"})
    assert (outer.outcome == "succeeded") is (level == "trace")


@pytest.mark.parametrize("name", ["runs/tf1.15.5-moved", "runs/tf1.15.5-zero-debug"])
def test_killed_run_is_not_joined_with_its_retry(name):
    log = read_recorded_log(name)
    killed = log[: log.index(b"\n", log.index(b"applying the planned")) + 1]
    first, retry = parse_runs(killed + log)
    assert first == parse_runs(killed)[0]
    assert (get_statuses(retry), retry.outcome, retry.unit) == (
        get_statuses(parse_runs(log)[0]),
        parse_runs(log)[0].outcome,
        None,
    )


def test_parent_keeps_command_when_nested_arguments_arrive_late():
    lines = read_recorded_log("runs/tf1.15.5-nested-trace").splitlines(keepends=True)
    late = next(line for line in lines if b'CLI command args: []string{"output"}' in line)
    lines.remove(late)
    lines.insert(next(number for number, line in enumerate(lines) if b"subnet: applying the planned" in line), late)
    assert [run.command for run in parse_runs(b"".join(lines))] == ["apply", "init", "apply", "output"]
