"""Results say why a row is not current, and never claim what the files cannot show."""

from rungraph_archive.queries.changes import ChangesQuery
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.diff import DiffQuery
from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_archive.queries.stacks import StacksQuery
from tests.support.builders import add_runs, make_change, make_run


def test_status_tells_removed_planned_and_empty_resources_apart(archive):
    add_runs(
        archive,
        make_run(1, "r.old>r.vpc"),
        make_run(2, "r.live>r.vpc r.empty>r.vpc", instances={"r.live": 1, "r.empty": 0}),
        make_run(3, "r.live>r.vpc r.new>r.vpc", command="plan", changes=[make_change("r.new", "create", "planned")]),
    )
    expected = {"r.old": "removed", "r.live": "deployed", "r.empty": "no-instances", "r.new": "planned"}
    for query in DependentsQuery(address="r.vpc"), ImpactQuery(addresses=["r.vpc"]), SearchQuery():
        rows = archive.execute_query(query).nodes
        assert {row.address: row.status for row in rows if row.address != "r.vpc"} == expected


def test_diff_of_a_run_without_a_graph_is_not_conclusive(archive):
    _, with_graph, without_graph = add_runs(archive, make_run(1, "r.a>r.b"), make_run(2, "r.a>r.b"), make_run(3))
    results = [archive.execute_query(DiffQuery(run=run.id)) for run in (with_graph, without_graph)]
    assert [(result.total_count, result.conclusive) for result in results] == [(0, True), (0, False)]


def test_changes_of_a_stack_with_only_states_are_not_all_known(archive):
    add_runs(archive, make_run(1, "r.a", kind="state", command="state", graph="partial", changes_known=False))
    assert archive.execute_query(ChangesQuery()).all_known is False


def test_failed_apply_is_the_stacks_outcome_until_an_apply_succeeds(archive):
    failed, _, init = add_runs(
        archive, make_run(1, "r.a", outcome="failed"), make_run(2, "r.a", command="plan"), make_run(3, command="init")
    )
    (stack,) = archive.execute_query(StacksQuery(last_outcomes=["failed"])).nodes
    assert (stack.last_outcome_run.id, stack.last_run.id) == (failed.id, init.id)
    add_runs(archive, make_run(4, "r.a"))
    assert archive.execute_query(StacksQuery(last_outcomes=["failed"])).nodes == []


def test_impact_follows_only_the_selected_actions(archive):
    changes = [make_change("r.updated", "update", "planned"), make_change("r.replaced", "replace", "planned")]
    (plan,) = add_runs(archive, make_run(1, "r.a>r.updated r.b>r.replaced", command="plan", changes=changes))
    results = [archive.execute_query(ImpactQuery(run=plan.id, actions=actions)) for actions in (None, ["replace"])]
    assert [[row.address for row in result.nodes] for result in results] == [["r.a", "r.b"], ["r.b"]]
