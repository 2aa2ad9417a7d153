"""Layer assignment and crossing reduction for a directed graph, after Sugiyama. Every loop has a fixed bound."""

from bisect import bisect_right, insort
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from rungraph_schema.graph import build_adjacency

SWEEP_COUNT = 4


def assign_layers[Vertex: Hashable](
    vertices: Iterable[Vertex], edges: Iterable[tuple[Vertex, Vertex]]
) -> dict[Vertex, int]:
    """Return a layer for each of `vertices`, so that all `edges` but those that close a cycle lead to a higher one.

    The first vertex is in layer 0 if it reaches all others. The keys of the result are in depth-first order.
    """
    successors = build_adjacency(edges)
    preorder, postorder = _search_depth_first(vertices, successors)
    # Only an edge that closes a cycle leads to a lower rank. It is reversed, which makes the graph acyclic.
    ranks = {vertex: rank for rank, vertex in enumerate(reversed(postorder))}
    forward_edges = []
    for source in ranks:
        for target in successors.get(source, ()):
            if source != target:
                forward_edges.append((source, target) if ranks[source] < ranks[target] else (target, source))
    forward_edges.sort(key=lambda edge: ranks[edge[0]])
    layers = dict.fromkeys(preorder, 0)
    for source, target in forward_edges:
        layers[target] = max(layers[target], layers[source] + 1)
    return layers


def _search_depth_first[Vertex: Hashable](
    roots: Iterable[Vertex], successors: Mapping[Vertex, list[Vertex]]
) -> tuple[list[Vertex], list[Vertex]]:
    """Return the vertices that are reachable from `roots`, in preorder and in postorder, without recursion."""
    visited: dict[Vertex, None] = {}
    postorder = []
    for root in roots:
        if root in visited:
            continue
        visited[root] = None
        path = [(root, iter(successors.get(root, ())))]
        while path:
            vertex, remaining_targets = path[-1]
            for target in remaining_targets:
                if target not in visited:
                    visited[target] = None
                    path.append((target, iter(successors.get(target, ()))))
                    break
            else:
                path.pop()
                postorder.append(vertex)
    return list(visited), postorder


def reduce_crossings[Vertex: Hashable](
    layers: list[list[Vertex]], edges: Sequence[tuple[Vertex, Vertex]]
) -> list[list[Vertex]]:
    """Return `layers` reordered by the barycenter heuristic. Each of `edges` must lead from one layer to the next."""
    successors, predecessors = build_adjacency(edges), build_adjacency(edges, reverse=True)
    layers = [list(layer) for layer in layers]
    positions: dict[Vertex, float] = {}
    for layer in layers:
        positions |= _compute_positions(layer)
    candidates = [[list(layer) for layer in layers]]
    for _ in range(SWEEP_COUNT):
        for sweep_order, neighbors in ((layers, predecessors), (layers[::-1], successors)):
            for layer in sweep_order:
                barycenters = {
                    vertex: fmean(positions[neighbor] for neighbor in neighbors.get(vertex, [vertex]))
                    for vertex in layer
                }
                layer.sort(key=barycenters.__getitem__)
                positions |= _compute_positions(layer)
            candidates.append([list(layer) for layer in layers])
    return min(candidates, key=lambda candidate: _count_crossings(candidate, successors))


def _compute_positions[Vertex: Hashable](layer: list[Vertex]) -> dict[Vertex, float]:
    """Return the relative position of each vertex in `layer`, between 0 and 1."""
    return {vertex: (index + 0.5) / len(layer) for index, vertex in enumerate(layer)}


def _count_crossings[Vertex: Hashable](layers: list[list[Vertex]], successors: Mapping[Vertex, list[Vertex]]) -> int:
    crossing_count = 0
    for layer, next_layer in pairwise(layers):
        positions = _compute_positions(next_layer)
        earlier_positions: list[float] = []
        for vertex in layer:
            for position in sorted(positions[target] for target in successors.get(vertex, ())):
                crossing_count += len(earlier_positions) - bisect_right(earlier_positions, position)
                insort(earlier_positions, position)
    return crossing_count
