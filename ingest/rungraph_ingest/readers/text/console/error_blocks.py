"""Parses the multi-line errors that Terraform prints on the console."""

import re
from collections.abc import Iterator

from rungraph_ingest.readers.lines import BOX_BORDER, LogLine
from rungraph_ingest.readers.text.common.errors import (
    COMMAND_FAILED,
    ERROR_COUNT,
    MAX_COMMAND_LINES,
    NAMED_ERROR,
    insert_exit_status,
    qualify_address,
)
from rungraph_ingest.readers.text.common.events import DiagnosticEvent
from rungraph_ingest.readers.text.common.markers import SHUTDOWN_ERROR, STARTUP_ERROR
from rungraph_schema.addresses import INSTANCE_ADDRESS, parse_address, strip_instance_keys

_MAX_LINE_LENGTH = 20_000

_LIST_HEADINGS = ("Error applying plan", "Error running plan", "Error refreshing state", "Error asking for user input")
# Up to 1.0 many errors were printed as plain text, under headings of their own.
_OLD_HEADINGS = (
    *_LIST_HEADINGS,
    *(f"Error {operation} state" for operation in ("loading", "locking", "copying")),
    *(f"Error {operation} modules" for operation in ("loading", "downloading")),
    "Error configuring the backend",
    "Error initializing new backend",
    "Error inspecting state",
    "Error loading Terraform",
    "Failed to get existing workspaces",
    "Failed to load backend",
    "Failed to load root config module",
    "Failed to load state",
)
# Any program may print these, so they count only while a run is in progress.
_OPERATIONS = "loading configuring initializing inspecting downloading installing parsing checking selecting migrating"
_HEADINGS = (*_OLD_HEADINGS, *(f"Error {operation} " for operation in _OPERATIONS.split()))
KEYWORDS = ("Error: ", *_HEADINGS)
ERROR_HEADING = re.compile(
    rf"(?:(?P<bar>{BOX_BORDER}) )?(?:Error: |(?=(?:{'|'.join(_HEADINGS)})[^:]{{0,60}}+:))(?P<summary>.*)"
)

_TERRAFORM_SUMMARY = re.compile(
    "|".join([STARTUP_ERROR.pattern, SHUTDOWN_ERROR.pattern, *_OLD_HEADINGS])
    + r"|Failed to (?:query available provider packages|install provider|load plugin schemas|download module)"
    r"|Backend configuration changed|Module not installed|No value for required variable|Could not load plugin"
    r"|Invalid provider configuration|No valid credential sources found|Value for undeclared variable"
    r"|(?i:(?:error )?configuring (?:Terraform \w++ Provider|S3 Backend))|Unsupported (?:Terraform|OpenTofu) Core"
    rf"|Cycle: {INSTANCE_ADDRESS}"
)
# How CI systems and test frameworks report a failed command. The last alternative matches TFLint's rule names.
_FOREIGN_SUMMARY = re.compile(
    r"\s|Process completed with|(?:Terraform|OpenTofu) exited with|The (?:operation was|process ')|exit status \d"
    r"|.* \([a-z]++(?:_[a-z0-9]++){2,}+\)$"
)
_FOREIGN_FILE = re.compile(r".*(?:\.pkr\.hcl|terragrunt\.hcl) line")
_WITH = re.compile(r"with (\S.*),$")
_LOCATION = re.compile(r"on (\S.* line \d++|<.*)")
_SOURCE = re.compile(rf"{_LOCATION.pattern}|\d++:|[^\x00-\x7f]{{3}}|[├│|?]|\(source code not")


class ErrorBlockParser:
    """A buffer for the lines of one error, from its heading to its end."""

    def __init__(self, line: LogLine, heading: re.Match[str], *, follows_blank_line: bool) -> None:
        self.border: str | None = heading["bar"]
        self.quotes_command = not self.border and COMMAND_FAILED in line.text
        self._line = line
        self._summary: str = heading["summary"]
        self._follows_blank_line = follows_blank_line
        self._is_list = self._summary.startswith(_LIST_HEADINGS)
        self._lines: list[str] = []
        self._line_count = 0

    def parse_line(self, line: LogLine) -> bool:
        """Add `line` to the error. Return False if the error ended before `line`."""
        text = line.text[:_MAX_LINE_LENGTH]
        self._line_count += 1
        if self._line_count > MAX_COMMAND_LINES:
            return False
        if line.level:
            return bool(self.border) or self._is_list
        if not self.border:
            self.quotes_command |= COMMAND_FAILED in text
            if text.startswith(("Error: ", "Warning: ", "╷", "╵")):
                return False
            self._lines.append(text)
        elif text.startswith(self.border):
            inner = text[len(self.border) :].strip()
            # If the box was decoded as question marks, its corners equal its border.
            if self.border[0] in "?\ufffd" and inner.startswith(("Error: ", "Warning: ")):
                return False
            self._lines.append(inner)
        elif text and not text.isascii() and " " not in text:  # A corner. Other lines are interleaved output.
            return False
        return True

    def build_events(self) -> list[DiagnosticEvent]:
        """Return an event for each error in the buffered lines, or none if another program printed them."""
        bullets = [text[2:] for text in self._lines if text.startswith("* ")] if self._is_list else []
        if bullets:
            events = list(_parse_error_list(self._line, bullets))
        elif self.border or not _FOREIGN_SUMMARY.match(self._summary[:2000]):
            events = [self._build_single_event()]
        else:
            return []
        for event in events:
            event.text = insert_exit_status(event.text, [self._summary, *self._lines])
        return events

    def _build_single_event(self) -> DiagnosticEvent:
        """Build the event from the summary and the first paragraph, without source lines and variable values."""
        lines = self._lines
        # A symbol such as a cross before another program's error is not a border.
        is_boxed = self.border == "│" or bool(self.border and lines)
        address, location = _parse_subject(lines if is_boxed else _find_subject_lines(lines))
        is_certain = is_boxed or bool(address or location or _TERRAFORM_SUMMARY.match(self._summary))
        is_certain &= not _FOREIGN_FILE.match(location)
        body = "\n".join(text for text in lines[:200] if not (_WITH.match(text) or _SOURCE.match(text)))
        detail = body.strip().partition("\n\n")[0] if is_certain else ""
        text = ": ".join(filter(None, [self._summary.removesuffix(":"), " ".join(detail.split())]))
        is_spaced = self._follows_blank_line and lines[:1] == [""]
        return DiagnosticEvent(self._line, text, address, location, is_certain, is_boxed, is_spaced)


def _find_subject_lines(lines: list[str]) -> list[str]:
    """Return the `with` and `on` lines of an unboxed error.

    The summary may have several paragraphs, but `with` follows a blank line and `on` comes directly after it.
    """
    for index, text in enumerate(lines[:60]):
        if COMMAND_FAILED in text and index:
            break
        if _WITH.match(text) and (index < 3 or any(map(_LOCATION.match, lines[index + 1 : index + 2]))):
            return lines[index : index + 2]
        if _LOCATION.match(text) and (index < 4 or not lines[index - 1]):
            return [text]
    return []


def _parse_subject(lines: list[str]) -> tuple[str | None, str]:
    """Return the address on the `with` line of `lines`, and the source location on the `on` line."""
    address = None
    for text in lines:
        if location := _LOCATION.match(text):
            return address, location[1]
        if not address and (match := _WITH.match(text)):
            address = match[1]
    return address, ""


def _parse_error_list(line: LogLine, bullets: list[str]) -> Iterator[DiagnosticEvent]:
    """Yield the errors in a bullet list of Terraform 0.11 or earlier.

    The list has a bullet for each vertex, and under it one for each error, whose address omits the module path.
    """
    address = None
    for text in bullets:
        match = NAMED_ERROR.match(text)
        if match and ERROR_COUNT.match(match["text"]):
            address = match["address"]
            continue
        if match:
            module = parse_address(strip_instance_keys(address or "")).module
            address, text = qualify_address(module, match["address"]), match["text"]
        yield DiagnosticEvent(line, text, address)
        if COMMAND_FAILED in text:
            return
        address = None
