"""A frozen copy of text redaction, applied before hashing so that no hash can confirm a guessed credential.

Run ids are hashes of its output, so it must never change. New rules belong in `rungraph_ingest.redaction`.
"""

import re
from functools import cache

from rungraph_ingest.identity.frozen_patterns import FROZEN_KEYWORDS, FROZEN_PATTERNS
from rungraph_ingest.keywords import KeywordMatcher

_MAX_OUTPUT_LENGTH = 2000
_MAX_INPUT_LENGTH = 16 * _MAX_OUTPUT_LENGTH
_MAX_PASSES = 8
_PLACEHOLDER = "[redacted]"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_COMMAND_OUTPUT = re.compile(
    r"(?s)(Error running command|Error Message:|\bOutput:) (?!\[redacted\](?:: (?:exit status \d+|signal: \w+))?\Z).+"
)
_EXIT_STATUS = re.compile(r"': (exit status \d++|signal: \w++)")


def redact_for_hashing(lines: list[str]) -> list[str]:
    """Return `lines` without credentials and control characters, each capped in length."""
    # Nearly all lines have nothing to remove, which one scan of their concatenation can show.
    joined = " ".join(lines)
    longest_length = max(map(len, lines), default=0)
    if longest_length <= _MAX_OUTPUT_LENGTH and joined.isprintable() and not _may_contain_secret(joined):
        return lines
    if len(lines) == 1:
        return [_redact_line(lines[0])]
    return [redact_for_hashing([line])[0] for line in lines]


def _redact_line(text: str) -> str:
    text = _CONTROL_CHARACTER.sub("", text[:_MAX_INPUT_LENGTH])
    # Truncation can create a new match, so repeat until the text is stable.
    for _ in range(_MAX_PASSES):
        previous_text = text
        text = _redact_patterns(text)
        if len(text) > _MAX_OUTPUT_LENGTH:
            text = text[:_MAX_OUTPUT_LENGTH].rpartition(" ")[0] or text[: _MAX_OUTPUT_LENGTH - len(_PLACEHOLDER)]
        if text == previous_text:
            return text
    return _PLACEHOLDER


def _redact_patterns(text: str) -> str:
    if not _may_contain_secret(text):
        return text
    text = _COMMAND_OUTPUT.sub(_mask_command_output, text)
    for pattern in FROZEN_PATTERNS:
        text = pattern.sub(_mask_secret, text)
    return text


def _mask_command_output(match: re.Match[str]) -> str:
    """Replace a provisioner's command and output, which can contain anything, but keep its exit status."""
    status = _EXIT_STATUS.search(match[0])
    return f"{match[1]} {_PLACEHOLDER}: {status[1]}" if status else f"{match[1]} {_PLACEHOLDER}"


def _mask_secret(match: re.Match[str]) -> str:
    start, end = match.span("secret")
    return match.string[match.start() : start] + _PLACEHOLDER + match.string[end : match.end()]


def _may_contain_secret(text: str) -> bool:
    return bool(_compile_prefilter().find_matches(text.encode(errors="replace")))


@cache
def _compile_prefilter() -> KeywordMatcher:
    return KeywordMatcher([keyword.encode() for keyword in FROZEN_KEYWORDS], ignore_case=True)
