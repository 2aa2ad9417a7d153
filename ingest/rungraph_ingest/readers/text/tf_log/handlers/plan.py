"""Collects the changes that a logged run planned, from its messages and its console output."""

from typing import NamedTuple

from rungraph_ingest.readers.lines import LogLine, MultilineParser
from rungraph_ingest.readers.text.common.actions import ACTION_BY_KEYWORD, check_instance_count, is_real_change
from rungraph_ingest.readers.text.common.console_plan import ConsolePlan
from rungraph_ingest.readers.text.common.events import UNKNOWN_DEPOSED_KEY, PlanEntryEvent
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.graph import is_next_message, parse_dumped_vertex
from rungraph_ingest.readers.text.tf_log.handlers.moves import LoggedMove, MoveResolver
from rungraph_ingest.readers.text.tf_log.handlers.phases import PLAN_WALKS, PhaseTracker
from rungraph_ingest.readers.vertices import VertexRole, parse_resource_instance, parse_vertex, unquote_go_string
from rungraph_schema.addresses import is_resource, parse_address
from rungraph_schema.enums import Action, NodeKind


class ObjectKey(NamedTuple):
    """The current object of an instance, or one of its deposed objects."""

    address: str
    deposed: str | None = None


class LoggedChange(NamedTuple):
    """A planned action, and the number of the line that shows it."""

    action: Action
    line: int


class LogPlanCollector:
    """The planned changes, moves, imports and output changes of a logged run."""

    def __init__(self, phases: PhaseTracker) -> None:
        self._phases = phases
        self._logged: dict[ObjectKey, LoggedChange] = {}
        self.console = ConsolePlan()
        self._dumped: dict[str, tuple[set[VertexRole], int]] = {}
        self._has_state: dict[str, bool] = {}
        self._logged_moves = MoveResolver()
        self._in_state: set[str] = set()
        """The instances in the state. Collected only after a move, which is logged before the plan walk."""
        self.reasons: dict[str, str] = {}
        """The reason for each instance's replacement, if the log gives one."""
        self.changed_outputs: set[str] = set()
        self._removed_outputs: set[str] = set()
        """The root outputs that the graph being built destroys. No message logs their change."""
        self._imports: dict[str, int] = {}
        self.is_damaged = False
        """A change message could not be parsed."""

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.WALK: self._handle_walk,
            messages.RECORDED: self._handle_recorded_change,
            messages.TO_APPLY: self._add_change,
            messages.UNREADABLE_CHANGE: self._handle_unreadable_change,
            messages.DIFF_DUMP: self._handle_diff_dump,
            messages.HAS_STATE: self._handle_attached_state,
            messages.MOVED: self._handle_move,
            messages.TRIGGERED: lambda _, match: self._add_reason(match["address"], "replace_by_triggers"),
            messages.OUTPUT_CHANGE: self._handle_output_change,
            messages.REFERENCES: self._add_removed_output,
            messages.TARGETED: self._discard_untargeted_output,
            messages.IMPORTED: lambda line, match: self._add_import(line, match["address"]),
        }

    @property
    def changes(self) -> dict[ObjectKey, LoggedChange]:
        logged = {key: change for key, change in self._logged.items() if is_real_change(key.address, change.action)}
        keyed = {key.address for key in logged if key.deposed}
        printed = {
            ObjectKey(entry.address, entry.deposed): LoggedChange(entry.action, entry.line.number)
            for entry in self.console.changes
            if entry.action and not (entry.address in keyed and (entry.deposed or "").startswith(UNKNOWN_DEPOSED_KEY))
        }
        dumped = {
            key: change
            for key, change in self._get_dumped_changes().items()
            if is_real_change(key.address, change.action)
        }
        return printed | dumped | logged

    @property
    def moves(self) -> dict[str, LoggedMove]:
        printed = {
            entry.address: LoggedMove(entry.moved_from, entry.line.number)
            for entry in self.console.changes
            if entry.moved_from
        }
        return printed | self._logged_moves.resolve_instances(self._in_state)

    @property
    def imports(self) -> dict[str, int]:
        return {entry.address: entry.line.number for entry in self.console.changes if entry.is_import} | self._imports

    def find_console_entry(self, key: ObjectKey) -> PlanEntryEvent | None:
        return next(
            (entry for entry in self.console.entries.get(key.address, ()) if entry.deposed == key.deposed), None
        )

    def _handle_walk(self, *_: object) -> None:
        if self._phases.walk in PLAN_WALKS:  # A destroy first makes a normal plan, only to refresh the state.
            self._logged.clear()
            self.changed_outputs = self._removed_outputs
        elif self._phases.is_applying and not self._phases.has_planned:
            self.changed_outputs = self._removed_outputs
        self._removed_outputs = set()

    def _add_removed_output(self, _: LogLine, match: MessageMatch) -> None:
        if self._phases.is_building and (output := _parse_removed_output(match["name"])):
            self._removed_outputs.add(output)
            check_instance_count(len(self._removed_outputs))

    def _discard_untargeted_output(self, _: LogLine, match: MessageMatch) -> None:
        if output := _parse_removed_output(match["name"]):
            self._removed_outputs.discard(output)

    def _handle_output_change(self, _: LogLine, match: MessageMatch) -> None:
        """Record a changed root output, except before 0.14, which logs every output as created."""
        phases, vertex = self._phases, parse_vertex(match["address"])
        if vertex and match["action"] != "NoOp" and phases.walk in PLAN_WALKS and phases.release >= (0, 14):
            self.changed_outputs.add(vertex.node)
            check_instance_count(len(self.changed_outputs))

    def _handle_recorded_change(self, line: LogLine, match: MessageMatch) -> None:
        if self._phases.walk not in PLAN_WALKS:
            return
        self._add_change(line, match)
        is_in_state = match["action"] not in ("Create", "Read", "Open")
        if self._logged_moves and is_in_state and (address := parse_resource_instance(match["address"])):
            self._in_state.add(address)
            check_instance_count(len(self._in_state))

    def _add_change(self, line: LogLine, match: MessageMatch) -> None:
        address = parse_resource_instance(match["address"])
        if address is None:
            return
        key, changes = ObjectKey(address, match["deposed"]), self._logged
        action = ACTION_BY_KEYWORD.get(match["action"].lower())
        if action is Action.IMPORT:
            self._add_import(line, address)
        elif action is None:
            changes.pop(key, None)
            self.is_damaged |= match["action"] not in ("NoOp", "Open")
        elif key not in changes or changes[key].action is not action:
            changes[key] = LoggedChange(action, line.number)
            check_instance_count(len(changes))

    def _handle_move(self, line: LogLine, match: MessageMatch) -> None:
        old, new = parse_vertex(match["old"]), parse_vertex(match["address"])
        if old and new:
            self._logged_moves.add_move(old.instance, new.instance, line.number, is_instance=bool(match["instance"]))
            check_instance_count(len(self._logged_moves))

    def _add_reason(self, name: str, reason: str) -> None:
        if address := parse_resource_instance(name):
            self.reasons.setdefault(address, reason)
            check_instance_count(len(self.reasons))

    def _add_import(self, line: LogLine, name: str) -> None:
        if address := parse_resource_instance(name):
            self._imports.setdefault(address, line.number)
            check_instance_count(len(self._imports))

    def _handle_diff_dump(self, *_: object) -> MultilineParser:
        """Parse the graph dump that, up to 0.11, alone names the changed instances with their module paths."""
        while not is_next_message(line := (yield)):
            if (vertex := parse_dumped_vertex(line)) and is_resource(vertex.node):
                roles, _first_line = self._dumped.setdefault(vertex.instance, (set(), line.number))
                roles.add(vertex.role)
                check_instance_count(len(self._dumped))

    def _handle_attached_state(self, _: LogLine, match: MessageMatch) -> None:
        address = parse_resource_instance(unquote_go_string(match["name"]))
        if address and address in self._dumped:
            self._has_state[address] = bool(match["found"])

    def _handle_unreadable_change(self, *_: object) -> None:
        self.is_damaged = True

    def _get_dumped_changes(self) -> dict[ObjectKey, LoggedChange]:
        if self._phases.is_lossy or not self._phases.is_applying:
            return {}
        return {
            ObjectKey(address): LoggedChange(self._infer_dumped_action(address, roles), line)
            for address, (roles, line) in self._dumped.items()
        }

    def _infer_dumped_action(self, address: str, roles: set[VertexRole]) -> Action:
        if VertexRole.CONFIGURED not in roles:
            return Action.DELETE
        if parse_address(address).kind is not NodeKind.RESOURCE:
            return Action.READ
        if VertexRole.REMOVED in roles:
            return Action.REPLACE
        return Action.UPDATE if self._has_state.get(address) else Action.CREATE


def _parse_removed_output(quoted_name: str | None) -> str | None:
    """Return the address in a vertex name such as `"output.id (destroy)"`, or None for any other vertex."""
    if not quoted_name or not quoted_name.startswith('"output.'):
        return None
    vertex = parse_vertex(unquote_go_string(quoted_name))
    return vertex.node if vertex and vertex.role is VertexRole.REMOVED else None
