"""An archive that stays open follows the writes of another one, and a restore of its database."""

import shutil

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import NotFound
from rungraph_schema.ingest_results import DeclaredLink, IngestRequest
from tests.support.builders import add_runs, export_bytes, make_run, make_timestamp

QUERY_TIMEOUT_SECONDS = 120
"""Turns a query that hangs into a failure."""


@pytest.fixture
def reader(archive, location):
    with open_archive(location) as opened:
        yield opened


def query_runs(archive):
    return {(run.stack, run.id) for run in archive.execute_query(RunsQuery(), QUERY_TIMEOUT_SECONDS).nodes}


def query_dependents(archive, stack):
    query = DependentsQuery(address="r.vpc", filter=RunFilter(stacks=[stack]))
    return {row.address for row in archive.execute_query(query, QUERY_TIMEOUT_SECONDS).nodes}


@pytest.mark.parametrize("queries_between_writes", [False, True])
def test_a_stack_renamed_to_a_deleted_stacks_name_replaces_it(archive, reader, queries_between_writes):
    blue, green = make_run(1, "r.blue>r.vpc"), make_run(2, "r.green>r.vpc")
    archive.add_batch([IngestRequest(blue, "blue"), IngestRequest(green, "green")])
    assert (query_dependents(reader, "blue"), query_dependents(reader, "green")) == ({"r.blue"}, {"r.green"})

    archive.delete_stack("blue")
    if queries_between_writes:
        assert query_runs(reader) == {("green", green.id)}
    archive.rename_stack("green", "blue")

    assert query_dependents(reader, "blue") == {"r.green"}
    assert query_runs(reader) == {("blue", green.id)}
    with pytest.raises(NotFound):
        query_dependents(reader, "green")


def test_two_stacks_that_exchange_names_are_both_reloaded(archive, reader):
    archive.add_batch(
        [IngestRequest(make_run(1, "r.blue>r.vpc"), "blue"), IngestRequest(make_run(2, "r.green>r.vpc"), "green")]
    )
    assert (query_dependents(reader, "blue"), query_dependents(reader, "green")) == ({"r.blue"}, {"r.green"})
    for old, new in (("blue", "temporary"), ("green", "blue"), ("temporary", "green")):
        archive.rename_stack(old, new)
    assert (query_dependents(reader, "blue"), query_dependents(reader, "green")) == ({"r.green"}, {"r.blue"})


def test_every_write_that_has_returned_is_visible_to_the_next_query(archive, reader, monkeypatch, tmp_path):
    """The reader renews its lease just before each commit, which is the worst case for the writer."""
    lease_seconds = 10 * archive.store.lease_seconds  # A lease must not expire merely because a commit is slow.
    monkeypatch.setattr(type(archive.store), "lease_seconds", lease_seconds)
    write = archive.store.write

    def write_after_lease_renewal(transact):
        def transact_and_renew_lease(writer):
            result = transact(writer)
            if not reader.has_pending_reindex():
                reader.read_revision()  # Ends the previous lease.
                query_runs(reader)
            return result

        return write(transact_and_renew_lease)

    monkeypatch.setattr(archive.store, "write", write_after_lease_renewal)
    first, second, third, fourth = (make_run(number, f"r.n{number}>r.vpc") for number in range(1, 5))

    archive.add(first, "a")
    assert query_runs(reader) == {("a", first.id)}
    archive.add_batch([IngestRequest(second, "a"), IngestRequest(third, "b")])
    assert query_dependents(reader, "a") == {"r.n1", "r.n2"}
    for remove in (False, True):
        archive.declare_link(DeclaredLink(consumer="b", producer="a"), remove=remove)
        links = [(link.consumer, link.producer) for link in reader.execute_query(LinksQuery()).nodes]
        assert links == ([] if remove else [("b", "a")])
    archive.prune(make_timestamp(3600 * 10))
    assert query_runs(reader) == {("a", second.id), ("b", third.id)}
    archive.rename_stack("b", "c")
    assert query_runs(reader) == {("a", second.id), ("c", third.id)}
    archive.move_runs([second.id], "c")
    assert query_runs(reader) == {("c", second.id), ("c", third.id)}
    archive.delete_runs([third.id])
    assert query_dependents(reader, "c") == {"r.n2"}
    archive.delete_stack("c")
    assert query_runs(reader) == set()
    with open_archive(str(tmp_path / "source.db")) as source:
        source.add(fourth, "d")
        archive.restore(export_bytes(source).splitlines())
    assert query_runs(reader) == {("d", fourth.id)}


def test_queries_return_the_restored_data_after_neo4j_is_restored(neo4j_server, tmp_path):
    data_directory, backup_directory = neo4j_server.home / "data", tmp_path / "backup"
    neo4j_server.clear()
    with open_archive(neo4j_server.url) as writer, open_archive(neo4j_server.url) as reader:
        (saved,) = add_runs(writer, make_run(1, "r.saved>r.vpc"))
        neo4j_server.stop()
        shutil.copytree(data_directory, backup_directory)
        neo4j_server.start()

        add_runs(writer, *(make_run(number, "r.lost>r.vpc") for number in range(2, 8)))
        add_runs(writer, make_run(8, "r.lost>r.vpc"), stack="lost")
        for archive in (writer, reader):
            assert query_dependents(archive, "prod") == {"r.saved", "r.lost"}

        neo4j_server.stop()
        shutil.rmtree(data_directory)
        shutil.move(backup_directory, data_directory)
        neo4j_server.start()

        for archive in (writer, reader):
            assert query_runs(archive) == {("prod", saved.id)}
            assert query_dependents(archive, "prod") == {"r.saved"}
        add_runs(writer, make_run(9, "r.new>r.vpc"))
        assert query_dependents(reader, "prod") == {"r.saved", "r.new"}
