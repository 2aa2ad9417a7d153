"""The fingerprints of a console run. It may have no timestamps, so only its complete text distinguishes it.

Stored runs are recognized by these hashes, so their input must not change when the console parser does.
"""

import re
from collections import deque
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from rungraph_ingest.identity.fingerprints import FingerprintChain, HashedLine, get_hashed_unit, is_truncated
from rungraph_ingest.identity.frozen_redaction import redact_for_hashing
from rungraph_schema.addresses import INSTANCE_ADDRESS

_COMMAND_FAILED = "Error running command"
_MAX_CONTEXT_LINES = 200
_MAX_CHECKPOINTS = 64
_TOOL = "(?:Terraform|OpenTofu)"
# Each matching line adds a fingerprint of the lines since the previous one. Only `opening` can add the first.
_MILESTONE = re.compile(
    r"(?P<opening>"
    rf"# {INSTANCE_ADDRESS}(?: \(deposed object \w{{1,16}}\))? (?:is tainted, so (?:it )?)?"
    r"(?:(?:will|must) be (?:created|updated|destroyed|replaced|read|imported|removed)"
    rf"|will no longer be \w|has moved to {INSTANCE_ADDRESS}$)"
    rf"|{INSTANCE_ADDRESS}(?:: (?:Refreshing state\.\.\.|Plan to \w)"
    rf"|(?: \((?:deposed [^()]*+|[0-9a-f]{{8}})\))?: "
    r"(?:(?:Creating|Modifying|Destroying)\.\.\.|(?:Creation|Modifications|Destruction) complete))"
    r"|(?P<error>(?:│ )?(?:Error: |Error (?:applying plan|running plan|refreshing state):))"
    rf"|{_TOOL} (?:will perform the following actions|planned the following actions, but|v?\d++\.\d++\.\d\S*+$)"
    r"|Plan: (?:\d++ to import, )?\d++ to add, \d++ to change, \d++ to destroy"
    r"|No changes\. (?:Your infrastructure|Infrastructure is up|No objects need)"
    r"|(?P<end>(?:Apply|Destroy) complete! Resources: \d)|!++ (?:TERRAFORM|OPENTOFU) CRASH !"
    r"|(?:\S++ ){0,12}without changing any real infrastructure"
    r")|(?P<footer>Note: You didn't |Saved the plan to|This plan was saved)"
    rf"|# \((?:moved from {INSTANCE_ADDRESS}\)|imported from )"
    r"|(?:panic|fatal error): |Stack trace from the \S++ plugin:"
    r"|(?:│ )?Warning: .*(?:Resource targeting is in effect|Applied changes may be incomplete)"
    r"|Do you (?:want to perform these actions|really want to destroy)|Interrupt received\.|```"
    rf"|{_TOOL} has been successfully initialized!|Success! The configuration is valid|Import successful!"
)
_LEGACY_PLAN_HEADER = "The Terraform execution plan has been generated"
_ERROR_SUBJECT = re.compile(r"[^\w\s]{0,9}\s*+(with [^\[\s]++|on \S.{0,200} line \d++)")


class ConsoleIdentity:
    """The fingerprints and checkpoints of a run that has only console output."""

    def __init__(
        self, first_line: HashedLine, command: tuple[str, str | None, str | None] | None, given_start: datetime | None
    ) -> None:
        """Start the chain. `command` is the name, directory and workspace of the echoed command, if any."""
        hashed_start = None if first_line.timestamp_text else given_start
        self.fingerprints = FingerprintChain(get_hashed_unit(first_line), hashed_start)
        self.position = first_line.number
        self._context = f"{first_line.label}\n{command}"
        self._error_subjects: list[str] = []
        self._pending_lines: deque[tuple[str, str]] = deque(maxlen=_MAX_CONTEXT_LINES)
        """The timestamp and text of the lines since the last fingerprint."""
        self._has_succeeded = self._in_command_output = self._has_error = False

    def add_lines(self, lines: Iterable[HashedLine]) -> None:
        pending_lines = self._pending_lines
        for line in lines:
            text = line.text
            if not text or is_truncated(text):
                continue
            pending_lines.append((line.timestamp_text, text))
            if line.has_keyword and not line.level:
                self._check_milestone(line)
            if (
                self._has_error
                and len(self._error_subjects) < _MAX_CHECKPOINTS
                and (match := _ERROR_SUBJECT.match(text))
            ):
                self._error_subjects.append(match[1])
            if line.record is not None:
                for diagnostic_text in _format_diagnostic(line.record):
                    pending_lines.append((line.timestamp_text, diagnostic_text))
            elif self._has_error and text[0] != "│" and _COMMAND_FAILED in text:
                self._in_command_output = True

    def finalize_fingerprints(self, *, hash_remaining_lines: bool) -> None:
        """Hash the lines after the last milestone if there is no fingerprint yet, or if `hash_remaining_lines`.

        Set it for a run that ends without a milestone, and would otherwise look like a prefix of another run.
        """
        if self._pending_lines and (hash_remaining_lines or not self.fingerprints.hashes):
            self._add_fingerprint()

    def compute_checkpoints(self, plan_id: str) -> list[str]:
        """Hash what the fingerprints omit: the prefix's label, the command, `plan_id` and each error's subject."""
        chain = FingerprintChain()
        for text in redact_for_hashing([f"{self._context}\n{plan_id}", *self._error_subjects]):
            chain.add_text(text)
        return chain.hashes

    def _check_milestone(self, line: HashedLine) -> None:
        """Add a fingerprint if `line` is a milestone of this run, and not quoted output or a later program's error."""
        is_first = not self.fingerprints.hashes
        milestone = _MILESTONE.match(line.text)
        if not milestone:
            if is_first and line.text.startswith(_LEGACY_PLAN_HEADER):
                self._add_fingerprint()
            return
        opening, error, end, footer = milestone.group("opening", "error", "end", "footer")
        if is_first and opening:
            self.position = line.number
            self._pending_lines.clear()
            self._pending_lines.append((line.timestamp_text, line.text))
        self._has_error |= bool(error)
        self._has_succeeded |= bool(end or footer)
        is_foreign = self._has_succeeded if error else self._in_command_output
        if (opening or not is_first) and not is_foreign:
            self._add_fingerprint()

    def _add_fingerprint(self) -> None:
        texts = redact_for_hashing([text for _, text in self._pending_lines])
        lines = [f"{timestamp} {text}" for (timestamp, _), text in zip(self._pending_lines, texts, strict=True)]
        self.fingerprints.add_text("\n".join(lines))
        self._pending_lines.clear()


def _format_diagnostic(record: dict[str, Any]) -> list[str]:
    """Return the non-empty lines that the console would print for the diagnostic in a `-json` `record`."""
    diagnostic = record.get("diagnostic")
    if not isinstance(diagnostic, dict):
        return []
    address, detail = diagnostic.get("address"), diagnostic.get("detail")
    subject = f"with {address},\n" if address else ""
    lines = f"{subject}\n{detail or ''}\n╵".split("\n")[:100]
    return [line.strip() for line in lines if line.strip()]
