"""An archive in any released format opens with all its data, executes queries and accepts new runs."""

import lzma
import signal
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from neo4j.exceptions import Neo4jError

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.history import HistoryQuery
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.stores import open_store
from rungraph_archive.stores.interface import STORE_FORMAT
from rungraph_archive.stores.sqlite import store as sqlite_store
from rungraph_ingest import redaction
from rungraph_schema.enums import FileKind
from rungraph_schema.errors import StoreUnavailable
from tests.archive.migrations.keep import SAMPLES_DIRECTORY, load_graph, populate_archive
from tests.support.builders import HISTORY_LOGS, export_bytes, make_run
from tests.support.commands import ingest_paths, invoke_cli, query_rows
from tests.support.processes import RUNGRAPH

FORMATS = sorted(int(directory.name) for directory in SAMPLES_DIRECTORY.glob("[0-9]*"))
SQLITE_WRITE_STATEMENT = "UPDATE archive SET revision = revision + 1"
NEO4J_LOCK_STATEMENTS = {
    1: "MATCH (a:Archive {name: 'rungraph'}) SET a.revision = a.revision + 1 RETURN a.revision",
    2: "MATCH (a:Archive {name: 'rungraph'}) SET a.name = a.name RETURN a.task",
}
SECRET = "hunter2-correct-horse"
KILL_DURING_REINDEX_SCRIPT = """
import os, sys
from rungraph_archive.archive import open_archive
from rungraph_archive.write import reindex
from rungraph_ingest import redaction

def advance_or_kill(*arguments, step=reindex.advance_reindex, steps=iter(range(1, 1000)), **keycommand):
    has_more = step(*arguments, **keycommand)
    if next(steps) == int(sys.argv[2]):  # The step's writes are not yet committed.
        os.kill(os.getpid(), 9)
    return has_more

reindex.advance_reindex, reindex.OBSERVATION_BATCH_SIZE = advance_or_kill, 3
with open_archive(sys.argv[1], redaction=redaction) as archive:
    if sys.argv[3:]:
        archive.reindex()
"""


def read_sample(store_format, name):
    return lzma.decompress((SAMPLES_DIRECTORY / str(store_format) / f"{name}.xz").read_bytes())


@pytest.fixture
def load_sample(location, request):
    """A function that copies the sample of a store format to `location`."""

    def load_format(store_format):
        if "://" in location:
            with request.getfixturevalue("neo4j_server").driver() as driver:
                load_graph(driver, read_sample(store_format, "neo4j.json"))
        else:
            Path(location).write_bytes(read_sample(store_format, "archive.db"))

    return load_format


def assert_matches_export(location, store_format, tmp_path):
    """Assert that `location` has the data and query results of a new archive that imports the sample's export."""
    with (
        open_archive(location, create=False, redaction=redaction) as old,
        open_archive(str(tmp_path / "new.db"), redaction=redaction) as new,
    ):
        lines = read_sample(store_format, "export.jsonl").splitlines()
        ids = {entry["run"]["id"] for entry in map(msgspec.json.decode, lines) if "run" in entry}
        assert new.restore(lines).total() == len(ids) >= 11
        assert {file.id for run in old.execute_query(RunsQuery()).nodes for file in run.files} == ids
        assert export_bytes(old) == export_bytes(new)
        assert [row.stack for row in old.execute_query(DependentsQuery(address="aws_vpc.eks")).nodes].count(
            "eks-prod"
        ) == 14
        assert [row.current for row in old.execute_query(DependentsQuery(address="r.b")).nodes] == [True]
        if store_format > 1:
            assert {file.kind for run in old.execute_query(RunsQuery()).nodes for file in run.files} == set(FileKind)
            links = {(link.consumer, link.producer) for link in old.execute_query(LinksQuery()).nodes if link.producer}
            assert links == {("cluster", "network-prod"), ("renamed", "eks-prod")}
        assert old.read_file_records()["logs/broken.gz"].error == "cut off"
        for archive in (old, new):
            assert archive.add(make_run(3, "r.c"), "old name", unattended=True).verdict == "deleted"
            assert archive.add(make_run(5, "r.d>r.b"), "old name", unattended=True).stack == "renamed"
        for query in (
            RunsQuery(),
            LinksQuery(),
            DependentsQuery(address="r.b"),
            HistoryQuery(address="aws_subnet.db"),
        ):
            assert old.execute_query(query) == new.execute_query(query)


@pytest.mark.parametrize("store_format", FORMATS)
def test_a_released_format_still_opens(store_format, load_sample, location, tmp_path):
    load_sample(store_format)
    assert_matches_export(location, store_format, tmp_path)


@pytest.mark.parametrize("store_format", FORMATS)
def test_the_same_files_add_no_run(store_format, load_sample, location):
    load_sample(store_format)
    before = [run["id"] for run in query_rows(location, "runs")]
    assert ingest_paths(location, *HISTORY_LOGS, stack="eks-prod")["stored"] == 0
    assert [run["id"] for run in query_rows(location, "runs")] == before


def kill_until_done(location, *arguments):
    """Start processes until one finishes, killing each after twice as many steps as the last. Return the kill count."""
    kill_count = 0
    while status := subprocess.run(
        [sys.executable, "-c", KILL_DURING_REINDEX_SCRIPT, location, str(2 << kill_count), *arguments]
    ).returncode:
        assert status == -signal.SIGKILL
        kill_count, arguments = kill_count + 1, ()
    return kill_count


def test_the_present_format_has_a_sample():
    assert list(range(1, STORE_FORMAT + 1)) == FORMATS


@pytest.mark.parametrize("store_format", FORMATS[:-1])
def test_a_migration_and_a_reindex_resume_after_kills(store_format, load_sample, location, tmp_path):
    load_sample(store_format)
    assert kill_until_done(location) >= 2
    assert kill_until_done(location, "reindex") >= 2
    assert_matches_export(location, store_format, tmp_path)


@pytest.mark.parametrize("is_finished", [False, True], ids=["migrating", "migrated"])
@pytest.mark.parametrize("store_format", FORMATS[:-1])
def test_a_connected_process_of_an_older_release_cannot_write(
    store_format, is_finished, load_sample, location, request
):
    """The statements are those with which the older releases begin every write."""

    def migrate():
        if is_finished:
            with open_archive(location, redaction=redaction):
                pass
        else:
            open_store(location, create=False).close()

    load_sample(store_format)
    if "://" in location:
        with request.getfixturevalue("neo4j_server").driver() as driver:
            assert can_begin_neo4j_write(driver, store_format)
            migrate()
            assert not any(can_begin_neo4j_write(driver, release) for release in FORMATS[:-1])
        return
    with closing(sqlite3.connect(location, autocommit=True)) as old_connection:
        # A connection that has used format 1's write-ahead log prevents the migration, which another test covers.
        if store_format > 1:
            assert old_connection.execute(SQLITE_WRITE_STATEMENT).rowcount == 1
        migrate()
        with pytest.raises(sqlite3.OperationalError, match="no such table: archive"):
            old_connection.execute(SQLITE_WRITE_STATEMENT)


def can_begin_neo4j_write(driver, store_format):
    """Return whether the release of `store_format` would proceed after taking the archive's write lock."""
    try:
        ((value,),) = driver.execute_query(NEO4J_LOCK_STATEMENTS[store_format]).records
    except Neo4jError as error:
        if "overflow" not in str(error):
            raise
        return False
    return store_format == 1 or value == ""  # Format 2 rejects every write while `task` is not empty.


def test_a_reindex_derives_the_same_runs_and_links(location):
    def read_results():
        with open_archive(location) as archive:
            queries = (
                RunsQuery(),
                LinksQuery(),
                DependentsQuery(address="aws_vpc.eks"),
                HistoryQuery(address="aws_vpc.eks"),
            )
            return export_bytes(archive), [archive.execute_query(query) for query in queries]

    populate_archive(location)
    before = read_results()
    assert kill_until_done(location, "reindex") >= 2
    assert read_results() == before


def test_an_open_archive_rejects_requests_during_an_unfinished_reindex(load_sample, location):
    load_sample(1)
    with open_archive(location, redaction=redaction) as archive:
        before = archive.execute_query(DependentsQuery(address="aws_vpc.eks"))
        assert subprocess.run([sys.executable, "-c", KILL_DURING_REINDEX_SCRIPT, location, "4", "reindex"]).returncode
        for attempt in (lambda: archive.execute_query(RunsQuery()), lambda: archive.add(make_run(9), "prod")):
            with pytest.raises(StoreUnavailable, match="rungraph reindex"):
                attempt()
        assert invoke_cli("reindex", "--store", location) == (0, "Reindexed.\n")
        assert archive.execute_query(DependentsQuery(address="aws_vpc.eks")) == before


def test_several_processes_migrate_at_once(load_sample, location, tmp_path):
    load_sample(1)
    command = [*RUNGRAPH, "runs", "--format", "json", "--store", location]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    assert [msgspec.json.decode(output)["totalCount"] for output in outputs] == [11] * 4
    assert_matches_export(location, 1, tmp_path)


def test_a_file_that_the_older_release_has_open_is_not_migrated(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_store, "BUSY_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(sqlite_store, "MIGRATION_TIMEOUT_SECONDS", 0.1)
    (path := tmp_path / "archive.db").write_bytes(read_sample(1, "archive.db"))
    with closing(sqlite3.connect(path)) as old_connection:
        assert old_connection.execute("SELECT count(*) FROM records").fetchall() == [(11,)]
        status, message = invoke_cli("runs", "--store", path)
        assert (status, "stop the older release's" in message) == (1, True)
        assert old_connection.execute("SELECT count(*) FROM records").fetchall() == [(11,)]
    assert_matches_export(str(path), 1, tmp_path)


def test_a_migration_erases_unredacted_text_from_the_file(tmp_path):
    (path := tmp_path / "archive.db").write_bytes(read_sample(1, "archive.db"))
    failures = [{"address": "r.b", "message": f'was cty.StringVal("{SECRET}"), but now null', "line": 7}]
    token = "ghp_" + "a1B2c3" * 6
    with closing(sqlite3.connect(path)) as old_connection, old_connection:
        old_connection.execute("PRAGMA secure_delete = OFF")
        (record,) = old_connection.execute("SELECT record FROM records WHERE run = ?", [make_run(2).id]).fetchone()
        fields, _, rest = zlib.decompress(record).partition(b"\n")
        record = zlib.compress(
            msgspec.json.encode(msgspec.json.decode(fields) | {"failures": failures}) + b"\n" + rest, 0
        )
        old_connection.execute("UPDATE records SET record = ? WHERE run = ?", [record, make_run(2).id])
        old_connection.execute("UPDATE events SET event = event || ?", [SECRET])
        old_connection.execute(
            "INSERT INTO notes SELECT kind, ?, value FROM notes WHERE kind = 'file'", [f"logs/{token}.log"]
        )
        # A deleted run leaves its text in free pages.
        old_connection.execute("INSERT INTO records VALUES ('deleted', ?)", [SECRET * 200_000])
        old_connection.commit()
        old_connection.execute("DELETE FROM records WHERE run = 'deleted'")
    (failure,) = query_rows(path, "failures", make_run(2).id)
    assert failure["message"].endswith("but now null")
    assert SECRET not in failure["message"] + invoke_cli("export", "--store", path)[1]
    assert list(tmp_path.iterdir()) == [path]
    assert (SECRET.encode() in path.read_bytes(), token.encode() in path.read_bytes()) == (False, False)


def test_an_old_export_is_redacted_again(archive, location, tmp_path):
    lines = [msgspec.json.decode(line) for line in read_sample(1, "export.jsonl").splitlines()]
    for entry in (entry for entry in lines if "run" in entry):
        entry["run"]["failures"] = [{"message": f'was cty.StringVal("{SECRET}")'}]
    (tmp_path / "old.jsonl").write_bytes(b"\n".join(map(msgspec.json.encode, lines)))
    assert invoke_cli("import", tmp_path / "old.jsonl", "--store", location) == (0, "Runs: 11 stored\n")
    assert (export_bytes(archive).count(b"was cty.StringVal"), SECRET.encode() in export_bytes(archive)) == (11, False)


def test_the_first_releases_parse_output_is_the_run_that_its_log_gives(location):
    assert ingest_paths(location, SAMPLES_DIRECTORY / "1/parsed.jsonl.xz")["stored"] == 1
    assert len(query_rows(location, "dependents", "aws_vpc.eks")) > 5
    summary = ingest_paths(location, HISTORY_LOGS[1])
    assert (summary["stored"], summary["updated"]) == (0, 1)
