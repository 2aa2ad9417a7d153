"""The mutable state of a run that has only console output."""

from rungraph_ingest.identity.console import ConsoleIdentity
from rungraph_ingest.readers.lines import LogLine, MultilineParser, feed_line
from rungraph_ingest.readers.text.common.actions import APPLY_COMMANDS, check_instance_count, is_real_change
from rungraph_ingest.readers.text.common.apply_tracker import ApplyTracker
from rungraph_ingest.readers.text.common.console_plan import ConsolePlan
from rungraph_ingest.readers.text.common.crashes import CrashCollector, record_crash_marker
from rungraph_ingest.readers.text.common.diagnostics import DiagnosticCollector
from rungraph_ingest.readers.text.common.events import (
    ApplySummaryEvent,
    ConsoleEvent,
    DiagnosticEvent,
    EchoedCommand,
    MarkerEvent,
    MarkerType,
    OutputChangesEvent,
    PlanEntryEvent,
    PlanSummaryEvent,
    ProgressEvent,
    RefreshEvent,
    StateEditEvent,
)
from rungraph_ingest.readers.text.common.exposures import ExposureCollector
from rungraph_ingest.readers.text.common.link_keys import ConsoleLinkCollector
from rungraph_schema.enums import Action, Tool

_FINAL_MARKERS = frozenset({MarkerType.DECLINED, MarkerType.SUCCESS})


class ConsoleRun:
    """The events of one console run, and the predicates on its progress that run splitting uses."""

    def __init__(self, first_line: LogLine, command: EchoedCommand | None, identity: ConsoleIdentity) -> None:
        self.first_line = self.last_line = first_line
        self.command = command
        self.identity = identity
        self.tool = Tool.OPENTOFU if command and command.program == "tofu" else Tool.TERRAFORM
        self.version: str | None = None
        self.workspace = command.workspace if command else None
        self.markers: set[MarkerType] = set()
        self.refreshed: set[str] = set()
        self.early_reads: list[ProgressEvent] = []
        self.plan = ConsolePlan()
        self.calls = ApplyTracker()
        self.summary: ApplySummaryEvent | None = None
        self.diagnostics = DiagnosticCollector()
        self.state_edits: list[StateEditEvent] = []
        self.links = ConsoleLinkCollector()
        self.crashes = CrashCollector()
        self.stack_parser: MultilineParser | None = None
        self.exposures = ExposureCollector()

        self.plan_runs: list[ConsoleRun] = []
        """The earlier runs whose plan this run may be applying, oldest first."""
        self.is_closed = False
        """Another command has been echoed since the run started."""
        self.is_applied = False
        """A later run has applied this run's plan."""
        self.has_concurrent_run = False
        """An earlier run may still be active, so a summary may belong to that run."""
        self.is_overlapped = False
        """Several runs wrote concurrently, and their lines cannot be attributed."""
        self.is_idle = False
        """The last event was an apply summary or an error."""

    @property
    def command_name(self) -> str | None:
        """The echoed subcommand."""
        return self.command.name if self.command else None

    @property
    def is_json_stream(self) -> bool:
        return self.first_line.record is not None

    @property
    def has_errors(self) -> bool:
        return bool(self.diagnostics.confirmed)

    @property
    def has_refreshed(self) -> bool:
        return bool(self.refreshed or self.early_reads)

    @property
    def is_apply(self) -> bool:
        has_prompted = not self.markers.isdisjoint({MarkerType.PROMPT, MarkerType.DESTROY_PROMPT})
        return self.calls.has_begun or has_prompted or self.summary is not None or self.command_name in APPLY_COMMANDS

    @property
    def has_ended(self) -> bool:
        """The run has printed the final line of a successful or declined command."""
        if self.summary or not self.markers.isdisjoint(_FINAL_MARKERS):
            return True
        return self.plan.summary is not None and not self.plan.has_failed and self.is_plan_only

    @property
    def is_plan_only(self) -> bool:
        return self.plan.has_footer or self.command_name in ("plan", "show")

    @property
    def is_empty(self) -> bool:
        """The run has no event that only Terraform can have printed."""
        has_text = (
            self.has_refreshed
            or self.plan.has_drift
            or self.plan.has_begun
            or self.calls.by_address
            or self.summary
            or self.has_errors
        )
        return not (has_text or self.markers or self.state_edits)

    @property
    def exceeds_summary(self) -> bool:
        """The run has more calls than its apply summary counts."""
        if self.summary is None:
            return False
        counts, summary = self.calls.counts, self.summary.counts
        certain_delete_count = counts.destroy - self.calls.ambiguous_delete_count if counts.destroy else 0
        return counts.add > summary.add or counts.change > summary.change or certain_delete_count > summary.destroy

    @property
    def is_unfinished_apply(self) -> bool:
        """The run has started calls, and has printed neither a matching summary nor an error."""
        return self.calls.has_begun and (
            self.is_overlapped or not (self.summary or self.has_errors) or self.exceeds_summary
        )

    @property
    def awaits_apply(self) -> bool:
        plan = self.plan
        return plan.summary is not None and not (
            plan.has_failed or self.calls.has_begun or self.summary or self.is_applied
        )

    @property
    def is_unfinished_plan(self) -> bool:
        has_begun = self.plan.has_header or self.version is not None
        return has_begun and not (self.plan.summary or self.calls.has_begun or self.summary or self.has_errors)

    @property
    def may_be_active(self) -> bool:
        """Nothing shows that the run has ended. A plan with no footer may be the first phase of an apply."""
        return self.is_unfinished_apply or (self.awaits_apply and not (self.is_plan_only or self.has_errors))

    def record_event(self, event: ConsoleEvent) -> None:
        if not isinstance(event, MarkerEvent | DiagnosticEvent):
            self.diagnostics.clear_unconfirmed()
            self.is_idle = isinstance(event, ApplySummaryEvent)
        match event:
            case ProgressEvent() | RefreshEvent():
                self._record_progress(event)
            case PlanEntryEvent() | OutputChangesEvent():
                self.plan.record_event(event)
            case PlanSummaryEvent():
                self.plan.record_event(event)
                self.markers.update(event.markers)
            case ApplySummaryEvent():
                self._promote_early_reads()
                self.summary = event
            case StateEditEvent():
                self.state_edits.append(event)
                check_instance_count(len(self.state_edits))
            case DiagnosticEvent():
                self.is_idle |= event.is_certain
                self.diagnostics.add_diagnostic(event)
            case MarkerEvent():
                self._record_marker(event)
        if event.line.number >= self.last_line.number:
            self.last_line = event.line

    def select_plan_run(self) -> None:
        """Reduce `plan_runs` to the latest one that matches this ended run, or to none if it printed its own plan."""
        candidates, self.plan_runs = self.plan_runs, []
        if self.plan.summary is not None or self.is_overlapped:
            return
        for candidate in reversed(candidates):
            has_equal_counts = self.summary is not None and self.summary.counts == candidate.plan.summary
            if not candidate.is_applied and (self.calls.has_begun or has_equal_counts):
                candidate.is_applied = True
                self.plan_runs = [candidate]
                return

    def _record_progress(self, event: ProgressEvent | RefreshEvent) -> None:
        self.links.record_event(event)
        is_applying = self.plan.has_begun or self.calls.has_begun
        if isinstance(event, RefreshEvent):
            self.refreshed.add(event.address)
        elif event.action is Action.READ and not is_applying:
            self.early_reads.append(event)
        elif is_real_change(event.address, event.action):
            self._promote_early_reads()
            self.calls.record_progress(event)
        check_instance_count(len(self.refreshed) + len(self.early_reads))

    def _promote_early_reads(self) -> None:
        """Record reads as provider calls if no plan followed them, which makes them the first steps of an apply."""
        if self.early_reads and not (self.plan.has_begun or self.refreshed):
            for read in self.early_reads:
                self.calls.record_progress(read)
            self.early_reads = []

    def _record_marker(self, event: MarkerEvent) -> None:
        marker = event.marker
        self.markers.add(marker)
        self.plan.record_marker(event)
        self.tool = event.tool or self.tool
        if marker is MarkerType.STREAM_START:
            self.version = event.text
        elif marker in (MarkerType.PROMPT, MarkerType.DESTROY_PROMPT):
            self.workspace = event.text or self.workspace
        elif (stack_parser := record_crash_marker(self.crashes, event)) and feed_line(stack_parser, None):
            self.stack_parser = stack_parser
