"""A stack's merged graph with run masks in place of spans, and each resource under its latest address."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from rungraph_archive.graph.adjacency import LazyDict, MaskedGraph, NodeMasks
from rungraph_archive.graph.depths import LayeredSearch
from rungraph_archive.graph.masks import merge_masks
from rungraph_archive.index.merged_graph import MergedGraph
from rungraph_archive.index.renames import Renames
from rungraph_archive.model.rows import NO_GRAPH, EdgeKind, EdgeLabel, PackedGraph, RunRow
from rungraph_schema.addresses import contains_node, get_provider_name, is_module, parse_address
from rungraph_schema.enums import Direction, NodeKind


class StackGraph:
    def __init__(self, merged: MergedGraph, runs: Sequence[RunRow]) -> None:
        self._merged = merged
        self._span_masks = LazyDict(partial(_compute_span_mask, merged.packed, _compute_suffix_masks(merged, runs)))
        self.renames = Renames(runs, merged, self._get_configured_mask)
        self.nodes, self.node_ids = merged.nodes, merged.node_ids
        """A node that only an event or a move names is in no run's graph."""
        self.resource_flags = merged.packed.resource_flags
        if added := [node for node in self.renames.stored_addresses if node not in merged.node_ids]:
            self.nodes = merged.nodes + added
            self.node_ids = {node: node_id for node_id, node in enumerate(self.nodes)}
            self.resource_flags += bytes(parse_address(node).is_resource for node in added)

    @cached_property
    def formatted_nodes(self) -> list[str]:
        """The address that results show, for each node id."""
        formatted = self._merged.formatted_nodes
        return formatted + self.nodes[len(formatted) :] if len(self.nodes) > len(formatted) else formatted

    @cached_property
    def root_outputs(self) -> list[str]:
        return self._merged.find_by_prefix("output.")

    def get_address_mask(self, stored_address: str) -> int:
        """Return the runs whose graphs contain `stored_address`, whichever resource had it then."""
        node_id = self._merged.node_ids.get(stored_address)
        return 0 if node_id is None else self._span_masks[self._merged.packed.node_spans[node_id]]

    def _get_orphan_address_mask(self, stored_address: str) -> int:
        spans_index = self._merged.packed.orphan_spans.get(stored_address)
        return 0 if spans_index is None else self._span_masks[spans_index]

    def _get_configured_mask(self, stored_address: str) -> int:
        return self.get_address_mask(stored_address) & ~self._get_orphan_address_mask(stored_address)

    def get_node_mask(self, node: str) -> int:
        """Return the runs whose graphs contain `node`, under any address that it has had."""
        if node not in self.renames.stored_addresses:
            return self.get_address_mask(node)
        address_masks = self.renames.stored_addresses[node]
        return merge_masks(self.get_address_mask(address) & mask for address, mask in address_masks)

    def get_orphan_mask(self, node: str) -> int:
        """Return the runs in which `node` is in the state and not in the configuration."""
        address_masks = self.renames.get_stored_addresses(node)
        return merge_masks(self._get_orphan_address_mask(address) & mask for address, mask in address_masks)

    def find_orphans(self) -> set[str]:
        """Return the nodes that may be an orphan in some run."""
        addresses = self._merged.packed.orphan_spans
        return {node for address in addresses for node, _ in self.renames.get_latest_addresses(address)}

    def find_nodes(self, address: str) -> list[str]:
        """Return `address` if it is a node or, for a module, its two nodes and everything in it."""
        if not is_module(address):
            return [address] if address in self.node_ids else []
        candidates = {*self._merged.find_by_prefix(address), *self.renames.stored_addresses}
        return sorted(node for node in candidates if contains_node(address, node))

    def to_node_masks(self, masks: Mapping[str, int]) -> NodeMasks:
        """Key `masks` by node id. Addresses that the graph lacks are dropped."""
        return {self.node_ids[address]: mask for address, mask in masks.items() if address in self.node_ids}

    def iterate_stored_edges(self, stored_address: str, direction: Direction) -> Iterator[tuple[str, int, EdgeLabel]]:
        """Yield the other stored address, the run mask and the label of each edge at `stored_address`."""
        merged = self._merged
        if (node_id := merged.node_ids.get(stored_address)) is None:
            return
        iterate = merged.edges.iterate_outgoing if direction is Direction.DEPENDENTS else merged.edges.iterate_incoming
        for other_id, spans_index, label_index in iterate(node_id):
            yield merged.nodes[other_id], self._span_masks[spans_index], merged.packed.labels[label_index]

    def iterate_edges(self, node: str, direction: Direction) -> Iterator[tuple[str, int, EdgeLabel]]:
        """Yield the other node, the run mask and the label of each edge at `node`, with renames applied."""
        if not self.renames.stored_addresses:
            yield from self.iterate_stored_edges(node, direction)
            return
        for stored_address, node_mask in self.renames.get_stored_addresses(node):
            for other_address, edge_mask, label in self.iterate_stored_edges(stored_address, direction):
                for other, other_mask in self.renames.get_latest_addresses(other_address):
                    if mask := edge_mask & node_mask & other_mask:
                        yield other, mask, label

    def find_nearest_resources(self, graph: MaskedGraph, starts: Mapping[str, int]) -> dict[str, int]:
        """Return the mask of each resource that `starts` reach in `graph` through other kinds of node only."""
        search = LayeredSearch(graph)
        search.add_sources(self.to_node_masks(starts))
        return {self.nodes[node_id]: mask for node_id, mask in search.open_level(1).items()}

    def find_attached_resources(self, provider: str) -> dict[str, int]:
        """Return the runs in which each resource uses `provider`, a type (aws) or a configuration (aws.west)."""
        masks: dict[str, int] = defaultdict(int)
        for node in self.nodes:
            if "provider" not in node or parse_address(node).kind is not NodeKind.PROVIDER:
                continue
            if provider in (name := get_provider_name(node), name.partition(".")[0]):
                for resource, mask, label in self.iterate_edges(node, Direction.DEPENDENTS):
                    if label.kind is EdgeKind.ATTACHMENT:
                        masks[resource] |= mask
        return masks


def _compute_suffix_masks(merged: MergedGraph, runs: Sequence[RunRow]) -> list[int]:
    """Return, for each shape number, the mask of the runs that have that shape or one with a higher number."""
    masks = [0] * (merged.packed.newest_shape + 2)
    if merged.nodes:  # An index that was loaded without its graph has runs of shapes that the empty graph lacks.
        for run_index, run in enumerate(runs):
            masks[run.shape] |= 1 << run_index
    for shape in range(len(masks) - 2, NO_GRAPH, -1):
        masks[shape] |= masks[shape + 1]
    return masks


def _compute_span_mask(packed: PackedGraph, suffix_masks: list[int], spans_index: int) -> int:
    mask = 0
    for shape in packed.spans[spans_index]:
        mask ^= suffix_masks[shape]
    return mask
