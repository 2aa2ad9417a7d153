"""ImpactQuery on addresses and plans."""

from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.selection.filters import RunFilter
from tests.archive.builders import CHAIN_GRAPH
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_change, make_failure, make_run

PROD = RunFilter(stacks=["prod"])


def test_impact_counts_applied_and_failed_changes_but_not_planned_ones(archive):
    applied_changes = [make_change("r.net[0]"), make_change("r.net[1]"), make_change("r.db")]
    planned = [make_change("r.net", status="planned"), make_change("r.db", status="planned")]
    add_runs(
        archive,
        make_run(1, CHAIN_GRAPH, command="plan", changes=planned),
        make_run(2, CHAIN_GRAPH, changes=applied_changes),
        make_run(
            3,
            CHAIN_GRAPH,
            changes=[make_change("r.net"), make_change("r.app", status="failed")],
            failures=[make_failure("r.app")],
        ),
        make_run(4, CHAIN_GRAPH, changes=[make_change("r.db")]),
    )
    columns = ("address", "depth", "current", "target_changes", "changed_too", "failed")
    assert query_columns(archive, ImpactQuery(addresses=["r.net"]), *columns) == [
        ("r.db", 1, True, 2, 1, 0),
        ("r.app", 2, True, 2, 1, 1),
    ]
    assert query_columns(archive, ImpactQuery(addresses=["r.net", "r.db"]), "address", "target") == [
        ("r.app", "r.db"),
        ("r.db", "r.net"),
    ]


def test_planned_deletion_is_traversed_in_deployed_graph(archive):
    add_runs(archive, make_run(1, "r.long_gone>r.db"), make_run(2, CHAIN_GRAPH))
    plan = make_run(
        3,
        "r.app r.new>r.net",
        ["r.db"],
        command="plan",
        changes=[make_change("r.db", "delete", "planned"), make_change("r.net", "replace", "planned")],
    )
    unstored_result = archive.execute_query(ImpactQuery(plan=plan.model_dump_json(), filter=PROD))
    assert [(row.path, row.current) for row in unstored_result.nodes] == [
        (["r.app", "r.db"], True),
        (["r.db", "r.net"], True),
        (["r.new", "r.net"], False),
    ]
    assert (unstored_result.caveats, [target.address for target in unstored_result.targets]) == ([], ["r.db", "r.net"])
    archive.add(plan, "prod")
    assert archive.execute_query(ImpactQuery(run=plan.id)).nodes == unstored_result.nodes
