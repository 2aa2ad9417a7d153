"""Finding nodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Self

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.graph.masks import get_highest_bit, get_lowest_bit
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.rows import EdgeKind
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, SortKey, paginate_keys
from rungraph_archive.queries.runs import RunResult, get_run_results
from rungraph_archive.selection.nodes import select_nodes
from rungraph_archive.selection.ranking import Rank, SearchPattern
from rungraph_archive.selection.runs import get_matching_mask, select_runs
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import (
    MODULE_END,
    format_address,
    get_provider_name,
    is_within,
    normalize_address,
    parse_address,
)
from rungraph_schema.enums import DeploymentStatus, Direction, NodeKind
from rungraph_schema.fields import DocumentedModel, documented_field
from rungraph_schema.keys import hash_cloud_id

MAX_NEAR_MATCHES = 10


class Node(DocumentedModel):
    """One node of one stack, summed over the matching runs."""

    stack: str = documented_field("The stack that it belongs to.")
    address: str = documented_field("Its address, without instance keys.")
    kind: NodeKind = documented_field("What kind of node it is.")
    type: str | None = documented_field("A resource's type, such as aws_vpc.")
    module: str | None = documented_field("The module that declares it. Null for the root module.")
    provider: str | None = documented_field(
        "The provider configuration that serves it in `lastSeen`, such as aws.west."
    )
    provider_version: str | None = documented_field("That provider's version in `lastSeen`, if the log shows it.")
    run_count: int = documented_field("How many matching runs contain it.")
    first_seen: RunResult = documented_field("The oldest of those runs.")
    last_seen: RunResult = documented_field("The newest of those runs.")
    current: bool | None = documented_field(descriptions.CURRENT)
    instances: int | None = documented_field(descriptions.INSTANCES)
    former_addresses: list[str] = documented_field(descriptions.FORMER_ADDRESSES)
    status: DeploymentStatus = documented_field(descriptions.STATUS)


class NodeConnection(Connection):
    """A page of nodes."""

    nodes: list[Node] = documented_field(
        "The nodes, by address and stack. For a part of an address, the best match first."
    )
    near_matches: list[Node] = documented_field(
        f"If nothing matches, up to {MAX_NEAR_MATCHES} nodes that would but for a typing mistake, the best first."
    )


class NodeMatch(NamedTuple):
    stack: StackIndex
    node: str
    run_mask: int


class SearchQuery(FilteredQuery[NodeConnection]):
    """Nodes by glob, type, module or provider."""

    pattern: str | None = documented_field(
        "A glob with * and ? or any part of an address, in any case, or a cloud id.", None
    )
    address: str | None = documented_field("Exactly this node, or the one with this cloud id.", None)
    type: str | None = documented_field("Resources of this type, such as aws_vpc.", None)
    module: str | None = documented_field("Nodes in this module, however deep.", None)
    provider: str | None = documented_field(
        "Resources served by this provider (aws) or configuration (aws.west).", None
    )
    kinds: list[NodeKind] | None = documented_field("Nodes of these kinds. All, by default.", None)
    current: bool | None = documented_field(
        "Only the nodes that are deployed now or may be, or only those that are not.", None
    )

    def execute(self, session: ReadSession) -> NodeConnection:
        pattern = SearchPattern(self.pattern or "")
        matches = self._find_matches(session, pattern.rank_match)
        if not matches and self.pattern and not self.address and hash_cloud_id(self.pattern.strip()):
            return replace(self, pattern=None, address=self.pattern.strip()).execute(session)
        near_matches = {} if matches or not self.pattern else self._find_matches(session, pattern.rank_fuzzy_match)
        keys, page_fields = paginate_keys(sorted(matches), self)
        page = [matches[key] for key in keys]
        nearest = [near_matches[key] for key in sorted(near_matches)[:MAX_NEAR_MATCHES]]
        load_deployments(session, {match.stack for match in page + nearest})
        return NodeConnection(
            nodes=[describe_node(session, *match) for match in page],
            near_matches=[describe_node(session, *match) for match in nearest],
            **page_fields,
        )

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        load_deployments(session, session.load_stacks(cls.get_stack_names(session, batch), with_graphs=True).values())

    def _find_matches(
        self, session: ReadSession, rank_address: Callable[[str], Rank | None]
    ) -> dict[SortKey, NodeMatch]:
        """Return, by sort key, each node that matches under its latest or a former address."""
        matches_arguments = self._compile_predicate()
        rank_node = cache(lambda node: rank_address(format_address(node)) if matches_arguments(node) else None)
        candidates: Mapping[StackIndex, Iterable[str]]
        if self.address:
            candidates = select_nodes(session, normalize_address(self.address), self.filter)
        else:
            candidates = {stack: stack.graph.nodes for stack in select_runs(session, self.filter, with_graphs=True)}
        if self.current is not None:
            load_deployments(session, candidates)
        matches = {}
        for stack, nodes in candidates.items():
            session.deadline.raise_if_passed()
            graph, matching_mask = stack.graph, get_matching_mask(session, stack, self.filter)
            attached = graph.find_attached_resources(_parse_provider(self.provider)) if self.provider else None
            for node in nodes:
                addresses = (node, *graph.renames.get_previous_addresses(node))
                if not (ranks := [rank for rank in map(rank_node, addresses) if rank is not None]):
                    continue
                mask = matching_mask & (graph.get_node_mask(node) if attached is None else attached.get(node, 0))
                if mask and self._matches_current(session, stack, node):
                    matches[*min(ranks), format_address(node), stack.name] = NodeMatch(stack, node, mask)
        return matches

    def _matches_current(self, session: ReadSession, stack: StackIndex, node: str) -> bool:
        return self.current is None or self.current is (
            get_deployment(session, stack).get_node_state(node).current is not False
        )

    def _compile_predicate(self) -> Callable[[str], bool]:
        module = self.module and normalize_address(f"module.{self.module.removeprefix('module.')}")
        address = normalize_address(self.address) if self.address and not hash_cloud_id(self.address.strip()) else None
        return lambda node: (
            not node.endswith(MODULE_END)
            and (self.kinds is None or parse_address(node).kind in self.kinds)
            and (not address or format_address(node) == address)
            and (not self.type or parse_address(node).type == self.type)
            and (not module or is_within(node, module))
        )


def _parse_provider(user_input: str) -> str:
    """Return `aws` or `aws.west` for a provider's type, source or address."""
    return get_provider_name(normalize_address(user_input)).rpartition("/")[2]


def describe_node(session: ReadSession, stack: StackIndex, node: str, run_mask: int) -> Node:
    parsed, last_index = parse_address(node), get_highest_bit(run_mask)
    deployment, run_results = get_deployment(session, stack), get_run_results(stack)
    providers = (
        get_provider_name(other)
        for other, edge_mask, label in stack.graph.iterate_edges(node, Direction.DEPENDENCIES)
        if label.kind is EdgeKind.ATTACHMENT and edge_mask >> last_index & 1
    )
    provider, state = next(providers, None), deployment.get_node_state(node)
    return Node(
        stack=stack.name,
        address=format_address(node),
        kind=parsed.kind,
        type=parsed.type,
        module=parsed.module or None,
        provider=provider,
        provider_version=provider and stack.runs[last_index].providers.get(provider.partition(".")[0]),
        run_count=run_mask.bit_count(),
        first_seen=run_results[get_lowest_bit(run_mask)],
        last_seen=run_results[last_index],
        current=state.current,
        instances=deployment.get_instance_count(node),
        former_addresses=stack.graph.renames.get_previous_addresses(node),
        status=state.status,
    )
