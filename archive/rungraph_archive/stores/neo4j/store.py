"""The connection to Neo4j, its transactions and its errors."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import neo4j
from neo4j import exceptions

from rungraph_archive.deadline import NO_DEADLINE, Deadline
from rungraph_archive.stores.interface import STORE_FORMAT, StoreReader, StoreWriter, check_store_format
from rungraph_archive.stores.neo4j.reader import MATCH_ARCHIVE, Neo4jReader
from rungraph_archive.stores.neo4j.schema import SCHEMA_STATEMENTS
from rungraph_archive.stores.neo4j.writer import Neo4jWriter
from rungraph_schema.errors import InvalidInput, LimitExceeded, NoArchive, StoreError, StoreUnavailable

# Without a handler, Python would print the driver's retries beside our own error message.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


class _NullBookmarkManager(neo4j.api.BookmarkManager):
    """Keeps sessions from sending bookmarks.

    After a restore, a bookmark names a transaction that no longer exists, and a statement that carries it hangs. No
    bookmark is needed, because sessions are in write mode, so a cluster sends their reads to its leader.
    """

    def update_bookmarks(self, previous_bookmarks: Collection[str], new_bookmarks: Collection[str]) -> None:
        pass

    def get_bookmarks(self) -> Collection[str]:
        return ()


class Neo4jStore:
    lease_seconds = 0.02

    def __init__(self, url: str, *, create: bool) -> None:
        if "@" in url:
            raise InvalidInput("give Neo4j's credentials in NEO4J_USERNAME and NEO4J_PASSWORD, not in the URL")
        self._url = url
        password = os.environ.get("NEO4J_PASSWORD")
        try:
            self._driver = neo4j.GraphDatabase.driver(
                url,
                auth=(os.environ.get("NEO4J_USERNAME", "neo4j"), password) if password else None,
                connection_timeout=4,
                connection_acquisition_timeout=5,
                max_transaction_retry_time=2,
                liveness_check_timeout=2,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
                fetch_size=-1,
            )
        except (exceptions.ConfigurationError, ValueError) as error:
            raise InvalidInput(f"{url} is not a Neo4j URL: {error}") from None
        self._create_session = partial(
            self._driver.session,
            database=os.environ.get("NEO4J_DATABASE") or None,
            bookmark_manager=_NullBookmarkManager(),
        )
        self._idle_sessions: list[neo4j.Session] = []
        try:
            self._open_archive(create)
        except BaseException:
            self.close()
            raise

    def _open_archive(self, create: bool) -> None:
        statement = f"WITH EXISTS {{ () }} AS has_nodes OPTIONAL {MATCH_ARCHIVE} RETURN has_nodes, a.format"
        has_nodes, store_format = self._execute_read(NO_DEADLINE, statement, {})[0]
        if store_format is None and has_nodes:
            raise StoreError(
                f"the Neo4j database at {self._url} contains another program's nodes, and rungraph needs one of its "
                "own; name an empty one in NEO4J_DATABASE"
            )
        if store_format is None and not create:
            raise NoArchive(f"there is no archive at {self._url}; `rungraph ingest` makes one")
        check_store_format(store_format or 0, self._url)
        if store_format == STORE_FORMAT:
            return
        for statement in SCHEMA_STATEMENTS:
            with self._borrow_session() as session:
                try:
                    session.execute_write(_fetch_values, statement, {})
                except exceptions.ClientError as error:
                    if "AlreadyExists" not in str(error.code):  # Another process is creating the same archive.
                        raise

    def open_reader(self, deadline: Deadline) -> StoreReader:
        return Neo4jReader(partial(self._execute_read, deadline))

    def _execute_read(self, deadline: Deadline, statement: str, parameters: dict[str, Any]) -> list[Any]:
        """Run `statement` in one round trip, and only if that fails in a transaction that the driver retries."""
        with self._borrow_session(deadline) as session:
            try:
                return session.run(
                    neo4j.Query(statement, timeout=deadline.get_remaining_seconds()), parameters
                ).values()
            except (exceptions.DriverError, exceptions.Neo4jError) as error:
                # A statement fails if a write deletes a node between finding it and reading it.
                if not (error.is_retryable() or "EntityNotFound" in str(getattr(error, "code", ""))):
                    raise
            fetch_values = neo4j.unit_of_work(timeout=deadline.get_remaining_seconds())(_fetch_values)
            return session.execute_write(fetch_values, statement, parameters)  # A read could go to a stale follower.

    def write[Result](self, transact: Callable[[StoreWriter], Result]) -> Result:
        def run_transaction(transaction: neo4j.ManagedTransaction) -> Result:
            try:
                return transact(Neo4jWriter(partial(_fetch_values, transaction)))
            except exceptions.Neo4jError as error:
                _raise_if_out_of_memory(error)
                raise

        with self._borrow_session() as session:
            return session.execute_write(run_transaction)

    def close(self) -> None:
        while self._idle_sessions:
            self._idle_sessions.pop().close()
        self._driver.close()

    @contextmanager
    def _borrow_session(self, deadline: Deadline = NO_DEADLINE) -> Iterator[neo4j.Session]:
        """Yield a session and translate its errors. Sessions are reused, since a new one costs half a round trip."""
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = self._create_session()
        try:
            with ExitStack() as close_on_error:
                yield close_on_error.enter_context(session)
                close_on_error.pop_all()
            self._idle_sessions.append(session)
        except exceptions.AuthError:
            raise StoreError(
                f"Neo4j at {self._url} rejected the credentials; check NEO4J_USERNAME and NEO4J_PASSWORD"
            ) from None
        except exceptions.DriverError as error:
            raise StoreUnavailable(f"cannot reach Neo4j at {self._url}; is it running?") from error
        except exceptions.Neo4jError as error:
            if deadline.has_passed():
                raise deadline.make_error() from None
            _raise_if_out_of_memory(error)
            is_transient = not isinstance(error, exceptions.ClientError) or ".Transaction." in str(error.code)
            error_type = StoreUnavailable if is_transient or error.is_retryable() else StoreError
            first_line = str(error.message).partition("\n")[0]
            raise error_type(f"Neo4j at {self._url} returned an error: {first_line}") from error
        except ValueError as error:
            if "resolve" not in str(error):  # The driver raises ValueError for an unknown host name.
                raise
            raise StoreUnavailable(f"cannot reach Neo4j at {self._url}: unknown host") from error


def _raise_if_out_of_memory(error: exceptions.Neo4jError) -> None:
    """Raise `LimitExceeded` for a memory error. Neo4j calls it transient, but the same write would fail every time."""
    if "Memory" in str(error.code):
        raise LimitExceeded(
            "it needs more memory than Neo4j allows a transaction; raise server.memory.heap.max_size, "
            "and dbms.memory.transaction.total.max if that is set"
        ) from None


def _fetch_values(transaction: neo4j.ManagedTransaction, statement: str, parameters: dict[str, Any]) -> list[Any]:
    return transaction.run(statement, parameters).values()
