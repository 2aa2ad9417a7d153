"""ExplainQuery findings, including those from incomplete inputs."""

import pytest

from rungraph_archive.queries.explain import ExplainQuery
from rungraph_schema.changes import Crash
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_change, make_failure, make_run, make_step
from tests.support.processes import run_rungraph

SAVED_PLAN_APPLY = """\
terraform_data.app: Destroying... [id=abbdc557-1c37-f92a-d45e-4cbfd52a9944]
terraform_data.app: Destruction complete after 1m5s
terraform_data.base: Modifying... [id=1e970748-38b4-d268-f6db-6b7a29226e53]

Error: local-exec provisioner error

  with terraform_data.base,
  on main.tf line 4, in resource "terraform_data" "base":
"""


def test_explain_separates_root_cause_from_collateral_failures(archive):
    replace_steps = [make_step("delete", "applied"), make_step("create", "failed")]
    add_runs(
        archive,
        make_run(
            1,
            "r.both>r.one>r.root r.both>r.victim r.doomed>r.kept",
            outcome="crashed",
            crash=Crash(plugin="aws", version="5.0.0", message="nil map", location="a.go:7"),
            failures=[
                make_failure("provider.aws", collateral=True),
                make_failure("r.victim", line=1, collateral=True),
                make_failure("r.root[0]", line=2),
                make_failure("r.doomed", line=3),
            ],
            changes=[
                make_change("r.root[0]", "replace", "failed", steps=replace_steps),
                make_change("r.doomed", "delete", "failed"),
            ],
            skipped=["r.both", "r.kept", "r.one"],
        ),
        make_run(2, "r.a"),
    )
    result = archive.execute_query(ExplainQuery())
    assert (result.root_cause.address, result.crash.location, result.collateral_count) == ("r.root[0]", "a.go:7", 1)
    assert [(row.role, row.address, row.behind) for row in result.nodes[2:]] == [
        ("half-done", "r.root[0]", []),
        ("collateral", "r.victim", []),
        ("lost-provider", "provider.aws", []),
        ("skipped", "r.both", ["r.root", "r.victim"]),
        ("skipped", "r.kept", ["r.doomed"]),
        ("skipped", "r.one", ["r.root"]),
    ]
    assert result.nodes[2].message == "deleted and not recreated"


def test_explain_lists_cycle_in_order(archive):
    add_runs(archive, make_run(1, "r.a>r.c>local.b>r.a", outcome="failed", cycles=[["local.b", "r.a", "r.c"]]))
    assert query_columns(archive, ExplainQuery(), "address", "message") == [
        ("local.b", "depends on r.a"),
        ("r.a", "depends on r.c"),
        ("r.c", "depends on local.b"),
    ]


def test_explain_reports_tainted_object_after_provisioner_failure(archive):
    replace_steps = [make_step("delete", "applied"), make_step("create", "failed")]
    changes = [make_change("r.a", "replace", "failed", steps=replace_steps)]
    add_runs(
        archive,
        make_run(1, outcome="failed", changes=changes, failures=[make_failure("r.a", "local-exec provisioner error")]),
    )
    assert "tainted" in archive.execute_query(ExplainQuery(roles=["half-done"])).nodes[0].message


@pytest.mark.parametrize(("is_trace", "finding_count", "caveat_count"), [(False, 0, 1), (True, 2, 0)])
def test_change_without_status_is_partially_applied_only_in_trace_logs(archive, is_trace, finding_count, caveat_count):
    started_changes = [make_change(address, "create", "unknown", between=(0, None)) for address in ("r.a", "r.b")]
    (run,) = add_runs(archive, make_run(1, "r.a r.b", outcome="unknown", changes=started_changes, skips_known=is_trace))
    result = archive.execute_query(ExplainQuery(run=run.id))
    assert (result.total_count, len(result.caveats), result.skips_known) == (finding_count, caveat_count, False)


@pytest.mark.parametrize(
    ("overrides", "partially_applied"),
    [
        ({}, ["r.gone"]),
        ({"changes_known": True}, []),
        ({"command": "destroy", "mode": "destroy"}, []),
        ({"shape": "r.bad", "orphans": ["r.gone"]}, []),
    ],
)
def test_delete_is_partial_replacement_unless_known_to_be_planned(archive, overrides, partially_applied):
    run_fields = {
        "outcome": "failed",
        "failures": [make_failure("r.bad")],
        "changes": [make_change("r.gone", "delete")],
    }
    add_runs(archive, make_run(1, **run_fields | {"changes_known": False} | overrides))
    assert [
        finding.address for finding in archive.execute_query(ExplainQuery(roles=["half-done"])).nodes
    ] == partially_applied


def test_cli_explains_console_apply_of_saved_plan(tmp_path):
    (tmp_path / "apply.txt").write_text(SAVED_PLAN_APPLY)
    store = "--store", tmp_path / "archive.db"
    run_rungraph("ingest", tmp_path / "apply.txt", *store).check_returncode()
    explain_output = " ".join(run_rungraph("explain", *store).stdout.split())
    assert "half-done terraform_data.app 1 deleted and not recreated" in explain_output
    assert ("skips unknown" in explain_output, "0 skipped" in explain_output) == (True, False)
    assert "terraform_data.app delete applied 65.0" in " ".join(
        run_rungraph("timing", "--slowest", *store).stdout.split()
    )
