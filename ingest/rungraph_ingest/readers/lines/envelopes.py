"""Removes what surrounds a message: a CI system's prefix, a container's JSON record and Terraform's own envelope.

Any text before Terraform's envelope is a prefix. Its pattern is inferred there, and then removed from the lines that
have no envelope.
"""

import re
from copy import copy
from typing import Any

import msgspec

from rungraph_ingest.readers.lines import TRAILING_CHARACTERS, TRUNCATION_MARKER, LogLine, terragrunt
from rungraph_ingest.readers.lines.keyword_scan import strip_escapes
from rungraph_ingest.readers.lines.prefixes import (
    MAX_PREFIX_LENGTH,
    QUOTATION_MARKER,
    PrefixPatterns,
    build_prefix_pattern,
    parse_prefix,
)

_TIMESTAMP = r"\d{4}(?:-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}(?:Z|[+-]\d{4})|/\d\d/\d\d \d\d:\d\d:\d\d)"
_LEVEL = r"TRACE|DEBUG|INFO|WARN(?:ING)?|ERR(?:OR)?"
# Of two envelopes in a row, the first is a wrapper's.
_TEXT_ENVELOPE = re.compile(
    rf'(?P<stamp>{_TIMESTAMP}) \[(?P<level>{_LEVEL}) ?\] ++(?!{_TIMESTAMP} \[|\{{"@|[\d:.]{{12}} [A-Z])'
)
_ENVELOPE = re.compile(
    rf"(?=[\dt{{])(?:{_TEXT_ENVELOPE.pattern}"  # The lookahead makes a search skip other characters quickly.
    r'|(?P<json>\{"@(?:level|caller|message)")'
    rf"|{terragrunt.DEFAULT_FORMAT}"
    r'|(?P<key_value>time=\d\S++ level=\w++ (?:prefix|tf-path|binary|msg)=)|(?P<record>\{"time":"[^"]++", ?"level":))'
)
_TIME_OF_DAY = re.compile(r":\d\d:\d\d")
_BANNER = re.compile(r"(?:Terraform|OpenTofu) version: ")
_TEXT_FIELDS = ("log", "message", "msg", "textPayload", "MESSAGE", "line")
_TIME_FIELDS = ("time", "timestamp", "@timestamp")
_S3_FIELDS = (
    *("tf_backend.s3.bucket", "tf_backend.s3.path", "aws.s3.bucket", "aws.s3.key"),
    *("rpc.method", "http.status_code"),
)


class EnvelopeParser:
    """A stateful converter from raw lines to `LogLine` objects, which infers a file's prefixes as it reads."""

    def __init__(self) -> None:
        self._prefix = re.compile("")
        """The pattern of the text before the most recent envelopes."""
        self._prefix_patterns = PrefixPatterns()
        self._terragrunt_records = terragrunt.JsonRecordDecoder()
        self._prefix_is_envelope = False
        self._candidate_pattern: str | None = None
        self._seen_envelope = self._seen_banner = False
        self._in_records = True
        self._is_unprefixed = False
        """The last TF_LOG line had no prefix, so an equal line needs no prefix inference."""
        self._chunk_label = ""
        self._repeats_errors = False
        """Terragrunt has begun to repeat, indented, the standard error of a failed unit."""

    def __copy__(self) -> EnvelopeParser:
        """Return a copy that can parse other lines without changing this parser's inferred prefixes."""
        other = EnvelopeParser()
        vars(other).update(vars(self), _shapes=copy(self._prefix_patterns), _records=copy(self._terragrunt_records))
        return other

    def parse_line(self, number: int, text: str, has_keyword: bool = False) -> LogLine | list[LogLine]:
        """Parse the raw line `text`. Return a list for a JSON record, which may contain several lines."""
        if self._is_unprefixed and (envelope := _TEXT_ENVELOPE.match(text)):
            return LogLine(
                number, text[envelope.end() :].rstrip(TRAILING_CHARACTERS), envelope[1], envelope[2], "", 0, has_keyword
            )
        if ":" not in text or not _may_have_envelope(text):
            return self._parse_console_line(number, text, has_keyword)
        if text[:2] == '{"' and text[2:3] != "@" and (lines := self._parse_wrapper_record(number, text)) is not None:
            return lines
        return self._parse_text(number, text, has_keyword)

    def _parse_text(self, number: int, text: str, has_keyword: bool) -> LogLine | list[LogLine]:
        envelope = _ENVELOPE.search(text, 0, MAX_PREFIX_LENGTH)
        if self._prefix_is_envelope and (prefix := self._prefix.match(text)) and not _BANNER.search(text):
            envelope = _ENVELOPE.search(text, prefix.end(), MAX_PREFIX_LENGTH)
        if envelope is None:
            return self._parse_console_line(number, text, has_keyword)
        timestamp_text, level = envelope.group("stamp", "level")
        start = envelope.start()
        if not timestamp_text and not envelope["json"]:
            lines = self._parse_terragrunt_line(number, text, envelope, has_keyword)
            return self._parse_console_line(number, text, has_keyword) if lines is None else lines
        if self._repeats_errors and text[:start].endswith("  "):
            return LogLine(number, "")
        if not self._learn_prefix(text, start):
            return self._parse_console_line(number, text, has_keyword)
        if timestamp_text:
            line = LogLine(
                number, text[envelope.end() :].rstrip(TRAILING_CHARACTERS), timestamp_text, level, "", 0, has_keyword
            )
        else:
            line = _parse_json_line(number, text[start:].rstrip(TRAILING_CHARACTERS))
        if line.level:
            self._in_records = False
            self._is_unprefixed = self._seen_banner and not (start or self._prefix.pattern)
        if start and not self._candidate_pattern:
            _, line.label, line.unit = parse_prefix(text[:start])
            line.unit_is_prefix = True
        return line

    def _learn_prefix(self, text: str, start: int) -> bool:
        """Update the prefix pattern from the envelope at offset `start`. Return False if that envelope is quoted.

        A single line with a different prefix is probably interleaved, so a new pattern must occur twice.
        """
        is_banner = not self._seen_banner and bool(_BANNER.search(text, 0, MAX_PREFIX_LENGTH))
        if self._prefix.fullmatch(text, 0, start) or (
            start and self._prefix_patterns.find_prefix_end(text, start) == start
        ):
            self._candidate_pattern = None
        elif QUOTATION_MARKER.search(text, 0, start):
            return False
        else:
            pattern, is_banner = build_prefix_pattern(text[:start]), bool(_BANNER.search(text, 0, MAX_PREFIX_LENGTH))
            is_certain = is_banner or '"type":"version"' in text
            if is_certain or pattern == self._candidate_pattern or not self._seen_envelope:
                self._prefix, self._candidate_pattern = re.compile(pattern), None
                self._prefix_is_envelope = bool(_ENVELOPE.search(text, 0, start))
                if is_certain and not text[:start][-1:].isalnum():
                    self._prefix_patterns.add_pattern(pattern)
            else:
                self._candidate_pattern = pattern
        self._seen_envelope = True
        self._seen_banner |= is_banner
        return True

    def _parse_console_line(self, number: int, text: str, has_keyword: bool) -> LogLine:
        prefix_patterns = self._prefix_patterns
        if has_keyword and terragrunt.FAILURE_MARKER in text:
            self._repeats_errors = True
        if (
            has_keyword
            and terragrunt.COMMAND_MARKER in text
            and (command := terragrunt.COMMAND_LINE.search(text, 0, MAX_PREFIX_LENGTH))
        ):
            return _parse_unit_line(number, text[command.end() :], command["time"], command["unit"], has_keyword)
        if has_keyword and not self._seen_banner:
            end = prefix_patterns.learn_from_phrase(text)
        else:
            end = prefix_patterns.find_prefix_end(text) if prefix_patterns.patterns else 0
        if self._seen_envelope and (prefix := self._prefix.match(text)):
            end = max(end, prefix.end())
        if not (end or prefix_patterns.has_chunk_names):
            body = text.lstrip()
            return LogLine(number, body.rstrip(TRAILING_CHARACTERS), "", "", "", len(text) - len(body), has_keyword)
        prefix_text, body = text[:end].rstrip(), text[end:].lstrip()
        timestamp_text, label, unit = parse_prefix(prefix_text)
        indent = len(text) - len(body) - len(prefix_text)
        if prefix_patterns.has_chunk_names:
            if not label and (indent > len(self._chunk_label) or not body):
                label = self._chunk_label
            self._chunk_label = label
            indent = len(text) - len(body)
        return LogLine(
            number, body.rstrip(TRAILING_CHARACTERS), timestamp_text, "", label, indent, has_keyword, unit, True
        )

    def _parse_terragrunt_line(
        self, number: int, text: str, envelope: re.Match[str], has_keyword: bool
    ) -> LogLine | list[LogLine] | None:
        start = envelope.start()
        if envelope["record"]:
            return (
                None
                if QUOTATION_MARKER.search(text, 0, start)
                else self._parse_terragrunt_record(number, _decode_record(text[start:]))
            )
        head = (
            terragrunt.KEY_VALUE_FORMAT.match(text, start, start + 4 * MAX_PREFIX_LENGTH)
            if envelope["key_value"]
            else envelope
        )
        if head is None or not self._learn_prefix(text, start):
            return None
        message, time = text[head.end() :], terragrunt.normalize_timestamp(head["time"])
        if envelope["key_value"] and not head["program"]:
            return _parse_terragrunt_message(number, message, time, head["unit"])
        line = _parse_unit_line(number, message, time, head["unit"], has_keyword)
        if message.startswith(terragrunt.TF_LOG_MARKER):
            line.text, line.level = line.text.removeprefix(terragrunt.TF_LOG_MARKER).lstrip(), head["severity"].upper()
        return line

    def _parse_terragrunt_record(self, number: int, record: dict[str, Any]) -> list[LogLine] | None:
        message = _get_first_string(record, ("msg",))
        time = terragrunt.normalize_timestamp(str(record.get("time")))
        if message is None or not (
            "working-dir" in record
            or "tf-path" in record
            or (self._terragrunt_records.has_seen_record and "level" in record)
        ):
            return None
        unit = self._terragrunt_records.resolve_unit(record)
        if "tf-path" not in record:
            return [_parse_terragrunt_message(number, message.partition("\n")[0], time, unit)]
        texts = _split_lines(self._terragrunt_records.join_partial_lines(unit, str(record.get("level")), message))
        lines = [_parse_unit_line(number, text, time, unit, has_keyword=True) for text in texts]
        if isinstance(arguments := record.get("tf-command-args"), list):
            words = list(map(str, arguments))
            for line in lines:
                line.arguments = words
        return lines

    def _parse_wrapper_record(self, number: int, text: str) -> list[LogLine] | None:
        """Parse a JSON record of a container runtime or log shipper. Return None if `text` is not one."""
        record = _decode_record(text)
        if (lines := self._parse_terragrunt_record(number, record)) is not None:
            return lines
        inner = _get_first_string(record, _TEXT_FIELDS)
        if inner is None:
            return None
        texts = _split_lines(inner)
        # In a plain log, such an object is the body of an HTTP response.
        if not self._in_records and not _ENVELOPE.match(texts[0]):
            return None
        lines = []
        for part in texts:
            parsed = self._parse_text(number, part, has_keyword=True)
            lines += parsed if isinstance(parsed, list) else [parsed]
        for line in lines:
            line.timestamp_text = line.timestamp_text or terragrunt.normalize_timestamp(
                _get_first_string(record, _TIME_FIELDS) or ""
            )
        self._in_records, self._is_unprefixed = True, False
        return lines


def _may_have_envelope(text: str) -> bool:
    """Return whether `text` has JSON, or a time and an envelope keyword, which is faster than `_ENVELOPE`."""
    has_words = "] " in text or "level=" in text or "terraform" in text or "tofu" in text
    return bool(has_words and _TIME_OF_DAY.search(text, 0, MAX_PREFIX_LENGTH)) or '{"' in text


def _split_lines(text: str) -> list[str]:
    return strip_escapes(text.encode()).decode("utf-8", "replace").removesuffix("\n").split("\n")


def _parse_unit_line(number: int, text: str, time: str, unit: str | None, has_keyword: bool) -> LogLine:
    """Parse `text`, which a program in the Terragrunt `unit` printed at `time`."""
    body = text.lstrip()
    inner = _ENVELOPE.match(body)
    if inner and inner["stamp"]:  # A TF_LOG line that Terragrunt did not reformat.
        line = LogLine(number, body[inner.end() :].rstrip(TRAILING_CHARACTERS), inner["stamp"], inner["level"])
    elif inner and inner["json"]:
        line = _parse_json_line(number, body.rstrip(TRAILING_CHARACTERS))
    else:
        line = LogLine(number, body.rstrip(TRAILING_CHARACTERS), time, "", "", len(text) - len(body), has_keyword)
    line.unit, line.label = unit, unit or ""
    return line


def _parse_terragrunt_message(number: int, message: str, time: str, unit: str | None) -> LogLine:
    """Return a line for Terragrunt's own `message`, which is empty unless it echoes the unit's next command."""
    is_command = message.startswith(terragrunt.COMMAND_MARKER)
    return _parse_unit_line(number, message, time, unit, has_keyword=True) if is_command else LogLine(number, "")


def _parse_json_line(number: int, text: str) -> LogLine:
    """Parse a record of the `-json` stream, or a `TF_LOG=json` record into the text format's message."""
    record = _decode_record(text)
    message, module, timestamp_text, level = (
        _get_first_string(record, (name,)) or "" for name in ("@message", "@module", "@timestamp", "@level")
    )
    if module.endswith(".ui"):
        return LogLine(number, message, timestamp_text, has_keyword=True, record=record)
    if module:
        path = _get_first_string(record, ("path", "plugin"))
        message = f"{module}: {message}" + (f": path={path}" if path else "")
    if module == "backend-s3":
        message += "".join(
            f" {name}={msgspec.json.encode(record[name]).decode()}" for name in _S3_FIELDS if name in record
        )
    return LogLine(number, message.rstrip(), timestamp_text, level.upper())


def _decode_record(text: str) -> dict[str, Any]:
    """Decode the JSON object in `text`, or return an empty dict if it is invalid."""
    try:
        record: dict[str, Any] = msgspec.json.decode(text.rstrip(TRAILING_CHARACTERS).removesuffix(TRUNCATION_MARKER))
    except ValueError, RecursionError:
        return {}
    return record


def _get_first_string(record: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((value for name in names if isinstance(value := record.get(name), str)), None)
