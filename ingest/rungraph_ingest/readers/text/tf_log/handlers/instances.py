"""Determines which resources a run walked, and how many instances each has after the run's changes."""

from collections import Counter

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import check_instance_count
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.phases import APPLY_WALKS, PLAN_WALKS, PhaseTracker
from rungraph_ingest.readers.vertices import TerraformVertex, VertexRole, parse_vertex, unquote_go_string
from rungraph_schema.addresses import is_managed, is_resource, parse_address, strip_instance_keys
from rungraph_schema.enums import NodeKind
from rungraph_schema.graph import build_adjacency, find_reachable
from rungraph_schema.shape import Shape

_COUNTED_KINDS = (NodeKind.RESOURCE, NodeKind.DATA)


class InstanceCounter:
    """The instances that a run's plan expanded or listed, and the resources that targeting removed."""

    def __init__(self, phases: PhaseTracker) -> None:
        self._phases = phases
        self._filtered_while_building: set[str] = set()
        self._filtered: set[str] = set()
        """Resources that targeting removed from the last walked graph."""
        self._partly_filtered: set[str] = set()
        """Resources from which targeting removed some instances."""
        self._planned: set[str] = set()
        self._decided: set[str] = set()
        """The instances for which the plan has an action, including a no-op."""
        self._saw_expansion = self._is_damaged = False
        self._in_saved_plan: dict[str, bool] = {}
        """Maps each instance that a saved plan lists to whether it exists afterwards."""
        self._change_list_markers: set[str] = set()
        """The markers that were logged around an apply's list of changes."""
        self._has_unlisted_change = False
        self._expanded_in_apply: set[str] = set()

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.BUILD: self._handle_build,
            messages.WALK: self._handle_walk,
            messages.TARGETED: self._handle_targeted,
            messages.REFERENCES: self._handle_references,
            messages.RECORDED: self._handle_recorded_change,
            messages.TO_APPLY: self._handle_change_to_apply,
            messages.CHANGE_LIST: lambda _, match: self._change_list_markers.add(match["mark"] or "announced"),
            messages.VISITED: self._handle_visited,
        }

    @property
    def is_collecting(self) -> bool:
        """The plan walk is in progress, in which each resource builds an instance graph and lists its references."""
        return self._phases.walk == "Plan" and not self._phases.is_building

    def _handle_build(self, *_: object) -> None:
        self._filtered_while_building = set()

    def _handle_walk(self, *_: object) -> None:
        phases = self._phases
        if phases.walk in PLAN_WALKS or (phases.walk in APPLY_WALKS and not phases.has_planned):
            self._filtered, self._partly_filtered = self._filtered_while_building, set()

    def _handle_targeted(self, _: LogLine, match: MessageMatch) -> None:
        if vertex := _parse_resource_vertex(match["name"]):
            is_in_walk = self._phases.walk in PLAN_WALKS and not self._phases.is_building
            filtered = self._partly_filtered if is_in_walk else self._filtered_while_building
            filtered.add(vertex.node)
            check_instance_count(len(filtered))

    def _handle_references(self, _: LogLine, match: MessageMatch) -> None:
        if not self.is_collecting or not match["name"]:
            return
        vertex = parse_vertex(unquote_go_string(match["name"]))
        self._saw_expansion = True
        self._is_damaged |= vertex is None
        if vertex and vertex.role is VertexRole.CONFIGURED:
            self._planned.add(vertex.instance)
            check_instance_count(len(self._planned))

    def _handle_recorded_change(self, _: LogLine, match: MessageMatch) -> None:
        if self._phases.walk == "Plan" and not match["deposed"] and (vertex := parse_vertex(match["address"])):
            self._decided.add(vertex.instance)
            check_instance_count(len(self._decided))
            if match["action"] not in ("Delete", "Forget"):
                self._planned.add(vertex.instance)

    def has_gaps(self, shape: Shape) -> bool:
        """Return whether a managed instance lacks its action or its node in `shape`.

        A finished TRACE plan logs both.
        """
        if not set(map(strip_instance_keys, self._decided & self._planned)).issubset(shape.nodes):
            return True
        undecided = map(parse_address, self._planned - self._decided)
        return any(
            address.kind is NodeKind.RESOURCE and address.node not in self._partly_filtered for address in undecided
        )

    @property
    def has_complete_saved_plan(self) -> bool:
        """The saved plan's change list is complete. An empty list is announced, but neither started nor completed."""
        is_empty = self._change_list_markers == {"announced"} and not self._in_saved_plan
        return (is_empty or self._change_list_markers >= {"starting", "complete"}) and not self._has_unlisted_change

    def _handle_change_to_apply(self, line: LogLine, match: MessageMatch) -> None:
        self._handle_recorded_change(line, match)
        if not self._phases.has_planned and not match["deposed"] and (vertex := parse_vertex(match["address"])):
            self._in_saved_plan[vertex.instance] = match["action"] not in ("Delete", "Forget")
            check_instance_count(len(self._in_saved_plan))

    def _handle_visited(self, _: LogLine, match: MessageMatch) -> None:
        name = match["name"]
        if name.endswith(' (expand)"') and self._phases.is_applying and (vertex := _parse_resource_vertex(name)):
            self._expanded_in_apply.add(vertex.node)
            check_instance_count(len(self._expanded_in_apply))
        elif name.endswith(' (forget)"') and (vertex := _parse_resource_vertex(name)):
            # Every other kind of change is logged again when it is applied.
            self._has_unlisted_change |= vertex.instance not in self._in_saved_plan

    def list_walked_resources(self, shape: Shape, changed: set[str]) -> list[str]:
        """Return the resources of `shape` that a targeted run walked, including the `changed` ones.

        Only a plan graph applies targeting to all resources. Other graphs prune unused ones first.
        """
        resources = set(filter(is_resource, shape.nodes))
        walked = changed | self._expanded_in_apply | set(map(strip_instance_keys, self._in_saved_plan))
        if self._phases.has_planned and "PlanDestroy" not in self._phases.walks:
            walked = changed | (resources - self._filtered)
        return sorted(walked & resources)

    def count_after_plan(self, shape: Shape) -> dict[str, int]:
        """Return the instance count of each resource in `shape`, for a plan walk that ended without an error."""
        # Without any expansion message, only TRACE level rules out missing lines.
        if self._is_damaged or not (self._saw_expansion or self._phases.has_trace):
            return {}
        counts = Counter(map(strip_instance_keys, self._planned))
        return {node: counts[node] for node in self._list_unfiltered_resources(shape)}

    def count_after_destroy(self, shape: Shape, deleted: set[str] | None) -> dict[str, int]:
        """Return a count of 0 for each destroyed resource.

        `deleted` limits a targeted destroy, and is otherwise None.
        """
        return {node: 0 for node in self._list_unfiltered_resources(shape) if deleted is None or node in deleted}

    def count_after_saved_plan(self, shape: Shape, *, is_untargeted: bool) -> dict[str, int]:
        """Return the instance counts that the apply of a saved plan proves.

        The plan may have targeted single instances, which its apply does not show. `is_untargeted` says that the graph
        is complete and that the run shows no targeting or special mode.
        """
        managed = {node for node in shape.nodes if is_managed(node)}
        counts = Counter(strip_instance_keys(instance) for instance, remains in self._in_saved_plan.items() if remains)
        listed = set(map(strip_instance_keys, self._in_saved_plan))
        keyed = {strip_instance_keys(instance) for instance in self._in_saved_plan if "[" in instance}
        certain = listed - keyed
        if is_untargeted and listed and managed.difference(shape.orphans) <= self._expanded_in_apply:
            # Targeting keeps a target's dependencies, so a target that depends on everything is undetectable.
            top_resources = managed - _find_dependencies(managed, shape)
            certain |= managed - (top_resources if len(top_resources) == 1 else set())
        return {node: counts[node] for node in sorted(certain & managed)}

    def _list_unfiltered_resources(self, shape: Shape) -> list[str]:
        filtered = self._filtered | self._partly_filtered
        return [node for node in shape.nodes if node not in filtered and parse_address(node).kind in _COUNTED_KINDS]


def _parse_resource_vertex(quoted_name: str) -> TerraformVertex | None:
    vertex = parse_vertex(unquote_go_string(quoted_name))
    return vertex if vertex and vertex.role is not VertexRole.INTERNAL and is_resource(vertex.node) else None


def _find_dependencies(nodes: set[str], shape: Shape) -> set[str]:
    """Return the nodes of `shape` that any of `nodes` depends on, directly or transitively."""
    adjacency = build_adjacency(shape.edges)
    direct_dependencies = (dependency for node in nodes for dependency in adjacency.get(node, ()))
    return find_reachable(direct_dependencies, adjacency)
