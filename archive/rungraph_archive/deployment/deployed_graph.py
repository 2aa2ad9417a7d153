"""A stack's deployed graph, as one more mask bit for each workspace above the bits of its runs.

An edge has a workspace's *deployed bit* if an authoritative run of its dependent contains it. One traversal therefore
gives both the history of a dependency and whether it is deployed.
"""

from collections.abc import Iterable
from functools import partial
from weakref import WeakKeyDictionary

from rungraph_archive.deployment.authority import WorkspaceRuns, select_workspace_runs
from rungraph_archive.deployment.workspace import (
    DEPLOYED,
    NO_INSTANCES,
    ONLY_PLANNED,
    POSSIBLY_PLANNED,
    REMOVED,
    STATE_PRECEDENCE,
    UNKNOWN,
    NodeState,
    WorkspaceDeployment,
)
from rungraph_archive.graph.adjacency import LazyDict, MaskedGraph
from rungraph_archive.graph.masks import get_highest_bit, iterate_bits, make_prefix_mask, merge_masks
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.index.stack_graph import StackGraph
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import expand_address, is_managed, is_remote_state
from rungraph_schema.enums import DeploymentStatus, Direction

type _Workspaces = list[tuple[int, WorkspaceDeployment]]
"""The mask of each workspace's deployed bit, with what is deployed there."""


class Deployment:
    """What is deployed in the workspaces of one stack."""

    def __init__(self, stack: StackIndex, selections: list[WorkspaceRuns]) -> None:
        self._graph, self.is_grouped = stack.graph, stack.row.grouped
        self._all_runs_mask, self._deploying_mask = stack.all_runs_mask, stack.deploying_mask
        self._has_graph_mask = stack.graph_mask
        self._workspaces: _Workspaces = [
            (1 << bit, WorkspaceDeployment(stack, selection))
            for bit, selection in enumerate(selections, len(stack.runs))
        ]
        self.deployed_bits = merge_masks(bit_mask for bit_mask, _ in self._workspaces)
        self.run_mask = merge_masks(workspace.run_mask for _, workspace in self._workspaces)
        """The runs that bear on what is deployed."""
        self.graph_mask = merge_masks(workspace.graph_mask for _, workspace in self._workspaces)
        """The runs whose graphs show what some deployed node depends on."""
        self.unordered_state_mask = merge_masks(1 << index for each in selections for index in each.unordered_states)
        self._has_destroy = any(
            stack.runs[each].is_destroy for each in iterate_bits(self.run_mask & stack.deploying_mask)
        )
        self._node_states = LazyDict(partial(_compute_node_states, self._workspaces))
        self.masked_graphs = {
            direction: MaskedGraph(
                LazyDict(partial(_compute_edges, stack.graph, self._workspaces, direction, {})),
                stack.graph.resource_flags,
                is_descending=direction is Direction.DEPENDENCIES,
            )
            for direction in Direction
        }
        """The stack's graph in each direction, with run bits and deployed bits on its edges."""

    def add_deployed_bits(self, node: str, run_mask: int) -> int:
        """Return `run_mask`, the runs that contain `node` or one of its dependencies, with its deployed bits added."""
        return _add_deployed_bits(self._workspaces, node, run_mask)

    def add_authoritative_runs(self, node: str, mask: int) -> int:
        """Return `mask` with the runs added that its deployed bits stand for at `node`."""
        for bit_mask, workspace in self._workspaces:
            if mask & bit_mask:
                mask |= workspace.get_authoritative_mask(node)
        return mask

    def get_state(self, address: str, mask: int) -> NodeState:
        """Return the state of a dependency, given the `mask` in which a traversal reached `address`."""
        state = None
        for bit_mask, node_state in self._node_states[address]:
            if mask & bit_mask:
                state = node_state if state is None else min(state, node_state, key=STATE_PRECEDENCE.index)
        if state is None:
            state = ONLY_PLANNED if self._is_only_planned(mask & self._all_runs_mask) else REMOVED
        return state if self.is_grouped else _to_ungrouped_state(state)

    def get_edge_state(self, dependent: str, run_mask: int) -> NodeState:
        """Return the state of a dependency of the node `dependent` that the runs in `run_mask` contain."""
        return self.get_state(dependent, self.add_deployed_bits(expand_address(dependent)[0], run_mask))

    def get_node_state(self, address: str) -> NodeState:
        return self.get_edge_state(address, self._graph.get_node_mask(expand_address(address)[0]))

    def get_link_state(self, node: str | None, run_mask: int) -> NodeState:
        """Return the state of a link that the runs in `run_mask` have, from `node` or else from the whole stack."""
        state = self.get_edge_state(node, run_mask) if node else DEPLOYED if run_mask & self.graph_mask else REMOVED
        # No graph shows whether a read that only console output has is still made.
        graphless_mask = run_mask & self.run_mask & ~self._has_graph_mask
        is_only_in_console = state.current is False and graphless_mask and node and is_remote_state(node)
        return UNKNOWN if is_only_in_console or not self._has_graph_mask or not self.is_grouped else state

    def get_bits_in_state(self, node: str, expected: NodeState) -> int:
        """Return the deployed bits of the workspaces in which `node` has the `expected` state."""
        return merge_masks(bit_mask for bit_mask, state in self._node_states[node] if state == expected)

    def get_instance_count(self, node: str) -> int | None:
        """Return how many instances `node` has in all workspaces together, if that is known for each."""
        total = None
        for _, workspace in self._workspaces if self.is_grouped else ():
            if node in workspace.instance_counts:
                total = (total or 0) + workspace.instance_counts[node]
            elif len(self._workspaces) > 1 and workspace.contains_node(node):
                return None
        return total

    @property
    def is_destroyed(self) -> bool:
        """Whether destroys have left no managed resource."""
        resources = filter(is_managed, self._graph.nodes)
        return self._has_destroy and all(self.get_node_state(node).current is False for node in resources)

    def _is_only_planned(self, run_mask: int) -> bool:
        """Return whether only plans are in `run_mask`. One from before the first apply shows what was deployed then."""
        if run_mask & self._deploying_mask or not run_mask:
            return False
        return bool(self._deploying_mask & make_prefix_mask(get_highest_bit(run_mask)))


def get_planned_state(deployment: Deployment | None, instance_count: int | None) -> NodeState:
    """Return the state of a dependency that a plan has and `deployment` lacks. `instance_count` is the plan's."""
    state = NO_INSTANCES if instance_count == 0 else ONLY_PLANNED
    if deployment is not None and deployment.is_grouped:
        return state
    return _to_ungrouped_state(state) if state is NO_INSTANCES else UNKNOWN


def _to_ungrouped_state(state: NodeState) -> NodeState:
    """Clear `current`, since an ungrouped stack has the runs of one file and cannot show what is deployed now."""
    if state.status is DeploymentStatus.PLANNED:
        return POSSIBLY_PLANNED
    return NodeState(None, state.status) if state is NO_INSTANCES else UNKNOWN


def _add_deployed_bits(workspaces: _Workspaces, node: str, mask: int) -> int:
    for bit_mask, workspace in workspaces:
        if mask & workspace.get_authoritative_mask(node):
            mask |= bit_mask
    return mask


def _compute_node_states(workspaces: _Workspaces, address: str) -> list[tuple[int, NodeState]]:
    node = expand_address(address)[0]
    return [(bit_mask, workspace.get_node_state(node)) for bit_mask, workspace in workspaces]


def _compute_edges(
    graph: StackGraph, workspaces: _Workspaces, direction: Direction, interned: dict[int, int], node_id: int
) -> list[tuple[int, int]]:
    """Return the adjacency list of one node. Equal masks share one object through `interned`."""
    node, edges = graph.nodes[node_id], []
    for other, run_mask, _ in graph.iterate_edges(node, direction):
        mask = _add_deployed_bits(workspaces, other if direction is Direction.DEPENDENTS else node, run_mask)
        edges.append((graph.node_ids[other], interned.setdefault(mask, mask)))
    return edges


_deployments: WeakKeyDictionary[StackIndex, Deployment] = WeakKeyDictionary()


def load_deployments(session: ReadSession, stacks: Iterable[StackIndex]) -> None:
    """Compute the deployments of `stacks`, which must have their graphs, with one call to the store."""
    selections = {
        stack: [select_workspace_runs(stack.runs, mask) for mask in stack.workspace_masks]
        for stack in stacks
        if stack not in _deployments
    }
    if selections:
        session.load_details({stack: _get_selected_mask(selections[stack]) for stack in selections})
    for stack in selections:
        _deployments[stack] = Deployment(stack, selections[stack])


def get_deployment(session: ReadSession, stack: StackIndex) -> Deployment:
    try:
        return _deployments[stack]
    except KeyError:
        load_deployments(session, [stack])
        return _deployments[stack]


def _get_selected_mask(selections: list[WorkspaceRuns]) -> int:
    return merge_masks(1 << index for each in selections for index in (*each.ordered, *each.unordered_states))
