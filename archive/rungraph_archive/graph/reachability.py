"""Reachability in all graphs of a `MaskedGraph` at once: `reach[v] |= reach[u] & edge_mask`.

Each bit travels on its own, so edges that no single graph contains together never form a path.
"""

import heapq
from collections.abc import Mapping

from rungraph_archive.graph.adjacency import MaskedGraph, NodeMasks


def compute_reach(graph: MaskedGraph, sources: Mapping[int, int]) -> NodeMasks:
    """Return the mask in which each node is reached from `sources`. A source is included only if an edge reaches it."""
    arrivals: NodeMasks = {}
    for source, mask in sources.items():
        for target, edge_mask in graph.adjacency[source]:
            if carried := mask & edge_mask:
                arrivals[target] = arrivals[target] | carried if target in arrivals else carried
    reach: NodeMasks = {}
    extend_reach(graph, reach, arrivals)
    return reach


def extend_reach(graph: MaskedGraph, reach: NodeMasks, pending: NodeMasks) -> None:
    """Add the nodes in `pending`, and all that they reach, to `reach`. `pending` is emptied.

    Nodes are visited in the order of their ids, so in a topologically numbered graph each is visited once. A node on a
    cycle is visited again whenever it gains bits.
    """
    adjacency = graph.adjacency
    pop, push = (heapq.heappop_max, heapq.heappush_max) if graph.is_descending else (heapq.heappop, heapq.heappush)
    heap = sorted(pending, reverse=graph.is_descending)
    while heap:
        node = pop(heap)
        mask = pending.pop(node)
        if node not in reach:
            reach[node] = mask
        elif mask := mask & ~reach[node]:
            reach[node] |= mask
        else:
            continue
        for target, edge_mask in adjacency[node]:
            if target in pending:
                pending[target] |= mask & edge_mask
            elif carried := mask & edge_mask:
                pending[target] = carried
                push(heap, target)
