"""Classifies and searches attribute values, in memory only. No value may be stored."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from rungraph_ingest.keywords import KeywordMatcher
from rungraph_schema.keys import hash_cloud_id

MAX_VALUE_LENGTH = 4096

_GENERATED_ID = re.compile(
    r"""
      [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}       # a UUID
    | (?<![0-9a-z])(?=\d*+[a-f])(?=[a-f]*+\d)[0-9a-f]{8,}+(?![a-z])
    | (?<![0-9a-z])(?=[0-9a-z]{12})(?:[a-z]*+\d++(?=[a-z])){2}
    | \d{15}
    | [./:-]\d{12}[./:-] | ^\d{12}\.                    # a name within an AWS account
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DISTINCTIVE_NAME = re.compile(r"(?=.*[A-Za-z]{2})(?=.*[\d_./:-])\S{8,200}")
_COMMON_VALUE = re.compile(
    r"""
      [a-z]{2}(?:-gov)?-[a-z]+-\d[a-z]? | [a-z]+-[a-z]+\d\d?(?:-[a-z])?   # regions and zones
    | (?:db\.|cache\.)?[a-z]\d[a-z-]*\.\w+ | Standard_\w+                 # machine sizes
    | [a-z][a-z0-9-]+\.(?:amazonaws|googleapis)\.com
    | arn:aws[\w-]*:\w+::aws:.* | (?:application|text)/.* | [\da-fA-F:]+/\d+ | \d{4}-\d\d-\d\dT.*
    | [0-]{36}
    """,
    re.VERBOSE,
)
_GENERATED_SUFFIX = re.compile(r"[0-9a-f]{8}\Z")


def collect_strings(value: Any) -> list[str]:
    """Return all strings at any depth of the JSON `value`, except object keys."""
    strings, queue = [], [value]
    for item in queue:
        if type(item) is str:
            strings.append(item)
        elif type(item) is dict:
            queue += item.values()
        elif type(item) is list:
            queue += item
    return strings


def is_generated(value: str) -> bool:
    """Return whether `value` is or contains a generated id, so that two occurrences are not a coincidence."""
    if not 8 <= len(value) <= MAX_VALUE_LENGTH or _COMMON_VALUE.fullmatch(value):
        return False
    return bool(_GENERATED_ID.search(value) or hash_cloud_id(value))


def is_distinctive_name(value: str) -> bool:
    """Return whether `value` is a name such as `acme-prod-logs`, which two stacks may each contain as a literal."""
    return bool(_DISTINCTIVE_NAME.fullmatch(value)) and not _COMMON_VALUE.fullmatch(value)


class ValueMatcher:
    """Searches strings for a fixed set of values, as the whole string or as a delimited substring."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = [value.encode() for value in sorted(values) if value and "\0" not in value]
        self._keywords = KeywordMatcher(self._values) if self._values else None

    def find_values(self, strings: Iterable[str]) -> Iterator[str]:
        """Yield the values that occur in `strings`, except an occurrence inside that of a longer value."""
        if self._keywords is None:
            return
        text = "\0".join(["", *strings, ""]).encode()
        spans = [(end - len(self._values[index]), end) for end, index in self._keywords.find_matches(text)]
        last_end = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            # A UTF-8 character has up to four bytes.
            previous_character = text[max(0, start - 4) : start].decode(errors="ignore")[-1]
            next_character = text[end : end + 4].decode(errors="ignore")[0]
            value = text[start:end].decode()
            if end > last_end and _is_delimited(previous_character, value, next_character):
                last_end = end
                yield value


def _is_delimited(previous_character: str, value: str, next_character: str) -> bool:
    """Return whether `value` is a separate token between the two characters.

    `…:alerts` is not one in `…:alerts-app`, which is another name, but `vpc-0abc1234` is in `vpc-0abc1234-logs`.
    """
    if previous_character.isalnum() or next_character.isalnum():
        return False
    if _GENERATED_SUFFIX.search(value):
        return True
    return previous_character not in "-_" and next_character not in "-_."
