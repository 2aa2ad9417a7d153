"""Parses a logged run's errors, and the resources that were skipped because of them."""

import re

from rungraph_ingest.readers.lines import LogLine, MultilineParser
from rungraph_ingest.readers.text.common.diagnostics import DiagnosticCollector, convert_diagnostic
from rungraph_ingest.readers.text.common.errors import (
    COMMAND_FAILED,
    ERROR_COUNT,
    EXIT_STATUS,
    MAX_COMMAND_LINES,
    NAMED_ERROR,
    ParsedError,
    insert_exit_status,
    parse_cycle,
    parse_error_address,
    qualify_address,
)
from rungraph_ingest.readers.text.common.events import DiagnosticEvent
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.graph import check_graph_size, is_next_message
from rungraph_ingest.readers.text.tf_log.handlers.phases import PhaseTracker
from rungraph_ingest.readers.vertices import TerraformVertex, VertexRole, parse_vertex, unquote_go_string
from rungraph_schema.addresses import is_resource, parse_address, strip_instance_keys
from rungraph_schema.enums import NodeKind

INVALID_GRAPH_TEXT = "Graph validation failed"
_MAX_UNATTRIBUTED = 100
_ENCLOSING_STEPS = ("Sequence", "OpFilter", "If")
_NO_FAILURE = re.compile(r"early exit|Warnings: .*Errors: \[\]$")
_PROGRESS_MESSAGES = (messages.WALK, messages.LAST_VERTEX, messages.APPLYING)


class LogErrorHandler:
    """The message handlers that fill a logged run's `DiagnosticCollector`."""

    def __init__(self, phases: PhaseTracker) -> None:
        self._phases = phases
        self._diagnostics = DiagnosticCollector(merges_reports=True, max_unattributed=_MAX_UNATTRIBUTED)
        self._awaiting_exit: list[ParsedError] = []
        """Errors that get their address from a later vertex exit."""
        self._fallback_error: ParsedError | None = None
        """The first evidence that the walk failed, which is reported if no error has been logged."""
        self._last_error_line = 0
        self.skipped: set[str] = set()
        self.reported_cycles: list[list[str]] = []
        self.is_root_skipped = self.has_invalid_graph = self.has_console_error = False

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.VERTEX_ERROR: self._handle_vertex_error,
            messages.SUBGRAPH_ERROR: self._handle_subgraph_error,
            messages.EVAL_ERROR: self._handle_eval_error,
            messages.EXITED: self._handle_vertex_exit,
            messages.APPLY_ERROR: lambda line, match: self._add_error(
                ParsedError(line.number, match["text"]), match[1]
            ),
            messages.TAINTED: lambda line, match: self._add_error(ParsedError(line.number), match["address"]),
            messages.VERTEX_PANIC: lambda line, match: self._add_error(
                ParsedError(line.number), unquote_go_string(match["name"])
            ),
            messages.SKIPPED: self._handle_skipped,
            messages.PLAN_FAILED: lambda line, _: self._record_walk_failure(line),
            messages.INVALID_GRAPH: self._handle_invalid_graph,
            **dict.fromkeys(_PROGRESS_MESSAGES, self.clear_unconfirmed),
        }

    @property
    def has_errors(self) -> bool:
        return bool(self._diagnostics.confirmed or self._fallback_error)

    def get_unique_errors(self) -> list[ParsedError]:
        """Return the errors in line order, without the repeats from enclosing vertices and from the console."""
        by_address = self._diagnostics.by_address
        parents = {strip_instance_keys(address) for address in by_address if "[" in address}
        parents.update(address.rpartition("[")[0] for address in by_address if address.endswith("]"))
        attributed = [error for address, error in by_address.items() if address not in parents]
        candidates = [error for error in self._diagnostics.confirmed if error.address is None]
        candidates += self._awaiting_exit
        candidates += [convert_diagnostic(event, ignore_address=True) for event in self._diagnostics.unconfirmed]
        unattributed = _drop_repeated_errors(candidates, attributed)
        if len(attributed) == len(unattributed) == 1 and not attributed[0].text:
            attributed[0].text = unattributed.pop().text
        if not (attributed or unattributed) and self._fallback_error:
            return [self._fallback_error]
        return sorted(attributed + unattributed, key=lambda error: error.line)

    def _add_error(self, error: ParsedError, vertex_name: str | None) -> None:
        error.address = parse_error_address(vertex_name)
        self._diagnostics.add_error(error)

    def _defer_error(self, error: ParsedError) -> None:
        if len(self._awaiting_exit) < _MAX_UNATTRIBUTED:
            self._awaiting_exit.append(error)

    def _record_walk_failure(self, line: LogLine, text: str = "") -> None:
        self._fallback_error = self._fallback_error or ParsedError(line.number, text)

    def _handle_vertex_error(self, line: LogLine, match: MessageMatch) -> None:
        self._add_error(ParsedError(line.number, match["text"]), unquote_go_string(match["name"]))

    def _handle_subgraph_error(self, line: LogLine, match: MessageMatch) -> MultilineParser:
        self._record_walk_failure(line)
        if (0, 14) <= self._phases.release < (1, 1):  # Other releases have a line that names the instance.
            error = ParsedError(line.number, match["text"])
            self._add_error(error, unquote_go_string(match["name"]))
            yield from _parse_exit_status(self._diagnostics.by_address.get(error.address or "", error))

    def _handle_skipped(self, line: LogLine, match: MessageMatch) -> None:
        self._record_walk_failure(line)
        self.is_root_skipped |= match["name"] == '"root"'
        vertex = parse_vertex(unquote_go_string(match["name"]))
        if vertex and vertex.role is not VertexRole.INTERNAL and is_resource(vertex.node):
            if "state)" not in vertex.suffix:
                self.skipped.add(vertex.node)
            check_graph_size(len(self.skipped), 0)

    def _handle_invalid_graph(self, line: LogLine, _: MessageMatch) -> None:
        self.has_invalid_graph = True
        self._record_walk_failure(line, INVALID_GRAPH_TEXT)

    def _handle_eval_error(self, line: LogLine, match: MessageMatch) -> MultilineParser:
        """Parse an evaluation error of 0.13 or earlier, which names its instance without the module path, or not at
        all.
        """
        if not line.level.startswith("ERR") or _NO_FAILURE.match(match["text"]):
            return
        is_first, self._last_error_line = not self._last_error_line, line.number
        self._record_walk_failure(line)
        if match["step"] in _ENCLOSING_STEPS and not is_first:
            return
        line_number, text = line.number, match["text"]
        if ERROR_COUNT.match(text):
            text = ""
            while not text and not is_next_message(line := (yield)):
                text = line.text[2:] if line.text.startswith(("* ", "- ")) else ""
        named_error = NAMED_ERROR.match(text) if self._phases.release < (0, 12) else None
        error = ParsedError(
            line_number,
            named_error["text"] if named_error else text,
            step=match["step"],
            module=_parse_module_path(match["path"]),
        )
        if named_error:
            self._add_error(error, qualify_address(error.module, named_error["address"]))
        else:
            self._defer_error(error)
        yield from _parse_exit_status(error)

    def _handle_vertex_exit(self, line: LogLine, match: MessageMatch) -> None:
        """Attribute the latest deferred error to the exiting vertex, if the error can originate from it."""
        vertex = parse_vertex(match["name"]) if self._awaiting_exit else None
        if vertex is None or (self._phases.is_lossy and line.number != self._last_error_line + 1):
            return
        if (existing := self._diagnostics.by_address.get(vertex.instance)) and existing.step:
            return
        if error := next(
            (error for error in reversed(self._awaiting_exit) if _can_originate_from(error, vertex)), None
        ):
            self._awaiting_exit.remove(error)
            self._add_error(error, match["name"])

    def clear_unconfirmed(self, *_: object) -> None:
        self._diagnostics.clear_unconfirmed()

    def record_diagnostic(self, event: DiagnosticEvent) -> None:
        cycle = parse_cycle(ParsedError(event.line.number, event.text).text)
        if cycle and len(self.reported_cycles) < _MAX_UNATTRIBUTED:
            self.reported_cycles.append(cycle)
        self.has_console_error |= event.is_certain
        # Up to 0.8 the console omits the module path.
        self._diagnostics.add_diagnostic(event, ignore_address=self._phases.release < (0, 9))


def _parse_exit_status(error: ParsedError) -> MultilineParser:
    """Insert the exit status into `error`, which may follow many lines of a provisioner's command."""
    error.text = insert_exit_status(error.text, [error.text])
    if COMMAND_FAILED not in error.text:
        return
    for _ in range(MAX_COMMAND_LINES):
        if EXIT_STATUS.search(error.text) or is_next_message(line := (yield)):
            return
        error.text = insert_exit_status(error.text, [line.text])


def _normalize_message(error: ParsedError) -> str:
    return " ".join(error.text.split())[:60]


def _parse_module_path(path: str | None) -> str | None:
    """Convert an evaluation `path` to a module address.

    The path is `root.a.b` up to 0.11, `module.a.module.b` in 0.12, and None in 0.13.
    """
    if path is None or path.startswith("module."):
        return path
    return ".".join(f"module.{name}" for name in path.split(".")[1:])


def _can_originate_from(error: ParsedError, vertex: TerraformVertex) -> bool:
    if vertex.role is VertexRole.INTERNAL or error.module not in (None, parse_address(vertex.node).module):
        return False
    kind = parse_address(vertex.node).kind
    if error.step.endswith("Provider"):
        return kind is NodeKind.PROVIDER
    if error.step.startswith("ReadData"):
        return kind is NodeKind.DATA
    return kind is NodeKind.RESOURCE or not error.step.startswith(("Apply", "Diff", "Refresh"))


def _drop_repeated_errors(candidates: list[ParsedError], attributed: list[ParsedError]) -> list[ParsedError]:
    """Return the `candidates` whose message repeats neither an `attributed` error nor a longer candidate."""
    seen_messages = {_normalize_message(error) for error in attributed if error.text}
    unique_errors: list[ParsedError] = []
    for error in sorted(candidates, key=lambda error: -len(error.text)):
        message = _normalize_message(error)
        # Equal messages at different locations in the configuration are different errors.
        locations = {other.location for other in unique_errors if _normalize_message(other) == message}
        has_new_location = error.location and locations and all(locations) and error.location not in locations
        is_repeated = any(seen.startswith(message) or message.startswith(seen) for seen in seen_messages)
        if has_new_location or not is_repeated:
            unique_errors.append(error)
            seen_messages.add(message)
    return unique_errors
