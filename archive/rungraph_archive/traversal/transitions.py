"""The steps of a traversal that follow no edge of a stack's own graph: links, and the gaps of partial graphs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.deployment.history import RunJoin, get_stack_join
from rungraph_archive.graph.adjacency import LazyDict
from rungraph_archive.graph.masks import get_highest_bit, merge_masks
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.links.edges import CrossStackEdge, get_cross_stack_edges
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import is_managed, is_resource, is_root_output
from rungraph_schema.enums import Direction


class Frontier(NamedTuple):
    """Nodes of one stack from which a traversal continues."""

    stack: StackIndex
    masks: Mapping[int, int]
    """By node id."""
    start_masks: Mapping[str, int]
    """The traversal's own starts, by address. A plan can start at an output that the stack's graph lacks."""


class Transition(NamedTuple):
    stack: StackIndex
    node: str
    mask: int
    origin_stack: StackIndex
    origin: str
    origin_mask: int
    is_from_start: bool
    edge: CrossStackEdge | None = None
    """None where a partial graph does not show what an output depends on."""
    join: RunJoin | None = None
    is_certain: bool = False
    is_terminal: bool = False
    """Whether the traversal lists `node` without following its edges."""

    @property
    def depth_increment(self) -> int:
        """The data source on the way counts too. The minimum of 1 keeps the stacks' searches in lockstep."""
        return max(1, is_resource(self.node) + bool(self.edge and self.edge.data_source))


class TransitionFinder:
    def __init__(self, session: ReadSession, direction: Direction, *, only_certain: bool) -> None:
        self._session, self._direction, self._only_certain = session, direction, only_certain
        self._catalog = session.catalog
        self._neighbors = self._catalog.get_neighbors(direction)
        self._exit_nodes = LazyDict(self._find_exit_nodes)
        self.visited_stacks: set[StackIndex] = set()
        """The stacks whose runs were consulted, whether or not one of their nodes was reached."""

    def iterate_transitions(self, frontiers: list[Frontier]) -> Iterator[Transition]:
        """Yield the transitions from `frontiers`. The stacks that they lead to are loaded together."""
        exits = [(frontier.stack, exit) for frontier in frontiers for exit in self._iterate_exits(frontier)]
        origins = {stack for stack, _ in exits}
        names = {name for stack in origins for name in self._neighbors[stack.name]}
        neighbors = self._session.load_stacks(names, with_graphs=True)
        load_deployments(self._session, [*neighbors.values(), *origins])
        is_downstream = self._direction is Direction.DEPENDENTS
        iterate = self._iterate_to_consumer if is_downstream else self._iterate_to_producer
        for stack, (origin, mask, is_from_start) in exits:
            for name in self._neighbors[stack.name]:
                for transition in iterate(stack, origin, mask, is_from_start, neighbors[name]):
                    if transition.mask and (transition.is_certain or not self._only_certain):
                        yield transition
        iterate_assumed = self._iterate_to_untraced_outputs if is_downstream else self._iterate_from_untraced_outputs
        for frontier in () if self._only_certain else frontiers:
            if frontier.stack.name in self._catalog.consumers and frontier.stack.untraced_output_masks:
                yield from iterate_assumed(frontier)

    def find_origin_bit(self, transition: Transition, bit: int) -> int:
        """Return the newest bit of the origin from which `transition` leads to `bit`."""
        if transition.join is None:
            return bit
        if self._direction is Direction.DEPENDENTS:
            mask = get_deployment(self._session, transition.stack).add_authoritative_runs(transition.node, 1 << bit)
            joined = transition.join.to_producer(mask)
        else:
            joined = transition.join.to_consumer(1 << bit)
        return get_highest_bit(transition.origin_mask & joined or transition.origin_mask)

    def _iterate_exits(self, frontier: Frontier) -> Iterator[tuple[str, int, bool]]:
        """Yield the address and mask of each node at which a link may begin, and whether it is a start."""
        if frontier.stack.name not in self._neighbors:
            return
        exit_nodes, node_ids = self._exit_nodes[frontier.stack], frontier.stack.graph.node_ids
        for address, mask in frontier.start_masks.items():
            if address in exit_nodes or (self._direction is Direction.DEPENDENTS and is_root_output(address)):
                yield address, mask, True
        for address in exit_nodes:
            if mask := frontier.masks.get(node_ids.get(address, -1), 0):
                yield address, mask, False

    def _find_exit_nodes(self, stack: StackIndex) -> dict[str, None]:
        """Return the nodes at which a link may begin, as an ordered set."""
        if self._direction is Direction.DEPENDENCIES:
            return dict.fromkeys(sorted(edge.node for edges in get_cross_stack_edges(stack).values() for edge in edges))
        rows = (self._catalog.stacks[name] for name in self._neighbors[stack.name])
        targets = {target for row in rows for target in row.producers[stack.name]}
        moved_targets = (node for target in targets for node in stack.select_nodes(target))
        return dict.fromkeys(sorted({*stack.graph.root_outputs, *targets, *moved_targets}))

    def _index_edges_by_target(
        self, producer: StackIndex, consumer: StackIndex
    ) -> dict[str | None, list[CrossStackEdge]]:
        by_target: dict[str | None, list[CrossStackEdge]] = {}
        for edge in get_cross_stack_edges(consumer).get(producer.name, ()):
            for target in {edge.target, *(producer.select_nodes(edge.target) if edge.target else ())}:
                by_target.setdefault(target, []).append(edge)
        return by_target

    def _iterate_to_consumer(
        self, producer: StackIndex, origin: str, origin_mask: int, is_from_start: bool, consumer: StackIndex
    ) -> Iterator[Transition]:
        by_target = self._session.memoize((producer, consumer), lambda: self._index_edges_by_target(producer, consumer))
        edges = by_target.get(origin, []) + (by_target.get(None, []) if is_root_output(origin) else [])
        if edges or not by_target:  # With no edge at all, its runs show no graph, which the result must say.
            self.visited_stacks.add(consumer)
        if not edges:
            return
        deployment, stack_join = (
            get_deployment(self._session, consumer),
            get_stack_join(self._session, producer, consumer),
        )
        for join in stack_join:
            if not (joined_mask := join.to_consumer(origin_mask)):
                continue
            for edge in edges:
                mask = joined_mask & deployment.add_deployed_bits(edge.node, edge.run_mask)
                yield Transition(
                    consumer,
                    edge.node,
                    deployment.add_deployed_bits(edge.node, mask),
                    producer,
                    origin,
                    origin_mask,
                    is_from_start,
                    edge,
                    join,
                    is_certain=edge.is_certain and join is stack_join.known,
                    is_terminal=edge.is_terminal,
                )

    def _iterate_to_producer(
        self, consumer: StackIndex, origin: str, origin_mask: int, is_from_start: bool, producer: StackIndex
    ) -> Iterator[Transition]:
        deployment = get_deployment(self._session, consumer)
        for edge in get_cross_stack_edges(consumer).get(producer.name, ()):
            if edge.node != origin or (edge.is_terminal and not is_from_start):
                continue
            edge_mask = deployment.add_deployed_bits(origin, edge.run_mask)
            if not (exit_mask := deployment.add_authoritative_runs(origin, origin_mask & edge_mask) & edge_mask):
                continue
            self.visited_stacks.add(producer)
            stack_join = get_stack_join(self._session, producer, consumer)
            targets = producer.select_nodes(edge.target) if edge.target else producer.graph.root_outputs
            for join in stack_join:
                joined_mask = join.to_producer(exit_mask)
                is_certain = edge.is_certain and join is stack_join.known
                for target in targets if joined_mask else ():
                    mask = joined_mask & self._get_node_mask(producer, target)
                    yield Transition(
                        producer,
                        target,
                        mask,
                        consumer,
                        origin,
                        origin_mask & edge_mask,
                        is_from_start,
                        edge,
                        join,
                        is_certain,
                    )

    def _iterate_to_untraced_outputs(self, frontier: Frontier) -> Iterator[Transition]:
        """Yield a transition to each untraced output from one reached resource for each bit."""
        stack, untraced_masks = frontier.stack, self._get_untraced_masks(frontier.stack)
        remaining = merge_masks(untraced_masks.values())
        for origin, origin_mask, is_from_start in _iterate_nodes(frontier):
            if is_resource(origin) and (origin_mask := origin_mask & remaining):
                remaining &= ~origin_mask
                for output, untraced_mask in untraced_masks.items():
                    if mask := origin_mask & untraced_mask & ~frontier.masks.get(stack.graph.node_ids[output], 0):
                        yield Transition(stack, output, mask, stack, origin, origin_mask, is_from_start)
            if not remaining:
                return

    def _iterate_from_untraced_outputs(self, frontier: Frontier) -> Iterator[Transition]:
        """Yield a transition to every managed resource from one reached untraced output for each bit."""
        stack, untraced_masks, seen_mask = frontier.stack, self._get_untraced_masks(frontier.stack), 0
        for origin, origin_mask, is_from_start in _iterate_nodes(frontier):
            if origin_mask := origin_mask & untraced_masks.get(origin, 0) & ~seen_mask:
                seen_mask |= origin_mask
                for resource in filter(is_managed, stack.graph.nodes):
                    if mask := origin_mask & self._get_node_mask(stack, resource):
                        yield Transition(stack, resource, mask, stack, origin, origin_mask, is_from_start)

    def _get_untraced_masks(self, stack: StackIndex) -> dict[str, int]:
        deployment = get_deployment(self._session, stack)
        return {
            output: deployment.add_deployed_bits(output, mask)
            for output, mask in stack.untraced_output_masks.items()
            if output in stack.graph.node_ids
        }

    def _get_node_mask(self, stack: StackIndex, node: str) -> int:
        return get_deployment(self._session, stack).add_deployed_bits(node, stack.graph.get_node_mask(node))


def _iterate_nodes(frontier: Frontier) -> Iterator[tuple[str, int, bool]]:
    for address, mask in frontier.start_masks.items():
        yield address, mask, True
    for node_id, mask in frontier.masks.items():
        yield frontier.stack.graph.nodes[node_id], mask, False
