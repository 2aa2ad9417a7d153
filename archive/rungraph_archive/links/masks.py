"""A stack's links to the stacks that it reads, over all its runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, groupby
from operator import attrgetter

from rungraph_archive.graph.masks import make_prefix_mask, merge_masks
from rungraph_archive.index.stack import StackIndex, cache_per_index
from rungraph_archive.links.resolver import LinkEvidence, LinkResolver, ResolvedLink
from rungraph_archive.model.rows import DeclaredLinkRow, PackedLinks, RunRow
from rungraph_schema.enums import LinkMechanism

type _LinksByReader = dict[tuple[bool, str | None], list[ResolvedLink]]
"""Links, by whether Terragrunt made the read and otherwise by their data source."""


@cache_per_index
def get_link_masks(stack: StackIndex) -> dict[ResolvedLink, int]:
    return compute_link_masks(stack.name, stack.runs, stack.packed_links)


def compute_link_masks(name: str, runs: Sequence[RunRow], packed: PackedLinks) -> dict[ResolvedLink, int]:
    """Return the run mask of each link of the stack `name`. `runs` are oldest first.

    If a run's files do not show what a data source read, the run gets an uncertain copy of the link of the nearest run
    before it, or else of the first after it. A link ends only when its data source is removed or reads another stack.
    """
    resolver = LinkResolver(name, packed.owners, packed.declared)

    @cache
    def resolve_reads(read_ids: tuple[int, ...]) -> _LinksByReader:
        links = defaultdict(list)
        for link in resolver.resolve_reads(packed.reads[read_id] for read_id in read_ids):
            links[link.via is LinkMechanism.TERRAGRUNT, link.node].append(link)
        return links

    groups = list(_group_by_reads(runs)) if packed.reads else []
    nearest: _LinksByReader = {}
    for read_ids, _ in reversed(groups):
        nearest |= resolve_reads(read_ids)
    masks: dict[ResolvedLink, int] = defaultdict(int)
    for read_ids, mask in groups:
        observed = resolve_reads(read_ids)
        reads = (packed.reads[read_id] for read_id in read_ids)
        data_sources = {read.node for read in reads if read.via is LinkMechanism.REMOTE_STATE}
        for link in chain(*observed.values(), _iterate_assumed_links(observed, nearest, data_sources)):
            masks[link] |= mask
        nearest |= observed
    return masks | dict.fromkeys(_iterate_declared_links(packed.declared, masks), make_prefix_mask(len(runs)))


def count_unresolved_reads(stack: StackIndex, node_masks: Mapping[str, int]) -> int:
    """Return how many unresolved reads the nodes in `node_masks` make, or may make, in the runs given for each."""
    any_node_mask = merge_masks(node_masks.values())
    reads = {
        (link.via, link.node, link.hint, link.ordinal)
        for link, mask in get_link_masks(stack).items()
        if link.is_unresolved and mask & (node_masks.get(link.node, 0) if link.node else any_node_mask)
    }
    return len(reads)


def _group_by_reads(runs: Sequence[RunRow]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield the read ids and the run mask of each series of consecutive runs that have the same reads."""
    end = 0
    for read_ids, series in groupby(runs, attrgetter("read_ids")):
        start, end = end, end + len(list(series))
        yield read_ids, make_prefix_mask(end) - make_prefix_mask(start)


def _iterate_assumed_links(
    observed: _LinksByReader, nearest: _LinksByReader, data_sources: set[str | None]
) -> Iterator[ResolvedLink]:
    """Yield the links that a run's files do not show. `data_sources` includes None if its log shows a state read."""
    has_logged_read = None in data_sources
    for (is_terragrunt, node), links in nearest.items():
        if (is_terragrunt, node) in observed or not (is_terragrunt or node):
            continue
        for link in links:
            is_state_read = link.via not in (LinkMechanism.LOOKUP, LinkMechanism.TERRAGRUNT)
            if not is_state_read or (node in data_sources and not has_logged_read):
                yield link._replace(is_certain=False, exclusive_uses=frozenset())
    if not has_logged_read:
        yield from (
            ResolvedLink(LinkMechanism.REMOTE_STATE, node) for node in data_sources if (False, node) not in nearest
        )


def _iterate_declared_links(
    declared: list[DeclaredLinkRow], resolved: Iterable[ResolvedLink]
) -> Iterator[ResolvedLink]:
    """Yield the `declared` links, except those of remote states, which are in `resolved` with their outputs' uses."""
    resolved_nodes = {link.node for link in resolved if link.via is LinkMechanism.DECLARED}
    for row in declared:
        if not row.producer_exists:
            yield ResolvedLink(LinkMechanism.DECLARED, row.node, hint=row.producer)
        elif row.target or row.node not in resolved_nodes:
            is_certain = row.node is not None
            yield ResolvedLink(
                LinkMechanism.DECLARED, row.node, row.producer, row.target, LinkEvidence.DECLARED, is_certain
            )
