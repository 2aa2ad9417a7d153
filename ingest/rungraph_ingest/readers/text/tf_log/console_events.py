"""Adds console events to a logged run, when its console output is in the same file."""

from rungraph_ingest.readers.lines import MultilineParser
from rungraph_ingest.readers.text.common.actions import APPLY_COMMANDS
from rungraph_ingest.readers.text.common.crashes import record_crash_marker
from rungraph_ingest.readers.text.common.events import (
    ApplySummaryEvent,
    ConsoleEvent,
    DiagnosticEvent,
    MarkerEvent,
    MarkerType,
    OutputChangesEvent,
    PlanEntryEvent,
    PlanSummaryEvent,
    ProgressEvent,
    RefreshEvent,
    StateEditEvent,
)
from rungraph_ingest.readers.text.common.link_keys import ConsoleLinkCollector
from rungraph_ingest.readers.text.common.markers import SHUTDOWN_ERROR, can_start_run, is_apply_event
from rungraph_ingest.readers.text.tf_log.parse_state import LogParseState

_COMMANDS_WITHOUT_PLAN = ("init", "validate", "version", "output", "workspace", "fmt", "get", "state")


def is_foreign_event(state: LogParseState, event: ConsoleEvent) -> bool:
    """Return whether `event` must come from a later run without TF_LOG lines, or from another program."""
    command, marker = state.invocation.command, event.marker if isinstance(event, MarkerEvent) else None
    if not can_start_run(event) or marker is MarkerType.CRASH_BANNER or command == "test" or state.phases.is_overlapped:
        return False
    if isinstance(event, DiagnosticEvent):
        is_own = event.is_certain and (SHUTDOWN_ERROR.match(event.text) or state.errors.has_errors)
        return state.console_succeeded and not is_own
    if isinstance(event, StateEditEvent):
        return command not in (None, "state")
    if state.apply.summary is not None or (marker is MarkerType.PLAN_HEADER and state.plan.console.summary is not None):
        return True
    return command not in (None, *APPLY_COMMANDS) if is_apply_event(event) else command in _COMMANDS_WITHOUT_PLAN


def apply_console_event(
    state: LogParseState, links: ConsoleLinkCollector, event: ConsoleEvent
) -> MultilineParser | None:
    """Add `event` to `state` and `links`, and return the parser of any stack trace that follows it."""
    match event:
        case PlanEntryEvent() | PlanSummaryEvent() | OutputChangesEvent():
            state.plan.console.record_event(event)
        case RefreshEvent():
            links.record_event(event)
        case ProgressEvent():
            links.record_event(event)
            state.apply.record_progress(event, state.plan.console)
        case ApplySummaryEvent():
            state.apply.summary, state.apply.command = event.counts, event.command
            state.errors.clear_unconfirmed()
        case DiagnosticEvent():
            state.errors.record_diagnostic(event)
        case MarkerEvent():
            _apply_marker(state, event)
            return record_crash_marker(state.crashes, event)
    return None


def _apply_marker(state: LogParseState, event: MarkerEvent) -> None:
    phases = state.phases
    state.plan.console.record_marker(event)
    match event.marker:
        case MarkerType.STREAM_START if event.tool:
            phases.set_version(event.tool, event.text)
        case MarkerType.PLAN_HEADER if event.tool:
            phases.tool = event.tool
        case MarkerType.PROMPT | MarkerType.DESTROY_PROMPT:
            state.apply.command = "apply" if event.marker is MarkerType.PROMPT else "destroy"
        case MarkerType.TARGETED:
            state.invocation.is_pruned = True
        case MarkerType.INTERRUPTED:
            phases.interrupted = True
        case MarkerType.SUCCESS:
            phases.console_success = state.states.reported_success = True
