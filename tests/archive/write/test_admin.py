"""Deleting, renaming, moving and pruning."""

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.history import HistoryQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.queries.stacks import StacksQuery
from rungraph_schema.errors import Conflict, UnknownAddress, UnknownRun
from tests.support.builders import add_runs, export_bytes, make_change, make_run, make_timestamp


def query_run_counts(archive):
    return {stack.name: stack.run_count for stack in archive.execute_query(StacksQuery()).nodes}


def list_stored_addresses(archive):
    nodes = [
        node
        for stack in archive.open_session().load_stacks(None, with_graphs=True).values()
        for node in stack.graph.nodes
    ]
    for address in ("r.a", "r.b", "r.c", "r.torn", "r.secret", "r.unseen"):
        assert bool(archive.open_session().reader.find_stacks_containing([address], [])) == (address in nodes)
    return sorted(nodes)


def test_deleted_run_leaves_no_address_and_is_not_reingested_by_worker(archive):
    _, run = add_runs(archive, make_run(1, "r.a"), make_run(2, "r.secret>r.a", changes=[make_change("r.unseen")]))
    with pytest.raises(UnknownRun):
        archive.delete_runs([run.id, "0" * 16])
    assert archive.delete_runs([run.id]) == 1
    assert list_stored_addresses(archive) == ["r.a"]
    with pytest.raises(UnknownAddress):
        archive.execute_query(HistoryQuery(address="r.unseen"))
    assert archive.add(run, "prod", unattended=True).verdict == "deleted"
    assert archive.add(run, "prod").verdict == "stored"
    assert (archive.delete_stack("prod"), query_run_counts(archive), list_stored_addresses(archive)) == (2, {}, [])


def test_unattended_ingest_follows_stack_renames(archive):
    add_runs(archive, make_run(1, "r.a>r.b", changes=[make_change("r.a")]))
    add_runs(archive, make_run(2), stack="taken")
    with pytest.raises(Conflict):
        archive.rename_stack("prod", "taken")
    archive.rename_stack("prod", "live")
    archive.rename_stack("live", "eu/live")
    assert archive.add(make_run(3, "r.a>r.b"), "prod", unattended=True).stack == "eu/live"
    assert [(row.stack, row.run_count) for row in archive.execute_query(DependentsQuery(address="r.b")).nodes] == [
        ("eu/live", 2)
    ]
    assert "changed" in [row.event for row in archive.execute_query(HistoryQuery(address="r.a")).nodes]


def test_moving_runs_equals_ingesting_into_target_stack(empty_store):
    first_run, second_run = make_run(1, "r.a>r.b"), make_run(2, "r.c>r.b", changes=[make_change("r.c")])
    with open_archive(empty_store()) as archive:
        add_runs(archive, first_run, second_run)
        archive.move_runs([second_run.id], "test")
        moved = export_bytes(archive), archive.execute_query(DependentsQuery(address="r.b"))
    with open_archive(empty_store()) as archive:
        archive.add(first_run, "prod")
        archive.add(second_run, "test")
        assert (export_bytes(archive), archive.execute_query(DependentsQuery(address="r.b"))) == moved


def test_prune_keeps_authoritative_undated_and_recent_runs(archive):
    add_runs(archive, make_run(0, started_at=None), make_run(1, "r.a"), make_run(2, "r.b"))
    add_runs(archive, make_run(3, "r.c", command="plan"), make_run(9, "r.c", command="plan"))
    assert archive.prune(make_timestamp(5 * 3600), dry_run=True) == archive.prune(make_timestamp(5 * 3600)) == 2
    assert [run.source for run in archive.execute_query(RunsQuery()).nodes] == ["9.log", "2.log", "0.log"]
