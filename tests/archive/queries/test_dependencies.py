"""Dependents, dependencies and the runs that contain them."""

import pytest

from rungraph_archive.queries.dependencies import DependenciesQuery, DependencyRunsQuery, DependentsQuery
from rungraph_archive.queries.graph import GraphQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_schema.enums import NodeKind
from rungraph_schema.errors import InvalidInput
from tests.archive.builders import MODULE_GRAPH
from tests.archive.queries.helpers import query_addresses
from tests.support.builders import add_runs, make_run


def test_edges_from_different_runs_form_no_path(archive):
    add_runs(archive, make_run(1, "r.a>r.b r.c"), make_run(2, "r.a r.b>r.c"))
    assert query_addresses(archive, DependentsQuery(address="r.c")) == ["r.b"]
    assert [(row.dependent, row.dependency) for row in archive.execute_query(GraphQuery(address="r.c")).nodes] == [
        ("r.b", "r.c")
    ]


def test_module_call_is_one_node_in_results(archive):
    add_runs(archive, make_run(1, MODULE_GRAPH))
    (row,) = archive.execute_query(DependentsQuery(address="r.first", kinds=[NodeKind.MODULE])).nodes
    assert (row.address, row.depth, row.path) == ("module.m", 0, ["module.m", "r.first"])
    assert query_addresses(archive, DependenciesQuery(address="module.m")) == ["r.first", "r.vpc"]


def test_cursors_stay_valid_after_runs_are_added(archive):
    add_runs(archive, make_run(1, "r.b>r.z r.d>r.z"), make_run(2, "r.z"))
    runs, rows = (
        archive.execute_query(RunsQuery(first=1)),
        archive.execute_query(DependentsQuery(address="r.z", first=1)),
    )
    add_runs(archive, make_run(3, "r.a>r.z"))
    assert [run.source for run in archive.execute_query(RunsQuery(after=runs.page_info.end_cursor)).nodes] == ["1.log"]
    assert query_addresses(archive, DependentsQuery(address="r.z", after=rows.page_info.end_cursor)) == ["r.d"]
    for cursor in ("junk", "é", runs.page_info.end_cursor):
        with pytest.raises(InvalidInput, match="endCursor"):
            archive.execute_query(DependentsQuery(address="r.z", after=cursor))


def test_dependency_runs_query_lists_runs_containing_path(archive):
    first_run, _, third_run = add_runs(
        archive, make_run(1, "r.a>r.b"), make_run(2, "r.a r.b"), make_run(3, "r.a>r.c>r.b")
    )
    assert [run.id for run in archive.execute_query(DependencyRunsQuery(address="r.b", other="r.a")).nodes] == [
        third_run.id,
        first_run.id,
    ]
    assert [
        run.id for run in archive.execute_query(DependencyRunsQuery(address="r.b", other="r.a", max_depth=1)).nodes
    ] == [first_run.id]
