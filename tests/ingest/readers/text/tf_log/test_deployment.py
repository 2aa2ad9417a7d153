"""The deployed state after a run: instances, targets, saved plans, moves and state commands.

The logs are of tests/logs/runs/main.tf, applied and then changed step by step.
"""

import random

import pytest

from tests.ingest.readers.text.support import build_modern_log, parse_recorded_run, parse_single_run, read_recorded_log

COUNTS = {
    "module.off.x": 0,
    "module.off.y": 0,
    "module.old.x": 1,
    "module.old.y": 1,
    "module.provider.x": 1,
    "module.provider.y": 2,
    "db": 2,
    "nat": 0,
    "provider": 1,
    "subnet": 1,
    "vpc": 1,
}


def shorten_address(address):
    return address and address.replace("terraform_data.", "")


def get_instance_counts(run):
    return {shorten_address(node): count for node, count in run.instances.items()}


def summarize_changes(run, *actions):
    return {
        (shorten_address(change.address), change.action, change.status, shorten_address(change.moved_from))
        for change in run.changes
        if change.action in actions
    }


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("tf1.15.5-shrink-plan", COUNTS),
        ("tf1.15.5-shrink-saved", COUNTS),
        ("tf1.15.5-zero-debug", COUNTS | {"subnet": 0}),
        # OpenTofu's apply does not show whether its plan was targeted.
        ("tofu1.11.5-shrink-saved", {"module.old.y": 1, "provider": 1, "vpc": 1}),
        ("tf1.15.5-target-plan", {"vpc": 1}),
        ("tf1.15.5-target-saved", {"vpc": 1}),
        ("tf1.15.5-dtarget-plan", {"subnet": 0}),
        ("tf1.15.5-dtarget-saved", {}),
        ("tf1.15.5-destroy", {node.replace("old", "new"): 0 for node in COUNTS}),
        ("tf1.15.5-refresh", {}),
    ],
)
def test_instance_counts(name, counts):
    assert get_instance_counts(parse_recorded_run(f"runs/{name}")) == counts


def test_instance_counts_in_legacy_release():
    counts = parse_recorded_run("tf0.11.14-features-change-apply").instances
    assert counts["null_resource.disabled"] == 0
    assert counts["module.net.module.subnet.null_resource.this"] > 1
    assert parse_recorded_run("tf0.11.14-features-plan-debug").instances == {}


@pytest.mark.parametrize("name", ["shrink-plan", "shrink-saved", "zero-debug", "target-plan", "moved"])
def test_truncated_log_never_gives_different_count(name):
    log, complete = read_recorded_log(f"runs/tf1.15.5-{name}"), parse_recorded_run(f"runs/tf1.15.5-{name}").instances
    for size in random.Random(name).sample(range(2000, len(log)), 25):
        assert parse_single_run(log[:size]).instances.items() <= complete.items()


@pytest.mark.parametrize(
    ("name", "saved", "mode", "walked"),
    [
        ("tf1.15.5-moved", False, "normal", None),
        ("tf1.15.5-shrink-plan", True, "normal", None),
        ("tf1.15.5-shrink-saved", True, "normal", None),
        ("tf1.15.5-dsaved", True, "destroy", None),
        ("tf1.15.5-target-plan", True, "normal", ["subnet", "vpc"]),
        ("tf1.15.5-target-saved", True, "normal", ["subnet", "vpc"]),
        ("tofu1.11.5-target-saved", True, "normal", ["subnet", "vpc"]),
        ("tf1.15.5-dtarget-saved", True, "destroy", ["subnet"]),
    ],
)
def test_saved_plan_mode_and_walked_resources(name, saved, mode, walked):
    run = parse_recorded_run(f"runs/{name}")
    assert (run.saved_plan, run.mode, run.targeted) == (saved, mode, walked is not None)
    assert (run.walked and list(map(shorten_address, run.walked))) == walked


@pytest.mark.parametrize(
    ("arguments", "saved"),
    [
        ('"apply", "-auto-approve", "tfplan"', True),
        ('"apply", "-var-file", "prod.tfvars", "-parallelism", "4"', False),
        ('"plan", "--out", "tfplan"', True),
        ('"plan", "-out="', False),
    ],
)
def test_saved_plan_is_detected_from_effective_arguments(arguments, saved):
    assert parse_single_run(build_modern_log("", arguments=arguments)).saved_plan is saved


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rm-trace", {("module.new", "forget", "applied", None), ('db["b c"]', "forget", "applied", None)}),
        ("rm-debug", {("module.new", "forget", "unknown", None), ('db["b c"]', "forget", "unknown", None)}),
        ("rm-dry", {("db", "forget", "planned", None)}),
        ("rm-none", {("nope", "forget", "unknown", None)}),
        ("mv-trace", {("p2", "move", "applied", "provider")}),
        ("mv-bad", {("p3", "move", "unknown", "nope")}),
        ("mv-out", {("p2", "forget", "applied", None)}),
    ],
)
def test_state_command_changes(name, expected):
    run = parse_recorded_run(f"runs/tf1.15.5-{name}")
    assert (run.command, summarize_changes(run, "forget", "move")) == ("state", expected)


def test_console_success_confirms_state_command():
    run = parse_single_run(
        read_recorded_log("runs/tf1.15.5-rm-debug") + b"Successfully removed 3 resource instance(s).\n"
    )
    assert ({change.status for change in run.changes}, run.outcome) == ({"applied"}, "succeeded")


def test_remote_state_edit_requires_backend_confirmation():
    log = read_recorded_log("links/tf1.15.5-s3-rm")
    assert (parse_single_run(log).changes[0].status, parse_single_run(log).workspace) == ("applied", "green")
    assert (
        parse_single_run(log.replace(b"http.status_code=200", b"http.status_code=403")).changes[0].status == "unknown"
    )


def test_module_move_applies_to_its_resources():
    assert summarize_changes(parse_recorded_run("runs/tf1.15.5-moved"), "move") == {
        ("module.new.x[0]", "move", "applied", "module.old.x[0]"),
        ("module.new.y", "move", "applied", "module.old.y"),
    }


def test_chained_moves_resolve_to_original_address():
    log = """
        [TRACE] refactoring.ApplyMoves: resource module.a["k"].t.old has moved to module.a["k"].t.new
        [TRACE] refactoring.ApplyMoves: module.a["k"] has moved to module.b
        [TRACE] refactoring.ApplyMoves: resource instance t.one[0] has moved to t.one
        [DEBUG] Starting graph walk: walkPlan
        [TRACE] writeChange: recorded NoOp change for module.b.t.new[0]
        [TRACE] writeChange: recorded Create change for module.b.t.new[1]
        [TRACE] writeChange: recorded NoOp change for t.one
        [TRACE] writeChange: recorded Delete change for t.one[1]
    """
    assert summarize_changes(parse_single_run(build_modern_log(log, arguments='"plan"')), "move") == {
        ("module.b.t.new[0]", "move", "planned", 'module.a["k"].t.old[0]'),
        ("t.one", "move", "planned", "t.one[0]"),
    }


def test_replacement_reasons():
    def get_reasons(run):
        return {shorten_address(change.address): change.reason for change in run.changes if change.reason}

    assert get_reasons(parse_recorded_run("runs/tf1.15.5-replace")) == {"module.old.y": "replace_by_request"}
    assert get_reasons(parse_recorded_run("runs/tf1.15.5-shrink-plan")) == dict.fromkeys(
        ['db["a"]', 'db["b c"]'], "replace_by_triggers"
    )
    tainted = build_modern_log("# a.b is tainted, so must be replaced", arguments='"plan"')
    assert get_reasons(parse_single_run(tainted)) == {"a.b": "replace_because_tainted"}


def test_changed_outputs():
    assert parse_recorded_run("runs/tf1.15.5-shrink-plan").changed_outputs == []
    assert parse_recorded_run("links/tofu1.11.5-s3-producer").changed_outputs == ["output.a"]
    assert parse_recorded_run("links/tf1.15.5-s3-producer").changed_outputs == ["output.a"]
    assert parse_recorded_run("links/tf0.13.7-s3-producer").changed_outputs == []


@pytest.mark.parametrize("name", ["tf1.15.5-test", "tofu1.11.5-test"])
def test_test_command_has_no_changes(name):
    run = parse_recorded_run(f"runs/{name}")
    assert (run.command, run.mode, run.changes, run.instances) == ("test", "normal", [], {})
