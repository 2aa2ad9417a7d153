"""The write statements."""

import sqlite3
from collections.abc import Collection, Mapping
from contextlib import nullcontext

from rungraph_archive.model.codec import encode_row
from rungraph_archive.model.rows import ObservationRecord
from rungraph_archive.stores.interface import (
    ArchiveHeader,
    Format1Runs,
    KeyRow,
    LinkPatch,
    MetadataKind,
    ShapeKey,
    StackPatch,
)
from rungraph_archive.stores.sqlite.reader import IN_JSON_LIST, PREFIX_UPPER_BOUND, SqliteReader
from rungraph_archive.stores.sqlite.schema import DERIVED_TABLES, FORMAT_1_TABLES


class SqliteWriter(SqliteReader):
    reads_during_reindex = True

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(lambda: nullcontext(connection))
        self._run_for_each = connection.executemany

    def write_header(self, header: ArchiveHeader) -> None:
        self._run_statement("UPDATE header SET revision = ?, checksum = ?, reindex_task = ?", *header)

    def find_candidates(self, prefixes: Collection[str], leaves: Collection[str]) -> list[ObservationRecord]:
        statement = f"""SELECT * FROM observations WHERE rowid IN (
                            SELECT o.rowid FROM json_each(?) CROSS JOIN observations o
                            ON trail > value AND trail < {PREFIX_UPPER_BOUND}
                            UNION SELECT rowid FROM observations WHERE tip {IN_JSON_LIST})"""
        return self._select_records(statement, prefixes, leaves)

    def write_records(self, records: list[ObservationRecord]) -> None:
        self._run_for_each("REPLACE INTO observations VALUES (?, ?, ?, ?, ?, ?, ?, ?)", records)

    def delete_records(self, ids: Collection[str]) -> None:
        self._run_statement(f"DELETE FROM observations WHERE id {IN_JSON_LIST}", ids)

    def write_shapes(self, shapes: Mapping[ShapeKey, bytes]) -> None:
        self._run_for_each(
            "INSERT OR IGNORE INTO shapes VALUES (?, ?, ?)", [(*key, packed) for key, packed in shapes.items()]
        )

    def delete_shapes(self, keys: Collection[ShapeKey]) -> None:
        self._run_for_each("DELETE FROM shapes WHERE stack = ? AND digest = ?", keys)

    def apply_patches(self, patches: list[StackPatch]) -> None:
        removed_run_ids = [run_id for patch in patches for run_id in patch.removed_run_ids]
        self._run_statement(f"DELETE FROM runs WHERE id {IN_JSON_LIST}", removed_run_ids)
        for patch in patches:
            name, revision = patch.row.name, patch.row.revision
            self._run_statement("REPLACE INTO stacks VALUES (?, ?, ?)", name, revision, encode_row(patch.row))
            if graph := patch.graph:
                self._run_statement("REPLACE INTO graphs VALUES (?, ?, ?)", name, revision, graph.packed)
                self._run_for_each(
                    "INSERT INTO nodes VALUES (?, ?)", [(address, name) for address in graph.added_nodes]
                )
                self._run_statement(
                    f"DELETE FROM nodes WHERE address {IN_JSON_LIST} AND stack = ?", graph.removed_nodes, name
                )
            rows = [(run.id, name, revision, encode_row(run), encode_row(details)) for run, details in patch.added_runs]
            self._run_for_each("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", rows)

    def update_keys(self, added: Collection[KeyRow], removed: Collection[KeyRow]) -> None:
        self._run_for_each("DELETE FROM keys WHERE key = ? AND stack = ? AND node = ? AND is_used = ?", removed)
        self._run_for_each("INSERT INTO keys (key, stack, node, is_used) VALUES (?, ?, ?, ?)", added)

    def write_links(self, patches: list[LinkPatch]) -> None:
        self._run_for_each("REPLACE INTO links VALUES (?, ?)", [(patch.stack, patch.packed) for patch in patches])

    def delete_stack(self, stack: str) -> None:
        for table in DERIVED_TABLES:
            self._run_statement(f"DELETE FROM {table} WHERE stack = ?", stack)

    def rename_stack(self, old: str, new: str) -> None:
        self._run_statement("UPDATE observations SET stack = ?, grouped = TRUE WHERE stack = ?", new, old)
        for table in ("shapes", *DERIVED_TABLES):
            self._run_statement(f"UPDATE {table} SET stack = ? WHERE stack = ?", new, old)

    def write_metadata(self, kind: MetadataKind, values: Mapping[str, str | None]) -> None:
        self._run_statement(f"DELETE FROM notes WHERE kind = ? AND key {IN_JSON_LIST}", kind, list(values))
        rows = [(kind, key, value) for key, value in values.items() if value is not None]
        self._run_for_each("INSERT INTO notes VALUES (?, ?, ?)", rows)

    def find_next_stack(self, name: str) -> str | None:
        next_name: str | None = self._run_statement("SELECT min(stack) FROM observations WHERE stack > ?", name)[0][0]
        return next_name

    def clear_derived(self, max_items: int) -> bool:
        for table in FORMAT_1_TABLES:
            self._run_statement(f"DROP TABLE IF EXISTS old_{table}")
        for table in DERIVED_TABLES:
            self._run_statement(f"DELETE FROM {table}")
        return True

    def take_format_1_runs(self, max_runs: int) -> Format1Runs | None:
        find_stack = "SELECT name, state FROM old_stacks WHERE name = (SELECT min(stack) FROM old_runs)"
        read_runs = "SELECT id, shape, record FROM old_runs JOIN old_records ON run = id WHERE stack = ? LIMIT ?"
        read_nodes = "SELECT address, spans, dependencies FROM old_nodes WHERE stack = ? AND spans != ''"
        for stack, stack_json in self._run_statement(find_stack):
            runs = self._run_statement(read_runs, stack, max_runs)
            self._run_statement(f"DELETE FROM old_runs WHERE id {IN_JSON_LIST}", [run[0] for run in runs])
            nodes = [
                (address, list(map(int, spans.split(","))), dependencies)
                for address, spans, dependencies in self._run_statement(read_nodes, stack)
            ]
            return Format1Runs(stack, stack_json, runs, nodes)
        return None
