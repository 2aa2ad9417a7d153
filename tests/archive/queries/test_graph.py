"""GraphQuery edges."""

from rungraph_archive.queries.graph import GraphQuery
from tests.support.builders import add_runs, make_run


def test_graph_collapses_value_nodes_and_marks_removed_edges(archive):
    add_runs(archive, make_run(1, "r.a>local.x>r.b>r.c r.old>r.b"), make_run(2, "r.a>local.x>r.b>r.c r.lone"))

    def query_edges(**arguments):
        return [
            (row.dependent, row.dependency, row.run_count, row.current)
            for row in archive.execute_query(GraphQuery(**arguments)).nodes
        ]

    assert query_edges(address="r.b") == [("r.a", "r.b", 2, True), ("r.b", "r.c", 2, True), ("r.old", "r.b", 1, False)]
    assert query_edges(address="r.c", max_depth=1) == [("r.b", "r.c", 2, True)]
    assert query_edges(address="r.lone") == [("r.lone", None, 1, True)]
    assert ("r.a", "local.x", 2, True) in query_edges(address="r.b", values=True)
    assert [edge[:2] for edge in query_edges()] == [("r.a", "r.b"), ("r.b", "r.c"), ("r.lone", None)]


def test_module_graph_includes_dependents_of_module_values(archive):
    add_runs(archive, make_run(1, "r.a>module.m.output.x>module.m.var.x r.b>module.m.output.y>module.m.r.inner"))
    query_edges = [
        (edge.dependent, edge.dependency) for edge in archive.execute_query(GraphQuery(address="module.m")).nodes
    ]
    assert query_edges == [("r.a", "module.m"), ("r.b", "module.m.r.inner")]
