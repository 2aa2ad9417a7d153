"""Coverage counts in query results."""

from rungraph_archive.index.coverage import Coverage
from rungraph_archive.queries.dependencies import DependentsQuery
from tests.support.builders import add_runs, make_run


def test_coverage_counts_partial_and_graphless_runs(archive):
    add_runs(archive, make_run(1, "r.a"), make_run(2, "r.a", graph="partial"), make_run(3))
    add_runs(archive, make_run(4, "r.z"), stack="unrelated")
    add_runs(archive, make_run(5), stack="unseen")
    result = archive.execute_query(DependentsQuery(address="r.a"))
    assert (result.nodes, result.coverage) == ([], Coverage(complete=1, partial=1, graphless=2))
