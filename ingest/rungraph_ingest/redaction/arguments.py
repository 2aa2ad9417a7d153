"""Removes the values from command-line arguments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rungraph_ingest.redaction.credentials import REDACTED, SECRET_NAME
from rungraph_ingest.redaction.secret_names import is_secret_name

_ASSIGNMENT_FLAG = re.compile(r"--?(?:var|backend-config)(?:[= ]|$)")
_SECRET_FLAG = re.compile(rf"--?[\w-]{{0,30}}{SECRET_NAME}(?:=|$)")
_ASSIGNED_NAME = re.compile(r"[\"']?[\w.-]++ *+=")
_COLLECTION_TOKEN = re.compile(r'"((?:[^"\\]|\\.)*+)"?+(\s*+[=:])?|([^\s"=:,\[\]{}]++)(\s*+[=:])?')


@dataclass
class RedactedArguments:
    redacted: list[str] = field(default_factory=list)
    """The arguments, with each value replaced by a placeholder."""
    values: set[str] = field(default_factory=set)
    """The removed values, to be redacted wherever else they occur."""
    secrets: set[str] = field(default_factory=set)
    """The values assigned to a name such as `db_password`, which are redacted even in instance keys."""


def redact_arguments(arguments: Sequence[str]) -> RedactedArguments:
    """Redact the values in `-var a=b`, `-backend-config a=b` and secret flags, given as one argument or two."""
    result = RedactedArguments()
    words = iter(arguments)
    for word in words:
        flag = _ASSIGNMENT_FLAG.match(word) or _SECRET_FLAG.match(word)
        if not flag:
            result.redacted.append(word)
            continue
        prefix, value = flag[0], word[flag.end() :]
        if prefix[-1] not in "= ":
            result.redacted.append(word)
            prefix, value = "", next(words, "")
        is_secret = flag.re is _SECRET_FLAG
        if not is_secret and (name := _ASSIGNED_NAME.match(value)):
            prefix, value = prefix + name[0], value[name.end() :]
            is_secret = is_secret_name(name[0].strip("\"' ="))
        if prefix or value:
            result.redacted.append(prefix + REDACTED)
        if value != REDACTED:
            for key, leaf in _iterate_leaves(value):
                result.values.add(leaf)
                if is_secret or is_secret_name(key):
                    result.secrets.add(leaf)
    if result.redacted[:1] == ["import"] and len(result.redacted) > 2 and not result.redacted[-1].startswith("-"):
        result.redacted[-1] = REDACTED  # The id of an imported object is often a connection string.
    return result


def _iterate_leaves(value: str) -> Iterator[tuple[str, str]]:
    """Yield `value` and, if it is a list or a map, each of its leaves, paired with the nearest preceding key."""
    key = ""
    yield key, value.strip("\"'")
    if value.lstrip("\"' ").startswith(("{", "[")):
        for quoted, quoted_separator, unquoted, unquoted_separator in _COLLECTION_TOKEN.findall(value):
            if quoted_separator or unquoted_separator:
                key = quoted or unquoted
            else:
                yield key, quoted or unquoted
                yield key, re.sub(r"\\(.)", r"\1", quoted)
