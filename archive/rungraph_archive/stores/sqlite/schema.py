"""The tables, and the statements that create them or start the migration of an older archive."""

import sqlite3

from rungraph_archive.stores.interface import CLEAR_TASK, MIGRATE_TASK, STORE_FORMAT

APPLICATION_ID = int.from_bytes(b"rung")
DERIVED_TABLES = ("stacks", "graphs", "nodes", "runs", "links", "keys")
FORMAT_1_TABLES = ("archive", "stacks", "shapes", "nodes", "runs", "records", "events")

_CREATE_STORED_TABLES = """
CREATE TABLE observations (
    id TEXT PRIMARY KEY, stack TEXT NOT NULL, grouped INTEGER NOT NULL, digest TEXT NOT NULL, key TEXT NOT NULL,
    trail TEXT NOT NULL, tip TEXT NOT NULL, packed BLOB NOT NULL);
CREATE INDEX observations_by_stack ON observations (stack, key);
CREATE INDEX observations_by_trail ON observations (trail);
CREATE INDEX observations_by_tip ON observations (tip);
CREATE TABLE shapes (stack TEXT, digest TEXT, packed BLOB NOT NULL, PRIMARY KEY (stack, digest));
CREATE TABLE IF NOT EXISTS notes (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID
"""
# A key's `spans` are the shapes in which its stack has it. NULL stands for all of them.
_CREATE_DERIVED_TABLES = f"""
CREATE TABLE header (revision INTEGER NOT NULL, checksum INTEGER NOT NULL, reindex_task TEXT NOT NULL);
CREATE TABLE stacks (stack TEXT PRIMARY KEY, revision INTEGER NOT NULL, row BLOB NOT NULL);
CREATE INDEX stacks_by_revision ON stacks (revision);
CREATE TABLE graphs (stack TEXT PRIMARY KEY, revision INTEGER NOT NULL, packed BLOB NOT NULL);
CREATE TABLE links (stack TEXT PRIMARY KEY, packed BLOB NOT NULL);
CREATE TABLE keys (
    key TEXT, stack TEXT, node TEXT, is_used INTEGER, spans BLOB,
    PRIMARY KEY (key, stack, node, is_used)) WITHOUT ROWID;
CREATE TABLE nodes (address TEXT, stack TEXT, PRIMARY KEY (address, stack)) WITHOUT ROWID;
CREATE TABLE runs (
    id TEXT PRIMARY KEY, stack TEXT NOT NULL, revision INTEGER NOT NULL, row BLOB NOT NULL, details BLOB NOT NULL);
CREATE INDEX runs_by_revision ON runs (stack, revision);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {STORE_FORMAT}
"""


def create_tables(connection: sqlite3.Connection, old_format: int) -> None:
    """Create the tables in an empty file, whose `old_format` is 0, or beside the data of an older format.

    Neither older format has a table `header`, nor this one a table `archive`, so an older process can no longer write.
    """
    if old_format == 2:
        (old_task,) = connection.execute("SELECT task FROM archive").fetchone()
        reindex_task = MIGRATE_TASK if old_task == MIGRATE_TASK else CLEAR_TASK
        statements = [f"DROP TABLE {table}" for table in ("archive", *DERIVED_TABLES)]
    elif old_format == 1:
        reindex_task = MIGRATE_TASK
        statements = [f"ALTER TABLE {table} RENAME TO old_{table}" for table in FORMAT_1_TABLES]
        statements += _CREATE_STORED_TABLES.split(";")
    else:
        reindex_task, statements = "", _CREATE_STORED_TABLES.split(";")
    for statement in statements + _CREATE_DERIVED_TABLES.split(";"):
        connection.execute(statement)
    connection.execute("INSERT INTO header VALUES (0, 0, ?)", [reindex_task])
