"""One write: observations are added and removed in memory, and each stack that they touch is then written once."""

import time
from collections import defaultdict

from msgspec.structs import replace

from rungraph_archive.deadline import NO_DEADLINE
from rungraph_archive.index.cache import IndexCache
from rungraph_archive.model.rows import ObservationRecord, StackRow, compute_checksum
from rungraph_archive.session import ReadSession
from rungraph_archive.stores.interface import ArchiveHeader, StackPatch, StoreWriter
from rungraph_archive.write.link_update import LinkUpdate
from rungraph_archive.write.stack_update import PreparedObservation, StackUpdate


class Transaction:
    def __init__(self, cache: IndexCache, writer: StoreWriter) -> None:
        self.writer = writer
        self._header = writer.read_header()
        self.reindex_task = self._header.reindex_task
        self.revision = max(self._header.revision + 1, time.time_ns())
        self.session = ReadSession(cache, writer, NO_DEADLINE)
        """Shows the archive as it was before this write."""
        self._added: dict[str, dict[str, PreparedObservation]] = defaultdict(dict)
        self._removed_ids: dict[str, set[str]] = defaultdict(set)
        self._stack_rows: dict[str, StackRow | None] = {}
        """The rows that this write changes, with None for the stacks that it removes."""
        self.stacks_to_relink: set[str] = set()
        """The stacks whose declared links have changed."""

    def add_observation(self, prepared: PreparedObservation) -> None:
        self._added[prepared.record.stack][prepared.record.id] = prepared

    def remove_observation(self, record: ObservationRecord) -> None:
        self._added[record.stack].pop(record.id, None)
        self._removed_ids[record.stack].add(record.id)

    def rename_stack(self, old: str, new: str) -> None:
        row = replace(self.session.catalog.stacks[old], name=new, revision=self.revision, grouped=True)
        self.writer.rename_stack(old, new)
        self._stack_rows |= {old: None, new: row}

    def record_relocation(self) -> None:
        """Record that runs changed stack, so that a concurrent export, which could miss them, fails."""
        self.writer.write_metadata("counter", {"relocations": str(self.revision)})

    def commit(self, *, records_are_stored: bool = False) -> None:
        """Write all changes. `records_are_stored` is for a reindex, which only derives."""
        names = sorted(self._added.keys() | self._removed_ids.keys())
        if not (names or self._stack_rows or self.stacks_to_relink):
            if self.reindex_task != self._header.reindex_task:
                self.writer.write_header(ArchiveHeader(self.revision, self._header.checksum, self.reindex_task))
            return
        old_rows = self.session.catalog.stacks
        indexes = self.session.load_stacks([name for name in names if name in old_rows], with_graphs=True)
        updates = [
            StackUpdate(
                self.session, name, indexes.get(name), self._added[name], self._removed_ids[name], self.revision
            )
            for name in names
        ]
        self._stack_rows |= {update.name: update.patch.row if update.patch else None for update in updates}
        link_update = LinkUpdate(self.session, self.writer, updates, self._stack_rows)
        link_patches = link_update.relink_stacks(self.stacks_to_relink, self.revision)
        if not records_are_stored:
            self._write_records(updates)
        for update in updates:
            if update.patch is None:
                self.writer.delete_stack(update.name)
        patches = {update.name: update.patch for update in updates if update.patch}
        self.writer.apply_patches(
            [patches.get(name, StackPatch(row))._replace(row=row) for name, row in self._stack_rows.items() if row]
        )
        self.writer.write_links(link_patches)
        checksum = compute_checksum(filter(None, (old_rows | self._stack_rows).values()))
        self.writer.write_header(ArchiveHeader(self.revision, checksum, self.reindex_task))

    def _write_records(self, updates: list[StackUpdate]) -> None:
        records = [prepared.record for added in self._added.values() for prepared in added.values()]
        self.writer.delete_records(set().union(*self._removed_ids.values()).difference(record.id for record in records))
        self.writer.write_records(records)
        self.writer.delete_shapes(
            [(update.name, digest) for update in updates for digest in update.find_unused_digests()]
        )
        self.writer.write_shapes(
            {(update.name, digest): packed for update in updates for digest, packed in update.pack_new_shapes().items()}
        )
