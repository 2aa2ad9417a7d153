"""Replaced, cleared, foreign, read-only and memory-limited stores, with real processes."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_schema.errors import StoreError
from rungraph_schema.ingest_results import IngestRequest
from rungraph_schema.parse_output import encode_observation
from tests.archive.builders import make_wide_run
from tests.archive.migrations.keep import dump_graph, load_graph
from tests.ingest.samples import write_file
from tests.neo4j_server import Neo4jServer
from tests.support.builders import add_runs, export_bytes, make_run
from tests.support.commands import invoke_cli, query_rows
from tests.support.processes import run_rungraph, run_server

NOBODY_UID = 65534


def upload_run(url, number):
    body = encode_observation(make_run(number, f"r.n{number}>r.hub"))
    return httpx.post(f"{url}/v1/runs?stack=prod", content=body, timeout=60).status_code


def fetch_dependents(url):
    """Return the dependents of r.hub, after asserting that REST and GraphQL agree."""
    query = '{ dependents(address: "r.hub") { nodes { address } } }'
    rest_addresses = [row["address"] for row in httpx.get(f"{url}/v1/dependents?address=r.hub").json()["nodes"]]
    nodes = httpx.post(f"{url}/graphql", json={"query": query}).json()["data"]["dependents"]["nodes"]
    assert [row["address"] for row in nodes] == rest_addresses
    return rest_addresses


def query_stored_dependents(location):
    return [row["address"] for row in query_rows(location, "dependents", "r.hub")]


@pytest.mark.parametrize("restore", [os.replace, shutil.copyfile, shutil.copy2])
@pytest.mark.parametrize("is_removed_first", [True, False])
def test_server_reloads_restored_file(tmp_path, restore, is_removed_first):
    path, backup = tmp_path / "archive.db", tmp_path / "backup.db"
    with run_server(path) as url:
        assert upload_run(url, 1) == 200
        shutil.copyfile(path, backup)
        assert (upload_run(url, 2), fetch_dependents(url)) == (200, ["r.n1", "r.n2"])
        if is_removed_first:
            path.unlink()
            assert (upload_run(url, 3), httpx.get(f"{url}/readyz").status_code, path.exists()) == (503, 503, False)
        restore(backup, path)
        assert fetch_dependents(url) == ["r.n1"]
        assert (upload_run(url, 4), fetch_dependents(url), query_stored_dependents(path)) == (
            200,
            ["r.n1", "r.n4"],
            ["r.n1", "r.n4"],
        )


def test_write_fails_if_file_is_replaced_during_transaction(tmp_path):
    def write_and_replace_file(writer):
        writer.write_metadata("renamed", {"a": "b"})
        backup.replace(path)

    path, backup = tmp_path / "archive.db", tmp_path / "backup.db"
    with open_archive(str(path)) as archive:
        shutil.copyfile(path, backup)
        with pytest.raises(StoreError):
            archive.store.write(write_and_replace_file)
        assert archive.resolve_stack_name("a") == "a"


def test_server_detects_clear_and_restore_between_requests(location, empty_store, request):
    def clear_store():
        if "://" in location:
            empty_store()
        else:
            Path(location).unlink()

    def store_runs(*numbers):
        with open_archive(location) as archive:
            add_runs(archive, *(make_run(number, f"r.n{number}>r.hub") for number in numbers))

    store_runs(1)
    if "://" in location:
        with request.getfixturevalue("neo4j_server").driver() as driver:
            backup = dump_graph(driver)
    else:
        backup = Path(location).read_bytes()
    store_runs(2)
    with run_server(location) as url:
        assert fetch_dependents(url) == ["r.n1", "r.n2"]
        clear_store()
        store_runs(3, 4)  # The write count equals that before the store was cleared.
        assert fetch_dependents(url) == ["r.n3", "r.n4"]
        clear_store()
        if "://" in location:
            with request.getfixturevalue("neo4j_server").driver() as driver:
                load_graph(driver, backup)
        else:
            Path(location).write_bytes(backup)
        store_runs(5)
        assert (upload_run(url, 6), fetch_dependents(url)) == (200, ["r.n1", "r.n5", "r.n6"])


@pytest.mark.parametrize("label", ["Person", "Run", "Archive"])
def test_foreign_neo4j_database_is_rejected_and_unmodified(neo4j_server, tmp_path, label):
    neo4j_server.clear()
    log = write_file(tmp_path / "logs/run.jsonl", encode_observation(make_run(1, "r.a")))
    with neo4j_server.driver() as driver:
        driver.execute_query(f"CREATE (:{label} {{name: 'theirs', id: 1}})")
        before = dump_graph(driver)
        for arguments in (["ingest", "--stack=a", log], ["worker", "--once", "--stack=a", log.parent], ["runs"]):
            status, message = invoke_cli(*arguments, "--store", neo4j_server.url)
            assert (status, "another program's nodes" in message) == (1, True)
        assert dump_graph(driver) == before


READER_SCRIPT = f"""
import os, sys
from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_schema.errors import StoreError
from tests.support.builders import make_run

with open_archive(sys.argv[2]) as archive:  # Triggers the lazy imports, which user nobody may be unable to read.
    archive.add(make_run(1, "r.a>r.hub"), "prod")
    archive.execute_query(DependentsQuery(address="r.hub")), list(archive.export())
if os.getuid() == 0:
    os.setgid({NOBODY_UID})
    os.setuid({NOBODY_UID})
with open_archive(sys.argv[1]) as archive:
    for _ in sys.stdin:
        total_count = archive.execute_query(DependentsQuery(address="r.hub")).total_count
        print(total_count, len(list(archive.export())), flush=True)
    try:
        archive.add(make_run(9), "prod")
    except StoreError as error:
        print(error)
"""


def test_sqlite_is_queryable_with_read_only_permissions(tmp_path):
    def request_counts():
        print(file=reader.stdin, flush=True)
        return reader.stdout.readline().split()

    def store_runs(number):
        directory.chmod(0o755)
        path.touch()
        path.chmod(0o644)
        with open_archive(str(path)) as archive:
            add_runs(archive, make_run(number, f"r.n{number}>r.hub"))
        path.chmod(0o444)
        directory.chmod(0o555)

    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, path = Path(temporary_directory), Path(temporary_directory, "archive.db")
        store_runs(1)
        arguments = [sys.executable, "-c", READER_SCRIPT, path, tmp_path / "warm-up.db"]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
            assert request_counts() == ["1", "5"]
            store_runs(2)
            assert request_counts() == ["2", "7"]
            assert "needs write access" in reader.communicate()[0]
        assert list(directory.iterdir()) == [path]


def test_sqlite_is_queryable_while_write_lock_is_held(tmp_path):
    path = str(tmp_path / "archive.db")
    with open_archive(path) as archive, closing(sqlite3.connect(path)) as other_connection:
        add_runs(archive, make_run(1, "r.a>r.hub"))
        other_connection.execute("DELETE FROM runs")
        assert query_stored_dependents(path) == ["r.a"]


def test_neo4j_queries_do_not_wait_for_the_write_lock(neo4j_server):
    neo4j_server.clear()
    with open_archive(neo4j_server.url) as archive:
        add_runs(archive, make_run(1, "r.a>r.hub"))
    with neo4j_server.driver() as driver, driver.session() as session, session.begin_transaction() as transaction:
        transaction.run("MATCH (a:Archive) SET a.name = a.name").consume()
        assert query_stored_dependents(neo4j_server.url) == ["r.a"]
        assert invoke_cli("export", "--store", neo4j_server.url)[0] == 0


@pytest.fixture(scope="module")
def small_neo4j(neo4j_server, tmp_path_factory):
    settings = {"dbms.memory.transaction.total.max": "12m"}
    server = Neo4jServer(tmp_path_factory.mktemp("small"), None, neo4j_server.password, "512m", settings=settings)
    yield server.start()
    server.kill()


def test_worker_records_run_exceeding_neo4j_memory_and_continues(small_neo4j, tmp_path):
    small_neo4j.clear()
    for number, nodes in enumerate([1, 30_000, 1]):
        write_file(tmp_path / f"{number}.jsonl", encode_observation(make_wide_run(number, nodes)))
    worker = ("worker", "--once", "--stack", "prod", tmp_path, "--store", small_neo4j.url)
    assert run_rungraph(*worker).returncode == 1
    assert query_stored_dependents(small_neo4j.url) == ["r.n0_0", "r.n2_0"]
    (failed,) = query_rows(small_neo4j.url, "files", "--failed")
    assert (Path(failed["path"]).name, "server.memory.heap.max_size" in failed["error"]) == ("1.jsonl", True)
    assert "1.jsonl" not in run_rungraph(*worker).stderr


def test_batch_exceeding_neo4j_memory_is_stored_and_reindexed(small_neo4j):
    small_neo4j.clear()
    with open_archive(small_neo4j.url) as archive:
        results = archive.add_batch([IngestRequest(make_wide_run(number, 500), "prod") for number in range(24)])
        assert {result.verdict for result in results} == {"stored"}
        before = export_bytes(archive), archive.execute_query(DependentsQuery(address="r.hub"))
        archive.reindex()
        assert (export_bytes(archive), archive.execute_query(DependentsQuery(address="r.hub"))) == before
