"""Which of a producer's graphs were deployed when each run of a consumer read it."""

from bisect import bisect_left
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rungraph_archive.deployment.authority import is_authoritative
from rungraph_archive.deployment.deployed_graph import Deployment, get_deployment
from rungraph_archive.graph.masks import get_lowest_bit, iterate_bits, make_mask, make_prefix_mask, merge_masks
from rungraph_archive.index.stack import StackIndex, cache_per_index
from rungraph_archive.model.rows import RunRow
from rungraph_archive.session import ReadSession


class RunJoin(NamedTuple):
    """A relation between the bits of a producer and those of a consumer."""

    pairs: list[tuple[int, int]]
    """Every bit of a pair's producer mask is joined with every bit of its consumer mask."""

    def to_consumer(self, producer_mask: int) -> int:
        return merge_masks([consumer for producer, consumer in self.pairs if producer & producer_mask])

    def to_producer(self, consumer_mask: int) -> int:
        return merge_masks([producer for producer, consumer in self.pairs if consumer & consumer_mask])


class StackJoin(NamedTuple):
    known: RunJoin
    assumed: RunJoin
    """The further graphs that a run may have read, where the time of its read or of those graphs is not known."""


class DeploymentHistory(NamedTuple):
    graph_mask: int
    """The runs whose graphs were deployed at some time."""
    undated_mask: int
    """Those of them that have no time."""
    snapshots: list[int]
    """For each number of runs from 0 on, the runs whose graphs were deployed after that many."""


@cache_per_index
def compute_history(stack: StackIndex) -> DeploymentHistory:
    deployed_graphs = stack.graph_mask & make_mask(run.is_deploying and not run.is_destroy for run in stack.runs)
    graph_mask = deployed_graphs or stack.graph_mask  # With no apply, plans show what was deployed.
    snapshots = [0] * (len(stack.runs) + 1)
    for workspace_mask in stack.workspace_masks:
        if not (graphs := graph_mask & workspace_mask):
            continue
        first_index = get_lowest_bit(graphs)
        base, additions = 1 << first_index, 0  # The oldest graph stands for the time before it.
        snapshots[0] |= base
        for run_index, run in enumerate(stack.runs):
            if run_index >= first_index and workspace_mask >> run_index & 1:
                run_mask = graphs & 1 << run_index
                if is_authoritative(run) if deployed_graphs else run.is_complete:
                    base, additions = run_mask, 0
                elif run_index == first_index:
                    base, additions = 0, run_mask
                elif run_mask:
                    additions = run_mask if run.has_state else additions | run_mask
            snapshots[run_index + 1] |= base | additions
    return DeploymentHistory(graph_mask, graph_mask & make_mask(not run.started_at for run in stack.runs), snapshots)


@cache_per_index
def compute_read_windows(stack: StackIndex) -> list[tuple[str, str] | None]:
    """Return the earliest and the latest run key at which each run may have read other stacks, or None if undated.

    The apply of a saved plan read them at the plan's time. Without that plan it may have done so at any time since
    the last apply that refreshed every resource, and so may the resources in the state after a partial apply.
    """
    windows: list[tuple[str, str] | None] = [None] * len(stack.runs)
    for workspace_mask in [stack.all_runs_mask & ~merge_masks(stack.workspace_masks), *stack.workspace_masks]:
        last_refresh_key = ""
        for run_index in iterate_bits(workspace_mask):
            if not (run := stack.runs[run_index]).started_at:
                continue
            plan = stack.runs[stack.run_indexes[run.plan_file_ids[0]]] if run.plan_file_ids else None
            read_key = plan.key if plan else run.key
            if _refreshes_everything(run, plan):
                last_refresh_key = read_key
            is_open = run.has_state or (run.maybe_targeted and not plan)
            windows[run_index] = last_refresh_key if is_open else read_key, read_key
    return windows


def _refreshes_everything(run: RunRow, plan: RunRow | None) -> bool:
    if not (run.is_deploying and run.is_successful) or run.targeted:
        return False
    return not plan.targeted if plan else not run.maybe_targeted and run.command != "state"


@cache_per_index
def _get_join_cache(consumer: StackIndex) -> WeakKeyDictionary[StackIndex, StackJoin]:
    return WeakKeyDictionary()


def get_stack_join(session: ReadSession, producer: StackIndex, consumer: StackIndex) -> StackJoin:
    joins = _get_join_cache(consumer)
    if producer not in joins:
        deployments = get_deployment(session, producer), get_deployment(session, consumer)
        joins[producer] = _compute_stack_join(producer, consumer, *deployments)
    return joins[producer]


def _compute_stack_join(
    producer: StackIndex, consumer: StackIndex, producer_deployment: Deployment, consumer_deployment: Deployment
) -> StackJoin:
    """Join each consumer run with the producer as it was then, and the deployed consumer also with it as it is now."""
    history = compute_history(producer)
    known: dict[int, int] = defaultdict(int)
    assumed: dict[int, int] = defaultdict(int)
    known[producer_deployment.graph_mask] |= consumer_deployment.graph_mask
    known[producer_deployment.deployed_bits] |= consumer_deployment.deployed_bits
    for run_index, window in enumerate(compute_read_windows(consumer)):
        if window is None:
            known_mask, possible_mask = producer_deployment.graph_mask, history.graph_mask
        else:
            start, end = (bisect_left(producer.runs, key, key=attrgetter("key")) for key in window)
            known_mask = history.snapshots[end]
            during = history.graph_mask & make_prefix_mask(end) & ~make_prefix_mask(start)
            possible_mask = history.snapshots[start] | during | producer_deployment.unordered_state_mask
            if possible_mask & history.undated_mask:
                possible_mask |= history.undated_mask
        known[known_mask] |= 1 << run_index
        if assumed_mask := possible_mask & ~known_mask:
            assumed[assumed_mask] |= 1 << run_index
    return StackJoin(RunJoin(list(known.items())), RunJoin(list(assumed.items())))
