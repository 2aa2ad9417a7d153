"""The hash chain that identifies a run. Stored runs depend on every detail of it."""

from datetime import datetime
from hashlib import blake2b
from typing import Any, Protocol

_MAX_FINGERPRINTS = 4096
_TRUNCATION_MARKER = "\u2026"


class HashedLine(Protocol):
    """The fields of the readers' `LogLine` that identity depends on."""

    number: int
    text: str
    timestamp_text: str
    level: str
    label: str
    has_keyword: bool
    unit: str | None
    unit_is_prefix: bool
    record: dict[str, Any] | None


class FingerprintChain:
    """A list of hashes in which each hash covers all the text added before it."""

    def __init__(self, unit: str | None = None, given_start: datetime | None = None) -> None:
        self.hashes: list[str] = []
        start_seconds = given_start.timestamp() if given_start else None
        self._hash = blake2b(f"{unit}\n{start_seconds}\n".encode(), digest_size=8)

    @property
    def id(self) -> str:
        return blake2b(" ".join(self.hashes).encode(), digest_size=12).hexdigest()

    def add_text(self, text: str) -> None:
        """Append a hash that covers `text`. If the list is full, replace its last hash."""
        self._hash.update(f"{text}\n".encode())
        del self.hashes[_MAX_FINGERPRINTS - 1 :]
        digit_count = 8 if self.hashes else 16
        self.hashes.append(self._hash.hexdigest()[:digit_count])


def get_hashed_unit(line: HashedLine) -> str | None:
    """Return the unit of `line` if one of Terragrunt's own formats names it, and None if only a prefix does."""
    return None if line.unit_is_prefix else line.unit


def is_truncated(text: str) -> bool:
    """Return whether `text` is a file's incomplete last line, which is not hashed because it may still grow."""
    return text.endswith(_TRUNCATION_MARKER)
