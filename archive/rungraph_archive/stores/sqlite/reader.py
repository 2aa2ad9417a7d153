"""The read statements."""

import sqlite3
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

from msgspec import json

from rungraph_archive.model.rows import ObservationRecord
from rungraph_archive.stores.interface import (
    ArchiveHeader,
    CatalogDelta,
    KeyRow,
    MetadataKind,
    ShapeKey,
    StackReply,
    StackRequest,
    check_no_reindex,
)

IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
"""A list is bound as JSON, which has no limit on its length as `?, ?, ...` has."""
PREFIX_UPPER_BOUND = "value || char(0x10FFFF)"
"""Sorts after all text that starts with `value`."""


class SqliteReader:
    reads_during_reindex = False

    def __init__(self, open_transaction: Callable[[], AbstractContextManager[sqlite3.Connection]]) -> None:
        self._open_transaction = open_transaction

    def _run_statement(self, statement: str, *parameters: object) -> list[Any]:
        """Run `statement` and return its rows. A collection among `parameters` is bound as a JSON array."""
        values = [
            value if isinstance(value, str | int | bytes) else json.encode(value, enc_hook=list).decode()
            for value in parameters
        ]
        with self._open_transaction() as connection:
            return connection.execute(statement, values).fetchall()

    def read_header(self) -> ArchiveHeader:
        return ArchiveHeader(*self._run_statement("SELECT * FROM header")[0])

    def read_catalog_delta(self, since_revision: int) -> CatalogDelta:
        rows = self._run_statement(
            "SELECT header.*, row FROM header LEFT JOIN stacks ON stacks.revision > ?", since_revision
        )
        revision, checksum, reindex_task, _ = rows[0]
        if not self.reads_during_reindex:
            check_no_reindex(reindex_task)
        return CatalogDelta(revision, checksum, [row for *_, row in rows if row])

    def read_stacks(self, requests: list[StackRequest]) -> list[StackReply]:
        read_stack = """SELECT row, (SELECT packed FROM graphs WHERE stack = ?1 AND revision != ?2),
                            (SELECT packed FROM links WHERE stack = ?1) FROM stacks WHERE stack = ?1"""
        read_runs = "SELECT row FROM runs WHERE stack = ? AND revision > ?"
        replies = []
        with self._open_transaction() as connection:
            for name, runs_since, known_graph_revision in requests:
                for row, graph, links in connection.execute(read_stack, (name, known_graph_revision)).fetchall():
                    runs = [run for (run,) in connection.execute(read_runs, (name, runs_since))]
                    replies.append(StackReply(name, row, runs, graph, links))
        return replies

    def find_stacks_containing(self, addresses: Collection[str], prefixes: Collection[str]) -> list[str]:
        statement = f"""SELECT stack FROM nodes WHERE address {IN_JSON_LIST} UNION
                        SELECT stack FROM json_each(?) CROSS JOIN nodes
                        ON address >= value AND address < {PREFIX_UPPER_BOUND}"""
        return [stack for (stack,) in self._run_statement(statement, addresses, prefixes)]

    def read_observation_stacks(self, ids: Collection[str]) -> dict[str, str]:
        return dict(self._run_statement(f"SELECT id, stack FROM observations WHERE id {IN_JSON_LIST}", ids))

    def find_ids_by_prefix(self, prefixes: Collection[str]) -> dict[str, str]:
        statement = f"""SELECT o.id, stack FROM json_each(?) CROSS JOIN observations o
                        ON o.id >= value AND o.id < {PREFIX_UPPER_BOUND}"""
        return dict(self._run_statement(statement, prefixes))

    def read_details(self, run_ids: Collection[str]) -> dict[str, bytes]:
        return dict(self._run_statement(f"SELECT id, details FROM runs WHERE id {IN_JSON_LIST}", run_ids))

    def read_records(self, ids: Collection[str]) -> list[ObservationRecord]:
        return self._select_records(f"SELECT * FROM observations WHERE id {IN_JSON_LIST}", ids)

    def _select_records(self, statement: str, *parameters: object) -> list[ObservationRecord]:
        rows = self._run_statement(statement, *parameters)
        return [ObservationRecord(record_id, stack, bool(grouped), *rest) for record_id, stack, grouped, *rest in rows]

    def read_record_ids(self, stack: str) -> list[str]:
        rows = self._run_statement("SELECT id FROM observations WHERE stack = ? ORDER BY key", stack)
        return [record_id for (record_id,) in rows]

    def read_shapes(self, keys: Collection[ShapeKey]) -> dict[ShapeKey, bytes]:
        statement = """SELECT stack, digest, packed FROM json_each(?) CROSS JOIN shapes
                       ON stack = json_extract(value, '$[0]') AND digest = json_extract(value, '$[1]')"""
        return {(stack, digest): packed for stack, digest, packed in self._run_statement(statement, keys)}

    def read_keys(self, keys: Collection[str]) -> list[KeyRow]:
        rows = self._run_statement(f"SELECT key, stack, node, is_used FROM keys WHERE key {IN_JSON_LIST}", keys)
        return list(map(KeyRow._make, rows))

    def read_metadata(self, kind: MetadataKind, key: str | None = None) -> dict[str, str]:
        if key is None:
            return dict(self._run_statement("SELECT key, value FROM notes WHERE kind = ?", kind))
        return dict(self._run_statement("SELECT key, value FROM notes WHERE kind = ? AND key = ?", kind, key))
