"""Identifiers for failures and crashes that stay the same from run to run, and from stack to stack."""

import hashlib
import re

from rungraph_schema.addresses import parse_address, strip_instance_keys
from rungraph_schema.changes import Crash, Failure

_TOKEN = re.compile(
    r"""
      "[^"\n]*+" | (?<!\w)'[^'\n]*+' | \([^()\s]*+\)   # a quoted or bracketed name
    | (?P<word> [\w.:/@=+-]++ )
    """,
    re.VERBOSE,
)
_HTTP_STATUS = re.compile(r"[45]\d\d\W?")


def compute_failure_signature(failure: Failure) -> str:
    message, resource_type = failure.message, None
    if failure.address:
        resource = strip_instance_keys(failure.address)
        resource_type = parse_address(resource).type
        local_address = re.escape(".".join(resource.split(".")[-2:]))
        message = re.sub(rf"(?<!\S)\S*?{local_address}\S*", "_", message)
    return _hash_parts("failure", resource_type, normalize_message(message))


def compute_crash_signature(crash: Crash) -> str:
    """Hash `crash` without its version and line number, so that one bug has one signature until it is fixed."""
    frame = crash.function or (crash.location or "").partition(":")[0]
    return _hash_parts("crash", crash.plugin, frame, normalize_message(crash.message))


def normalize_message(message: str) -> str:
    """Replace the names, ids, counts and times in `message` with `_`. An HTTP status stays, as it shows the cause."""
    return " ".join(_TOKEN.sub(_normalize_token, message).split())


def _normalize_token(match: re.Match[str]) -> str:
    word = match["word"]
    return word if word and (_HTTP_STATUS.fullmatch(word) or not re.search(r"\d", word)) else "_"


def _hash_parts(*parts: str | None) -> str:
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:12]
