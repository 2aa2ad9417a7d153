"""Terragrunt's default, key-value and JSON log formats, each of which names the unit of every line."""

import re
from typing import Any

FAILURE_MARKER = "* Failed to execute "
KEYWORDS = (FAILURE_MARKER, '"working-dir":')
"""Every JSON record must be scanned, because one can end in the middle of a line."""

_LEVEL = r"TRACE|DEBUG|INFO|WARN(?:ING)?|ERR(?:OR)?|STDOUT|STDERR"
_HEAD = rf"(?P<time>\d\d:\d\d:\d\d\.\d{{3}}) (?P<severity>{_LEVEL}) ++(?:\[(?:\./)?(?P<unit>[^\]]++)\] )?"
DEFAULT_FORMAT = rf"{_HEAD}(?:terraform|tofu)[\w.-]*+: ?"
COMMAND_MARKER = "Running command: "
COMMAND_LINE = re.compile(rf"{_HEAD}(?={COMMAND_MARKER})")
"""One of Terragrunt's own lines, which have no program name."""
KEY_VALUE_FORMAT = re.compile(
    r"time=(?P<time>\S++) level=(?P<severity>\w++) (?:prefix=(?:\./)?(?P<unit>.+?) )??"
    r"(?P<program>(?:tf-path|binary)=.+? )?msg="
)
TF_LOG_MARKER = "TF_LOG: "

# Go prints the zone's name in place of the separator `T`.
_ZONE_NAME = re.compile(r"(?<=^\d{4}-\d\d-\d\d)(?:[A-Z]++|[+-]\d\d(?:\d\d)?)(?=\d\d:)")
_PIPE_BUFFER_SIZE = 4096
_MAX_UNITS = 10_000


def normalize_timestamp(time: str) -> str:
    """Convert a Terragrunt timestamp to ISO 8601."""
    return _ZONE_NAME.sub("T", time)


class JsonRecordDecoder:
    """The decoder of Terragrunt's JSON format, in which a message is the data of one write by the program."""

    def __init__(self) -> None:
        self.has_seen_record = False
        self._relative_paths: set[str] = set()
        self._partial_lines: dict[tuple[str | None, str], str] = {}

    def __copy__(self) -> JsonRecordDecoder:
        clone = JsonRecordDecoder()
        clone.has_seen_record, clone._relative_paths = self.has_seen_record, self._relative_paths
        return clone

    def resolve_unit(self, record: dict[str, Any]) -> str | None:
        """Return the unit of `record`, mapping an absolute path to the relative one that earlier records used."""
        self.has_seen_record = True
        path = str(record.get("working-dir", ".")).removeprefix("./")
        if path[:1] == "/":
            suffixes = (path[index + 1 :] for index, character in enumerate(path[:1000]) if character == "/")
            return next((suffix for suffix in suffixes if suffix in self._relative_paths), path)
        if len(self._relative_paths) < _MAX_UNITS:
            self._relative_paths.add(path)
        return None if path in ("", ".") else path

    def join_partial_lines(self, unit: str | None, stream: str, text: str) -> str:
        """Prepend the buffered partial line of `unit` and `stream` to `text`, and buffer a new partial last line."""
        text = self._partial_lines.pop((unit, stream), "") + text
        if len(text) >= _PIPE_BUFFER_SIZE and "\n" in text and len(self._partial_lines) < _MAX_UNITS:
            text, _, self._partial_lines[unit, stream] = text.rpartition("\n")
        return text
