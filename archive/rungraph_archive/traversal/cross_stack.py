"""The graph searches, run over any number of stacks and connected by transitions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.graph.adjacency import MaskedGraph, NodeMasks
from rungraph_archive.graph.depths import LayeredSearch
from rungraph_archive.graph.reachability import compute_reach, extend_reach
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.transitions import Frontier, Transition, TransitionFinder
from rungraph_schema.enums import Direction

type Starts = Mapping[StackIndex, Mapping[str, int]]
"""For each stack, the mask in which a traversal starts at each node."""


class TraversalRequest(NamedTuple):
    session: ReadSession
    starts: Starts
    direction: Direction
    follows_links: bool = True
    only_certain: bool = False
    start_depths: Mapping[tuple[StackIndex, str], int] = frozendict()
    """The starts that are not at depth 0."""

    def get_masked_graph(self, stack: StackIndex) -> MaskedGraph:
        return get_deployment(self.session, stack).masked_graphs[self.direction]

    def create_transition_finder(self) -> TransitionFinder | None:
        """Return None if no link can be reached, so that each stack can be searched on its own."""
        linked_names = self.session.catalog.linked_names
        if self.follows_links and linked_names and any(stack.name in linked_names for stack in self.starts):
            return TransitionFinder(self.session, self.direction, only_certain=self.only_certain)
        return None


class CrossStackReach:
    """The mask in which each node is reached, without depths or paths."""

    def __init__(self, request: TraversalRequest) -> None:
        load_deployments(request.session, request.starts)
        self.masks: dict[StackIndex, NodeMasks] = {}
        """By node id, for every stack whose runs were consulted."""
        for stack, starts in request.starts.items():
            request.session.deadline.raise_if_passed()
            self.masks[stack] = compute_reach(request.get_masked_graph(stack), stack.graph.to_node_masks(starts))
        self.has_uncertain_transition = False
        self.entered_stacks: set[StackIndex] = set()
        """The stacks that a transition leads into."""
        if finder := request.create_transition_finder():
            self._follow_transitions(request, finder)

    def _follow_transitions(self, request: TraversalRequest, finder: TransitionFinder) -> None:
        terminals = []
        frontiers = [Frontier(stack, self.masks[stack], starts) for stack, starts in request.starts.items()]
        while frontiers:
            request.session.deadline.raise_if_passed()
            arrivals: dict[StackIndex, NodeMasks] = defaultdict(dict)
            for transition in finder.iterate_transitions(frontiers):
                stack, node_id = transition.stack, transition.stack.graph.node_ids[transition.node]
                self.entered_stacks.add(stack)
                self.has_uncertain_transition |= not transition.is_certain
                reach = self.masks.setdefault(stack, {})
                if transition.is_terminal:
                    terminals.append((reach, node_id, transition.mask))
                elif new_bits := transition.mask & ~reach.get(node_id, 0):
                    arrivals[stack][node_id] = arrivals[stack].get(node_id, 0) | new_bits
            for stack, pending in arrivals.items():
                extend_reach(request.get_masked_graph(stack), self.masks[stack], pending)
            frontiers = [Frontier(stack, self.masks[stack], {}) for stack in arrivals]
        for reach, node_id, mask in terminals:
            reach[node_id] = reach.get(node_id, 0) | mask
        for stack in finder.visited_stacks:
            self.masks.setdefault(stack, {})


class PathSegment(NamedTuple):
    """The part of a path that lies in one stack, in the order from the reached node towards a start."""

    stack: StackIndex
    bit: int
    nodes: list[str]
    transition: Transition | None
    """The transition that led to the last node. None if that is a start."""


class CrossStackBfs:
    """Depths and shortest paths. Linked stacks advance in lockstep, and only as far as a caller requests."""

    def __init__(self, request: TraversalRequest) -> None:
        self._request, self._finder = request, request.create_transition_finder()
        self._searches: dict[StackIndex, LayeredSearch] = {}
        self._starts_by_depth: dict[int, dict[StackIndex, dict[str, int]]] = {}
        self._transitions: dict[tuple[StackIndex, str], list[tuple[int, Transition]]] = defaultdict(list)
        """The depth and the transition of each arrival at a node."""
        self._terminals: dict[int, dict[StackIndex, NodeMasks]] = {}
        """The nodes that terminal transitions reach, by depth."""
        self._finished_depth_count = 0
        """How many depths have had their transitions followed."""
        for stack, starts in request.starts.items():
            if not request.start_depths:
                self._add_starts(stack, starts, 0)
                continue
            for address, mask in starts.items():
                self._add_starts(stack, {address: mask}, request.start_depths.get((stack, address), 0))

    def _add_starts(self, stack: StackIndex, starts: Mapping[str, int], depth: int) -> None:
        self._get_search(stack).add_sources(stack.graph.to_node_masks(starts), depth)
        if self._finder:
            self._starts_by_depth.setdefault(depth, {}).setdefault(stack, {}).update(starts)

    def _get_search(self, stack: StackIndex) -> LayeredSearch:
        if stack not in self._searches:
            self._searches[stack] = LayeredSearch(self._request.get_masked_graph(stack))
        return self._searches[stack]

    def has_level(self, depth: int) -> bool:
        """Return False if no node is at `depth` or deeper. All smaller depths must have been requested."""
        self._follow_transitions_below(depth)
        has_pending = bool(self._starts_by_depth) or any(each >= depth for each in self._terminals)
        return has_pending or any(search.has_level(depth) for search in self._searches.values())

    def get_level(self, stack: StackIndex, depth: int, *, only_resources: bool = False) -> NodeMasks:
        """Return the nodes of `stack` at `depth`. With `only_resources`, other nodes may be missing.

        A node that a terminal transition reaches can be in a deeper level too, for the same bit.
        """
        self._follow_transitions_below(depth)
        search = self._searches.get(stack)
        level: NodeMasks = {}
        if search is not None and search.has_level(depth):
            level = search.open_level(depth) if only_resources else search.expand_level(depth)
        if self._terminals and (terminals := self._terminals.get(depth, {}).get(stack)):
            return level | {node_id: mask | level.get(node_id, 0) for node_id, mask in terminals.items()}
        return level

    def _follow_transitions_below(self, depth: int) -> None:
        while self._finder and self._finished_depth_count < depth:
            self._request.session.deadline.raise_if_passed()
            origin_depth = self._finished_depth_count
            starts = self._starts_by_depth.pop(origin_depth, {})
            frontiers = []
            for stack, search in self._searches.items():
                level = search.expand_level(origin_depth) if search.has_level(origin_depth) else {}
                if level or stack in starts:
                    frontiers.append(Frontier(stack, level, starts.get(stack, {})))
            for transition in self._finder.iterate_transitions(frontiers):
                self._add_transition(transition, origin_depth + transition.depth_increment)
            self._finished_depth_count += 1

    def _add_transition(self, transition: Transition, depth: int) -> None:
        stack, node_id = transition.stack, transition.stack.graph.node_ids[transition.node]
        self._transitions[stack, transition.node].append((depth, transition))
        if transition.is_terminal:
            terminals = self._terminals.setdefault(depth, {}).setdefault(stack, {})
            terminals[node_id] = terminals.get(node_id, 0) | transition.mask
        else:
            self._get_search(stack).add_arrival(node_id, transition.mask, depth)

    def iterate_transitions(self, max_depth: int | None) -> Iterator[Transition]:
        """Yield every transition that arrives at `max_depth` or less."""
        depth = 0
        while self._finder and (max_depth is None or depth <= max_depth) and self.has_level(depth):
            depth += 1
        for arrivals in self._transitions.values():
            yield from (transition for depth, transition in arrivals if max_depth is None or depth <= max_depth)

    def find_depth(self, stack: StackIndex, node: str, bit: int) -> int | None:
        """Return the least depth of `node` for `bit`, and search as far as that takes."""
        node_id, depth = stack.graph.node_ids[node], 0
        # Without transitions the other stacks' searches do not advance, and would always have a next level.
        has_level = self.has_level if self._finder else self._searches[stack].has_level
        while has_level(depth):
            if self.get_level(stack, depth).get(node_id, 0) >> bit & 1:
                return depth
            depth += 1
        return None

    def trace_path(self, stack: StackIndex, node: str, bit: int) -> list[PathSegment]:
        """Return a shortest path from `node`, which a level must have had for `bit`, back to a start."""
        segments: list[PathSegment] = []
        transition = self._find_terminal_transition(stack, node, bit) if self._terminals else None
        while True:
            nodes, graph = [node], stack.graph
            if transition is None:
                node_ids, is_at_start = self._searches[stack].trace_path(graph.node_ids[node], bit)
                nodes = list(map(graph.nodes.__getitem__, node_ids))
                if is_at_start:
                    return [*segments, PathSegment(stack, bit, nodes, None)]
                _, transition = self._select_transition(stack, nodes[-1], bit, is_terminal=False)[0]
            segments.append(PathSegment(stack, bit, nodes, transition))
            assert self._finder is not None
            stack, node, bit = transition.origin_stack, transition.origin, self._finder.find_origin_bit(transition, bit)
            if transition.is_from_start:
                return [*segments, PathSegment(stack, bit, [node], None)]
            transition = None

    def _find_terminal_transition(self, stack: StackIndex, node: str, bit: int) -> Transition | None:
        """Return the terminal transition to `node`, unless the stack's search reached it at no greater depth."""
        for depth, transition in self._select_transition(stack, node, bit, is_terminal=True):
            search = self._searches.get(stack)
            search_depth = search.find_depth(stack.graph.node_ids[node], bit) if search else None
            if search_depth is None or depth < search_depth:
                return transition
        return None

    def _select_transition(
        self, stack: StackIndex, node: str, bit: int, *, is_terminal: bool
    ) -> list[tuple[int, Transition]]:
        """Return the best arrival at `node` for `bit`, if there is one: the nearest, and then a certain one."""
        candidates = [
            (depth, transition)
            for depth, transition in self._transitions.get((stack, node), ())
            if transition.mask >> bit & 1 and transition.is_terminal is is_terminal
        ]
        candidates.sort(key=lambda each: (each[0], not each[1].is_certain, each[1].origin_stack.name, each[1].origin))
        return candidates[:1]
