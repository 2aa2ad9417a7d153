"""StacksQuery filters."""

from rungraph_archive.queries.stacks import StacksQuery
from tests.support.builders import add_runs, make_run


def test_stacks_are_filtered_by_name_and_last_outcome(archive):
    add_runs(archive, make_run(1, outcome="failed"), make_run(2), stack="Prod-mended")
    add_runs(archive, make_run(3), make_run(4, outcome="failed"), stack="prod-broken")
    add_runs(archive, make_run(5, outcome="failed"), stack="test[1]")
    result = archive.execute_query(StacksQuery(name="PROD", last_outcomes=["failed"]))
    assert [stack.name for stack in result.nodes] == ["prod-broken"]
    assert [(entry.outcome, entry.count) for entry in result.outcomes] == [("succeeded", 1), ("failed", 1)]
    counts = [archive.execute_query(StacksQuery(name=name)).total_count for name in ("[1]", "*-m*", "p?od", "")]
    assert counts == [1, 1, 0, 3]
