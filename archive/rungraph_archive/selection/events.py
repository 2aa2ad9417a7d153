"""The changes and failures of some nodes, over many runs."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from rungraph_archive.graph.masks import merge_masks
from rungraph_archive.index.stack import IndexedRun, StackIndex
from rungraph_archive.model.rows import InstanceEvent
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.runs import get_matching_mask
from rungraph_archive.session import ReadSession


class RunEvent(NamedTuple):
    run: IndexedRun
    event: InstanceEvent


def select_events(
    session: ReadSession, nodes: Mapping[StackIndex, Iterable[str]], run_filter: RunFilter | None
) -> list[RunEvent]:
    """Return the events of `nodes` in the runs that match `run_filter`."""
    session.load_events(nodes)
    events = []
    for stack, addresses in nodes.items():
        matching_mask = get_matching_mask(session, stack, run_filter)
        for address in addresses:
            for run_index, event in stack.events.get(address, ()):
                if matching_mask >> run_index & 1:
                    events.append(RunEvent(IndexedRun(stack, run_index), event))
    return events


def compute_event_mask(stack: StackIndex, nodes: Iterable[str], predicate: Callable[[InstanceEvent], object]) -> int:
    """Return the runs in which one of `nodes` has an event that satisfies `predicate`. The events must be loaded."""
    events = (indexed_event for node in nodes for indexed_event in stack.events.get(node, ()))
    return merge_masks(1 << run_index for run_index, event in events if predicate(event))
