"""The fingerprints and checkpoints of a logged run: equal for every copy of its log, and different for other runs."""

import re
from hashlib import blake2b

from rungraph_ingest.identity.fingerprints import FingerprintChain, HashedLine, get_hashed_unit, is_truncated
from rungraph_ingest.identity.frozen_redaction import redact_for_hashing

_PRECISE_MESSAGE_COUNT = 20
"""This many millisecond timestamps distinguish any two runs. Timestamps in whole seconds are not counted."""
_MAX_MESSAGES = 1024
_MAX_REFERENCES = 64
_MAX_CHANGES = 64
_MAX_WALKS = 16
# Only the text before any value or instance key is hashed, because a hash of a value would confirm a guess at it.
_BEFORE_VALUES = re.compile(r"(?:plugin\.|provider\.|plugin: |terraform-pro)\S*+|[^={]{0,200}")
_BEFORE_KEYS = re.compile(r"[^\[]{0,200}")


class LogIdentity:
    """The fingerprints of a logged run, one for each of its first messages."""

    def __init__(self, first_line: HashedLine) -> None:
        self.fingerprints = FingerprintChain(get_hashed_unit(first_line))
        self.is_complete = False
        """Enough messages have been hashed, and `add_line` must not be called again."""
        self._first_line = first_line
        self._precise_count = 0

    def add_line(self, line: HashedLine, arguments: list[str]) -> None:
        """Hash `line` if it starts a message. For a `CLI` message, hash the redacted `arguments` too."""
        if not line.level or is_truncated(line.text):
            return
        match = _BEFORE_VALUES.match(line.text)
        words = [match[0] if match else ""]
        if line.text.startswith("CLI "):
            words += arguments
        [text] = redact_for_hashing([" ".join(words)])
        self.fingerprints.add_text(f"{line.timestamp_text} {text}")
        if "." in line.timestamp_text:
            self._precise_count += 1
        self.is_complete = (
            self._precise_count >= _PRECISE_MESSAGE_COUNT or len(self.fingerprints.hashes) >= _MAX_MESSAGES
        )

    def record_next_run(self, first_line: HashedLine) -> None:
        """End the chain if the next run has the same start time, so that a short run is no prefix of its retry."""
        if not self.is_complete and first_line.timestamp_text == self._first_line.timestamp_text:
            self.fingerprints.add_text("end")


class LogCheckpoints:
    """Hashes that distinguish two runs whose first messages are equal, as when both start in one millisecond.

    They cover a fixed set of messages, with their timestamps.
    """

    def __init__(self) -> None:
        self.hashes: list[str] = []
        self._hash = blake2b(digest_size=6)
        self._reference_count = self._change_count = self._walk_count = 0

    @property
    def needs_references(self) -> bool:
        return self._reference_count < _MAX_REFERENCES

    def add_snapshot(self, line: HashedLine) -> None:
        """Hash a state snapshot read before the first walk: stacks with one configuration differ in its lineage."""
        if not self._walk_count:
            self._add_line(line, is_checkpoint=not self.hashes)

    def add_references(self, line: HashedLine) -> None:
        if self._reference_count < _MAX_REFERENCES:
            self._reference_count += 1
            self._add_line(line, is_checkpoint=self._reference_count in (1, 8, _MAX_REFERENCES))

    def add_change(self, line: HashedLine) -> None:
        if self._change_count < _MAX_CHANGES:
            self._change_count += 1
            self._add_line(line, is_checkpoint=self._change_count in (1, 8, _MAX_CHANGES))

    def add_walk(self, line: HashedLine) -> None:
        if self._walk_count < _MAX_WALKS:
            self._walk_count += 1
            self._add_line(line, is_checkpoint=True)

    def _add_line(self, line: HashedLine, *, is_checkpoint: bool) -> None:
        if not is_truncated(line.text) and (match := _BEFORE_KEYS.match(line.text)):
            self._hash.update(f"{line.timestamp_text} {match[0]}\n".encode(errors="replace"))
            if is_checkpoint:
                self.hashes.append(self._hash.hexdigest())
