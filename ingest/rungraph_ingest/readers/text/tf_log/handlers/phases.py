"""Tracks a logged run's version and its progress through graph builds and walks."""

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_schema.enums import Mode, Tool

PLAN_WALKS = ("Plan", "PlanDestroy")
APPLY_WALKS = ("Apply", "Destroy")
CONFIGURATION_WALKS = ("Input", "Validate", "Refresh", "Plan")
_MAX_WALKS = 1000
_KEYWORD_BY_MODE = {Mode.DESTROY: "Destroy", Mode.REFRESH_ONLY: "RefreshOnly"}


class PhaseTracker:
    """The current phase of a logged run, and how complete its log is."""

    def __init__(self, first_line: LogLine) -> None:
        self.has_banner = False
        self.tool = Tool.TERRAFORM
        self.version: str | None = None
        # Without a banner, the timestamp format gives the approximate release.
        self.release = (0, 11) if "/" in first_line.timestamp_text else (0, 15)
        self.mode = Mode.NORMAL
        self.operation: str | None = None
        self.is_remote = False
        has_time_of_day_only = first_line.timestamp_text[2:3] == ":"
        self.under_terragrunt = has_time_of_day_only or (
            first_line.unit is not None and "." not in first_line.timestamp_text
        )
        self.is_overlapped = False
        """Two runs wrote to the file concurrently, and their lines cannot be attributed."""
        self.walks: list[str] = []
        self.walk = ""
        self.is_building = False
        """A main graph is being built. Graph messages during a walk describe one resource's instances instead."""
        self.has_trace = False
        self.is_level_filtered = False
        """A graph was built without its TRACE messages."""
        self.reached_end = False
        self.lost_end_of_plan = False
        """The run continued after a plan walk whose last messages are missing, so the log is incomplete."""
        self.plan_completed = False
        self.nothing_planned = False
        self.exited = False
        self.interrupted = False
        self.console_success = False
        self._saw_reduction = False
        self._running_plugin_count = 0
        self._plugin_exited_last = False

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.OPERATION: self._handle_operation,
            messages.BUILD: self._handle_build,
            messages.REDUCTION: self._handle_reduction,
            messages.WALK: self._handle_walk,
            messages.PLUGIN_STARTED: self._handle_plugin_started,
            messages.PLUGIN_EXITED: self._handle_plugin_exited,
            messages.APPLYING: self._handle_applying,
            messages.LAST_VERTEX: self._handle_last_vertex,
            messages.PLAN_COMPLETED: self._handle_plan_completed,
            messages.NOTHING_PLANNED: self._handle_nothing_planned,
            messages.EXIT: self._handle_exit,
            messages.INTERRUPT: self._handle_interrupt,
        }

    @property
    def is_lossy(self) -> bool:
        """Lines may be missing: up to 0.14, any level but TRACE truncates and drops lines of every level."""
        return self.release < (0, 15) and (self.is_level_filtered or not self.has_trace)

    @property
    def is_applying(self) -> bool:
        return self.walk in APPLY_WALKS

    @property
    def has_planned(self) -> bool:
        return any(walk in self.walks for walk in PLAN_WALKS)

    @property
    def in_walk(self) -> bool:
        """A walk of resources has started, and nothing shows that it has ended."""
        return self.walk not in ("", "Init") and not self.walk_finished

    @property
    def walk_finished(self) -> bool:
        """The last walk ended, with or without errors. No release logs this explicitly."""
        if self.reached_end or (self.plan_completed and not self.is_applying):
            return True
        if self.release < (0, 12):
            return self.exited
        if self.has_trace or not self.is_applying:
            return False
        return self._running_plugin_count == 0 and (self._plugin_exited_last or self.nothing_planned)

    @property
    def shows_all_errors(self) -> bool:
        """Every error is logged, so a log without errors shows that there were none."""
        return self.release >= (1, 1) or (self.has_trace and not self.is_lossy)

    def may_be_plugin_banner(self, other: PhaseTracker) -> bool:
        """Return whether the banner of `other` may come from one of this run's built-in plugins."""
        return (0, 7) <= other.release < (0, 15) and self.version in (None, other.version)

    def record_banner(self, match: MessageMatch) -> None:
        self.has_banner = True
        self.set_version(Tool(match["tool"].lower()), "-".join(filter(None, match.group("version", "stage"))))

    def set_version(self, tool: Tool, version: str) -> None:
        major, minor, _ = version.split(".", 2)
        self.tool, self.version, self.release = tool, version, (int(major), int(minor))

    def _handle_operation(self, _: LogLine, match: MessageMatch) -> None:
        self.is_overlapped |= bool((self.operation and not self.is_remote) or set(self.walks) - {"Init"})
        self.operation = match["name"].lower()
        self.is_remote = match["backend"] != "backend/local"

    def _handle_build(self, _: LogLine, match: MessageMatch) -> None:
        self.is_building, self._saw_reduction = True, False
        self._update_mode(match["graph"])

    def _handle_reduction(self, *_: object) -> None:
        self._saw_reduction = self.has_trace = True

    def _handle_plan_completed(self, *_: object) -> None:
        self.plan_completed = True
        self._end_walk()

    def _end_walk(self) -> None:
        logs_last_vertex = (
            self.has_trace and not self.is_lossy and self.release >= ((0, 12) if self.walk == "Plan" else (1, 3))
        )
        self.lost_end_of_plan |= logs_last_vertex and self.walk in PLAN_WALKS and not self.reached_end

    def _handle_walk(self, _: LogLine, match: MessageMatch) -> None:
        self._end_walk()
        self.walk = match["walk"]
        # Before 0.9 one graph serves several walks.
        if self.walk in CONFIGURATION_WALKS and self.is_building and not self._saw_reduction:
            self.is_level_filtered = True
        self.is_overlapped |= self.walk == "Validate" and self.walk in self.walks and bool(self.operation)
        if len(self.walks) < _MAX_WALKS:
            self.walks.append(self.walk)
        self._update_mode(self.walk)
        self.is_building = self.reached_end = self.exited = False
        self._running_plugin_count, self._plugin_exited_last = 0, False

    def _update_mode(self, text: str) -> None:
        self.mode = next((mode for mode, keyword in _KEYWORD_BY_MODE.items() if keyword in text), self.mode)

    def _handle_plugin_started(self, *_: object) -> None:
        self._running_plugin_count += 1

    def _handle_plugin_exited(self, *_: object) -> None:
        self._running_plugin_count = max(0, self._running_plugin_count - 1)
        self._plugin_exited_last = True

    def _handle_applying(self, *_: object) -> None:
        self._plugin_exited_last = False

    def _handle_last_vertex(self, *_: object) -> None:
        self.reached_end = True

    def _handle_nothing_planned(self, *_: object) -> None:
        self.nothing_planned = True

    def _handle_exit(self, *_: object) -> None:
        self.exited = True

    def _handle_interrupt(self, *_: object) -> None:
        self.interrupted = True
