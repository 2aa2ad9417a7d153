"""HistoryQuery events."""

from rungraph_archive.queries.history import HistoryQuery
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_change, make_failure, make_run


def test_history_lists_all_events_and_infers_removal_only_from_complete_graphs(archive):
    add_runs(
        archive,
        make_run(1, "r.a>local.x>r.b", changes=[make_change("r.a", "create")]),
        make_run(2, "r.b", graph="partial"),
        make_run(3, "r.a>r.c r.b", changes=[make_change("r.a", "replace", "failed")], failures=[make_failure("r.a")]),
        make_run(4, "r.b", ["r.a"], command="plan", changes=[make_change("r.a", "delete", "planned")]),
        make_run(5, "r.z", changes=[make_change("r.z", "move", moved_from="r.a")]),
    )
    assert query_columns(archive, HistoryQuery(address="r.a"), "event", "other", "action") == [
        ("appeared", None, None),
        ("dependency-gained", "r.b", None),
        ("changed", None, "create"),
        ("dependency-gained", "r.c", None),
        ("dependency-lost", "r.b", None),
        ("changed", None, "replace"),
        ("failed", None, None),
        ("orphaned", None, None),
        ("appeared", None, None),
        ("dependency-lost", "r.c", None),
        ("moved-from", "r.a", "move"),
    ]
    assert ("delete", "planned") in query_columns(
        archive, HistoryQuery(address="r.a", planned=True), "action", "status"
    )
    assert archive.execute_query(HistoryQuery(address="r.z")) == archive.execute_query(HistoryQuery(address="r.a"))


def test_history_includes_resource_found_only_in_console_logs(archive):
    add_runs(archive, make_run(1, changes=[make_change("r.a[0]", "create")]))
    assert query_columns(archive, HistoryQuery(address="r.a"), "event", "address") == [("changed", "r.a[0]")]
