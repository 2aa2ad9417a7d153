"""Matches a console run's provider calls to the entries of its plan."""

from collections.abc import Iterator

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.apply_tracker import ApplyTracker, TrackedCall
from rungraph_ingest.readers.text.common.change_status import ApplyEvidence, build_change, build_import, build_move
from rungraph_ingest.readers.text.common.clock import RunClock
from rungraph_ingest.readers.text.common.console_plan import ConsolePlan
from rungraph_ingest.readers.text.common.events import UNKNOWN_DEPOSED_KEY, PlanEntryEvent
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action


def collect_entries(plan: ConsolePlan, tracker: ApplyTracker) -> dict[str, list[PlanEntryEvent]]:
    """Return the entries of `plan` by address, plus inferred ones for instances that only `tracker` has."""
    entries = dict(plan.entries)
    for address, calls in tracker.by_address.items():
        if address not in entries:
            entries[address] = _infer_entries(address, calls)
    return entries


def build_instance_changes(
    entries: list[PlanEntryEvent], calls: list[TrackedCall], evidence: ApplyEvidence, clock: RunClock
) -> Iterator[Change]:
    """Yield the changes of one instance, whose current and deposed objects have `entries`."""
    for entry in entries:
        is_secondary_object = bool(entry.deposed) and len(entries) > 1
        if entry.moved_from and not is_secondary_object:
            yield build_move(entry.address, entry.moved_from, entry.line.number, evidence)
        if entry.is_import:
            yield build_import(entry.address, entry.line.number, evidence)
        if entry.action is None:
            continue
        object_calls = calls if len(entries) == 1 else _select_object_calls(entry, entries, calls)
        object_evidence = evidence
        if is_secondary_object and entry.address in evidence.failed_addresses:
            object_evidence = evidence.exclude_failures()
        elif object_calls is None:  # One of the deletes may be this object's, so it may have been attempted.
            object_evidence = evidence._replace(has_failed_and_ended=False)
        yield build_change(entry, entry.action, object_calls or [], object_evidence, clock)


def _infer_entries(address: str, calls: list[TrackedCall]) -> list[PlanEntryEvent]:
    """Return the plan entries that `calls` imply for an instance whose plan was not printed."""
    deletes = sorted((call for call in calls if call.is_delete), key=lambda call: bool(call.deposed))
    current_action = next((call.action for call in calls if not call.is_delete), None)
    if current_action is Action.CREATE and deletes:
        current_action, deletes = Action.REPLACE, deletes[1:]
    elif current_action is None and not deletes[0].deposed:
        current_action, deletes = Action.DELETE, deletes[1:]

    entries = []
    if current_action:
        entries.append(PlanEntryEvent(LogLine(calls[0].line, ""), address, current_action))
    line_by_deposed_key = {call.deposed or UNKNOWN_DEPOSED_KEY: call.line for call in deletes}
    for deposed_key, line_number in line_by_deposed_key.items():
        entries.append(PlanEntryEvent(LogLine(line_number, ""), address, Action.DELETE, deposed_key))
    return entries


def _select_object_calls(
    entry: PlanEntryEvent, entries: list[PlanEntryEvent], calls: list[TrackedCall]
) -> list[TrackedCall] | None:
    """Return the `calls` for the object of `entry`, or None if it has only deletes that cannot be attributed."""
    deposed_keys = {other.deposed for other in entries if other.deposed}
    deleting_entries = [other for other in entries if other.action in (Action.DELETE, Action.REPLACE)]
    deletes = [call for call in calls if call.is_delete]
    other_calls = [] if entry.deposed else [call for call in calls if not call.is_delete]
    if entry.action not in (Action.DELETE, Action.REPLACE):
        return other_calls
    if len(deleting_entries) == 1:
        object_deletes = deletes
    elif not any(key.startswith(UNKNOWN_DEPOSED_KEY) for key in deposed_keys):
        if entry.deposed:
            object_deletes = [call for call in deletes if call.deposed == entry.deposed]
        else:
            object_deletes = [call for call in deletes if call.deposed not in deposed_keys]
    elif len(deletes) == len(deleting_entries) and len({call.stage for call in deletes}) == 1:
        object_deletes = [deletes[deleting_entries.index(entry)]]
    elif deletes and not other_calls:
        return None
    else:
        return other_calls
    return sorted(object_deletes + other_calls, key=lambda call: call.line)
