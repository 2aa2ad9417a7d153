"""Collects the plan that a run printed on the console."""

from collections import defaultdict

from rungraph_ingest.readers.text.common.actions import (
    ChangeCounts,
    check_instance_count,
    count_actions,
    is_real_change,
)
from rungraph_ingest.readers.text.common.events import (
    UNKNOWN_DEPOSED_KEY,
    MarkerEvent,
    MarkerType,
    OutputChangesEvent,
    PlanEntryEvent,
    PlanSummaryEvent,
)
from rungraph_schema.changes import Drift
from rungraph_schema.enums import Action

_MAX_OBJECTS_PER_INSTANCE = 100


class ConsolePlan:
    """The entries, drift, output changes and summary of a printed plan."""

    def __init__(self) -> None:
        self.entries: dict[str, list[PlanEntryEvent]] = defaultdict(list)
        """The entries by instance address. An instance has several only if it has deposed objects."""
        self.summary: ChangeCounts | None = None
        self.has_header = self.has_footer = self.is_saved = self.has_failed = False
        self._drift: list[PlanEntryEvent] = []
        self._outputs: set[str] = set()
        self._is_complete = False

    @property
    def has_begun(self) -> bool:
        return self.has_header or bool(self.entries) or self.summary is not None

    @property
    def has_drift(self) -> bool:
        return bool(self._drift)

    @property
    def changes(self) -> list[PlanEntryEvent]:
        return [entry for entries in self.entries.values() for entry in entries]

    @property
    def counts(self) -> ChangeCounts:
        return count_actions(entry.action for entry in self.changes if entry.action)

    @property
    def is_complete(self) -> bool:
        """The plan succeeded and lists as many changes as its summary counts, so none is missing."""
        return self._is_complete and not self.has_failed

    @property
    def drift(self) -> list[Drift]:
        return [
            Drift(
                address=entry.address, action=entry.action, attributes=sorted(entry.attributes), line=entry.line.number
            )
            for entry in self._drift
            if entry.action
        ]

    @property
    def changed_outputs(self) -> list[str]:
        return sorted(f"output.{name}" for name in self._outputs)

    def expects_call(self, address: str, call_action: Action) -> bool:
        """Return whether applying the plan calls the provider to perform `call_action` on `address`."""
        for entry in self.entries.get(address, ()):
            if entry.action is call_action or (
                entry.action is Action.REPLACE and call_action in (Action.CREATE, Action.DELETE)
            ):
                return True
        return False

    def record_event(self, event: PlanEntryEvent | PlanSummaryEvent | OutputChangesEvent) -> None:
        if isinstance(event, PlanSummaryEvent):
            self.summary, self._is_complete = event.counts, event.counts == self.counts
        elif isinstance(event, OutputChangesEvent):
            self._outputs = event.names
        elif event.is_drift:
            self._drift.append(event)
            check_instance_count(len(self._drift))
        elif is_real_change(event.address, event.action):
            self._add_entry(event)

    def record_marker(self, event: MarkerEvent) -> None:
        marker = event.marker
        self.has_header |= marker is MarkerType.PLAN_HEADER
        self.has_failed |= marker is MarkerType.PLAN_FAILED
        self.is_saved |= marker is MarkerType.PLAN_SAVED
        self.has_footer |= marker in (MarkerType.PLAN_SAVED, MarkerType.PLAN_NOT_SAVED)
        # These markers replace the summary when no resource changes.
        if marker in (MarkerType.ONLY_OUTPUTS, MarkerType.REFRESH_ONLY) and self.summary is None:
            self.record_event(PlanSummaryEvent(event.line, ChangeCounts()))

    def _add_entry(self, entry: PlanEntryEvent) -> None:
        """Add `entry`, replacing any earlier entry for the same object."""
        existing = self.entries[entry.address]
        check_instance_count(len(self.entries))
        if existing and entry.line.record is not None:
            # The stream does not mark a deposed object, but only such an object is deleted beside another change.
            current = next((other for other in existing if not other.deposed), None)
            if entry.action is Action.DELETE:
                entry.deposed = UNKNOWN_DEPOSED_KEY
            elif current and current.action is Action.DELETE:
                current.deposed = UNKNOWN_DEPOSED_KEY
        if entry.deposed == UNKNOWN_DEPOSED_KEY and (deposed_count := sum(bool(other.deposed) for other in existing)):
            entry.deposed = f"{UNKNOWN_DEPOSED_KEY} {deposed_count + 1}"
        other_objects = [other for other in existing[:_MAX_OBJECTS_PER_INSTANCE] if other.deposed != entry.deposed]
        self.entries[entry.address] = [*other_objects, entry]
