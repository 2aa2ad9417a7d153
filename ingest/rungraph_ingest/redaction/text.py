"""Redacts secrets in free text and in instance keys."""

import json
import re
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from urllib.parse import quote

from rungraph_ingest.keywords import KeywordMatcher
from rungraph_ingest.redaction.credentials import AMBIGUOUS_PATTERNS, CREDENTIAL_PATTERNS, REDACTED, SECRET_WORDS
from rungraph_schema.addresses import QUOTED_STRING
from rungraph_schema.base import MAX_ADDRESS_LENGTH, MAX_MESSAGE_LENGTH

# A shorter value, such as `1`, is redacted only where it is a complete quoted string.
_MIN_VALUE_LENGTH = 4
_FRAGMENT_LENGTH = 100
_MAX_INPUT_LENGTH = 16 * MAX_MESSAGE_LENGTH
_PATTERNS = (*(credential.pattern for credential in CREDENTIAL_PATTERNS), *AMBIGUOUS_PATTERNS)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_COMMAND_INTRODUCER = r"Error running command|Error Message:|\bOutput:"
_PROVISIONER_COMMAND = re.compile(
    rf"(?s)({_COMMAND_INTRODUCER}) "
    r"(?!\[redacted\](?:: (?:exit status \d+|signal: \w+))?\Z).+"
)
_EXIT_STATUS = re.compile(r"': (exit status \d++|signal: \w++)")
_STRING_KEY = re.compile(rf"\[({QUOTED_STRING})\]")
MAX_REDACTION_PASSES = 8


class Redactor:
    """Redacts matches of the credential patterns, and `values` in each encoding in which Terraform prints them."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._value_pattern = _compile_value_pattern(values)
        self._redacted_keys: dict[str, str] = {}
        self._secret_key_count = 0

    def redact_text(self, text: str, max_length: int = MAX_MESSAGE_LENGTH) -> str:
        """Return `text` without secrets, truncated to `max_length`. The operation is idempotent."""
        text = self._redact_values(_CONTROL_CHARACTER.sub("", text[:_MAX_INPUT_LENGTH]))
        # Truncation can create a new match, so repeat until the text reaches a fixed point.
        for _ in range(MAX_REDACTION_PASSES):
            previous_text, text = text, _redact_patterns(text)
            if len(text) > max_length:
                text = text[:max_length].rpartition(" ")[0] or text[: max_length - len(REDACTED)]
            if text == previous_text:
                return text
        return REDACTED

    def redact_address(self, address: str) -> str:
        """Redact the instance keys of `address`. Its names come from the configuration, not from data, and are kept."""
        if '"' not in address:
            return address
        address = _STRING_KEY.sub(lambda match: f"[{self._redact_key(match[1])}]", address)
        if len(address) > MAX_ADDRESS_LENGTH:
            return _STRING_KEY.sub("", address)[:MAX_ADDRESS_LENGTH]
        return address

    def _redact_key(self, quoted_key: str) -> str:
        if quoted_key not in self._redacted_keys:
            if _redact_patterns(self._redact_values(quoted_key)) == quoted_key:
                self._redacted_keys[quoted_key] = quoted_key
            else:  # The placeholders are numbered so that distinct instances stay distinct.
                self._secret_key_count += 1
                self._redacted_keys[quoted_key] = f'"[redacted {self._secret_key_count}]"'
        return self._redacted_keys[quoted_key]

    def _redact_values(self, text: str) -> str:
        if self._value_pattern is None:
            return text
        # Terraform wraps long lines, so a value can reappear with different whitespace.
        redacted_text, count = self._value_pattern.subn(REDACTED, " ".join(text.split()))
        return redacted_text if count else text


def _compile_value_pattern(values: Iterable[str]) -> re.Pattern[str] | None:
    """Return a pattern for `values` in plain, JSON-escaped and percent-encoded form, or None if there are none."""
    fragments: set[str] = set()
    for raw_value in values:
        value = _CONTROL_CHARACTER.sub("", raw_value[:_MAX_INPUT_LENGTH])
        for encoded in (value, json.dumps(value, ensure_ascii=False)[1:-1], quote(value, safe="")):
            text = " ".join(encoded.split())
            # A long value is matched in fragments, which also finds a truncated occurrence.
            fragments.update(text[start : start + _FRAGMENT_LENGTH] for start in range(0, len(text), _FRAGMENT_LENGTH))
    if not fragments:
        return None
    literals = [fragment if len(fragment) >= _MIN_VALUE_LENGTH else f'"{fragment}"' for fragment in fragments]
    longest_first = sorted([*literals, REDACTED], key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)))


def _redact_patterns(text: str) -> str:
    if not _may_contain_secret(text):
        return text
    text = _PROVISIONER_COMMAND.sub(_redact_command, text)
    for pattern in _PATTERNS:
        text = pattern.sub(redact_secret_group, text)
    return text


def _redact_command(match: re.Match[str]) -> str:
    """Replace a provisioner's command and output, which can contain any secret, keeping only its exit status."""
    status = _EXIT_STATUS.search(match[0])
    return f"{match[1]} {REDACTED}" + (f": {status[1]}" if status else "")


def has_redacted_value(text: str) -> bool:
    """Return whether `text` has a redacted part other than a provisioner's command and output."""
    return REDACTED in re.sub(rf"(?:{_COMMAND_INTRODUCER}) {re.escape(REDACTED)}", "", text)


def redact_secret_group(match: re.Match[str]) -> str:
    """Return the text of `match` with its group `secret` redacted."""
    start, end = match.span("secret")
    return match.string[match.start() : start] + REDACTED + match.string[end : match.end()]


def redact_text(text: str) -> str:
    """Return `text` without matches of the credential patterns, truncated to `MAX_MESSAGE_LENGTH`."""
    return Redactor().redact_text(text)


def _may_contain_secret(text: str) -> bool:
    return bool(_compile_keywords().find_matches(text.encode(errors="replace")))


@cache
def _compile_keywords() -> KeywordMatcher:
    """Compile the case-insensitive keywords of which every match of a pattern of `redact_text` contains one."""
    words = {keyword.lower() for credential in CREDENTIAL_PATTERNS for keyword in credential.keywords}
    words |= {*SECRET_WORDS, "authorization", "cookie", "error running command", "error message:", "output:"}
    return KeywordMatcher([word.encode() for word in sorted(words)], ignore_case=True)


@cache  # A worker calls this for every file in every scan.
def redact_path(path: str) -> str:
    """Return `path` without credentials. Paths that differ only in a credential remain distinct."""
    redacted_path = redact_text(path)
    return (
        path
        if redacted_path == path
        else f"{redacted_path} ({blake2b(ascii(path).encode(), digest_size=6).hexdigest()})"
    )
