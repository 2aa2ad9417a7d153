"""Classifies console events for both parsers, which use them to assign an event to a run."""

import re

from rungraph_ingest.readers.text.common.events import (
    ApplySummaryEvent,
    ConsoleEvent,
    DiagnosticEvent,
    MarkerEvent,
    MarkerType,
    PlanEntryEvent,
    PlanSummaryEvent,
    ProgressEvent,
    RefreshEvent,
    StateEditEvent,
)
from rungraph_schema.enums import Action

STARTUP_ERROR = re.compile(
    r"Error (?:acquiring the state lock|locking state)|Saved plan (?:is stale|does not match)"
    r"|Failed to load .* plan file|Inconsistent dependency lock file"
    r"|Backend initialization required|Required plugins are not installed"
    r"|No configuration files|Cannot apply incomplete plan"
)
"""Errors that occur before a run refreshes, plans or applies anything."""
SHUTDOWN_ERROR = re.compile(
    r"(?i:Error releasing the state lock|error asking for approval|Failed to (?:save|persist|write) (?:state|plan))"
)
"""Errors that occur after a run's plan or apply has ended."""

_OPENING_MARKERS = (
    MarkerType.STREAM_START,
    MarkerType.LOCKING,
    MarkerType.PLAN_HEADER,
    MarkerType.PLAN_FAILED,
    MarkerType.CRASH_BANNER,
)
_OPENING_EVENTS = (
    ProgressEvent,
    PlanEntryEvent,
    RefreshEvent,
    PlanSummaryEvent,
    ApplySummaryEvent,
    StateEditEvent,
    DiagnosticEvent,
)


def can_start_run(event: ConsoleEvent) -> bool:
    """Return whether `event` can be the first event of a run."""
    if isinstance(event, MarkerEvent):
        return event.marker in (*_OPENING_MARKERS, MarkerType.ONLY_OUTPUTS, MarkerType.REFRESH_ONLY)
    return isinstance(event, _OPENING_EVENTS)


def is_apply_event(event: ConsoleEvent) -> bool:
    """Return whether only an apply or a destroy can print `event`."""
    return isinstance(event, ApplySummaryEvent) or (
        isinstance(event, ProgressEvent) and event.action is not Action.READ
    )
