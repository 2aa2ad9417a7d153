"""What a traversal reaches, as the rows of a result."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import count
from operator import attrgetter

from rungraph_archive.deployment.deployed_graph import Deployment, get_deployment
from rungraph_archive.deployment.workspace import DEPLOYED, POSSIBLY_PLANNED, UNKNOWN, NodeState
from rungraph_archive.graph.adjacency import LazyDict, NodeMasks
from rungraph_archive.graph.masks import get_highest_bit
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.traversal.cross_stack import CrossStackBfs, CrossStackReach, PathSegment, TraversalRequest
from rungraph_schema.addresses import expand_address, parse_address
from rungraph_schema.enums import RESOURCE_KINDS, Direction, NodeKind

type RowKey = tuple[int, str, str]
"""A depth, a stack's name and an address, which is the order of rows."""


class StackRows:
    """The rows of one stack. They are assigned to depths one level at a time."""

    def __init__(self, stack: StackIndex, masks: dict[str, int], bfs: CrossStackBfs, *, only_resources: bool) -> None:
        self.stack, self.masks = stack, masks
        self._bfs, self._only_resources = bfs, only_resources
        self._levels: list[list[str]] = []
        self._assigned: set[str] = set()

    def has_rows_from(self, depth: int) -> bool:
        return depth < len(self._levels) or len(self._assigned) < len(self.masks)

    def get_addresses(self, depth: int) -> list[str]:
        """Return the rows that have `depth` in the newest of their runs, sorted."""
        while len(self._levels) <= depth:
            level = self._bfs.get_level(self.stack, len(self._levels), only_resources=self._only_resources)
            nodes, masks = self.stack.graph.formatted_nodes, self.masks
            addresses = {
                address
                for node_id, level_mask in level.items()
                if (address := nodes[node_id]) in masks and level_mask >> masks[address].bit_length() - 1 & 1
            }
            addresses -= self._assigned
            self._assigned |= addresses
            self._levels.append(sorted(addresses))
        return self._levels[depth]


class TraversalResult:
    """Its methods take addresses as results show them, where a module call is one node."""

    def __init__(
        self, request: TraversalRequest, get_row_mask: Callable[[StackIndex], int], max_depth: int | None = None
    ) -> None:
        """`get_row_mask` returns the bits that count for a stack's rows. The search itself covers all bits."""
        self.request, self.max_depth = request, max_depth
        self._reach = CrossStackReach(request)
        self.stacks = {stack.name: stack for stack in sorted(self._reach.masks, key=attrgetter("name"))}
        """Every stack whose runs were consulted."""
        self.row_masks = {stack: get_row_mask(stack) for stack in self.stacks.values()}
        self.excluded: dict[StackIndex, set[str]] = {}
        """The addresses that are not listed even if they are reached."""
        self._has_one_mask = max_depth is None and request.direction is Direction.DEPENDENTS
        self._rows: dict[frozenset[NodeKind], list[StackRows]] = {}

    @cached_property
    def bfs(self) -> CrossStackBfs:
        return CrossStackBfs(self.request)

    @cached_property
    def node_masks(self) -> dict[StackIndex, NodeMasks]:
        """The mask in which each node is reached within `max_depth`."""
        if self.max_depth is None:
            return self._reach.masks
        node_masks: dict[StackIndex, NodeMasks] = {stack: {} for stack in self.stacks.values()}
        for depth in range(self.max_depth + 1):
            if not self.bfs.has_level(depth):
                break
            for stack, masks in node_masks.items():
                for node_id, mask in self.bfs.get_level(stack, depth).items():
                    masks[node_id] = masks.get(node_id, 0) | mask
        return node_masks

    def is_entered(self, stack: StackIndex) -> bool:
        """Return whether a path leads into `stack` by a link or an assumed edge."""
        return stack in self._reach.entered_stacks

    def get_mask(self, stack: StackIndex, address: str) -> int:
        """Return the bits of the stack's row mask in which `address` is reached within `max_depth`."""
        return _get_address_mask(self.node_masks, stack, address) & self.row_masks[stack]

    def count_rows(self, kinds: Collection[NodeKind] | None) -> int:
        return sum([len(rows.masks) for rows in self._get_rows(kinds)])

    def iterate_rows(self, kinds: Collection[NodeKind] | None, min_depth: int = 0) -> Iterator[RowKey]:
        """Yield the keys of the rows of `kinds`, resources by default, in order. Depths are computed on demand."""
        remaining = self._get_rows(kinds)
        for depth in count(min_depth):
            self.request.session.deadline.raise_if_passed()
            if not (remaining := [rows for rows in remaining if rows.has_rows_from(depth)]):
                return
            if depth == min_depth and depth > sum(len(stack.graph.nodes) + 1 for stack in self.stacks.values()) * 2:
                return  # No path is this long, so the cursor was not made here.
            for rows in remaining:
                name = rows.stack.name
                for address in rows.get_addresses(depth):
                    yield depth, name, address

    def _get_rows(self, kinds: Collection[NodeKind] | None) -> list[StackRows]:
        kind_set = frozenset(RESOURCE_KINDS if kinds is None else kinds)
        if kind_set not in self._rows:
            only_resources = kind_set.issubset(RESOURCE_KINDS)
            self._rows[kind_set] = [
                StackRows(stack, masks, self.bfs, only_resources=only_resources)
                for stack in self.stacks.values()
                if (masks := self._compute_row_masks(stack, kind_set))
            ]
        return self._rows[kind_set]

    def _compute_row_masks(self, stack: StackIndex, kinds: frozenset[NodeKind]) -> dict[str, int]:
        nodes, flags, row_mask = stack.graph.formatted_nodes, stack.graph.resource_flags, self.row_masks[stack]
        reached = self.node_masks[stack].items()
        if kinds == _RESOURCE_KIND_SET:
            masks = {nodes[node_id]: kept for node_id, mask in reached if flags[node_id] and (kept := mask & row_mask)}
        else:
            masks = {}
            for node_id, mask in reached:
                if mask & row_mask and parse_address(address := nodes[node_id]).kind in kinds:
                    masks[address] = masks.get(address, 0) | mask & row_mask
        for address in self.excluded.get(stack, ()):
            masks.pop(address, None)
        return masks

    def get_state(self, stack: StackIndex, address: str) -> NodeState:
        """Return whether the dependency of the row is deployed. Neither the filter nor `max_depth` affects that."""
        return self._get_state(stack, address, only_certain=False)

    def get_mask_and_state(self, stack: StackIndex, address: str, deployment: Deployment) -> tuple[int, NodeState]:
        """Return `get_mask` and `get_state`, with one lookup where they need the same mask."""
        if self._has_one_mask and (node_id := stack.graph.node_ids.get(address)) is not None:
            mask = self._reach.masks[stack][node_id]
            return mask & self.row_masks[stack], deployment.get_state(address, mask)
        return self.get_mask(stack, address), self.get_state(stack, address)

    def _get_state(self, stack: StackIndex, address: str, *, only_certain: bool) -> NodeState:
        deployment = get_deployment(self.request.session, stack)
        reach = self._certain_reach if only_certain else self._reach
        mask = _get_address_mask(reach.masks, stack, address)
        if self.request.direction is Direction.DEPENDENTS:
            return deployment.get_state(address, mask)
        # The starts are the dependents here, so the row is deployed only as far as one that reaches it is.
        for start_state in (DEPLOYED, UNKNOWN, POSSIBLY_PLANNED):
            if deployed_mask := _get_address_mask(self._deployed_reaches[start_state, only_certain], stack, address):
                if deployed_mask & stack.all_runs_mask:  # A deployed consumer read the node in that run.
                    state = deployment.get_node_state(address)
                else:
                    state = deployment.get_state(address, mask | deployed_mask)
                return start_state if state.current else state
        return deployment.get_state(address, mask)

    def is_certain(self, stack: StackIndex, address: str, state: NodeState) -> bool:
        """Return whether a path of certain links leads to the row. If `state` is current, a deployed one must."""
        if not self._reach.has_uncertain_transition or not self.is_entered(stack):
            return True
        if not _get_address_mask(self._certain_reach.masks, stack, address) & self.row_masks[stack]:
            return False
        return not state.current or bool(self._get_state(stack, address, only_certain=True).current)

    def trace_row_path(self, stack: StackIndex, address: str, run_mask: int) -> list[PathSegment]:
        """Return a shortest path back from a row that `iterate_rows` has yielded, in the newest run of `run_mask`."""
        if address in stack.graph.node_ids:
            return self.bfs.trace_path(stack, address, run_mask.bit_length() - 1)
        return _trace_path(self.bfs, stack, address, get_highest_bit(run_mask))

    def trace_certain_path(self, stack: StackIndex, address: str, bit: int) -> list[PathSegment]:
        """Return a path back from `address` for `bit`: a shortest certain one or, if there is none, a shortest one."""
        if (
            self._reach.has_uncertain_transition
            and _get_address_mask(self._certain_reach.masks, stack, address) >> bit & 1
        ):
            return _trace_path(self._certain_bfs, stack, address, bit)
        return _trace_path(self.bfs, stack, address, bit)

    @cached_property
    def _certain_reach(self) -> CrossStackReach:
        return CrossStackReach(self.request._replace(only_certain=True))

    @cached_property
    def _certain_bfs(self) -> CrossStackBfs:
        return CrossStackBfs(self.request._replace(only_certain=True))

    @cached_property
    def _deployed_reaches(self) -> LazyDict[tuple[NodeState, bool], dict[StackIndex, NodeMasks]]:
        """What the starts in each state reach from their deployed bits alone, with or without uncertain links."""
        request = self.request
        return LazyDict(lambda key: _compute_deployed_reach(request._replace(only_certain=key[1]), key[0]))


_RESOURCE_KIND_SET = frozenset(RESOURCE_KINDS)


def _compute_deployed_reach(request: TraversalRequest, state: NodeState) -> dict[StackIndex, NodeMasks]:
    starts = {}
    for stack, nodes in request.starts.items():
        deployment = get_deployment(request.session, stack)
        if masks := {node: bits for node in nodes if (bits := deployment.get_bits_in_state(node, state))}:
            starts[stack] = masks
    return CrossStackReach(request._replace(starts=starts)).masks


def _get_address_mask(node_masks: dict[StackIndex, NodeMasks], stack: StackIndex, address: str) -> int:
    if not (masks := node_masks.get(stack)):
        return 0
    node_ids = stack.graph.node_ids
    if address in node_ids:
        return masks.get(node_ids[address], 0)
    mask = 0
    for node in _filter_nodes(stack, expand_address(address)):
        mask |= masks.get(node_ids[node], 0)
    return mask


def _filter_nodes(stack: StackIndex, addresses: Iterable[str]) -> list[str]:
    return [address for address in addresses if address in stack.graph.node_ids]


def _trace_path(bfs: CrossStackBfs, stack: StackIndex, address: str, bit: int) -> list[PathSegment]:
    depths = [(bfs.find_depth(stack, node, bit), node) for node in _filter_nodes(stack, expand_address(address))]
    _, nearest = min((depth, node) for depth, node in depths if depth is not None)
    return bfs.trace_path(stack, nearest, bit)
