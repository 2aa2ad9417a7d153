"""The file, its connections and its transactions.

It has a rollback journal and no write-ahead log. Queries are answered from memory, so reads are brief, and this way the
archive is one file, which can be read without write access and replaced while a server runs.
"""

import os
import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rungraph_archive.deadline import NO_DEADLINE, Deadline
from rungraph_archive.stores.interface import STORE_FORMAT, StoreReader, StoreWriter, check_store_format
from rungraph_archive.stores.sqlite.reader import SqliteReader
from rungraph_archive.stores.sqlite.schema import APPLICATION_ID, create_tables
from rungraph_archive.stores.sqlite.writer import SqliteWriter
from rungraph_schema.errors import NoArchive, RungraphError, StoreError, StoreUnavailable

BUSY_TIMEOUT_SECONDS = 120
MIGRATION_TIMEOUT_SECONDS = 10
TRANSIENT_ERROR_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
ERROR_HINTS = frozendict(
    {
        sqlite3.SQLITE_IOERR: "; check that the disk has free space",
        sqlite3.SQLITE_READONLY: (
            "; writing needs write access to it and its directory, "
            "and so does the first use after an upgrade or a crash"
        ),
    }
)

# A run that is reported as stored must survive a power loss, since its log may be gone by then: EXTRA syncs the
# journal's directory too, and only `fullfsync` reaches the disk on macOS. Deleted data is overwritten, since it may be
# text that an older release did not redact. A spilling cache would lock readers out for the rest of a large write.
PRAGMAS = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_spill = OFF"


class FileVersion(NamedTuple):
    identity: tuple[int, int]
    """The device and the inode."""
    changed_ns: int
    size: int


class SqliteStore:
    lease_seconds = 0.0
    """A freshness check takes only microseconds here, so every request makes one."""

    def __init__(self, location: str, *, create: bool) -> None:
        self._path = Path(location).expanduser()
        self._idle_connections: list[tuple[FileVersion, sqlite3.Connection]] = []
        try:
            if not self._path.exists():
                if not create:
                    raise NoArchive(f"there is no archive at {self._path}; `rungraph ingest` makes one")
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o644)
        except OSError as error:
            raise StoreError(f"cannot use the archive at {self._path}: {error.strerror}") from None
        with self._open_transaction("BEGIN") as connection:
            store_format = self._read_format(connection)
        if store_format == 1:
            self._disable_write_ahead_log()
        if store_format < STORE_FORMAT:
            with self._open_transaction("BEGIN IMMEDIATE") as connection:
                if (
                    store_format := self._read_format(connection)
                ) < STORE_FORMAT:  # Another process may have been first.
                    create_tables(connection, store_format)

    def _read_format(self, connection: sqlite3.Connection) -> int:
        """Return the file's store format, or 0 if it is empty."""
        statement = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application_id, store_format, table_count = connection.execute(statement).fetchone()
        if table_count and application_id != APPLICATION_ID:
            raise StoreError(f"{self._path} is another program's database, not a rungraph archive")
        check_store_format(store_format, str(self._path))
        return int(store_format) if table_count else 0

    def _disable_write_ahead_log(self) -> None:
        """Leave the journal mode of format 1, and vacuum the deleted data that it did not overwrite."""
        # That needs the only connection to the file, and SQLite does not wait for others to close.
        deadline = Deadline(MIGRATION_TIMEOUT_SECONDS)
        while True:
            try:
                with closing(self), self._open_transaction("PRAGMA journal_mode = DELETE"):
                    break
            except StoreUnavailable as error:
                if deadline.has_passed():
                    raise StoreError(f"{error}; to migrate it, stop the older release's servers and workers") from None
                time.sleep(random.uniform(0, 0.2))
        with self._open_transaction("VACUUM"):
            pass

    def open_reader(self, deadline: Deadline) -> StoreReader:
        return SqliteReader(partial(self._open_transaction, "BEGIN", deadline))

    def write[Result](self, transact: Callable[[StoreWriter], Result]) -> Result:
        identity = self._read_file_version().identity
        with self._open_transaction("BEGIN IMMEDIATE") as connection:
            result = transact(SqliteWriter(connection))
        if self._read_file_version().identity != identity:
            raise StoreUnavailable(f"the archive at {self._path} was replaced during a write; try again")
        return result

    def close(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop()[1].close()

    def _read_file_version(self) -> FileVersion:
        try:
            status = os.stat(self._path)  # noqa: PTH116
        except OSError as error:
            raise StoreUnavailable(f"cannot use the archive at {self._path}: {error.strerror}") from None
        return FileVersion((status.st_dev, status.st_ino), status.st_ctime_ns, status.st_size)

    @contextmanager
    def _open_transaction(self, first_statement: str, deadline: Deadline = NO_DEADLINE) -> Iterator[sqlite3.Connection]:
        try:
            file_version = self._read_file_version()
            connection = self._get_connection(file_version)
            try:
                connection.set_progress_handler(None if deadline is NO_DEADLINE else deadline.has_passed, 500_000)
                with connection:
                    connection.execute(first_statement).fetchall()
                    yield connection
            finally:
                self._idle_connections.append((file_version, connection))
        except sqlite3.IntegrityError, sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            raise self._translate_error(error, deadline) from None

    def _translate_error(self, error: sqlite3.DatabaseError, deadline: Deadline) -> RungraphError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            return deadline.make_error()
        error_type = StoreUnavailable if code in TRANSIENT_ERROR_CODES or "no such table" in str(error) else StoreError
        return error_type(f"cannot use the archive at {self._path}: {error}{ERROR_HINTS.get(code, '')}")

    def _get_connection(self, file_version: FileVersion) -> sqlite3.Connection:
        """Return a connection for `file_version`. An older one keeps its pages after a backup is restored."""
        while True:
            try:
                idle_version, connection = self._idle_connections.pop()
            except IndexError:
                break
            if idle_version == file_version:
                return connection
            connection.close()
        url = f"{self._path.absolute().as_uri()}?mode=rw"  # Never creates the file, and falls back to reading only.
        connection = sqlite3.connect(
            url, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        connection.executescript(PRAGMAS)
        return connection
