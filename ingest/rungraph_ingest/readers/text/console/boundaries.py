"""Detects where one console run ends and the next begins. The only evidence is the order of a run's phases."""

from rungraph_ingest.readers.text.common.actions import APPLY_COMMANDS, is_real_change
from rungraph_ingest.readers.text.common.events import (
    ApplySummaryEvent,
    CallStage,
    ConsoleEvent,
    DiagnosticEvent,
    EchoedCommand,
    MarkerEvent,
    MarkerType,
    PlanEntryEvent,
    PlanSummaryEvent,
    ProgressEvent,
    RefreshEvent,
    StateEditEvent,
)
from rungraph_ingest.readers.text.common.markers import SHUTDOWN_ERROR, STARTUP_ERROR, is_apply_event
from rungraph_ingest.readers.text.console.run import ConsoleRun
from rungraph_schema.enums import Action

_FALLIBLE_COMMANDS = ("plan", *APPLY_COMMANDS, "refresh", "import", "init", "validate")


def can_start_apply(event: ConsoleEvent) -> bool:
    """Return whether `event` can be the first event of the apply of a saved plan."""
    return isinstance(event, ProgressEvent | ApplySummaryEvent) or (
        isinstance(event, MarkerEvent) and event.marker is MarkerType.LOCKING
    )


def can_print_event(command: EchoedCommand, event: ConsoleEvent) -> bool:
    """Return whether the output of `command` can start with `event`."""
    if isinstance(event, DiagnosticEvent):
        return event.is_certain or command.name in _FALLIBLE_COMMANDS
    if isinstance(event, StateEditEvent):
        return command.name == "state"
    if is_apply_event(event):
        return command.name in APPLY_COMMANDS
    if command.name == "apply" and command.plan_file and not can_start_apply(event):
        return event.line.record is not None  # Only the stream repeats a saved plan.
    return command.name in ("plan", *APPLY_COMMANDS, "refresh", "import", "show")


def is_run_boundary(run: ConsoleRun, event: ConsoleEvent) -> bool:
    """Return whether `event`, which can start a run, cannot belong to `run`."""
    if (
        isinstance(event, ProgressEvent)
        and event.stage is not CallStage.STARTED
        and run.calls.is_in_progress(event.address)
    ):
        return False
    if (
        isinstance(event, ApplySummaryEvent)
        and run.is_unfinished_apply
        and (run.is_overlapped or run.calls.counts == event.counts)
    ):
        return False
    if run.is_closed or (
        isinstance(event, MarkerEvent) and event.marker in (MarkerType.STREAM_START, MarkerType.LOCKING)
    ):
        return not run.is_overlapped or run.is_idle
    if run.is_overlapped:
        return run.is_idle and not isinstance(event, DiagnosticEvent) and not is_apply_event(event)
    if isinstance(event, DiagnosticEvent):
        return _is_error_boundary(run, event)
    if run.is_empty or run.has_ended or isinstance(event, StateEditEvent) != bool(run.state_edits):
        return True
    if isinstance(event, ApplySummaryEvent):
        if run.has_errors:
            return not (run.calls.has_begun and any(event.counts))
        return not run.calls.has_begun and run.plan.summary not in (None, event.counts)
    if isinstance(event, ProgressEvent | RefreshEvent):
        return _is_progress_boundary(run, event)
    return not isinstance(event, StateEditEvent) and _is_plan_boundary(run, event)


def _is_progress_boundary(run: ConsoleRun, event: ProgressEvent | RefreshEvent) -> bool:
    plan = run.plan
    if isinstance(event, RefreshEvent) or event.action is Action.READ:
        # Up to 0.12 a data source that is read during an apply is reported as refreshed.
        is_deferred = plan.expects_call(event.address, Action.READ) or (
            run.calls.has_begun and not is_real_change(event.address, Action.DELETE) and not plan.is_complete
        )
        return run.has_errors or ((plan.has_begun or run.calls.has_begun) and not is_deferred)
    is_planned = plan.expects_call(event.address, event.action) or not is_real_change(event.address, event.action)
    if run.has_errors:  # Errors go to stderr, and can precede the last lines of stdout.
        return plan.has_failed or not is_planned or bool(run.calls.get_calls(event.address, event.action))
    return plan.is_complete and not (is_planned or run.calls.has_begun)


def _is_plan_boundary(run: ConsoleRun, event: ConsoleEvent) -> bool:
    plan, marker = run.plan, event.marker if isinstance(event, MarkerEvent) else None
    if marker is MarkerType.CRASH_BANNER:
        return False
    if run.calls.has_begun:
        return True
    if plan.summary is not None:
        # A bot repeats the summary under the plan.
        is_repeated = isinstance(event, PlanSummaryEvent) and event.counts == plan.summary and any(event.counts)
        return not (is_repeated or marker in (MarkerType.ONLY_OUTPUTS, MarkerType.REFRESH_ONLY))
    if marker is MarkerType.PLAN_FAILED:
        return plan.has_begun or plan.has_failed
    if marker is MarkerType.PLAN_HEADER:
        return plan.has_begun or plan.has_failed or run.has_errors
    return run.has_errors and not (plan.has_begun or plan.has_failed)


def _is_error_boundary(run: ConsoleRun, error: DiagnosticEvent) -> bool:
    if run.is_json_stream and error.line.record is not None:
        return False
    if SHUTDOWN_ERROR.match(error.text):
        return False
    if run.has_ended:
        return True
    if STARTUP_ERROR.match(error.text) and (run.has_refreshed or run.plan.has_begun or run.calls.has_begun):
        return True
    # A failed plan has its own header, so this error belongs to the apply or to a later command.
    return run.awaits_apply and not (run.is_apply or run.has_errors or error.address)


def find_overlapping_run(run: ConsoleRun, event: ConsoleEvent, earlier_runs: list[ConsoleRun]) -> ConsoleRun | None:
    """Return the earliest run that `event` shows to be concurrent with another, or None. It may be `run` itself."""
    match event:
        case ProgressEvent(action=Action.READ):
            return None
        case ProgressEvent(stage=CallStage.STARTED):
            return _find_run_expecting_call(run, event, earlier_runs)
        case ProgressEvent() | DiagnosticEvent() if event.address and not run.calls.is_in_progress(event.address):
            return next(
                (
                    other
                    for other in earlier_runs
                    if other.calls.is_in_progress(event.address) and other.is_unfinished_apply
                ),
                None,
            )
        case ApplySummaryEvent() if run.has_errors and run.calls.has_begun:
            return run
        case ApplySummaryEvent() if any(event.counts) and not run.calls.has_begun:
            return next((other for other in earlier_runs[-1:] if other.is_unfinished_apply), None)
        case PlanSummaryEvent() if run.plan.summary is not None or (any(event.counts) and not run.plan.has_begun):
            return next((other for other in earlier_runs if other.is_unfinished_plan), None)
        case PlanEntryEvent(is_drift=False) if not (run.plan.has_begun or run.plan.has_failed or run.version):
            return next((other for other in earlier_runs[-2:] if other.is_unfinished_plan), None)
    return None


def _find_run_expecting_call(
    run: ConsoleRun, event: ProgressEvent, earlier_runs: list[ConsoleRun]
) -> ConsoleRun | None:
    """Return the active run whose plan has the call that `event` starts, if `run` repeats it or did not plan it."""
    if not run.calls.has_begun or not (earlier_runs or event.address in run.calls.by_address):
        return None
    address, action = event.address, event.action
    calls = run.calls.get_calls(address, action)
    # Only deletes can repeat, for an instance's deposed objects, and the stream does not distinguish those.
    is_repeated = bool(calls) and (
        action is not Action.DELETE or not (run.is_json_stream or event.deposed or all(call.deposed for call in calls))
    )
    plan_runs = [run] if run.plan.has_begun else run.plan_runs
    if not is_repeated and (not plan_runs or any(other.plan.expects_call(address, action) for other in plan_runs)):
        return None
    active_runs = (other for other in earlier_runs if other.may_be_active)
    return next(
        (other for other in active_runs if other.plan.expects_call(address, action)), run if is_repeated else None
    )
