"""Matches a logged run's provider calls to its planned changes."""

from collections import Counter

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import is_real_change, sort_changes
from rungraph_ingest.readers.text.common.apply_tracker import ApplyTracker, TrackedCall
from rungraph_ingest.readers.text.common.change_status import ApplyEvidence, build_change, build_import, build_move
from rungraph_ingest.readers.text.common.clock import RunClock
from rungraph_ingest.readers.text.common.events import PlanEntryEvent
from rungraph_ingest.readers.text.tf_log.handlers.plan import LoggedChange, LogPlanCollector, ObjectKey
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action


def build_logged_changes(
    plan: LogPlanCollector, tracker: ApplyTracker, evidence: ApplyEvidence, clock: RunClock, reasons: dict[str, str]
) -> list[Change]:
    """Return the sorted changes of `plan`, plus inferred ones for instances that only `tracker` has.

    `reasons` maps an instance address to the reason for its replacement.
    """
    planned = plan.changes
    addresses_with_deposed = {key.address for key in planned if key.deposed}
    delete_counts = Counter(
        key.address for key, change in planned.items() if change.action in (Action.DELETE, Action.REPLACE)
    )
    for address, calls in tracker.by_address.items():
        is_planned = ObjectKey(address) in planned or address in addresses_with_deposed
        if not is_planned and (inferred_change := _infer_change(calls)):
            planned[ObjectKey(address)] = inferred_change

    changes = [build_move(address, move.previous_address, move.line, evidence) for address, move in plan.moves.items()]
    changes += [build_import(address, line_number, evidence) for address, line_number in plan.imports.items()]
    for key, (action, line_number) in planned.items():
        calls = tracker.by_address.get(key.address, [])
        object_evidence = evidence
        if key.address in addresses_with_deposed:
            calls = _select_object_calls(calls, action, is_only_delete=delete_counts[key.address] == 1)
            if key.deposed and ObjectKey(key.address) in planned:
                object_evidence = evidence.exclude_failures()
        entry = PlanEntryEvent(LogLine(line_number, ""), key.address, action, key.deposed)
        if console_entry := plan.find_console_entry(key):
            entry.attributes, entry.forced_by = console_entry.attributes, console_entry.forced_by
            entry.reason = console_entry.reason
        if action is Action.REPLACE and not entry.reason:
            entry.reason = reasons.get(key.address)
        changes.append(build_change(entry, action, calls, object_evidence, clock))
    return sort_changes(change for change in changes if is_real_change(change.address, change.action))


def _infer_change(calls: list[TrackedCall]) -> LoggedChange | None:
    """Return the change that `calls` imply for an instance whose plan is not in the log."""
    action = calls[0].action
    if len(calls) == 2:
        action = Action.UPDATE if any(call.action is Action.UPDATE for call in calls) else Action.REPLACE
    return LoggedChange(action, calls[0].line) if action else None


def _select_object_calls(calls: list[TrackedCall], action: Action, *, is_only_delete: bool) -> list[TrackedCall]:
    """Return the `calls` that must belong to `action`. A logged delete does not name the current or deposed object."""
    if action is not Action.DELETE:
        return [call for call in calls if not call.is_delete]
    return [call for call in calls if call.is_delete] if is_only_delete else []
