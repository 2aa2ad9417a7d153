"""The links between stacks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Self

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.graph.masks import get_highest_bit, get_lowest_bit, merge_masks
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.links.masks import get_link_masks
from rungraph_archive.links.resolver import LinkEvidence, ResolvedLink
from rungraph_archive.queries.base import FilteredQuery, PaginatedQuery
from rungraph_archive.queries.pagination import Connection, SortKey, paginate
from rungraph_archive.queries.runs import RunResult, get_run_results
from rungraph_archive.queries.stacks import Stack, describe_stack
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.runs import get_matching_mask
from rungraph_archive.session import ReadSession
from rungraph_schema.enums import Direction, LinkMechanism
from rungraph_schema.fields import DocumentedModel, documented_field
from rungraph_schema.graph import build_adjacency, find_reachable


class StackLink(DocumentedModel):
    """One stack's read of another, summed over the matching runs."""

    consumer: str = documented_field("The stack that reads.")
    node: str | None = documented_field(
        "Its data source. Null if no file says which part of the stack uses what is read."
    )
    producer: str | None = documented_field("The stack that is read. Null if the link is unresolved.")
    target: str | None = documented_field("The producer's resource or output, for a lookup or a declared link.")
    outputs: list[str] = documented_field("The producer's outputs that are known to be used. Others may be too.")
    via: LinkMechanism = documented_field("How it is read.")
    evidence: LinkEvidence | None = documented_field("What matches the read to its producer.")
    certain: bool = documented_field("Whether this very node is known to read this very producer.")
    location: str | None = documented_field(
        "Where the state is stored, or the Terragrunt unit's path, as the consumer's files show it."
    )
    current: bool | None = documented_field("Whether the deployed consumer has it. Null in an ungrouped stack.")
    run_count: int = documented_field("How many matching runs of the consumer have it.")
    first_seen: RunResult = documented_field("The oldest of those runs.")
    last_seen: RunResult = documented_field("The newest of those runs.")
    advice: str | None = documented_field("For an unresolved link, how to resolve it.")


class StackLinkConnection(Connection):
    """A page of links between stacks."""

    nodes: list[StackLink] = documented_field("The links, by consumer and producer.")
    apply_order: list[str] = documented_field(
        "The filter's stacks and all that are downstream now, or else all linked ones, each after those it reads."
    )
    cycles: list[list[str]] = documented_field(
        "The groups among those that read each other, for which no order is right."
    )
    unresolved_count: int = documented_field("How many of the links have no known producer.")


class LinksQuery(FilteredQuery[StackLinkConnection]):
    """Which stacks read which, on what evidence and since when, and the order in which to apply them."""

    direction: Direction | None = documented_field(
        "Follow links from the filter's stacks only this way. Both, by default.", None
    )
    current: bool | None = documented_field("Only the links that are, or are not, deployed now.", None)
    unresolved: bool | None = documented_field("Only the links that lack, or have, a known producer.", None)

    def execute(self, session: ReadSession) -> StackLinkConnection:
        catalog, names = session.catalog, self.filter.stacks if self.filter else None
        downstream = upstream = {*catalog.producers, *catalog.unresolved_counts}
        if names is not None:
            downstream = catalog.find_linked(session.resolve_stack_names(names), Direction.DEPENDENTS)
            upstream = catalog.find_linked(names, Direction.DEPENDENCIES)
        stacks = session.load_stacks(downstream | upstream, with_graphs=True).values()
        load_deployments(session, stacks)
        all_links = [link for stack in stacks for link in _iterate_links(session, stack, self.filter)]
        links = [link for link in all_links if self._matches_link(link, upstream, downstream)]
        nodes, page_fields = paginate(links, _get_sort_key, self)
        groups = _group_in_apply_order([link for link in all_links if link.current is not False], names)
        return StackLinkConnection(
            nodes=nodes,
            apply_order=[name for group in groups for name in group],
            cycles=[group for group in groups if len(group) > 1],
            unresolved_count=sum(link.producer is None for link in links),
            **page_fields,
        )

    def _matches_link(self, link: StackLink, upstream: set[str], downstream: set[str]) -> bool:
        is_in_scope = (
            not (self.filter and self.filter.stacks is not None)
            or (self.direction is not Direction.DEPENDENTS and link.consumer in upstream)
            or (self.direction is not Direction.DEPENDENCIES and link.producer in downstream)
        )
        is_current, is_unresolved = link.current is not False, link.producer is None
        return is_in_scope and self.current in (None, is_current) and self.unresolved in (None, is_unresolved)

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        names = session.resolve_stack_names(cls.get_stack_names(session, batch))
        linked = {name for direction in Direction for name in session.catalog.find_linked(names, direction)}
        load_deployments(session, session.load_stacks(linked, with_graphs=True).values())


def _iterate_links(session: ReadSession, consumer: StackIndex, run_filter: RunFilter | None) -> Iterator[StackLink]:
    deployment, run_results = get_deployment(session, consumer), get_run_results(consumer)
    for row_key, masks in _group_links(session, consumer).items():
        all_runs_mask = merge_masks(masks.values())
        if not (mask := all_runs_mask & get_matching_mask(session, consumer, run_filter)):
            continue
        link = max(masks, key=lambda each: (bool(masks[each] & deployment.graph_mask), each.is_certain, masks[each]))
        yield StackLink(
            consumer=consumer.name,
            node=link.node,
            producer=link.producer,
            target=row_key.target,
            outputs=sorted({output.removeprefix("output.") for _, output in link.output_uses | link.exclusive_uses}),
            via=link.via,
            evidence=link.evidence,
            certain=link.is_certain,
            location=link.hint,
            current=deployment.get_link_state(link.node, all_runs_mask).current,
            run_count=mask.bit_count(),
            first_seen=run_results[get_lowest_bit(mask)],
            last_seen=run_results[get_highest_bit(mask)],
            advice=None if link.producer else _get_advice(link),
        )


def _group_links(session: ReadSession, consumer: StackIndex) -> dict[ResolvedLink, dict[ResolvedLink, int]]:
    """Group the links that differ only in their evidence, or in the address that the target had then, into one row."""
    groups: dict[ResolvedLink, dict[ResolvedLink, int]] = defaultdict(dict)
    for link, mask in get_link_masks(consumer).items():
        if link.node:
            mask &= consumer.graph.get_address_mask(link.node) | ~consumer.graph_mask
        if mask and link.is_unresolved:
            groups[link][link] = mask
        elif mask and link.producer:
            target = link.target
            if target:
                target = next(iter(session.load_stack(link.producer, with_graph=True).select_nodes(target)), target)
            groups[ResolvedLink(link.via, link.node, link.producer, target)][link] = mask
    return groups


def _get_sort_key(link: StackLink) -> SortKey:
    location = "" if link.producer else link.location or ""
    return link.consumer, link.producer or "", link.node or "", link.target or "", link.via, location


def _get_advice(link: ResolvedLink) -> str:
    if link.via is LinkMechanism.DECLARED:
        return "ingest the producer again, or remove the link with rungraph link --remove"
    command = "rungraph link CONSUMER PRODUCER" + (" --node ADDRESS" if link.via is LinkMechanism.REMOTE_STATE else "")
    if link.hint:
        return f"ingest the state or a log of the stack that is read, or declare it: {command}"
    return f"ingest this stack's state or plan JSON, which shows what is read, or declare it: {command}"


def _group_in_apply_order(links: list[StackLink], changed: list[str] | None) -> list[list[str]]:
    """Return the stacks downstream of `changed`, or all linked ones, each after those it reads. A cycle is one group.

    A stack has more stacks upstream than any that it reads, unless they read each other.
    """
    edges = {(link.consumer, link.producer) for link in links if link.producer}
    producers, consumers = build_adjacency(edges), build_adjacency(edges, reverse=True)
    groups = defaultdict(list)
    for name in sorted({*producers, *consumers} if changed is None else find_reachable(changed, consumers)):
        groups[frozenset(find_reachable([name], producers))].append(name)
    return [group for _, group in sorted(groups.items(), key=lambda each: (len(each[0]), each[1]))]


class LinkedStackConnection(Connection):
    """A page of the stacks on one side of a stack."""

    nodes: list[Stack] = documented_field("The stacks, by name.")
    unresolved_links: int = documented_field("Reads whose producer is unknown, and which could add to this list.")


class LinkedStacksQuery(PaginatedQuery[LinkedStackConnection]):
    name: str = documented_field("The stack's name.")
    direction: Direction = documented_field("Which side of it.")
    transitive: bool = documented_field("Also the stacks that are linked to it only through others.", False)
    former: bool = documented_field("Also follow links that are no longer deployed.", False)

    def execute(self, session: ReadSession) -> LinkedStackConnection:
        catalog, stacks = session.catalog, self._load_stacks(session, [self])
        adjacency = {
            name: self._find_neighbors(session, stacks, name) for name in (stacks if self.transitive else [self.name])
        }
        linked = find_reachable([self.name], adjacency)
        page, page_fields = paginate(linked - {self.name}, lambda name: (name,), self)
        if self.direction is Direction.DEPENDENTS:
            unresolved_count = catalog.count_unresolved_reads([self.name])
        else:
            unresolved_count = sum(
                catalog.unresolved_counts.get(name, 0) for name in (linked if self.transitive else [self.name])
            )
        nodes = [describe_stack(stacks[name], stacks[name].all_runs_mask) for name in page]
        return LinkedStackConnection(nodes=nodes, unresolved_links=unresolved_count, **page_fields)

    def _find_neighbors(self, session: ReadSession, stacks: dict[str, StackIndex], name: str) -> Collection[str]:
        neighbors = session.catalog.get_neighbors(self.direction).get(name, ())
        if self.former:
            return neighbors
        if self.direction is Direction.DEPENDENCIES:
            return [producer for producer in neighbors if producer in _get_current_producers(session, stacks[name])]
        return [consumer for consumer in neighbors if name in _get_current_producers(session, stacks[consumer])]

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        cls._load_stacks(session, batch)

    @classmethod
    def _load_stacks(cls, session: ReadSession, batch: Sequence[Self]) -> dict[str, StackIndex]:
        catalog, names = session.catalog, set[str]()
        for query in batch:
            neighbors = catalog.get_neighbors(query.direction).get(query.name, ())
            names |= (
                catalog.find_linked([query.name], query.direction) if query.transitive else {query.name, *neighbors}
            )
        stacks = session.load_stacks(names, with_graphs=True)
        load_deployments(session, stacks.values())
        return stacks


def _get_current_producers(session: ReadSession, consumer: StackIndex) -> set[str | None]:
    return session.memoize(
        ("producers", consumer.name),
        lambda: {link.producer for link in _iterate_links(session, consumer, None) if link.current is not False},
    )
