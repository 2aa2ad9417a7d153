"""The error model and the error patterns that TF_LOG messages and console output share."""

import re
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass

from rungraph_ingest.readers.lines import TRUNCATION_MARKER
from rungraph_ingest.readers.vertices import VertexRole, parse_vertex
from rungraph_ingest.redaction.text import Redactor
from rungraph_schema.addresses import INSTANCE_ADDRESS, normalize_address, parse_address
from rungraph_schema.changes import Failure
from rungraph_schema.enums import NodeKind

MAX_FAILURES = 10_000
MAX_COMMAND_LINES = 2000
COMMAND_FAILED = "Error running command"
"""Precedes a provisioner's command and output, which can contain any text."""
EXIT_STATUS = re.compile(r"': (exit status \d++|signal: \w++)")
"""Follows a provisioner's command, which may have many lines and paragraphs."""
ERROR_COUNT = re.compile(r"\d++ (?:errors?|error\(s\)|problems) ?(?:occurred)?:$")
NAMED_ERROR = re.compile(rf"(?P<address>{INSTANCE_ADDRESS})(?: \([^()]*+\))?: (?P<text>.*)")

_MAX_TEXT_LENGTH = 16_000


@dataclass(eq=False)
class ParsedError:
    """One error of a run, before redaction."""

    line: int
    text: str = ""
    address: str | None = None
    step: str = ""
    """Up to 0.13, the evaluation step that failed."""
    module: str | None = None
    location: str = ""
    """The file and line in the configuration."""

    console_key: Hashable = None
    """The `DiagnosticEvent.key` of an error that the console printed."""

    def __post_init__(self) -> None:
        if (
            self.text.endswith(TRUNCATION_MARKER) or len(self.text) > _MAX_TEXT_LENGTH
        ):  # Redaction would miss a truncated secret.
            self.text = self.text[:_MAX_TEXT_LENGTH].rpartition(" ")[0]


def build_failures(
    errors: list[ParsedError], collateral: Container[ParsedError], values: Iterable[str]
) -> list[Failure]:
    """Convert `errors` to failures, removing credentials and the argument `values` from their text."""
    # Redact before capping the length, so that truncation cannot split a secret.
    redact = Redactor(values if errors else ()).redact_text
    return [
        Failure(address=error.address, message=redact(error.text), collateral=error in collateral, line=error.line)
        for error in errors
    ]


def parse_error_address(name: str | None) -> str | None:
    """Return the address of the instance or provider that the vertex `name` refers to, if any."""
    vertex = parse_vertex(name) if name else None
    if vertex is None or vertex.role is VertexRole.INTERNAL:
        return None
    return normalize_address(vertex.node) if parse_address(vertex.node).kind is NodeKind.PROVIDER else vertex.instance


def parse_cycle(text: str) -> list[str]:
    """Return the node addresses that a `Cycle:` error lists, or an empty list if `text` is another error."""
    if not text.startswith("Cycle: "):
        return []
    addresses = []
    for name in text.removeprefix("Cycle: ").split(", "):
        vertex = parse_vertex(name)
        if vertex and vertex.role is not VertexRole.INTERNAL:
            addresses.append(normalize_address(vertex.node))
    return list(dict.fromkeys(addresses))


def insert_exit_status(text: str, lines: list[str]) -> str:
    """Replace a provisioner's command in `text` with its exit status, if `lines` contain one."""
    head, failed, _ = text.partition(COMMAND_FAILED)
    status = EXIT_STATUS.search(" ".join(lines)) if failed else None
    return f"{head}{failed} '': {status[1]}" if status else text


def qualify_address(module: str | None, address: str) -> str:
    """Return the local part of `address` under `module`, or `address` itself if `module` is empty."""
    return f"{module}.{parse_address(address).local}" if module else address
