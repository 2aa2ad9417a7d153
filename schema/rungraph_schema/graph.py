"""The search for plain graphs, whose edges have no run masks."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping


def build_adjacency[Vertex: Hashable](
    edges: Iterable[tuple[Vertex, Vertex]], *, reverse: bool = False
) -> dict[Vertex, list[Vertex]]:
    """Map the first vertex of each of `edges` to the second ones or, with `reverse`, the second to the first ones."""
    adjacency = defaultdict(list)
    for source, target in edges:
        if reverse:
            adjacency[target].append(source)
        else:
            adjacency[source].append(target)
    return dict(adjacency)


def find_reachable[Vertex: Hashable](
    starts: Iterable[Vertex],
    adjacency: Mapping[Vertex, Iterable[Vertex]],
    stop_at: Callable[[Vertex], bool] | None = None,
) -> set[Vertex]:
    """Return `starts` and every vertex that they reach.

    A vertex for which `stop_at` is true is included, but its edges are not followed unless it is one of `starts`.
    """
    reached = set(starts)
    pending = list(reached)
    while pending:
        for neighbor in adjacency.get(pending.pop(), ()):
            if neighbor not in reached:
                reached.add(neighbor)
                if stop_at is None or not stop_at(neighbor):
                    pending.append(neighbor)
    return reached
