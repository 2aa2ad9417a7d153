"""The form of graph that the searches take."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

type Adjacency = Mapping[int, Sequence[tuple[int, int]]]
"""For each node, the target and the mask of each outgoing edge."""

type NodeMasks = dict[int, int]


class MaskedGraph(NamedTuple):
    """Many graphs in one. Each bit of a mask stands for one graph, and an edge's mask has those that contain it."""

    adjacency: Adjacency
    weights: Sequence[int]
    """For each node, 1 if a step onto it adds to the depth, and otherwise 0."""
    is_descending: bool = False
    """Whether edges lead from higher ids to lower ones. Edges against that order cost time, but are followed too."""


class LazyDict[Key, Value](dict[Key, Value]):
    """Computes a value on its first lookup, after which that lookup is as fast as in any dict."""

    def __init__(self, compute_value: Callable[[Key], Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._compute_value(key)
        return value
