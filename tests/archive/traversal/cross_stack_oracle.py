"""Linked stacks as one plain graph, whose vertices are a stack, a run and a node. It has no masks and no index."""

import heapq
from collections import defaultdict
from math import inf
from typing import NamedTuple

from rungraph_schema.addresses import is_resource


class JoinedEdge(NamedTuple):
    dependent: tuple[str, str, str]
    dependency: tuple[str, str, str]
    skipped_resource_count: int = 0
    is_certain: bool = True
    is_state_read: bool = False


class JoinedGraph:
    """`history` has complete, successful runs. Each stack provides its keys in every run, and no other has them."""

    def __init__(self, history):
        self.runs = defaultdict(list)
        for stack, run in sorted(history, key=lambda each: each[1].started_at):
            self.runs[stack].append(run)
        self._owners = {each.key: (stack, each.node) for stack, run in history for each in run.provides}
        self._edges = [edge for stack, run in history for edge in self._iterate_edges(stack, run)]

    def _get_deploying_runs(self, stack):
        return [run for run in self.runs[stack] if run.command == "apply"] or self.runs[stack]

    def _get_deployed_run(self, stack):
        return self._get_deploying_runs(stack)[-1]

    def _find_joined_runs(self, consumer, run, producer):
        candidates = self._get_deploying_runs(producer)
        read_run = [candidates[0], *(each for each in candidates if each.started_at < run.started_at)][-1]
        return [read_run, self._get_deployed_run(producer)] if run is self._get_deployed_run(consumer) else [read_run]

    def _iterate_edges(self, stack, run):
        for dependent, dependency in run.shape.edges:
            yield JoinedEdge((stack, run.id, dependent), (stack, run.id, dependency))
        for read in run.uses:
            producer, resource = self._owners.get(read.keys[0], (None, None))
            for producer_run in self._find_joined_runs(stack, run, producer) if producer else ():
                for target in producer_run.shape.nodes:
                    vertex = producer, producer_run.id, target
                    if target == resource:
                        yield JoinedEdge((stack, run.id, read.node), vertex)
                    elif not resource and target.startswith("output."):
                        yield JoinedEdge((stack, run.id, read.node), vertex, is_state_read=True)
                        for user, is_certain in _iterate_output_users(run, read, target.removeprefix("output.")):
                            yield JoinedEdge((stack, run.id, user), vertex, 1, is_certain)

    def _compute_depths(self, starts, is_forward, only_certain=False):
        """A remote state reads every output, so a path may begin with that edge but not pass through it."""
        neighbors = defaultdict(list)
        for edge in self._edges:
            source, target = edge[:2] if is_forward else edge[1::-1]
            if edge.is_certain or not only_certain:
                length = max(source[0] != target[0], edge.skipped_resource_count + is_resource(target[2]))
                neighbors[source].append((length, target, edge.is_state_read))
        queue = sorted(
            (length, is_state_read and not is_forward, target)
            for start in starts
            for length, target, is_state_read in neighbors[start]
        )
        depths, expanded = {}, set()
        while queue:
            depth, is_terminal, vertex = heapq.heappop(queue)
            depths.setdefault(vertex, depth)
            if not is_terminal and vertex not in expanded:
                expanded.add(vertex)
                for length, target, is_state_read in neighbors[vertex]:
                    if not (is_state_read and is_forward):
                        heapq.heappush(queue, (depth + length, is_state_read, target))
        return depths

    def compute_rows(self, stack, address, is_forward, is_matching, max_depth):
        """Return the depth, stack, address, run count, first run, last run, `current` and `certain` of each row."""
        starts = [(stack, run.id, address) for run in self.runs[stack] if address in run.shape.nodes]
        deployed_starts = [start for start in starts if not is_forward or start[1] == self._get_deployed_run(stack).id]
        depths = self._compute_depths(starts, is_forward)
        certain_depths = self._compute_depths(starts, is_forward, only_certain=True)
        deployed_depths = self._compute_depths(deployed_starts, is_forward)
        certain_deployed_depths = self._compute_depths(deployed_starts, is_forward, only_certain=True)
        rows = []
        for name, node in {(name, node) for name, _, node in depths} - {(stack, address)}:
            vertices = [(name, run.id, node) for run in self.runs[name] if is_matching(run)]
            reached = [each for each in vertices if each in depths and depths[each] <= (max_depth or inf)]
            if not reached:
                continue
            deployed_run = self._get_deployed_run(name)
            deciding = {(name, run.id, node) for run in self.runs[name] if is_forward or run is deployed_run}
            is_current = node in deployed_run.shape.nodes and not deciding.isdisjoint(deployed_depths)
            is_certain = any(each in certain_depths for each in vertices)
            is_certain = is_certain and (not is_current or not deciding.isdisjoint(certain_deployed_depths))
            first_id, last_id = reached[0][1], reached[-1][1]
            rows.append((depths[reached[-1]], name, node, len(reached), first_id, last_id, is_current, is_certain))
        return sorted(rows)


def _iterate_output_users(run, read, output):
    """Yield each node that may use `output`, and whether it is known to."""
    yield from ((use.node, True) for use in read.reads if use.output == output)
    explained = {use.node for use in read.reads if use.named}
    for dependent, dependency in run.shape.edges:
        if dependency == read.node and dependent not in explained:
            yield dependent, False
