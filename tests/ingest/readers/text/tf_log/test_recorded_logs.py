"""Recorded logs, compared with Terraform's own output for the same runs."""

import json
import lzma
import re
from collections import defaultdict

import pytest

from rungraph_ingest.redaction import redact_run
from rungraph_schema.addresses import is_resource
from rungraph_schema.enums import MUTATING_ACTIONS
from rungraph_schema.parse_output import decode_observation, encode_observation, summarize_resources
from tests.ingest.readers.text.support import (
    LOGS,
    compute_dependencies,
    compute_reachable_pairs,
    get_statuses,
    parse_recorded_run,
    parse_runs,
    parse_single_run,
    read_recorded_log,
)

LOGS_WITH_TRUTH = sorted(path.name.removesuffix(".truth.json") for path in LOGS.glob("*.truth.json"))


@pytest.mark.parametrize("name", LOGS_WITH_TRUTH)
def test_runs_match_truth_file(name):
    truth = json.loads((LOGS / f"{name}.truth.json").read_text())
    runs = {run.unit: run for run in parse_runs(read_recorded_log(name)) if run.command in ("plan", "apply")}
    expected_runs = {
        expected_run.get("unit"): expected_run
        for expected_run in truth["runs"]
        if expected_run["command"] in ("plan", "apply")
    }
    assert runs.keys() == expected_runs.keys()
    for unit, expected_run in expected_runs.items():
        run, resources = runs[unit], summarize_resources(runs[unit].shape)
        actual = {
            **{field: getattr(run, field) for field in ("tool", "version", "command", "outcome", "skipped")},
            "resources": [resource["address"] for resource in resources],
            "changes": {change.address: change.action for change in run.changes if change.action in MUTATING_ACTIONS},
            "failed": [failure.address for failure in run.failures],
        }
        assert {field: actual[field] for field in actual if field in expected_run} == {
            field: expected_run[field] for field in actual if field in expected_run
        }
        assert (
            expected_run.get("providers", {}).items()
            <= {resource["address"]: resource["provider"] for resource in resources}.items()
        )
        if "depends_on" in expected_run:
            assert compute_dependencies(run) == compute_reachable_pairs(expected_run["depends_on"])
        assert not [secret for secret in truth.get("secrets", ()) if secret.encode() in encode_observation(run)]
        assert decode_observation(encode_observation(run)) == redact_run(run) == run


@pytest.mark.parametrize("version", ["1.5.7", "1.14.9"])
@pytest.mark.parametrize("log", ["plan-debug", "apply-trace"])
def test_dependencies_match_terraform_graph(version, log):
    dot = lzma.decompress((LOGS / f"lattice/tf{version}-graph.dot.xz").read_bytes()).decode()
    edges = defaultdict(list)
    for source, target in re.findall(r'"\[root\] (.*)" -> "\[root\] (.*)"', dot):
        edges[source].append(target)
    expected = {
        (source.removesuffix(" (expand)"), target.removesuffix(" (expand)"))
        for source, target in compute_reachable_pairs(edges)
        if all(re.search(r"terraform_data\.\w+ \(expand\)$", end) for end in (source, target))
    }
    run = parse_recorded_run(f"lattice/tf{version}-{log}")
    assert run.graph == "complete"
    assert compute_dependencies(run) == expected
    assert ("terraform_data.meter", "terraform_data.quota") in expected
    assert ("terraform_data.meter", "terraform_data.seed") not in expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("history-02", "history-03"),
        ("tf1.9.8-features-apply-debug", "tf1.9.8-features-apply-json"),
        ("tf1.15.5-features-change-apply-debug", "tf1.15.5-features-change-savedplan"),
        ("lattice/tf1.5.7-plan-debug", "lattice/tf1.14.9-apply-trace"),
    ],
)
def test_one_configuration_has_one_shape(first, second):
    assert parse_recorded_run(first).shape == parse_recorded_run(second).shape


def test_removed_reference_is_only_shape_difference():
    before, after = parse_recorded_run("history-03").shape, parse_recorded_run("history-04").shape
    lost = ("aws_iam_policy.ci_reader", "aws_ssm_parameter.network")
    assert after == before.model_copy(update={"references": [edge for edge in before.references if edge != lost]})
    assert lost in before.references


def test_evidence_line_names_both_endpoints():
    run, lines = parse_recorded_run("history-02"), read_recorded_log("history-02").decode().split("\n")
    edges = zip([*run.shape.references, *run.shape.attachments], run.evidence, strict=True)
    evidence_lines = [(edge, lines[line - 1]) for edge, line in edges if all(map(is_resource, edge))]
    assert evidence_lines
    assert all(source in line and target in line for (source, target), line in evidence_lines)


def test_orphans_have_provider_and_no_references():
    shape = parse_recorded_run("tf0.11.14-features-change-apply").shape
    assert shape.orphans == ["null_resource.legacy", "null_resource.legacy_child"]
    assert not {end for edge in shape.references for end in edge} & set(shape.orphans)
    assert ("null_resource.legacy", "provider.null") in shape.attachments


def test_changes_blocked_by_failure_stay_planned():
    run = parse_recorded_run("tf0.12.31-features-fail")
    actual = get_statuses(run)
    assert actual["null_resource.migrate"] == ("create", "failed")
    assert actual["null_resource.smoke"] == ("create", "planned")
    assert actual["null_resource.vpc"] == ("create", "applied")
    assert run.failures[0].message == "Error running command [redacted]: exit status 1"


def test_replacement_steps_are_in_order():
    changes = {change.address: change for change in parse_recorded_run("tf1.15.5-features-change-savedplan").changes}
    assert [step.action for step in changes["null_resource.restart"].steps] == ["delete", "create"]
    create, delete = changes["random_string.cert"].steps
    assert create.started_at <= create.ended_at <= delete.started_at <= delete.ended_at
    assert changes["null_resource.handed_over"].action == "forget"


def test_debug_log_has_step_start_but_no_end():
    steps = [step for change in parse_recorded_run("tf1.9.8-features-apply-debug").changes for step in change.steps]
    assert {(step.status, bool(step.started_at), step.ended_at) for step in steps} == {("applied", True, None)}


@pytest.mark.parametrize(
    ("name", "graph", "reason", "changes_known"),
    [
        ("tofu1.11.5-features-apply-trace", "complete", "", True),
        ("tf1.5.7-features-change-savedplan", "partial", "saved plan", True),
        ("tf0.11.14-features-plan-debug", "partial", "drops lines", True),
        ("tf0.13.7-features-fail-logpath", "partial", "drops lines", False),
        ("tf1.15.5-features-cycle", "partial", "before the plan graph", False),
        ("lattice/tf1.14.9-destroy-console", "none", "console output only", True),
    ],
)
def test_graph_coverage_and_reason(name, graph, reason, changes_known):
    run = parse_recorded_run(name)
    assert (run.graph, run.changes_known) == (graph, changes_known)
    assert reason in (run.graph_reason or "")


def test_cycle_without_console_output():
    assert parse_recorded_run("tf1.15.5-features-cycle").cycles == [["null_resource.app", "null_resource.smoke"]]


def test_provider_versions_and_imports():
    run = parse_recorded_run("tofu1.11.5-features-apply-trace")
    assert ("null", "registry.opentofu.org/hashicorp/null") in [
        (provider.name, provider.source) for provider in run.providers
    ]
    assert all(provider.version for provider in run.providers)
    assert get_statuses(run)["random_integer.imported"] == ("import", "applied")


def test_terragrunt_runs_use_plugin_timestamps():
    runs = [run for run in parse_runs(read_recorded_log("terragrunt")) if run.command == "apply"]
    assert {(str(run.started_at.date()), run.clock) for run in runs} == {("2027-01-02", "logged")}
    assert len({run.id for run in runs}) == 3


def test_console_alone_gives_changes_and_outcome():
    run = parse_recorded_run("lattice/tf1.5.7-destroy-console")
    assert (run.command, run.mode, run.outcome, run.clock) == ("destroy", "destroy", "succeeded", "none")
    assert set(get_statuses(run).values()) == {("delete", "applied")}
    assert 'module.cell["south east"].module.probe[1].terraform_data.idle' in get_statuses(run)


def test_json_stream_is_parsed_as_console_output():
    run = parse_recorded_run("lattice/tf1.14.9-replace-stream")
    assert (run.version, run.outcome) == ("1.14.9", "succeeded")
    assert get_statuses(run) == {"terraform_data.island": ("replace", "applied")}
    assert all(step.started_at <= step.ended_at for step in run.changes[0].steps)


def test_exposures_list_kinds_and_lines():
    name = "tf1.11.4-secrets"
    exposures = {exposure.kind: exposure.lines for exposure in parse_single_run(read_recorded_log(name)).exposures}
    assert exposures.keys() == {"URL password", "argument value", "authorization header", "password or secret"}
    lines = read_recorded_log(name).split(b"\n")
    assert all(b"postgres://app:" in lines[number - 1] for number in exposures["URL password"])
