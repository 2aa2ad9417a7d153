"""One shape, numbered for the searches of `rungraph_archive.graph`."""

from collections.abc import Iterable, Mapping

from rungraph_archive.graph.adjacency import MaskedGraph, NodeMasks
from rungraph_archive.graph.masks import FULL_MASK
from rungraph_archive.graph.ordering import sort_topologically
from rungraph_schema.addresses import is_resource
from rungraph_schema.enums import Direction
from rungraph_schema.shape import Edge, Shape


def sort_nodes(nodes: list[str], edges: Iterable[Edge]) -> list[str]:
    """Return `nodes` in topological order, dependencies first. Equal arguments give equal orders."""
    node_ids = {node: node_id for node_id, node in enumerate(nodes)}
    dependencies: list[list[int]] = [[] for _ in nodes]
    for dependent, dependency in edges:
        dependencies[node_ids[dependent]].append(node_ids[dependency])
    for dependency_ids in dependencies:
        dependency_ids.sort()
    return [nodes[node_id] for node_id in sort_topologically(dependencies)]


class ShapeGraph:
    """Its edges carry every bit, so a bit can stand for a start of the search instead of a run."""

    def __init__(self, shape: Shape) -> None:
        self._edges = shape.edges
        self.nodes = sort_nodes(shape.nodes, self._edges)
        self.node_ids = {node: node_id for node_id, node in enumerate(self.nodes)}

    def get_masked_graph(self, direction: Direction) -> MaskedGraph:
        is_descending = direction is Direction.DEPENDENCIES
        adjacency: dict[int, list[tuple[int, int]]] = {node_id: [] for node_id in range(len(self.nodes))}
        for dependent, dependency in self._edges:
            source, target = (dependent, dependency) if is_descending else (dependency, dependent)
            adjacency[self.node_ids[source]].append((self.node_ids[target], FULL_MASK))
        return MaskedGraph(adjacency, bytes(map(is_resource, self.nodes)), is_descending)

    def to_node_masks(self, masks: Mapping[str, int]) -> NodeMasks:
        """Key `masks` by node id. Addresses that the shape lacks are dropped."""
        return {self.node_ids[address]: mask for address, mask in masks.items() if address in self.node_ids}
