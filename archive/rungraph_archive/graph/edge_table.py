"""Edges in one flat buffer, which is read in place so that a small query does not pay for a large graph."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

type TableEdge = tuple[int, int, int, int]
"""A source, a target and two attributes."""


def pack_edges(edges: list[TableEdge]) -> bytes:
    """Return the buffer for an `EdgeTable`: four 32-bit integers for each edge, sorted by source."""
    return array("I", chain.from_iterable(sorted(edges))).tobytes()


class EdgeTable:
    def __init__(self, buffer: bytes) -> None:
        integers = memoryview(buffer).cast("I")
        self._sources, self._targets, self._first, self._second = (integers[column::4] for column in range(4))

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[TableEdge]:
        return zip(self._sources, self._targets, self._first, self._second, strict=True)

    def iterate_outgoing(self, source: int) -> Iterator[tuple[int, int, int]]:
        """Yield the target and the attributes of each edge from `source`."""
        rows = slice(bisect_left(self._sources, source), bisect_right(self._sources, source))
        return zip(self._targets[rows], self._first[rows], self._second[rows], strict=True)

    def iterate_incoming(self, target: int) -> Iterator[tuple[int, int, int]]:
        """Yield the source and the attributes of each edge to `target`."""
        order, get_target = self._rows_by_target, self._targets.__getitem__
        for row in order[bisect_left(order, target, key=get_target) : bisect_right(order, target, key=get_target)]:
            yield self._sources[row], self._first[row], self._second[row]

    @cached_property
    def _rows_by_target(self) -> Sequence[int]:
        return array("I", sorted(range(len(self)), key=self._targets.tolist().__getitem__))
