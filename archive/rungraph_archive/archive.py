"""An archive that is written as well as queried. It is safe to share between threads."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial

from msgspec import json

from rungraph_archive.deadline import NO_DEADLINE
from rungraph_archive.migrations.format_1 import Redaction
from rungraph_archive.queries.files import read_file_records
from rungraph_archive.reader import DEFAULT_INDEX_BYTES, ArchiveReader
from rungraph_archive.stores import open_store
from rungraph_archive.stores.interface import Store, check_no_reindex
from rungraph_archive.write import admin, reindex
from rungraph_archive.write.backup import ExportReader, iterate_export_lines
from rungraph_archive.write.transaction import Transaction
from rungraph_archive.write.upsert import prepare_observation, upsert_observations
from rungraph_schema.errors import InvalidInput, LimitExceeded, RungraphError
from rungraph_schema.ingest_results import (
    DeclaredLink,
    IngestRequest,
    IngestResult,
    IngestStatus,
    LogFile,
    iterate_batches,
)
from rungraph_schema.observation import Observation


def open_archive(
    location: str, *, create: bool = True, redaction: Redaction | None = None, index_bytes: int = DEFAULT_INDEX_BYTES
) -> Archive:
    """Open the archive at `location`, and first finish any migration or reindex that it needs."""
    archive = Archive(open_store(location, create=create), redaction, index_bytes)
    try:
        if archive.has_pending_reindex():
            archive.finish_reindex()
    except BaseException:
        archive.store.close()
        raise
    return archive


class Archive(ArchiveReader):
    def __init__(
        self, store: Store, redaction: Redaction | None = None, index_bytes: int = DEFAULT_INDEX_BYTES
    ) -> None:
        super().__init__(store, index_bytes)
        self._redaction = redaction
        self._write_lock = threading.Lock()

    def _run_transaction[Result](self, transact: Callable[[Transaction], Result]) -> Result:
        with self._write_lock:
            return self.store.write(lambda writer: transact(Transaction(self._indexes, writer)))

    def _write[Result](self, modify: Callable[[Transaction], Result]) -> Result:
        """Call `modify` and commit its changes, and return only when every later request will see them."""

        def modify_and_commit(transaction: Transaction) -> Result:
            check_no_reindex(transaction.reindex_task)
            result = modify(transaction)
            transaction.commit()
            return result

        result = self._run_transaction(modify_and_commit)
        self._wait_for_leases()
        return result

    def _wait_for_leases(self) -> None:
        """Wait until no reader can reuse a freshness check from before the commit.

        A write that changed nothing waits too, since what it found may be another writer's unacknowledged commit.
        """
        time.sleep(self.store.lease_seconds)

    def add(self, run: Observation, stack: str, *, grouped: bool = True, unattended: bool = False) -> IngestResult:
        (result,) = self.add_batch([IngestRequest(run, stack, grouped)], unattended=unattended)
        if isinstance(result, RungraphError):
            raise result
        return result

    def add_batch(
        self, requests: Sequence[IngestRequest], *, unattended: bool = False, keep_ids: bool = False
    ) -> list[IngestResult | RungraphError]:
        """Add `requests`, in one transaction if possible. An error about one takes the place of its result.

        With `unattended`, which is for a worker, renamed stacks are followed and deleted runs are not added again.
        With `keep_ids`, which is for an import, an observation gets another id only if its own is taken.
        """
        try:
            prepared = list(map(prepare_observation, requests))
            return list(
                self._write(partial(upsert_observations, prepared=prepared, unattended=unattended, keep_ids=keep_ids))
            )
        except (InvalidInput, LimitExceeded) as error:
            if len(requests) == 1:
                return [error]
        middle = len(requests) // 2
        add_half = partial(self.add_batch, unattended=unattended, keep_ids=keep_ids)
        return add_half(requests[:middle]) + add_half(requests[middle:])

    def read_file_records(self) -> dict[str, LogFile]:
        return read_file_records(self.store.open_reader(NO_DEADLINE))

    def save_file_records(self, *files: LogFile) -> None:
        records = {file.path: json.encode(file).decode() for file in files}
        self._run_transaction(lambda transaction: transaction.writer.write_metadata("file", records))

    def resolve_stack_name(self, stack: str) -> str:
        """Return the present name of `stack`, which may have been renamed."""
        return self.store.open_reader(NO_DEADLINE).read_metadata("renamed", stack).get(stack, stack)

    def rename_stack(self, old: str, new: str) -> int:
        """Rename stack `old` to `new` and return its run count. Raise `Conflict` if `new` exists."""
        return self._write(partial(admin.rename_stack, old=old, new=new))

    def delete_stack(self, stack: str) -> int:
        """Delete `stack` and return its run count."""
        return self._write(partial(admin.delete_stack, name=stack))

    def move_runs(self, ids: list[str], stack: str) -> int:
        """Move the runs with `ids` to `stack`, and return how many were in another stack."""
        return self._write(partial(admin.move_runs, ids=ids, stack=stack))

    def delete_runs(self, ids: list[str]) -> int:
        """Delete the runs with `ids`, and return their count."""
        return self._write(partial(admin.delete_runs, ids=ids))

    def prune(self, before: datetime, stacks: list[str] | None = None, *, dry_run: bool = False) -> int:
        """Delete the runs up to `before` that no present result needs, and return their count."""
        return self._write(partial(admin.prune_runs, before=before, stacks=stacks, dry_run=dry_run))

    def declare_link(self, link: DeclaredLink, *, remove: bool = False) -> bool:
        """Add or `remove` a declared link, and return whether that changed anything."""
        return self._write(partial(admin.declare_link, link=link, remove=remove))

    def reindex(self) -> None:
        self._run_transaction(reindex.start_reindex)
        self.finish_reindex()

    def finish_reindex(self) -> None:
        reindex.finish_reindex(self._run_transaction, self._redaction)
        self._wait_for_leases()

    def export(self) -> Iterator[bytes]:
        """Yield the lines of an export."""
        return iterate_export_lines(partial(self.open_session, use_lease=False))

    def restore(self, lines: Iterable[bytes]) -> Counter[IngestStatus]:
        """Add the content of the export in `lines`, and return how many observations had each status."""
        export, statuses = ExportReader(self._redaction), Counter[IngestStatus]()
        for batch in iterate_batches(export.iterate_requests(lines), IngestRequest.estimate_size):
            for result in self.add_batch(batch, keep_ids=True):
                if isinstance(result, RungraphError):
                    raise result
                statuses[result.verdict] += 1
        self._write(export.write_metadata)
        return statuses
