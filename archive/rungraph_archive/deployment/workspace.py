"""What is deployed in one workspace. It is decided for each resource, by what runs did to it.

A resource depends on what it depended on in any of its *authoritative* runs. For most resources those are the newest
apply that showed the whole stack, and the later ones that failed, may be targeted, or show only a part of the graph.
"""

from typing import NamedTuple

from rungraph_archive.deployment.authority import WorkspaceRuns, is_authoritative
from rungraph_archive.graph.masks import FULL_MASK, get_lowest_bit, keep_highest_bit, make_prefix_mask, merge_masks
from rungraph_archive.index.stack import IndexedRun, StackIndex
from rungraph_schema.addresses import is_managed, is_module, is_resource
from rungraph_schema.enums import Action, DeploymentStatus


class NodeState(NamedTuple):
    current: bool | None
    status: DeploymentStatus


DEPLOYED = NodeState(True, DeploymentStatus.DEPLOYED)
UNKNOWN = NodeState(None, DeploymentStatus.UNKNOWN)
POSSIBLY_PLANNED = NodeState(None, DeploymentStatus.PLANNED)
"""A plan would create it, and no apply shows whether that has happened."""
ONLY_PLANNED = NodeState(False, DeploymentStatus.PLANNED)
NO_INSTANCES = NodeState(False, DeploymentStatus.NO_INSTANCES)
REMOVED = NodeState(False, DeploymentStatus.REMOVED)

STATE_PRECEDENCE = (DEPLOYED, UNKNOWN, POSSIBLY_PLANNED, NO_INSTANCES, ONLY_PLANNED, REMOVED)
"""Where a node has several states, as in several workspaces, the first of these counts."""


class WorkspaceDeployment:
    def __init__(self, stack: StackIndex, runs: WorkspaceRuns) -> None:
        """The details of `runs` must be loaded."""
        self._graph, self._workspace_mask = stack.graph, runs.workspace_mask
        self._has_authoritative_run = bool(runs.ordered) and is_authoritative(stack.runs[runs.ordered[0]])
        self._default_mask = 0
        """The authoritative runs of every resource that is not in `_resource_masks`."""
        self._resource_masks: dict[str, int] = {}
        self._configuration_mask = 0
        """The runs that show which values, modules and providers exist, since no run deploys those one by one."""
        self.instance_counts: dict[str, int] = {}
        self._empty_resources: set[str] = set()
        """The resources whose count of 0 comes from their configuration, and not from a deletion."""
        self._unconfirmed: dict[str, NodeState] = {}
        """The resources that are only planned, or that no apply has walked."""
        for run_index in runs.ordered:
            self._apply_run(IndexedRun(stack, run_index))
        for run_index in runs.unordered_states:
            self._add_state(IndexedRun(stack, run_index))
        self._keep_orphan_dependencies(stack)
        self.graph_mask = self._configuration_mask | merge_masks(self._resource_masks.values())
        """The runs whose graphs show what some deployed node depends on."""
        self.run_mask = self.graph_mask | merge_masks(1 << run_index for run_index in runs.ordered)
        """Every run that bears on what is deployed."""

    def get_authoritative_mask(self, node: str) -> int:
        """Return the runs whose graphs show what `node` depends on."""
        return self._resource_masks.get(node, self._default_mask) if is_resource(node) else self.graph_mask

    def contains_node(self, node: str) -> bool:
        """Return whether the deployed graph contains `node`, with or without instances."""
        mask = self.get_authoritative_mask(node) if is_resource(node) else self._configuration_mask
        return bool(self._graph.get_node_mask(node) & mask)

    def get_node_state(self, node: str) -> NodeState:
        if not self.contains_node(node):
            return REMOVED
        if self.instance_counts.get(node) == 0:
            return NO_INSTANCES if node in self._empty_resources else REMOVED
        return self._unconfirmed.get(node, DEPLOYED)

    def _apply_run(self, run: IndexedRun) -> None:
        row, details = run.row, run.details
        if is_authoritative(row):
            self._default_mask = self._configuration_mask = 0 if row.is_destroy else run.mask
        elif row.shape and not (row.is_destroy and self._has_authoritative_run and not row.has_state):
            self._configuration_mask |= run.mask
            if details.walked is None or not row.is_deploying or row.has_state:
                self._add_graph(run)
            if details.walked is not None and row.is_deploying:
                self._apply_targeted_graph(run, [self._get_node(run, address) for address in details.walked])
        if row.is_deploying:
            self._apply_changes(run)
        if row.has_state:
            self._reset_instance_counts(run)
        self._apply_instance_counts(run)
        if is_authoritative(row):
            for orphan in self._graph.find_orphans():
                if self._graph.get_orphan_mask(orphan) & run.mask:
                    self._set_instance_count(run, orphan, 0)

    def _get_node(self, run: IndexedRun, stored_address: str) -> str:
        return self._graph.renames.get_latest_address(stored_address, run.run_index)

    def _get_nodes(self, run: IndexedRun, stored_address: str) -> list[str]:
        """Return each resource that `stored_address` may be. There are several only in an undated state."""
        return [node for node, mask in self._graph.renames.get_latest_addresses(stored_address) if mask & run.mask]

    def _add_graph(self, run: IndexedRun) -> None:
        """Make `run` authoritative for every resource, besides the runs that already are."""
        self._default_mask |= run.mask
        self._resource_masks = {node: mask | run.mask for node, mask in self._resource_masks.items()}
        if run.row.is_deploying:
            for node in [node for node in self._unconfirmed if self._graph.get_node_mask(node) & run.mask]:
                del self._unconfirmed[node]

    def _apply_targeted_graph(self, run: IndexedRun, walked: list[str]) -> None:
        row, graph = run.row, self._graph
        can_end_dependencies = row.is_successful and row.is_complete and not row.is_destroy
        for node in walked:
            if can_end_dependencies and not graph.get_orphan_mask(node) & run.mask:
                self._resource_masks[node] = run.mask
            else:
                self._resource_masks[node] = self.get_authoritative_mask(node) | run.mask
            self._unconfirmed.pop(node, None)
        if self._has_authoritative_run:
            return
        # A resource that the run did not walk may have been deployed by a run that is not archived.
        for node in filter(is_resource, graph.nodes):
            if graph.get_node_mask(node) & run.mask and not self.contains_node(node):
                self._resource_masks[node] = self.get_authoritative_mask(node) | run.mask
                self._unconfirmed[node] = UNKNOWN

    def _apply_changes(self, run: IndexedRun) -> None:
        for event in run.details.events:
            if event.is_attempted_change and event.action is not Action.DELETE:
                node = self._get_node(run, event.address)
                self._unconfirmed.pop(node, None)
                if not self._graph.get_node_mask(node) & run.mask:  # The nearest graph substitutes for the run's.
                    nearest = self._find_configuring_run(run.stack, node, make_prefix_mask(run.run_index))
                    self._resource_masks[node] = self.get_authoritative_mask(node) | nearest

    def _reset_instance_counts(self, run: IndexedRun) -> None:
        """Set the count of every managed resource so far to 0, since the state of `run` lists all that exist."""
        graph, earlier_mask = self._graph, make_prefix_mask(run.run_index + 1)
        self.instance_counts = {}
        self._unconfirmed.clear()
        for node in graph.nodes:
            if is_managed(node) and graph.get_node_mask(node) & earlier_mask:
                self._set_instance_count(run, node, 0)

    def _apply_instance_counts(self, run: IndexedRun) -> None:
        details = run.details
        for address, count in details.instance_counts.items():
            if count == 0 and is_module(address):
                nodes = list(filter(is_resource, run.stack.select_nodes(address)))
            else:
                nodes = self._get_nodes(run, address)
            for node in nodes:
                self._unconfirmed.pop(node, None)
                self._set_instance_count(run, node, count)
        for address, (deleted_count, was_meant_for_all) in details.deleted_counts.items():
            node = self._get_node(run, address)
            if known_count := self.instance_counts.get(node):
                # With fewer known than deleted, the count was out of date, and says nothing of what is left.
                remaining = known_count - deleted_count if known_count >= deleted_count else None
                self._set_instance_count(run, node, 0 if was_meant_for_all else remaining)
            else:
                self._set_instance_count(run, node, 0 if was_meant_for_all else None)
        for address in details.planned_resources:
            self._set_instance_count(run, node := self._get_node(run, address), None)
            self._unconfirmed[node] = POSSIBLY_PLANNED

    def _set_instance_count(self, run: IndexedRun, node: str, count: int | None) -> None:
        if count is None:
            self.instance_counts.pop(node, None)
        else:
            self.instance_counts[node] = count
        if count != 0:
            self._empty_resources.discard(node)
        elif run.row.command != "state" or run.row.plan_file_ids:  # A state alone does not show the configuration.
            is_configured = self._graph.get_node_mask(node) & ~self._graph.get_orphan_mask(node) & run.mask
            if is_configured and not run.row.is_destroy:
                self._empty_resources.add(node)
            else:
                self._empty_resources.discard(node)

    def _add_state(self, run: IndexedRun) -> None:
        """Add what the state of `run` has without removing anything, since its order among the runs is unknown."""
        self._configuration_mask |= run.mask
        self._add_graph(run)
        for address, count in run.details.instance_counts.items():
            if not count:
                continue
            for node in self._get_nodes(run, address):
                self._set_instance_count(run, node, max(count, self.instance_counts.get(node, 0)))

    def _keep_orphan_dependencies(self, stack: StackIndex) -> None:
        """Give each orphan, which has no references in its own run, those of the last run that configured it."""
        for orphan in self._graph.find_orphans():
            authoritative_mask, orphan_mask = self.get_authoritative_mask(orphan), self._graph.get_orphan_mask(orphan)
            configured_mask = self._graph.get_node_mask(orphan) & ~orphan_mask
            if authoritative_mask & orphan_mask and not authoritative_mask & configured_mask:
                self._resource_masks[orphan] = authoritative_mask | self._find_configuring_run(stack, orphan, FULL_MASK)

    def _find_configuring_run(self, stack: StackIndex, node: str, preferred_mask: int) -> int:
        """Return the mask of the one run that best shows what `node` depends on, or 0 if no graph has it.

        Within `preferred_mask` that is the newest, with priority for complete graphs. If it has none, it is the oldest.
        """
        configured = self._workspace_mask & self._graph.get_node_mask(node) & ~self._graph.get_orphan_mask(node)
        if not (candidates := configured & preferred_mask):
            return 1 << get_lowest_bit(configured) if configured else 0
        candidates = candidates & stack.complete_mask or candidates
        if preferred_mask == FULL_MASK:
            candidates = candidates & stack.deploying_mask or candidates
        return keep_highest_bit(candidates)
