"""Depths and shortest paths in all graphs of a `MaskedGraph` at once, computed only as far as they are requested."""

from collections.abc import Mapping

from rungraph_archive.graph.adjacency import MaskedGraph, NodeMasks

_EXTERNAL = None
"""The parent of a node that was reached from outside the graph."""


class LayeredSearch:
    """A breadth-first search in which only a step onto a node of weight 1 adds to the depth.

    A level is first opened, which gives its nodes of weight 1, and then expanded, which adds those of weight 0.
    """

    def __init__(self, graph: MaskedGraph) -> None:
        self._graph = graph
        self.levels: list[NodeMasks] = []
        """For each opened depth, the nodes and the bits in which that is their least depth."""
        self._expanded_count = 0
        self._next_level: NodeMasks = {}
        self._seen: NodeMasks = {}
        self._parents: dict[int, list[tuple[int, int | None]]] = {}
        """The bits that each node gained from each parent. A source is stored as its bitwise complement."""
        self._sources: dict[int, NodeMasks] = {}
        self._arrivals: dict[int, NodeMasks] = {}

    def add_sources(self, sources: Mapping[int, int], depth: int = 0) -> None:
        """Start from `sources` at `depth`. A source is in a level only if an edge reaches it."""
        self._sources.setdefault(depth, {}).update(sources)

    def add_arrival(self, node: int, mask: int, depth: int) -> None:
        """Reach `node` from outside the graph at `depth`, which must not have been opened yet."""
        arrivals = self._arrivals.setdefault(depth, {})
        arrivals[node] = arrivals.get(node, 0) | mask

    def has_level(self, depth: int) -> bool:
        """Return False if no node is at `depth` or deeper. True does not promise that one is."""
        if depth < len(self.levels) or self._next_level or self._sources or self._arrivals:
            return True
        return self._expanded_count < len(self.levels) and bool(self.levels[-1])

    def open_level(self, depth: int) -> NodeMasks:
        """Return the level at `depth` with at least its nodes of weight 1."""
        while len(self.levels) <= depth:
            if self._expanded_count < len(self.levels):
                self._expand_last_level()
            level, self._next_level = self._next_level, {}
            if self._arrivals:
                self._add_arrivals(level, self._arrivals.pop(len(self.levels), {}))
            self.levels.append(level)
        return self.levels[depth]

    def expand_level(self, depth: int) -> NodeMasks:
        """Return the level at `depth` with all its nodes."""
        level = self.open_level(depth)
        if self._expanded_count <= depth:
            self._expand_last_level()
        return level

    def expand_all(self) -> list[NodeMasks]:
        while self.has_level(self._expanded_count):
            self.expand_level(self._expanded_count)
        return self.levels

    def _add_arrivals(self, level: NodeMasks, arrivals: NodeMasks) -> None:
        for node, mask in arrivals.items():
            if new_bits := mask & ~self._seen.get(node, 0):
                self._seen[node] = self._seen.get(node, 0) | new_bits
                self._parents.setdefault(node, []).append((new_bits, _EXTERNAL))
                level[node] = level.get(node, 0) | new_bits

    def _expand_last_level(self) -> None:
        adjacency, weights, _ = self._graph
        seen, parents, level, next_level = self._seen, self._parents, self.levels[-1], self._next_level
        queue = [(~source, mask) for source, mask in self._sources.pop(self._expanded_count, {}).items()]
        queue += level.items()
        self._expanded_count += 1
        for parent, mask in queue:  # The queue grows during the loop.
            for node, edge_mask in adjacency[parent if parent >= 0 else ~parent]:
                if not (new_bits := mask & edge_mask):
                    continue
                if node not in seen:
                    seen[node] = new_bits
                    parents[node] = [(new_bits, parent)]
                elif new_bits := new_bits & ~seen[node]:
                    seen[node] |= new_bits
                    parents[node].append((new_bits, parent))
                else:
                    continue
                if weights[node]:
                    next_level[node] = next_level[node] | new_bits if node in next_level else new_bits
                else:
                    level[node] = level[node] | new_bits if node in level else new_bits
                    queue.append((node, new_bits))

    def find_depth(self, node: int, bit: int) -> int | None:
        """Return the depth of `node` in the graph `bit`, or None if no opened level has it."""
        return next((depth for depth, level in enumerate(self.levels) if level.get(node, 0) >> bit & 1), None)

    def trace_path(self, node: int, bit: int) -> tuple[list[int], bool]:
        """Return a shortest path in the graph `bit` from `node` backwards, and whether it ends at a source.

        Otherwise it ends at an arrival. `node` must be in an opened level for that bit.
        """
        path, bit_mask = [node], 1 << bit
        while True:
            for mask, parent in self._parents[node]:  # noqa: B007
                if mask & bit_mask:
                    break
            if parent is _EXTERNAL:
                return path, False
            if parent < 0:
                path.append(~parent)
                return path, True
            path.append(node := parent)
