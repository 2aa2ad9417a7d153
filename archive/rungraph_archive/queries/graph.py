"""Nodes and edges to draw: one run's graph, or the slice around an address over many runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rungraph_archive.contents import load_run
from rungraph_archive.deployment.deployed_graph import get_deployment
from rungraph_archive.graph.adjacency import LazyDict, MaskedGraph
from rungraph_archive.graph.masks import FULL_MASK
from rungraph_archive.graph.reachability import compute_reach
from rungraph_archive.index.coverage import Coverage, compute_coverage
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.shape_graph import ShapeGraph
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, paginate_keys
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.runs import select_one_run
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.from_addresses import compute_traversal_coverage, traverse_from_addresses
from rungraph_archive.traversal.result import TraversalResult
from rungraph_schema.addresses import format_address, is_module, is_resource, normalize_address
from rungraph_schema.enums import COVERAGES_WITH_GRAPH, Direction
from rungraph_schema.errors import LimitExceeded
from rungraph_schema.fields import DocumentedModel, documented_field, public_name

MAX_EDGE_COUNT = 200_000


class EdgeKey(NamedTuple):
    """The ends of an edge, in the order that edges are sorted by. An isolated node has "" as its dependency."""

    stack: str
    dependent: str
    dependency: str
    dependency_stack: str


class EdgeSummary(NamedTuple):
    run_count: int
    current: bool | None
    is_certain: bool = True


type EdgeSummaries = dict[EdgeKey, EdgeSummary]


@public_name("Link")
class GraphEdge(DocumentedModel):
    """An edge to draw. Without values, it stands for a path that passes through no other resource."""

    stack: str = documented_field("The stack of the dependent node.")
    dependent: str = documented_field("The dependent node.")
    dependency: str | None = documented_field("The node that it depends on. Null for a node that no edge touches.")
    run_count: int = documented_field("How many matching runs contain it.")
    current: bool | None = documented_field(
        "Whether it is deployed now. Null in an ungrouped stack, or for a whole run."
    )
    dependency_stack: str = documented_field("The stack of the node that it depends on.")
    certain: bool = documented_field("False for an edge that is only assumed.")


@public_name("LinkConnection")
class GraphEdgeConnection(Connection):
    """A page of edges."""

    nodes: list[GraphEdge] = documented_field("The edges, by stack and dependent.")
    coverage: Coverage = documented_field("The runs behind the result.")


class GraphQuery(FilteredQuery[GraphEdgeConnection]):
    """The edges around an address in all matching runs or, with no address, the whole graph of one run."""

    address: str | None = documented_field("Draw only what depends on this and what it depends on.", None)
    run: str | None = documented_field("With no address: the run's id. By default, the newest that matches.", None)
    direction: Direction | None = documented_field("Draw only one side of the address.", None)
    max_depth: int | None = documented_field(descriptions.MAX_DEPTH, None, ge=1)
    values: bool = documented_field("Draw variables, locals, outputs, modules and providers too.", False)
    within_stack: bool = documented_field(descriptions.WITHIN_STACK, False)

    def execute(self, session: ReadSession) -> GraphEdgeConnection:
        def collect_edges() -> tuple[EdgeSummaries, list[EdgeKey], Coverage]:
            edges, coverage = self._collect_slice(session, self.address) if self.address else self._collect_run(session)
            return edges, sorted(edges), coverage

        edges, keys, coverage = session.memoize(repr(replace(self, first=0, after=None)), collect_edges)
        page, page_fields = paginate_keys(keys, self)
        nodes = [
            GraphEdge(
                stack=key.stack,
                dependent=key.dependent,
                dependency=key.dependency or None,
                dependency_stack=key.dependency_stack,
                run_count=edges[key].run_count,
                current=edges[key].current,
                certain=edges[key].is_certain,
            )
            for key in page
        ]
        return GraphEdgeConnection(nodes=nodes, coverage=coverage, **page_fields)

    def _collect_run(self, session: ReadSession) -> tuple[EdgeSummaries, Coverage]:
        run = select_one_run(session, self.run, self.filter, "run with a graph", graphs=COVERAGES_WITH_GRAPH)
        graph = ShapeGraph(load_run(session, run).shape)
        drawn = {node for node in graph.nodes if self.values or is_resource(node)}
        edges = set(
            _contract_edges(graph.get_masked_graph(Direction.DEPENDENCIES), graph.nodes, drawn, drawn.__contains__)
        )
        edges |= {(node, "") for node in set(map(format_address, drawn)).difference(*edges)}
        summaries = {EdgeKey(run.stack.name, *edge, run.stack.name): EdgeSummary(1, None) for edge in edges}
        return summaries, compute_coverage({run.stack: run.mask})

    def _collect_slice(self, session: ReadSession, address: str) -> tuple[EdgeSummaries, Coverage]:
        edges: EdgeSummaries = {}
        run_filter = self.filter if self.run is None else RunFilter(ids=[session.get_run(self.run).row.id])
        for direction in [self.direction] if self.direction else Direction:
            result = traverse_from_addresses(
                session, [address], direction, run_filter, self.max_depth, follows_links=not self.within_stack
            )
            transition_edges = _collect_transition_edges(result)
            link_ends = _get_endpoints(transition_edges)
            for stack in result.stacks.values():
                session.deadline.raise_if_passed()
                edges |= self._collect_stack_edges(result, stack, normalize_address(address), link_ends)
                _check_edge_count(len(edges))
            edges = transition_edges | edges
        return edges | self._collect_isolated_starts(result, _get_endpoints(edges)), compute_traversal_coverage(
            result, run_filter
        )

    def _collect_isolated_starts(self, result: TraversalResult, endpoints: set[tuple[str, str]]) -> EdgeSummaries:
        edges = {}
        for stack, starts in result.request.starts.items():
            for start, mask in starts.items():
                address, matching_mask = format_address(start), mask & result.row_masks[stack]
                if (
                    matching_mask
                    and (stack.name, address) not in endpoints
                    and self._is_drawn(stack, starts, (), start)
                ):
                    current = get_deployment(result.request.session, stack).get_node_state(start).current
                    edges[EdgeKey(stack.name, address, "", stack.name)] = EdgeSummary(
                        matching_mask.bit_count(), current
                    )
        return edges

    def _is_drawn(
        self, stack: StackIndex, starts: Collection[str], link_ends: Collection[tuple[str, str]], node: str
    ) -> bool:
        is_only_start = len(starts) == 1 and node in starts
        return self.values or is_resource(node) or is_only_start or (stack.name, node) in link_ends

    def _collect_stack_edges(
        self, result: TraversalResult, stack: StackIndex, center: str, link_ends: set[tuple[str, str]]
    ) -> EdgeSummaries:
        """Return the edges of `stack` that lie on a path from `center` in some one matching run."""
        request, nodes, matching_mask = result.request, stack.graph.nodes, result.row_masks[stack]
        starts, graph = request.starts.get(stack, {}), request.get_masked_graph(stack)
        is_drawn = partial(self._is_drawn, stack, starts, link_ends)
        reached = {nodes[node_id]: mask for node_id, mask in result.node_masks[stack].items()} | dict(starts)
        drawn = {node for node, mask in reached.items() if mask & matching_mask and is_drawn(node)}
        address_masks: dict[str, int] = defaultdict(int, {center: matching_mask} if starts else {})
        for node in drawn:
            address_masks[format_address(node)] |= reached[node] & matching_mask

        masks = _contract_edges(graph, nodes, drawn, is_drawn)
        if not self.values and is_module(center):
            # A module's values are not drawn, so a resource that is adjacent only to them is adjacent to the module.
            adjacent = stack.graph.find_nearest_resources(graph, starts)
            for (source, target), mask in masks.items():
                if source in starts and target in adjacent:
                    adjacent[target] &= ~mask
            masks |= {(center, node): mask for node, mask in adjacent.items() if mask and node not in starts}

        edges, deployment = {}, get_deployment(request.session, stack)
        for (source, target), mask in masks.items():
            if run_count := (mask & address_masks[source] & address_masks[target]).bit_count():
                dependent, dependency = (
                    (target, source) if request.direction is Direction.DEPENDENTS else (source, target)
                )
                current = deployment.get_state(dependent, mask).current
                edges[EdgeKey(stack.name, dependent, dependency, stack.name)] = EdgeSummary(run_count, current)
        return edges


def _get_endpoints(edges: EdgeSummaries) -> set[tuple[str, str]]:
    return {end for key in edges for end in ((key.stack, key.dependent), (key.dependency_stack, key.dependency))}


def _collect_transition_edges(result: TraversalResult) -> EdgeSummaries:
    """Return an edge for each link, from the data source that reads. It is certain if any path through it is."""
    masks: dict[EdgeKey, int] = defaultdict(int)
    certain_keys = set()
    for transition in result.bfs.iterate_transitions(result.max_depth):
        ends = [
            (transition.stack, transition.node, transition.mask),
            (transition.origin_stack, transition.origin, transition.origin_mask),
        ]
        if result.request.direction is Direction.DEPENDENCIES:
            ends.reverse()
        (stack, dependent, mask), (dependency_stack, dependency, _) = ends
        dependent = (transition.edge and transition.edge.data_source) or dependent
        key = EdgeKey(stack.name, format_address(dependent), format_address(dependency), dependency_stack.name)
        masks[key] |= mask
        if transition.is_certain:
            certain_keys.add(key)
    edges = {}
    for key, mask in masks.items():
        stack = result.stacks[key.stack]
        if run_count := (mask & result.row_masks[stack]).bit_count():
            current = get_deployment(result.request.session, stack).get_edge_state(key.dependent, mask).current
            edges[key] = EdgeSummary(run_count, current, key in certain_keys)
    return edges


def _contract_edges(
    graph: MaskedGraph, nodes: list[str], drawn: set[str], is_stop: Callable[[str], bool]
) -> dict[tuple[str, str], int]:
    """Return the mask of the paths from each of `drawn` to the next ones, through nodes that fail `is_stop`."""
    adjacency: LazyDict[int, Sequence[tuple[int, int]]] = LazyDict(
        lambda node_id: () if is_stop(nodes[node_id]) else graph.adjacency[node_id]
    )
    passable = graph._replace(adjacency=adjacency)
    masks: dict[tuple[str, str], int] = defaultdict(int)
    for source_id, source in enumerate(nodes):
        if source not in drawn:
            continue
        adjacency[source_id] = graph.adjacency[source_id]
        for target_id, mask in compute_reach(passable, {source_id: FULL_MASK}).items():
            edge = format_address(source), format_address(nodes[target_id])
            if nodes[target_id] in drawn and (target_id == source_id or edge[0] != edge[1]):
                masks[edge] |= mask
        del adjacency[source_id]
        _check_edge_count(len(masks))
    return masks


def _check_edge_count(edge_count: int) -> None:
    if edge_count > MAX_EDGE_COUNT:
        raise LimitExceeded(
            f"the graph exceeds the limit of {MAX_EDGE_COUNT} edges; give a stack or a depth, or draw values"
        )
