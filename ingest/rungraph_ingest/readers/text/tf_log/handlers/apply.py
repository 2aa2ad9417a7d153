"""Records the start and end of provider calls from TF_LOG messages and the console output among them."""

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import ACTION_BY_KEYWORD, ChangeCounts, check_instance_count
from rungraph_ingest.readers.text.common.apply_tracker import ApplyTracker
from rungraph_ingest.readers.text.common.console_plan import ConsolePlan
from rungraph_ingest.readers.text.common.events import CallStage, ProgressEvent
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.phases import PhaseTracker
from rungraph_ingest.readers.vertices import (
    TerraformVertex,
    VertexRole,
    parse_resource_instance,
    parse_vertex,
    strip_module_path,
    unquote_go_string,
)
from rungraph_schema.enums import Action


class ApplyHandler:
    """The message handlers that fill a logged run's `ApplyTracker`."""

    def __init__(self, phases: PhaseTracker) -> None:
        self.calls = ApplyTracker()
        self.summary: ChangeCounts | None = None
        self.command: str | None = None
        """The command that the console's prompt or summary names."""
        self._phases = phases
        self._entered_vertices: dict[str, list[TerraformVertex]] = {}
        """Up to 0.11, the vertices in progress, by their address without the module path."""

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.APPLYING: self._handle_applying,
            messages.ENTERED: self._handle_vertex_entry,
            messages.EXECUTING: self._handle_executing,
            messages.VISITED: lambda line, match: self._record_vertex_exit(line, unquote_go_string(match["name"])),
            messages.EXITED: lambda line, match: self._record_vertex_exit(line, match["name"]),
        }

    @property
    def has_begun(self) -> bool:
        return bool(self.calls.by_address)

    def record_progress(self, event: ProgressEvent, plan: ConsolePlan) -> None:
        """Add the console's report of a call to what the messages show of it."""
        # Data sources that are read during planning print the same lines.
        if event.action is Action.READ and not (plan.summary and plan.expects_call(event.address, Action.READ)):
            return
        line = event.line
        call = self.calls.get_or_add_call(event.address, event.action, line.number)
        if event.stage is CallStage.COMPLETE:
            call.stage = CallStage.COMPLETE
        # A wrapper's timestamps come from another clock than Terraform's, and must not be mixed with them.
        timestamp_text = "" if line.unit is None or line.unit_is_prefix else line.timestamp_text
        if event.stage is CallStage.STARTED:
            call.start_timestamp = call.start_timestamp or timestamp_text
        else:
            call.end_timestamp = call.end_timestamp or timestamp_text
            call.seconds = event.seconds

    def _handle_applying(self, line: LogLine, match: MessageMatch) -> None:
        address = parse_resource_instance(match["address"])
        action = ACTION_BY_KEYWORD.get(match["action"].lower())
        if address and action:
            call_action = Action.CREATE if action is Action.REPLACE else action
            self.calls.get_or_add_call(address, call_action, line.number).start_timestamp = line.timestamp_text

    def _handle_vertex_entry(self, _: LogLine, match: MessageMatch) -> None:
        if self._phases.release < (0, 12) and (vertex := parse_vertex(match["name"])):
            self._entered_vertices.setdefault(strip_module_path(vertex.instance), []).append(vertex)
            check_instance_count(len(self._entered_vertices))

    def _handle_executing(self, line: LogLine, match: MessageMatch) -> None:
        """Start a call for the oldest matching vertex in progress, since the message omits the module path."""
        named_vertex = parse_vertex(match["name"])
        if named_vertex is None or self._phases.is_lossy:
            return
        if candidates := self._entered_vertices.get(named_vertex.instance):
            vertex = candidates.pop(0)
            action = Action.DELETE if vertex.role is VertexRole.REMOVED else None
            self.calls.get_or_add_call(vertex.instance, action, line.number).start_timestamp = line.timestamp_text

    def _record_vertex_exit(self, line: LogLine, name: str) -> None:
        vertex = parse_vertex(name) if self.calls.by_address or self._entered_vertices else None
        if vertex is None or vertex.suffix in (" (expand)", " (prepare state)"):
            return
        if self._entered_vertices:
            candidates = self._entered_vertices.get(strip_module_path(vertex.instance), [])
            if vertex in candidates:
                candidates.remove(vertex)
        call = self.calls.find_call(vertex.instance, is_delete=vertex.role is VertexRole.REMOVED)
        if call and not call.has_exited_vertex:
            call.has_exited_vertex, call.end_timestamp = True, line.timestamp_text
