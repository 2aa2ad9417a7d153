"""Recorded Terraform and Terragrunt output, compared with the known behavior of the recorded configuration."""

import pytest

from rungraph_schema.enums import FileKind
from tests.ingest.readers.text.console.support import (
    parse_console_runs,
    read_recording,
    summarize_changes,
    summarize_runs,
)

OUTPUT_FORMATS = ["plain", "color", "json"]
BLUE, GREEN = 'app["blue"]', 'app["green one"]'


def parse_recorded_run(name):
    [run] = parse_console_runs(read_recording(name))
    return run


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unchanged", ("plan", "succeeded")),
        ("replace-plan", ("plan", "succeeded", *(f"{name} replace planned" for name in (BLUE, GREEN, "dns")))),
        ("tainted", ("apply", "succeeded", f"{BLUE} replace applied", "dns create applied")),
        ("moved", ("apply", "succeeded", "store move applied", "store update applied")),
        ("targeted", ("apply", "succeeded", "store update applied")),
    ],
)
def test_all_output_formats_give_same_run(output_format, name, expected):
    run = parse_recorded_run(f"{output_format}-{name}")
    assert (run.command, run.outcome, *summarize_changes(run)) == expected
    assert (run.kind, run.changes_known, run.targeted) == (FileKind.CONSOLE, True, name == "targeted")


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_attribute_value_resembling_output_is_ignored(output_format):
    run = parse_recorded_run(f"{output_format}-create")
    assert (run.outcome, len(run.changes), run.changes_known, run.failures) == ("succeeded", 7, True, [])


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_failed_plan_has_unknown_changes(output_format):
    run = parse_recorded_run(f"{output_format}-invalid")
    assert (run.outcome, run.changes_known) == ("failed", False)
    assert {"certificate delete planned", "certificate replace planned"} < set(summarize_changes(run))
    assert [change.action for change in run.changes if change.deposed] == ["delete"]


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_failed_destroy_reports_statuses(output_format):
    run = parse_recorded_run(f"{output_format}-failed-destroy")
    assert (run.command, run.mode, run.outcome) == ("destroy", "destroy", "failed")
    assert {"vault delete failed", "network delete applied"} < set(summarize_changes(run))
    assert run.failures[0].message.endswith("Error running command [redacted]: exit status 1")


def test_saved_plan_apply_without_plan_reports_deletes():
    run = parse_recorded_run("plain-replace-apply")
    assert (run.saved_plan, run.changes_known) == (True, False)
    assert summarize_changes(run) == [f"{BLUE} replace failed", f"{GREEN} replace applied", "dns delete applied"]


def test_apply_is_joined_with_preceding_saved_plan():
    plan, apply = parse_console_runs(
        "$ terraform plan -out next -var 'release=2'\n",
        read_recording("plain-replace-plan"),
        "$ terraform apply next\n",
        read_recording("plain-replace-apply"),
    )
    assert (plan.saved_plan, plan.arguments) == (True, ["plan", "-out", "next", "-var", "release=[redacted]"])
    assert (apply.saved_plan, apply.changes_known) == (True, True)
    dns = apply.changes[-1]
    assert (dns.action, dns.status, dns.forced_by) == ("replace", "unknown", ["triggers_replace"])
    assert [(step.action, step.status, step.seconds) for step in dns.steps] == [("delete", "applied", 0)]


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_reasons_use_plan_json_values(output_format):
    assert [change.reason for change in parse_recorded_run(f"{output_format}-tainted").changes] == [
        "replace_because_tainted",
        None,
    ]


def test_state_commands_give_move_and_forget():
    assert summarize_runs(read_recording("state")) == [
        ("state", "succeeded", 'safe["a b"] move applied'),
        ("state", "succeeded", 'safe["a b"] forget applied'),
    ]


def summarize_units(name):
    runs = parse_console_runs(read_recording(f"terragrunt-{name}"))
    summaries = [
        (
            run.unit or "",
            run.command,
            run.outcome,
            summarize_changes(run),
            [failure.message for failure in run.failures],
            run.shape,
        )
        for run in runs
    ]
    return sorted(summaries, key=lambda summary: summary[:2])


@pytest.mark.parametrize("level", ["off", "debug"])
def test_terragrunt_default_format_with_failing_unit(level):
    applies = [summary for summary in summarize_units(f"pretty-{level}") if summary[1] == "apply"]
    assert [summary[:4] for summary in applies] == [
        ("cache", "apply", "failed", ["cache create applied", "check create failed"]),
        ("network", "apply", "succeeded", ["check create applied", "network create applied"]),
        ("queue", "apply", "succeeded", ["check create applied", "queue create applied"]),
    ]
    assert [len(summary[5].references) for summary in applies] == [level == "debug"] * 3


@pytest.mark.parametrize("level", ["off", "debug", "alone"])
@pytest.mark.parametrize("output_format", ["json", "key-value"])
def test_terragrunt_formats_give_same_runs(output_format, level):
    assert summarize_units(f"{output_format}-{level}") == summarize_units(f"pretty-{level}")


@pytest.mark.parametrize("level", ["off", "debug"])
def test_concurrent_unprefixed_units_have_unknown_outcome(level):
    first, *rest = [
        run for run in parse_console_runs(read_recording(f"terragrunt-bare-{level}")) if run.command == "apply"
    ]
    assert summarize_changes(first) == ["check create applied", "network create applied"]
    assert {(run.outcome, len(run.changes)) for run in rest} == {("unknown", 0)}
