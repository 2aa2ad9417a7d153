"""Store-specific formats, errors and storage layout."""

import re
import sqlite3
from contextlib import closing

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.runs import RunsQuery
from rungraph_schema.errors import InvalidInput, LimitExceeded, StoreError, StoreUnavailable
from tests.neo4j_server import find_free_port
from tests.support.builders import add_runs, make_run


@pytest.fixture
def neo4j_store(neo4j_server):
    neo4j_server.clear()
    with open_archive(neo4j_server.url) as archive, neo4j_server.driver() as driver:
        yield archive, driver


def test_open_without_create_rejects_missing_archive(location):
    with pytest.raises(StoreError, match="no archive"):
        open_archive(location, create=False)


def test_query_raises_at_timeout(archive):
    with pytest.raises(LimitExceeded, match="time limit"):
        archive.execute_query(RunsQuery(), seconds=1e-9)


def test_sqlite_rejects_newer_format(tmp_path):
    path = str(tmp_path / "archive.db")
    with open_archive(path), closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match=r"format 99.*upgrade"):
        open_archive(path)


def test_sqlite_does_not_modify_foreign_files(tmp_path):
    (tmp_path / "run.log").write_text("not a database\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    for name in ("run.log", "other.db"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=re.escape(name)):
            open_archive(str(tmp_path / name))
        assert (tmp_path / name).read_bytes() == before


def test_neo4j_rejects_newer_format(neo4j_store, neo4j_server):
    neo4j_store[1].execute_query("MATCH (a:Archive) SET a.format = 99")
    with pytest.raises(StoreError, match=r"format 99.*upgrade"):
        open_archive(neo4j_server.url)


def test_neo4j_authentication_error_names_password_variable(neo4j_server, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", "not the password")
    with pytest.raises(StoreError, match="NEO4J_PASSWORD"):
        open_archive(neo4j_server.url)


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_stopped_neo4j_raises_store_unavailable(scheme):
    with pytest.raises(StoreUnavailable, match="is it running"):
        open_archive(f"{scheme}://127.0.0.1:{find_free_port()}")


def test_password_in_url_is_rejected_and_omitted_from_error():
    with pytest.raises(InvalidInput) as raised:
        open_archive("neo4j://me:hunter2@127.0.0.1")
    assert "hunter2" not in str(raised.value)


def test_neo4j_stores_each_edge_once_with_shape_spans(neo4j_store):
    archive, driver = neo4j_store
    add_runs(archive, *(make_run(n, graph) for n, graph in enumerate(["r.a>r.b", "r.a r.b", "r.a>r.b", "r.a>r.b r.c"])))
    assert driver.execute_query("MATCH (:Resource)-[e:REFERENCES]->() RETURN e.spans").records[0].values() == [
        [1, 2, 3]
    ]
    assert driver.execute_query("MATCH (:Stack)-[:HAS_SHAPE]->(s) RETURN count(s)").records[0].value() == 3
