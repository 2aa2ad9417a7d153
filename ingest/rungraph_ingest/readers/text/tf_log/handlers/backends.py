"""Parses the requests that backends log when they read and write states."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import unquote as percent_decode

from rungraph_ingest.readers.lines import TRUNCATION_MARKER, LogLine, MultilineParser
from rungraph_ingest.readers.locations import (
    format_azure_location,
    format_cloud_location,
    format_http_location,
    format_s3_location,
)
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.graph import is_next_message
from rungraph_ingest.readers.vertices import unquote_go_string
from rungraph_schema.addresses import QUOTED_STRING

_FIELD = re.compile(rf"(?<!\S)([\w.]++)=({QUOTED_STRING}|\S*+)")
_REQUEST_LINE = re.compile(r"(?P<method>[A-Z]++) (?P<target>/\S*+) HTTP/")
_STATUS_OK = re.compile(r"HTTP/[\d.]++ 20")
_DUMPED_FIELD = re.compile(r'"(serial|lineage)": "?([\w-]{1,64})"?,')
_BUCKET_IN_HOST = re.compile(r"(.+)\.s3[.-]")
_BLOB = re.compile(r"https://(\w++)\.(?:\w++\.)?blob\.[^/]++/([^/?]++)/([^?]++)(?:\?(.*))?")
_AZURE_SERVICE = re.compile(r"https?://(?:[^/]*\.blob\.|management\.|login\.|graph\.|169\.254\.)")
_MAX_DUMP_LINES = 40
_MAX_HOSTS = 1000


class StateAccess(Enum):
    """The kind of a backend request."""

    READ = auto()
    WRITE = auto()
    WRITTEN = auto()
    """The backend confirmed a write."""


class StateRequest(NamedTuple):
    """One backend request for the state at `location`."""

    access: StateAccess
    location: str
    line: int
    serial: int | None = None
    lineage: str | None = None


class BackendRequestParser:
    """The handlers that convert each backend's messages to a `StateRequest` and pass it to `on_request`."""

    def __init__(self, on_request: Callable[[StateRequest], None]) -> None:
        self._on_request = on_request
        self._bucket_hosts: set[str] = set()
        """Hosts whose name contains the bucket, which is otherwise the first path segment."""
        self._last_put_location = ""

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.S3_CALL: self._handle_s3_call,
            messages.S3_REQUEST_DUMP: self._handle_s3_request_dump,
            messages.S3_PUT_RESPONSE_DUMP: self._handle_s3_put_response,
            messages.AZURE_REQUEST_DUMP: self._handle_azure_request_dump,
            messages.HTTP_REQUEST: self._handle_http_request,
            messages.CLOUD_WORKSPACE: self._handle_cloud_workspace,
        }

    def _handle_s3_call(self, line: LogLine, match: MessageMatch) -> None:
        """Parse a structured S3 message, as logged by OpenTofu and by Terraform from 1.6."""
        fields = {
            name: unquote_go_string(text) if text[:1] == '"' else text
            for name, text in _FIELD.findall(line.text[:8000])
        }
        if match["transfer"]:
            bucket, key = fields.get("tf_backend.s3.bucket"), fields.get("tf_backend.s3.path")
            access = StateAccess.READ if match["transfer"] == "Down" else StateAccess.WRITE
        else:
            bucket, key = fields.get("aws.s3.bucket"), fields.get("aws.s3.key")
            method = fields.get("rpc.method", "").removeprefix("S3/")
            if match["sent"] and method in ("HeadObject", "GetObject", "PutObject"):
                access = StateAccess.WRITE if method == "PutObject" else StateAccess.READ
            elif method == "PutObject" and fields.get("http.status_code") == "200":
                access = StateAccess.WRITTEN
            else:
                return
        if bucket and key and not key.endswith(".tflock") and not line.text.endswith(TRUNCATION_MARKER):
            self._on_request(StateRequest(access, format_s3_location(bucket, key), line.number))

    def _handle_s3_request_dump(self, line: LogLine, _: MessageMatch) -> MultilineParser:
        """Parse a dumped S3 request, as logged by Terraform up to 1.5. The dump of a write contains the state."""
        dump: list[str] = []
        try:
            yield from _collect_dump_lines(dump)
        finally:  # The log may end within the dump.
            self._report_s3_request(line, dump)

    def _report_s3_request(self, line: LogLine, dump: list[str]) -> None:
        method, host, target = _parse_request_dump(dump)
        path = percent_decode(target.partition("?")[0]).removeprefix("/")
        if host and not path and len(self._bucket_hosts) < _MAX_HOSTS:
            self._bucket_hosts.add(host)
        if host_match := _BUCKET_IN_HOST.match(host):
            bucket, key = host_match[1], path
        elif host in self._bucket_hosts:
            bucket, key = host.partition(".")[0], path
        else:
            bucket, _, key = path.partition("/")
        if not key:
            return
        location = format_s3_location(bucket, key)
        if method == "GET":
            self._on_request(StateRequest(StateAccess.READ, location, line.number))
            return
        self._last_put_location = location
        fields = {match[1]: match[2] for text in dump if (match := _DUMPED_FIELD.fullmatch(text))}
        serial = int(fields["serial"]) if re.fullmatch(r"[0-9]{1,18}", fields.get("serial", "")) else None
        self._on_request(StateRequest(StateAccess.WRITE, location, line.number, serial, fields.get("lineage")))

    def _handle_s3_put_response(self, line: LogLine, _: MessageMatch) -> MultilineParser:
        for _number in range(2):  # A separator line precedes the status line.
            if _STATUS_OK.match((yield).text):
                return self._on_request(StateRequest(StateAccess.WRITTEN, self._last_put_location, line.number))
        return None

    def _handle_azure_request_dump(self, line: LogLine, _: MessageMatch) -> MultilineParser:
        """Parse a dumped Azure request, as logged by Terraform up to 1.10."""
        dump: list[str] = []
        try:
            yield from _collect_dump_lines(dump)
        finally:
            method, host, target = _parse_request_dump(dump)
            self._report_blob_request(line, method, f"https://{host}{target}")

    def _handle_http_request(self, line: LogLine, match: MessageMatch) -> None:
        """Parse a request line of the `http` backend or of Azure's client, which also logs its management calls."""
        method, url = match.group("method", "url")
        if url.endswith(TRUNCATION_MARKER):
            return
        if _AZURE_SERVICE.match(url):
            self._report_blob_request(line, method, url)
        elif location := format_http_location(url):
            self._on_request(
                StateRequest(StateAccess.READ if method == "GET" else StateAccess.WRITE, location, line.number)
            )

    def _report_blob_request(self, line: LogLine, method: str, url: str) -> None:
        if blob := _BLOB.fullmatch(url):
            # `comp` marks a call about the blob's lease or metadata.
            is_write = method == "PUT" and "comp=" not in (blob[4] or "")
            location = format_azure_location(blob[1], blob[2], percent_decode(blob[3]))
            self._on_request(StateRequest(StateAccess.WRITE if is_write else StateAccess.READ, location, line.number))

    def _handle_cloud_workspace(self, line: LogLine, match: MessageMatch) -> None:
        self._on_request(
            StateRequest(StateAccess.READ, format_cloud_location(*match.group("organization", "name")), line.number)
        )


def _collect_dump_lines(dump: list[str]) -> MultilineParser:
    """Append a message's first lines to `dump`: enough to reach the serial and lineage after the headers."""
    while len(dump) < _MAX_DUMP_LINES and not is_next_message(line := (yield)):
        if not line.level and not line.text.endswith(TRUNCATION_MARKER):
            dump.append(line.text)


def _parse_request_dump(dump: list[str]) -> tuple[str, str, str]:
    """Return the method, host and target in `dump`, or three empty strings if any is missing."""
    request = next(filter(None, map(_REQUEST_LINE.match, dump)), None)
    host = next((text.removeprefix("Host: ") for text in dump if text.startswith("Host: ")), "")
    return (request["method"], host, request["target"]) if request and host else ("", "", "")
