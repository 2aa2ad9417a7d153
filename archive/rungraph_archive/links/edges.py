"""Links as edges between the nodes of two stacks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rungraph_archive.index.stack import StackIndex, cache_per_index
from rungraph_archive.index.stack_graph import StackGraph
from rungraph_archive.links.masks import get_link_masks
from rungraph_archive.links.resolver import ResolvedLink
from rungraph_schema.addresses import is_resource
from rungraph_schema.enums import Direction


class CrossStackEdge(NamedTuple):
    """An edge from a consumer's node to a producer's."""

    node: str
    target: str | None
    """None stands for each of the producer's root outputs."""
    run_mask: int
    """The consumer's runs that have it."""
    is_certain: bool
    link: ResolvedLink

    @property
    def data_source(self) -> str | None:
        """The data source between `node` and `target`, unless that is `node` itself."""
        return None if self.node == self.link.node else self.link.node

    @property
    def is_terminal(self) -> bool:
        """Whether `node` is a remote state. It reads every output, so its dependents have edges of their own."""
        return self.node == self.link.node and self.link.reads_state


@cache_per_index
def get_cross_stack_edges(consumer: StackIndex) -> dict[str, list[CrossStackEdge]]:
    """Return the edges from `consumer` into other stacks, by the producer's name."""
    masks: dict[tuple[str, str | None, bool, ResolvedLink], int] = defaultdict(int)
    for link, link_mask in get_link_masks(consumer).items():
        if link.producer is None:
            continue
        bare_link = link._replace(output_uses=frozenset(), exclusive_uses=frozenset())
        for address, target, use_mask, is_known in _iterate_uses(consumer.graph, link):
            for node, node_mask in consumer.graph.renames.get_latest_addresses(address):
                masks[node, target, is_known and link.is_certain, bare_link] |= link_mask & use_mask & node_mask
    edges = defaultdict(list)
    for (node, target, is_certain, link), mask in masks.items():
        if mask:
            edges[str(link.producer)].append(CrossStackEdge(node, target, mask, is_certain, link))
    return dict(edges)


def _iterate_uses(graph: StackGraph, link: ResolvedLink) -> Iterator[tuple[str, str | None, int, bool]]:
    """Yield each stored address that may use `link`, its target, the runs that have it, and whether it is known to."""
    if link.node is None:
        # An output may re-export what was read, with no resource in between.
        for address in (*filter(is_resource, graph.nodes), *graph.root_outputs):
            yield address, link.target, graph.get_address_mask(address), False
        return
    node_mask = graph.get_address_mask(link.node)
    yield link.node, link.target, node_mask, link.reads_state or link.target is not None
    if not link.reads_state:
        return
    for user, output in sorted(link.output_uses | link.exclusive_uses):
        yield user, output, node_mask & graph.get_address_mask(user), (user, output) in link.output_uses
    explained = {user for user, _ in link.exclusive_uses}
    for user, edge_mask, _ in graph.iterate_stored_edges(link.node, Direction.DEPENDENTS):
        if user not in explained:
            yield user, None, edge_mask, False
