"""The sequence of dependent provider calls that determined how long an apply took."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from rungraph_schema.addresses import (
    strip_instance_keys,
)
from rungraph_schema.changes import ChangeStep
from rungraph_schema.enums import Action
from rungraph_schema.graph import build_adjacency, find_reachable
from rungraph_schema.shape import Shape


class ProviderCall(NamedTuple):
    address: str
    step: ChangeStep


class CallInterval(NamedTuple):
    """Sorts by end time."""

    end: datetime
    start: datetime
    call_index: int
    resource: str
    is_delete: bool


def find_critical_path(shape: Shape, calls: list[ProviderCall]) -> list[CallInterval]:
    """Return the path, earliest first, that leads to the last call through the last call that each one waited for."""
    intervals: dict[str, list[CallInterval]] = defaultdict(list)
    for call_index, (address, step) in enumerate(calls):
        if step.started_at and step.ended_at:
            resource = strip_instance_keys(address)
            intervals[resource].append(
                CallInterval(step.ended_at, step.started_at, call_index, resource, step.action is Action.DELETE)
            )
    dependencies, dependents = build_adjacency(shape.edges), build_adjacency(shape.edges, reverse=True)
    path = []
    interval = max((each for group in intervals.values() for each in group), default=None)
    while interval:
        path.append(interval)
        intervals[interval.resource].remove(interval)
        instance = calls[interval.call_index].address
        candidates = [each for each in intervals[interval.resource] if calls[each.call_index].address == instance]
        # A create waits for its dependencies, and a delete for its dependents.
        candidates += _find_awaited_calls(interval, dependents if interval.is_delete else dependencies, intervals)
        interval = max((each for each in candidates if each.end <= interval.start), default=None)
    return path[::-1]


def _find_awaited_calls(
    interval: CallInterval, adjacency: Mapping[str, list[str]], intervals: Mapping[str, list[CallInterval]]
) -> list[CallInterval]:
    """Return the calls of the nearest resources. Any beyond a finished call ended before that one started."""

    def has_finished_call(node: str) -> bool:
        return any(
            each.end <= interval.start and each.is_delete == interval.is_delete for each in intervals.get(node, ())
        )

    reached = find_reachable([interval.resource], adjacency, stop_at=has_finished_call) - {interval.resource}
    return [each for node in reached for each in intervals.get(node, ())]
