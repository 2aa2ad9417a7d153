"""The routes' access to the archive, on worker threads and within the server's concurrency and time limits."""

import asyncio
from collections.abc import Callable
from functools import partial

from anyio import CapacityLimiter, to_thread

from rungraph_api.auth import Authenticator
from rungraph_api.settings import Settings
from rungraph_archive.archive import Archive
from rungraph_archive.deadline import Deadline
from rungraph_archive.queries.base import Query
from rungraph_archive.session import ReadSession
from rungraph_schema.errors import StoreUnavailable

MAX_CONCURRENT_QUERIES = 8
MAX_CONCURRENT_UPLOADS = 2
MAX_PARSER_PROCESSES = 8
MAX_BATCH_ROWS = 50_000
READINESS_TIMEOUT_SECONDS = 3


class ArchiveService:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self.archive = archive
        self.settings = settings
        self.authenticator = Authenticator(settings)
        # The limiters are separate, so that uploads never take the threads that queries need.
        self.upload_limiter = CapacityLimiter(MAX_CONCURRENT_UPLOADS)
        """Acquired while an upload is processed, and never while waiting for its sender."""
        self.parser_limiter = CapacityLimiter(MAX_PARSER_PROCESSES)
        self._query_limiter = CapacityLimiter(MAX_CONCURRENT_QUERIES)
        self._store_check: asyncio.Task[object] | None = None

    async def check_store(self) -> None:
        """Raise if reading the store fails or takes longer than `READINESS_TIMEOUT_SECONDS`.

        Concurrent callers share one read, so an unresponsive store blocks only one thread.
        """
        if self._store_check is None or self._store_check.done():
            read_revision = to_thread.run_sync(self.archive.read_revision, abandon_on_cancel=True)
            self._store_check = asyncio.create_task(read_revision)
            # Retrieve the exception, so that asyncio does not log one that is raised after every caller timed out.
            self._store_check.add_done_callback(lambda task: task.cancelled() or task.exception())
        store_check = self._store_check
        await asyncio.wait([store_check], timeout=READINESS_TIMEOUT_SECONDS)
        if not store_check.done():
            raise StoreUnavailable(f"the store did not respond within {READINESS_TIMEOUT_SECONDS} s")
        store_check.result()

    def open_session(self) -> ReadSession:
        """Open the session for one request, whose queries then share one deadline and one freshness check."""
        return self.archive.open_session(Deadline(self.settings.max_query_seconds))

    async def execute_query[Result](self, query: Query[Result]) -> Result:
        return await self.run_in_thread(partial(self.archive.execute_query, query, self.settings.max_query_seconds))

    async def run_in_thread[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` on one of the worker threads that are reserved for queries."""
        return await to_thread.run_sync(function, limiter=self._query_limiter)
