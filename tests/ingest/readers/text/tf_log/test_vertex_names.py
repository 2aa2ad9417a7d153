"""Unusual vertex names, the action keywords of newer releases, and failed provisioners."""

import pytest

from tests.ingest.readers.text.support import (
    build_legacy_log,
    build_modern_log,
    compute_dependencies,
    get_statuses,
    parse_recorded_run,
    parse_single_run,
)


def test_resource_or_module_may_be_named_provider():
    assert any(
        address.startswith("terraform_data.provider")
        for address in get_statuses(parse_recorded_run("runs/named-provider"))
    )
    assert get_statuses(parse_recorded_run("runs/tf1.15.5-destroy"))["module.provider[1].terraform_data.x[0]"] == (
        "delete",
        "applied",
    )


def test_names_may_contain_combining_marks():
    run = parse_recorded_run("runs/combining-marks")
    assert (run.graph, run.changes_known) == ("complete", True)
    assert ("terraform_data.เครือข่าย", "terraform_data.vpc") in compute_dependencies(run)


def test_forget_then_create_is_replacement():
    run = parse_recorded_run("runs/forget-then-create")
    assert (run.changes_known, get_statuses(run)["terraform_data.a"]) == (True, ("replace", "planned"))


@pytest.mark.parametrize("name", ["runs/action-without-references", "links/estate-drop-link"])
def test_action_or_removed_data_source_leaves_graph_complete(name):
    assert parse_recorded_run(name).graph == "complete"


def test_legacy_release_has_steps_for_each_counted_instance():
    changes = [
        change for change in parse_recorded_run("tf0.11.14-features-change-apply").changes if "[" in change.address
    ]
    assert {bool(change.steps) for change in changes} == {True}


SCRIPT = "Error running command 'echo one\n\n" + "echo more\n" * 80 + "false': exit status 4. Output: one"


@pytest.mark.parametrize(
    "log",
    [
        build_modern_log(f"Error: local-exec provisioner error\n\nwith a.b,\non main.tf line 2:\n\n{SCRIPT}"),
        build_modern_log(
            "│ Error: local-exec provisioner error\n│\n│ with a.b,\n│\n│ " + SCRIPT.replace("\n", "\n│ ") + "\n╵"
        ),
        build_legacy_log(
            f"[ERROR] <root>: eval: *terraform.EvalApplyPost, err: 1 error occurred:\n* {SCRIPT}", "0.12.31"
        ),
        build_modern_log(f'[TRACE] vertex "a.b": dynamic subgraph encountered errors: {SCRIPT}', "1.0.2"),
    ],
    ids=["plain", "boxed", "0.12", "1.0"],
)
def test_provisioner_error_keeps_exit_status_after_long_command(log):
    [failure] = parse_single_run(log).failures
    assert failure.message.endswith("Error running command [redacted]: exit status 4")
