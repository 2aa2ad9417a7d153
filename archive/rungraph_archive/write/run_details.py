"""What a run did to each resource: its events, and the instance counts that it left."""

from collections import defaultdict

from msgspec.structs import replace

from rungraph_archive.model.rows import InstanceEvent, RunDetails, RunRow
from rungraph_archive.model.run import Run
from rungraph_archive.write.run_rows import MAX_EXCERPT_LENGTH
from rungraph_schema.addresses import is_resource, is_within, normalize_address, strip_instance_keys
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action, ChangeStatus, Outcome
from rungraph_schema.graph import build_adjacency, find_reachable

REMOVING_ACTIONS = (Action.DELETE, Action.FORGET)


def build_run_details(run: Run, row: RunRow) -> RunDetails:
    details = RunDetails(
        revision=row.revision,
        events=_build_change_events(run) + _build_failure_events(run),
        drift=_build_drift_events(run),
        walked=_find_walked_resources(run) if run.targeted else None,
        instance_counts={},
        deleted_counts={},
        planned_resources=[],
    )
    if run.state is not None:
        details.instance_counts.update(run.state.instances)
        return details
    changes_by_resource = defaultdict(list)
    for change in run.changes:
        if change.action in (Action.CREATE, Action.IMPORT, *REMOVING_ACTIONS) and not change.deposed:
            changes_by_resource[strip_instance_keys(change.address)].append(change)
    planned_counts: dict[str, int] = {}
    if not row.is_destroy:
        planned_counts = run.instance_counts | dict.fromkeys(changes_by_resource.keys() & run.shape.orphans, 0)
    if details.walked is not None and row.is_deploying:
        planned_counts = {node: planned_counts[node] for node in details.walked if node in planned_counts}
    if run.changes_known or (row.is_successful and row.is_deploying):
        details.instance_counts.update(planned_counts)
    for resource, changes in changes_by_resource.items():
        _add_instance_count(details, row, resource, changes, planned_counts.get(resource))
    return details


def _add_instance_count(
    details: RunDetails, row: RunRow, resource: str, changes: list[Change], planned_count: int | None
) -> None:
    """Record the instance count of `resource`, from `planned_count` and the `changes` that were not made."""
    applied_count = applied_removals = pending_additions = pending_removals = 0
    for change in changes:
        is_removal = change.action in REMOVING_ACTIONS
        # A truncated log does not show that a change was never started, and a failed create can leave an object.
        is_started = change.status is not ChangeStatus.PLANNED or (row.is_deploying and row.outcome is Outcome.UNKNOWN)
        if change.status is ChangeStatus.APPLIED:
            applied_count += 1
            applied_removals += is_removal
        elif is_removal and (not is_started or change.status is ChangeStatus.FAILED):
            pending_removals += 1
        elif not is_started:
            pending_additions += 1
        else:
            details.instance_counts[resource] = None
            return
    has_instance_keys = any(change.address != resource for change in changes)
    only_removed = applied_removals == len(changes)
    if planned_count is not None and (row.changes_known or only_removed):
        details.instance_counts[resource] = max(0, planned_count - pending_additions + pending_removals)
    elif only_removed and not has_instance_keys:
        details.instance_counts[resource] = 0
    elif only_removed and (row.is_destroy or row.command == "state"):
        was_meant_for_all = row.is_destroy and row.changes_known and not row.targeted and not row.maybe_targeted
        details.deleted_counts[resource] = applied_removals, was_meant_for_all
    elif applied_count or pending_removals:
        details.instance_counts[resource] = None
    only_plans_additions = not row.is_deploying and pending_additions == len(changes)
    creates = any(change.action is Action.CREATE for change in changes)
    if only_plans_additions and creates and not details.instance_counts.get(resource):
        details.planned_resources.append(resource)


def _find_walked_resources(run: Run) -> list[str]:
    """Return the resources that a targeted run walked, or else its changes and its targets' dependencies."""
    if run.walked is not None:
        return run.walked
    options = (argument.partition("=") for argument in run.arguments)
    targets = [normalize_address(value) for name, _, value in options if name.lstrip("-") == "target"]
    starts = {strip_instance_keys(change.address) for change in run.changes}
    starts |= {node for node in run.shape.nodes for target in targets if node == target or is_within(node, target)}
    walked = starts.union(filter(is_resource, find_reachable(starts, build_adjacency(run.shape.edges))))
    return sorted(walked.intersection(run.shape.nodes or starts))


def _build_change_events(run: Run) -> list[InstanceEvent]:
    events = []
    for change, source in run.sourced_changes:
        event = InstanceEvent(
            address=strip_instance_keys(change.address),
            instance=change.address,
            action=change.action,
            status=change.status,
            line=change.line,
            seconds=_get_total_seconds(change),
            moved_from=change.moved_from,
            deposed=change.deposed,
            attributes=tuple(change.attributes),
            forced_by=tuple(change.forced_by),
            reason=change.reason,
            source=_get_secondary_source(run, source),
        )
        events.append(event)
        if change.moved_from and (old_address := strip_instance_keys(change.moved_from)) != event.address:
            events.append(
                replace(
                    event, address=old_address, instance=change.moved_from, moved_from=None, moved_to=change.address
                )
            )
    return events


def _build_failure_events(run: Run) -> list[InstanceEvent]:
    return [
        InstanceEvent(
            address=strip_instance_keys(failure.address),
            instance=failure.address,
            action=None,
            status=ChangeStatus.FAILED,
            line=failure.line,
            message=failure.message[:MAX_EXCERPT_LENGTH],
            collateral=failure.collateral,
            source=_get_secondary_source(run, run.failure_source),
        )
        for failure in run.failures
        if failure.address
    ]


def _build_drift_events(run: Run) -> list[InstanceEvent]:
    return [
        InstanceEvent(
            address=strip_instance_keys(drift.address),
            instance=drift.address,
            action=drift.action,
            status=ChangeStatus.PLANNED,
            line=drift.line,
            attributes=tuple(drift.attributes),
            source=_get_secondary_source(run, run.drift_source),
        )
        for drift in run.drift
    ]


def _get_secondary_source(run: Run, source: str) -> str | None:
    return None if source == run.source else source


def _get_total_seconds(change: Change) -> float | None:
    durations = [step.duration for step in change.steps if step.duration is not None]
    return round(sum(durations), 6) if durations and len(durations) == len(change.steps) else None
