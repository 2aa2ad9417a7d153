"""A stack's merged graph: every node and edge that any of its shapes has had, once, with its spans."""

from bisect import bisect_left
from functools import cached_property

from rungraph_archive.graph.edge_table import EdgeTable
from rungraph_archive.model.rows import PackedGraph
from rungraph_schema.addresses import format_address


class MergedGraph:
    """Does not depend on the stack's runs, so the indexes of successive revisions share it until it changes."""

    def __init__(self, packed: PackedGraph) -> None:
        self.packed, self.nodes = packed, packed.nodes
        self.node_ids = dict(zip(packed.nodes, range(len(packed.nodes)), strict=True))
        self.edges = EdgeTable(packed.edges)

    @cached_property
    def formatted_nodes(self) -> list[str]:
        return list(map(format_address, self.nodes))

    def find_by_prefix(self, prefix: str) -> list[str]:
        """Return the addresses that start with `prefix`, sorted."""
        nodes = self._sorted_nodes
        return nodes[bisect_left(nodes, prefix) : bisect_left(nodes, prefix + "\U0010ffff")]

    @cached_property
    def _sorted_nodes(self) -> list[str]:
        return sorted(self.nodes)


EMPTY_GRAPH = MergedGraph(PackedGraph())
