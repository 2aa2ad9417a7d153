"""An archive that only executes queries, on either store. It is safe to share between threads."""

from typing import Self

from rungraph_archive.deadline import NO_DEADLINE, Deadline
from rungraph_archive.index.cache import IndexCache
from rungraph_archive.session import ExecutableQuery, ReadSession
from rungraph_archive.stores.interface import Store

DEFAULT_INDEX_BYTES = 256 << 20


class ArchiveReader:
    def __init__(self, store: Store, index_bytes: int = DEFAULT_INDEX_BYTES) -> None:
        self.store = store
        self._indexes = IndexCache(index_bytes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()

    def open_session(self, deadline: Deadline = NO_DEADLINE, *, use_lease: bool = True) -> ReadSession:
        """Return a session for the queries of one request. Without `use_lease`, it always checks the store."""
        lease_seconds = self.store.lease_seconds if use_lease else 0
        return ReadSession(self._indexes, self.store.open_reader(deadline), deadline, lease_seconds)

    def execute_query[Result](self, query: ExecutableQuery[Result], seconds: float | None = None) -> Result:
        """Execute `query` in a session of its own, within `seconds` if that is given."""
        return self.open_session(NO_DEADLINE if seconds is None else Deadline(seconds)).execute_query(query)

    def read_revision(self) -> int:
        """Return the archive's revision, which changes with every write by any process."""
        return self.open_session(use_lease=False).catalog.revision

    def has_pending_reindex(self) -> bool:
        """Return whether a migration or a reindex has yet to finish, which only an `Archive` can do."""
        return bool(self.store.open_reader(NO_DEADLINE).read_header().reindex_task)
