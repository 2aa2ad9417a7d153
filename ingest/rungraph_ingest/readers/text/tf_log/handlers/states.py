"""Identifies a run's own state, its writes to that state, and the remote states that it read.

A run reads its own state before it configures any `terraform_remote_state`. No message names both a data source and the
state that it reads.
"""

import re
from dataclasses import dataclass

from rungraph_ingest.readers.lines import TRUNCATION_MARKER, LogLine
from rungraph_ingest.readers.origin import compute_state_path_keys
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.backends import BackendRequestParser, StateAccess, StateRequest
from rungraph_ingest.readers.vertices import parse_vertex
from rungraph_ingest.redaction import redact_text
from rungraph_schema.addresses import strip_instance_keys
from rungraph_schema.enums import LinkMechanism
from rungraph_schema.keys import KeyKind, hash_key, hash_path_suffixes
from rungraph_schema.observation import ExternalRead, ProvidedKey

_MAX_READS = 10_000
_MAX_OPEN_FILES = 100
_WORKSPACE_IN_LOCATION = re.compile(r"s3://[^/]++/env:/([^/]{1,200})/.*|azurerm://.*env:([^/]{1,200})")


@dataclass
class _StateRead:
    """One read of another stack's state."""

    line: int
    hint: str | None
    reader: str | None
    """The data source instance, if no other can have made this read."""
    paths: tuple[str, ...] = ()
    """The local files, one of which was read."""


class StateAccessCollector:
    """The location, lineage and serial of a run's own state, and its reads of other states."""

    def __init__(self) -> None:
        self._backends = BackendRequestParser(self._handle_request)
        self._location: str | None = None
        self._lineage: str | None = None
        self.serial: int | None = None
        """The serial of the last state that the run wrote."""
        self._next_serial: int | None = None
        self.confirmed_writes = 0
        self.reported_success = False
        self._read_backends: set[str] = set()
        self._reads: dict[str, _StateRead] = {}
        self._readers: set[str] = set()
        self._unpaired_readers: set[str] = set()
        self._pending_file_count = 0
        self._open_files: list[str] = []
        """The files opened since `_pending_file_count` was last 0."""
        self._written_file: str | None = None

    def get_handlers(self) -> MessageHandlers:
        return self._backends.get_handlers() | {
            messages.REMOTE_STATE_BACKEND: self._handle_remote_state_backend,
            messages.REMOTE_STATE_READ: self._handle_remote_state_read,
            messages.STATE_FILE_OPENED: self._handle_state_file_opened,
            messages.SNAPSHOT: self._handle_snapshot,
            messages.NO_SNAPSHOT: self._handle_no_snapshot,
            messages.SERIAL_RAISED: self._handle_serial_raised,
            messages.STATE_FILE_WRITTEN: self._handle_state_file_written,
            messages.PERSISTING: self._handle_persisting,
        }

    @property
    def lineage(self) -> str | None:
        return self._lineage and hash_key(KeyKind.LINEAGE, self._lineage)

    @property
    def workspace(self) -> str | None:
        """The workspace in the state's location, if it has the backend's default prefix.

        Below TRACE no message names it.
        """
        match = _WORKSPACE_IN_LOCATION.fullmatch(self._location or "")
        return (match[1] or match[2]) if match else None

    @property
    def provides(self) -> list[ProvidedKey]:
        keys = (self._location and hash_key(KeyKind.LOCATION, self._location), self.lineage)
        if self._written_file and not any(keys):
            return [ProvidedKey(key=key) for key in hash_path_suffixes(self._written_file, KeyKind.RELATIVE)[:1]]
        return [ProvidedKey(key=key) for key in keys if key]

    @property
    def uses(self) -> list[ExternalRead]:
        nodes = set(map(strip_instance_keys, self._readers))
        own_keys = {provided.key for provided in self.provides}

        def get_reader_node(read: _StateRead) -> str | None:
            if len(nodes) == 1:
                return min(nodes)
            # A data source with no read of its own may have repeated any other's read.
            return None if self._unpaired_readers or not read.reader else strip_instance_keys(read.reader)

        def hash_paths(read: _StateRead) -> list[str]:
            return sorted({key for path in read.paths for key in compute_state_path_keys(path, KeyKind.RELATIVE)})

        return [
            ExternalRead(
                via=LinkMechanism.REMOTE_STATE,
                node=get_reader_node(read),
                keys=[key, *hash_paths(read)],
                hint=read.hint,
                line=read.line,
            )
            for key, read in self._reads.items()
            if key not in own_keys
        ]

    def _handle_remote_state_backend(self, _: LogLine, match: MessageMatch) -> None:
        if len(self._read_backends) < _MAX_READS:
            self._read_backends.add(match["type"])

    def _handle_remote_state_read(self, _: LogLine, match: MessageMatch) -> None:
        vertex = parse_vertex(match["address"])
        if vertex and vertex.instance not in self._readers and len(self._readers) < _MAX_READS:
            self._readers.add(vertex.instance)
            self._unpaired_readers.add(vertex.instance)

    def _add_read(self, key: str, line: int, hint: str | None, paths: tuple[str, ...] = ()) -> None:
        if key not in self._reads and len(self._reads) < _MAX_READS:
            reader = self._unpaired_readers.pop() if len(self._unpaired_readers) == 1 else None
            self._reads[key] = _StateRead(line, hint and redact_text(hint), reader, paths)

    def _handle_request(self, request: StateRequest) -> None:
        location, is_http = request.location, request.location.startswith("http")
        if request.access is StateAccess.READ and not self._read_backends:
            # Other backends make plain HTTP requests too, such as to sign in.
            if self._location is None or (self._location.startswith("http") and not is_http):
                self._location = location
        elif location != self._location:
            if request.access is StateAccess.READ and (not is_http or "http" in self._read_backends):
                self._add_read(hash_key(KeyKind.LOCATION, location), request.line, location)
        elif request.access is StateAccess.WRITE:
            self.serial = self._next_serial if request.serial is None else request.serial
            self._lineage = request.lineage or self._lineage
        elif request.access is StateAccess.WRITTEN:
            self.confirmed_writes += 1

    def _handle_persisting(self, _: LogLine, match: MessageMatch) -> None:
        """Record a remote state's lineage or next serial.

        From 1.3.8 these are logged before each write, and also when there is nothing to write.
        """
        if match["lineage"]:
            self._lineage = match["lineage"]
        elif match["serial"]:
            serial = int(match["serial"])
            self._next_serial = serial if match["refreshed"] and serial else serial + 1

    def _handle_state_file_opened(self, _: LogLine, match: MessageMatch) -> None:
        """Record another stack's file, which is read as an initial snapshot. The run's own is reread as the latest."""
        if self._read_backends:
            earlier = self._open_files[-_MAX_OPEN_FILES:] if self._pending_file_count else []
            self._open_files = [*earlier, match["path"]]
            self._pending_file_count += 1

    def _handle_snapshot(self, line: LogLine, match: MessageMatch) -> None:
        lineage = match["lineage"]
        if not self._pending_file_count:
            self._lineage = self._lineage or lineage
        elif lineage != self._lineage:
            self._pending_file_count -= 1
            paths = tuple(path for path in self._open_files if not path.endswith(TRUNCATION_MARKER))
            hint = paths[0] if paths and len(set(self._open_files)) == 1 else None
            self._add_read(hash_key(KeyKind.LINEAGE, lineage), line.number, hint, paths)

    def _handle_no_snapshot(self, *_: object) -> None:
        # Until the run's own file has a lineage, it may be the one that is empty.
        if self._lineage and self._pending_file_count:
            self._pending_file_count -= 1

    def _handle_serial_raised(self, _: LogLine, match: MessageMatch) -> None:
        self._next_serial = int(match["serial"])

    def _handle_state_file_written(self, _: LogLine, match: MessageMatch) -> None:
        self._written_file = match["path"]
        if self._next_serial is not None and not self._location:
            self.serial, self._next_serial = self._next_serial, None
            self.confirmed_writes += 1
