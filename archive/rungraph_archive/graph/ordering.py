"""Topological order for graphs that may have cycles."""

from collections.abc import Sequence


def sort_topologically(predecessors: Sequence[Sequence[int]]) -> list[int]:
    """Return the nodes so that each follows its `predecessors`, except along one edge or more of each cycle.

    The order is the postorder of a depth-first search, so equal inputs give equal orders.
    """
    order = []
    is_visited = [False] * len(predecessors)
    for root in range(len(predecessors)):
        if is_visited[root]:
            continue
        is_visited[root] = True
        path = [(root, iter(predecessors[root]))]
        while path:
            node, remaining = path[-1]
            for predecessor in remaining:
                if not is_visited[predecessor]:
                    is_visited[predecessor] = True
                    path.append((predecessor, iter(predecessors[predecessor])))
                    break
            else:
                order.append(node)
                path.pop()
    return order
