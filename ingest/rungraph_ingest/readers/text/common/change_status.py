"""The rule that gives each change and each of its steps a status, from the run's calls and outcome."""

from collections.abc import Set
from typing import NamedTuple

from rungraph_ingest.readers.text.common.apply_tracker import TrackedCall
from rungraph_ingest.readers.text.common.clock import RunClock
from rungraph_ingest.readers.text.common.events import CallStage, PlanEntryEvent
from rungraph_schema.addresses import strip_instance_keys
from rungraph_schema.changes import Change, ChangeStep
from rungraph_schema.enums import Action, ChangeStatus

_ACTIONS_WITHOUT_START = (Action.READ, Action.FORGET)
"""Forgets and reads may report no start, so a missing start does not show that they were not attempted."""


class ApplyEvidence(NamedTuple):
    """What a run as a whole proves about its changes."""

    has_begun: bool
    """The run reached its apply phase."""
    succeeded: bool
    """The run is an apply or an import, and it succeeded."""
    all_applied: bool
    """Every change was applied, even one whose lines are missing."""
    has_failed_and_ended: bool
    """The run failed and its last call has ended, so a change with no call was not attempted."""
    failed_addresses: Set[str]
    skipped_nodes: Set[str] = frozenset()
    names_all_failures: bool = False
    """A call that ended and whose address is not in `failed_addresses` succeeded."""
    has_ordered_steps: bool = False
    """The calls belong to one object, so the second step of a replacement proves that the first succeeded."""
    is_contradicted: bool = False
    """Terraform's summary counts fewer changes than the lines show."""

    def exclude_failures(self) -> ApplyEvidence:
        """Return the evidence for a deposed object, to which an error that names its instance may not apply."""
        return self._replace(failed_addresses=frozenset(), names_all_failures=False, has_failed_and_ended=False)


def build_change(
    entry: PlanEntryEvent, action: Action, calls: list[TrackedCall], evidence: ApplyEvidence, clock: RunClock
) -> Change:
    """Build the change that performs `action` on the object of `entry`, with one step for each of `calls`."""
    steps = []
    for position, call in enumerate(calls, 1):
        has_next_step = action is Action.REPLACE and position < len(calls)
        status = _get_step_status(entry.address, call, evidence, has_next_step=has_next_step)
        step_action = call.action or (Action.CREATE if action is Action.REPLACE else action)
        started_at, ended_at = clock.resolve_interval(call.start_timestamp, call.end_timestamp)
        steps.append(
            ChangeStep(
                action=step_action, status=status, started_at=started_at, ended_at=ended_at, seconds=call.seconds
            )
        )
    return Change(
        address=entry.address,
        action=action,
        status=_get_change_status(entry.address, action, steps, evidence),
        deposed=entry.deposed,
        steps=steps,
        attributes=sorted(entry.attributes),
        forced_by=sorted(entry.forced_by),
        reason=entry.reason,
        line=entry.line.number,
    )


def build_move(address: str, previous_address: str, line_number: int, evidence: ApplyEvidence) -> Change:
    status = _get_status_without_call(evidence)
    return Change(address=address, action=Action.MOVE, status=status, moved_from=previous_address, line=line_number)


def build_import(address: str, line_number: int, evidence: ApplyEvidence) -> Change:
    return Change(address=address, action=Action.IMPORT, status=_get_status_without_call(evidence), line=line_number)


def _get_step_status(address: str, call: TrackedCall, evidence: ApplyEvidence, *, has_next_step: bool) -> ChangeStatus:
    if evidence.is_contradicted:
        return ChangeStatus.UNKNOWN
    if call.stage is CallStage.COMPLETE or evidence.all_applied or (has_next_step and evidence.has_ordered_steps):
        return ChangeStatus.APPLIED
    if call.stage is CallStage.ERRORED or address in evidence.failed_addresses:
        return ChangeStatus.FAILED
    has_ended = call.has_exited_vertex or evidence.has_failed_and_ended
    return ChangeStatus.APPLIED if has_ended and evidence.names_all_failures else ChangeStatus.UNKNOWN


def _get_change_status(address: str, action: Action, steps: list[ChangeStep], evidence: ApplyEvidence) -> ChangeStatus:
    if evidence.all_applied:
        return ChangeStatus.APPLIED
    step_statuses = [step.status for step in steps]
    if ChangeStatus.FAILED in step_statuses or (evidence.has_begun and address in evidence.failed_addresses):
        return ChangeStatus.FAILED
    if steps:
        expected_step_count = 2 if action is Action.REPLACE else 1
        is_applied = len(steps) == step_statuses.count(ChangeStatus.APPLIED) == expected_step_count
        return ChangeStatus.APPLIED if is_applied else ChangeStatus.UNKNOWN
    if evidence.skipped_nodes and strip_instance_keys(address) in evidence.skipped_nodes:
        return ChangeStatus.PLANNED
    if action in _ACTIONS_WITHOUT_START:
        return _get_status_without_call(evidence)
    return ChangeStatus.PLANNED if evidence.has_failed_and_ended or not evidence.has_begun else ChangeStatus.UNKNOWN


def _get_status_without_call(evidence: ApplyEvidence) -> ChangeStatus:
    """Return the status of a change, such as a move or an import, that is written to the state with no call."""
    if evidence.succeeded:
        return ChangeStatus.APPLIED
    return ChangeStatus.UNKNOWN if evidence.has_begun else ChangeStatus.PLANNED
