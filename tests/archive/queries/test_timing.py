"""TimingQuery and DurationsQuery."""

import pytest

from rungraph_archive.queries.timing import DurationsQuery, TimingQuery
from rungraph_schema.changes import ChangeStep
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_change, make_run, make_step, make_timestamp


def test_critical_path_follows_dependencies_and_unknown_durations_are_none(archive):
    replace_steps = [make_step("delete", "applied", 0, 2), make_step("create", "applied", 9, 20)]
    changes = [
        make_change(
            "r.net", "replace", steps=[make_step("delete", "applied", 2, 3), make_step("create", "applied", 3, 9)]
        ),
        make_change("r.app", "replace", steps=replace_steps),
        make_change("r.quick", between=(0, 8)),
        make_change("r.untimed", between=(1, None)),
    ]
    add_runs(archive, make_run(1, "r.app>r.same>r.net r.app>r.quick r.untimed", changes=changes))
    assert query_columns(archive, TimingQuery(critical=True), "address", "action") == [
        ("r.app", "delete"),
        ("r.net", "delete"),
        ("r.net", "create"),
        ("r.app", "create"),
    ]
    assert archive.execute_query(TimingQuery()).critical_seconds == 20
    assert ("r.untimed", None) in query_columns(archive, TimingQuery(), "address", "seconds")
    assert query_columns(archive, DurationsQuery(address="r.app"), "seconds") == [(13,)]
    assert query_columns(archive, DurationsQuery(address="r.untimed"), "seconds") == [(None,)]
    assert query_columns(archive, DurationsQuery(address="r.same"), "seconds") == []


def test_timing_breakdown_covers_run_duration(archive):
    changes = [
        make_change("r.early", between=(10, 10.5)),
        make_change("r.net", between=(11, 13)),
        make_change("r.app", between=(20, 21)),
        make_change("r.open", status="unknown", between=(12, None)),
    ]
    add_runs(archive, make_run(0, "r.app>r.net r.early r.open", changes=changes, ended_at=make_timestamp(25)))
    result = archive.execute_query(TimingQuery(slowest=True))
    assert list(vars(result.breakdown).values()) == [25, 10, 3, 8, 4]
    assert [(row.address, row.waited_seconds) for row in result.nodes] == [
        ("r.net", 1),
        ("r.app", 7),
        ("r.early", None),
        ("r.open", None),
    ]
    assert not result.whole_seconds
    cursor = archive.execute_query(TimingQuery(slowest=True, first=2)).page_info.end_cursor
    assert archive.execute_query(TimingQuery(slowest=True, after=cursor)).nodes == result.nodes[2:]


@pytest.mark.parametrize(
    "step", [make_step("create", "applied", 3, 3), ChangeStep(action="create", status="applied", seconds=0)]
)
def test_timing_flags_whole_second_resolution(archive, step):
    add_runs(archive, make_run(0, changes=[make_change("r.a", "create", steps=[step])]))
    result = archive.execute_query(TimingQuery())
    assert (result.whole_seconds, result.nodes[0].seconds) == (True, 0)
