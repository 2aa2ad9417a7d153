"""The changes of a run, from those that its observations and its plan show."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rungraph_schema.addresses import strip_instance_keys
from rungraph_schema.changes import Change
from rungraph_schema.enums import MUTATING_ACTIONS, Action, ChangeStatus, Outcome
from rungraph_schema.observation import Observation

_STATUS_ORDER = [ChangeStatus.PLANNED, ChangeStatus.UNKNOWN, ChangeStatus.APPLIED, ChangeStatus.FAILED]

type _ChangeKey = tuple[str, str | None, Action | None]


class SourcedChange(NamedTuple):
    change: Change
    source: str
    """The file that the change's line refers to."""


def merge_changes(
    observations: Sequence[Observation], plan: Sequence[Observation], outcome: Outcome
) -> list[SourcedChange]:
    """Take each change's status from `observations`, and its attributes and reason from whichever file has them."""
    if len(observations) == 1 and not plan:
        return [SourcedChange(change, observations[0].source) for change in observations[0].changes]
    merged: dict[_ChangeKey, SourcedChange] = {}
    for observation in observations:
        for change in observation.changes:
            if known := merged.get(key := _make_change_key(change)):
                merged[key] = known._replace(change=_merge_change(known.change, change, is_from_plan=False))
            else:
                merged[key] = SourcedChange(change, observation.source)

    has_started = any(change.status is not ChangeStatus.PLANNED for each in observations for change in each.changes)
    changes_known = any(each.changes_known for each in observations)
    for observation in plan:
        for change in observation.changes:
            if known := merged.get(key := _make_change_key(change)):
                merged[key] = known._replace(change=_merge_change(known.change, change, is_from_plan=True))
            elif change.action is not Action.READ and not (change.action in MUTATING_ACTIONS and changes_known):
                # Moves are in the state as soon as an apply writes it at all.
                is_applied = outcome is Outcome.SUCCEEDED or (change.action is Action.MOVE and has_started)
                status = ChangeStatus.APPLIED if is_applied else ChangeStatus.UNKNOWN
                merged[key] = SourcedChange(change.model_copy(update={"status": status}), observation.source)
    return _drop_repeated_moves(merged.values())


def find_confirmed_moves(state: Observation, plan: Sequence[Observation]) -> list[SourcedChange]:
    """Return the moves of `plan` that the following `state` shows to have been applied."""
    moves = {}
    for observation in plan:
        for change in observation.changes:
            if (
                change.moved_from
                and strip_instance_keys(change.address) in state.instances
                and strip_instance_keys(change.moved_from) not in state.instances
            ):
                applied = change.model_copy(update={"status": ChangeStatus.APPLIED})
                moves[change.address] = SourcedChange(applied, observation.source)
    return _drop_repeated_moves(moves.values())


def _make_change_key(change: Change) -> _ChangeKey:
    """Give all mutating actions one key, since a file without the plan shows a replacement as a create or a delete."""
    return change.address, change.deposed, None if change.action in MUTATING_ACTIONS else change.action


def _merge_change(known: Change, other: Change, *, is_from_plan: bool) -> Change:
    details = {"attributes": other.attributes, "forced_by": other.forced_by, "reason": other.reason}
    update: dict[str, Any] = {name: value for name, value in details.items() if value}
    if other.action is Action.REPLACE:
        update["action"] = Action.REPLACE
        if is_from_plan and known.status is ChangeStatus.APPLIED and known.action is Action.DELETE:
            update["status"] = ChangeStatus.UNKNOWN  # Only the delete is known to have finished.
    if not is_from_plan:
        if _STATUS_ORDER.index(other.status) > _STATUS_ORDER.index(known.status):
            update |= {"status": other.status, "steps": other.steps or known.steps}
        elif not known.steps:
            update["steps"] = other.steps
    return known.model_copy(update=update)


def _drop_repeated_moves(changes: Iterable[SourcedChange]) -> list[SourcedChange]:
    """Sort `changes`, and drop a log's move of a whole resource where another file has the move of each instance."""
    ordered = sorted(changes, key=lambda each: (each.change.address, each.change.action))
    moved_by_instance = {
        (strip_instance_keys(change.moved_from), strip_instance_keys(change.address))
        for change, _ in ordered
        if change.moved_from and "[" in change.moved_from + change.address
    }
    return [each for each in ordered if (each.change.moved_from, each.change.address) not in moved_by_instance]
