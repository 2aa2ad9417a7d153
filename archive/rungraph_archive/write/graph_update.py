"""Changes a stack's merged graph in memory, so that only the difference is written."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cache
from itertools import batched, chain

from rungraph_archive.graph.edge_table import pack_edges
from rungraph_archive.index.merged_graph import MergedGraph
from rungraph_archive.model.codec import encode_row
from rungraph_archive.model.rows import EdgeKind, EdgeLabel, PackedGraph, Spans
from rungraph_archive.model.shape_graph import sort_nodes
from rungraph_archive.stores.interface import EdgeChange, GraphPatch
from rungraph_schema.addresses import is_resource
from rungraph_schema.shape import Edge, Shape


class SpanTable[Item: Hashable]:
    """The spans of some nodes or edges, before and after a write."""

    def __init__(self, spans: dict[Item, Spans]) -> None:
        self.old_spans, self.spans = spans, spans.copy()
        self._newest_items = {item for item, item_spans in spans.items() if len(item_spans) % 2}

    def add_shape(self, shape_number: int, items: Iterable[Item]) -> None:
        """Append `shape_number` to the spans of each item that differs between `items` and the previous shape."""
        new_items = set(items)
        for item in new_items ^ self._newest_items:
            self.spans[item] = (*self.spans.get(item, ()), shape_number)
        self._newest_items = new_items

    def remove_unused(self, is_used: Callable[[Spans], bool]) -> list[Item]:
        """Remove and return the items whose spans are not `is_used`."""
        unused = [item for item, spans in self.spans.items() if not is_used(spans)]
        for item in unused:
            self._newest_items.discard(item)
            del self.spans[item]
        return unused

    def find_changed(self) -> list[Item]:
        """Return the items that were added, changed or removed."""
        changed = [item for item, spans in self.spans.items() if self.old_spans.get(item) != spans]
        return [*changed, *(self.old_spans.keys() - self.spans.keys())]


class GraphUpdate:
    def __init__(self, graph: MergedGraph) -> None:
        packed, nodes, spans = graph.packed, graph.nodes, graph.packed.spans
        self._newest_shape = packed.newest_shape
        self._nodes = SpanTable(dict(zip(nodes, map(spans.__getitem__, packed.node_spans), strict=True)))
        self._orphans = SpanTable({node: spans[spans_index] for node, spans_index in packed.orphan_spans.items()})
        edge_spans: list[dict[Edge, Spans]] = [{} for _ in packed.labels]
        for dependency, dependent, spans_index, label_index in graph.edges:
            edge_spans[label_index][nodes[dependent], nodes[dependency]] = spans[spans_index]
        by_label = {EdgeLabel(kind): dict[Edge, Spans]() for kind in EdgeKind} | dict(
            zip(packed.labels, edge_spans, strict=True)
        )
        self._edges = {label: SpanTable(label_spans) for label, label_spans in by_label.items()}

    def add_shape(self, shape: Shape) -> int:
        """Add `shape` under the next shape number, and return that."""
        self._newest_shape += 1
        self._nodes.add_shape(self._newest_shape, shape.nodes)
        self._orphans.add_shape(self._newest_shape, shape.orphans)
        self._edges[EdgeLabel(EdgeKind.REFERENCE)].add_shape(self._newest_shape, shape.references)
        self._edges[EdgeLabel(EdgeKind.ATTACHMENT)].add_shape(self._newest_shape, shape.attachments)
        return self._newest_shape

    def add_addresses(self, addresses: Collection[str]) -> None:
        """Add `addresses`, which events name and perhaps no graph contains."""
        for address in addresses:
            self._nodes.spans.setdefault(address, ())

    def remove_unused(self, shape_numbers: list[int], is_named: Callable[[str], bool]) -> None:
        """Remove what none of the sorted `shape_numbers` contains, except the addresses that are `is_named`."""

        @cache
        def is_used(spans: Spans) -> bool:
            closed_spans = (*spans, self._newest_shape + 1) if len(spans) % 2 else spans
            intervals = batched(closed_spans, 2, strict=True)
            return any(
                bisect_right(shape_numbers, start - 1) < bisect_right(shape_numbers, end - 1)
                for start, end in intervals
            )

        self.add_addresses(list(filter(is_named, self._nodes.remove_unused(is_used))))
        self._orphans.remove_unused(is_used)
        for table in self._edges.values():
            table.remove_unused(is_used)

    def build_patch(self, revision: int) -> GraphPatch:
        old_spans, spans = self._nodes.old_spans, self._nodes.spans
        changed = self._nodes.find_changed()
        return GraphPatch(
            encode_row(self._pack_graph(revision)),
            added_nodes={node: spans[node] for node in changed if node not in old_spans},
            changed_nodes={node: spans[node] for node in changed if node in old_spans and node in spans},
            removed_nodes=[node for node in changed if node not in spans],
            edges=[
                EdgeChange(edge[0], edge[1], label.kind, table.old_spans.get(edge, ()), table.spans.get(edge, ()))
                for label, table in self._edges.items()
                for edge in table.find_changed()
            ],
        )

    def _pack_graph(self, revision: int) -> PackedGraph:
        edge_tables = [table.spans for table in self._edges.values()]
        nodes = sort_nodes(sorted(self._nodes.spans), chain(*edge_tables))
        node_ids = {node: node_id for node_id, node in enumerate(nodes)}
        distinct_spans = {*self._nodes.spans.values(), *self._orphans.spans.values()}.union(
            *(each.values() for each in edge_tables)
        )
        span_indexes = {spans: index for index, spans in enumerate(distinct_spans)}
        edges = [
            (node_ids[dependency], node_ids[dependent], span_indexes[spans], label_index)
            for label_index, table in enumerate(edge_tables)
            for (dependent, dependency), spans in table.items()
        ]
        return PackedGraph(
            revision=revision,
            newest_shape=self._newest_shape,
            nodes=nodes,
            resource_flags=bytes(map(is_resource, nodes)),
            spans=list(span_indexes),
            node_spans=[span_indexes[self._nodes.spans[node]] for node in nodes],
            orphan_spans={node: span_indexes[spans] for node, spans in self._orphans.spans.items()},
            labels=list(self._edges),
            edges=pack_edges(edges),
        )
