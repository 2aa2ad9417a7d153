"""Derives a state's references from the dependencies that it records, and from its attribute values."""

from collections import defaultdict

from rungraph_ingest.readers.documents.common.inventory import StateInventory, iterate_instances, merge_dependencies
from rungraph_ingest.readers.documents.common.keys import get_own_identifiers
from rungraph_ingest.readers.documents.common.reduction import TransitiveDependencies, reduce_dependencies
from rungraph_ingest.readers.documents.common.remote_outputs import RemoteOutput, RemoteOutputIndex
from rungraph_ingest.readers.documents.common.remote_state import is_remote_state_source
from rungraph_ingest.readers.documents.common.values import collect_strings, is_generated
from rungraph_ingest.readers.graph_builder import GraphBuilder
from rungraph_schema.addresses import is_managed, is_resource, parse_address
from rungraph_schema.enums import NodeKind


class StateReferenceResolver:
    def __init__(self, inventory: StateInventory) -> None:
        self._instances = inventory.instances
        self._dependencies = {node: merge_dependencies(instances) for node, instances in inventory.instances.items()}
        self._unrecorded_data_sources = {
            node
            for node, dependencies in self._dependencies.items()
            if not dependencies and parse_address(node).kind is NodeKind.DATA
        }
        self._upper_bounds = _compute_upper_bounds(self._unrecorded_data_sources, self._dependencies)
        self._owners_by_identifier = _index_identifier_owners(inventory)

    def is_distinctive(self, value: str) -> bool:
        """Return whether an occurrence of `value` proves a read of another stack, as this stack's own ids do not."""
        return value not in self._owners_by_identifier and is_generated(value)

    def add_references(self, graph: GraphBuilder, remote_outputs: RemoteOutputIndex) -> None:
        """Add all resources and their references to `graph`, and record which of `remote_outputs` each reads."""
        for node in sorted(self._unrecorded_data_sources):
            self._dependencies[node] = self._infer_dependencies(node)
        for node, dependencies in self._dependencies.items():
            graph.add_node(node)
            for dependency in reduce_dependencies(dependencies, self._dependencies):
                if is_resource(dependency):
                    graph.add_reference(node, dependency)
        if remote_outputs:
            self._add_output_reads(graph, remote_outputs)

    def _add_output_reads(self, graph: GraphBuilder, remote_outputs: RemoteOutputIndex) -> None:
        remote_state_nodes = set(filter(is_remote_state_source, self._dependencies))
        outputs_by_node = {
            node: outputs
            for node in self._instances
            if node not in remote_state_nodes
            and (outputs := self._match_outputs(node, remote_state_nodes, remote_outputs))
        }
        for node, outputs in outputs_by_node.items():
            # A value that a dependency also contains may have been passed on by that dependency.
            inherited = (outputs_by_node.get(dependency, ()) for dependency in self._dependencies[node])
            for state, name in set(outputs).difference(*inherited):
                graph.add_reference(node, state.node)
                state.reads[node, name] = False

    def _match_outputs(
        self, node: str, remote_state_nodes: set[str], remote_outputs: RemoteOutputIndex
    ) -> tuple[RemoteOutput, ...]:
        """Return the outputs whose values `node` contains, of those `remote_state_nodes` that it can depend on."""
        if node in self._unrecorded_data_sources:
            candidates = {other for other in remote_state_nodes if self._can_depend_on(node, other)}
        else:
            candidates = remote_state_nodes.intersection(self._dependencies[node])
        if not candidates:
            return ()
        strings = (text for instance in self._instances[node] for text in collect_strings(instance.decode_attributes()))
        return tuple(remote_outputs.find_outputs(strings, lambda output, _: output.state.node in candidates))

    def _can_depend_on(self, data_source: str, other: str) -> bool:
        """Return whether a dependency of `data_source` on `other` is consistent with the recorded dependencies."""
        if data_source in self._dependencies[other]:
            return False
        return data_source not in self._upper_bounds or other in self._upper_bounds[data_source]

    def _infer_dependencies(self, data_source: str) -> tuple[str, ...]:
        """Return the resources whose identifiers `data_source` contains, with their own dependencies.

        A state records no dependencies for a data source.
        """
        dependencies: set[str] = set()
        for instance in self._instances[data_source]:
            attributes = instance.decode_attributes()
            arguments = attributes.get("config") if is_remote_state_source(data_source) else attributes
            for value in collect_strings(arguments):
                owners = self._owners_by_identifier.get(value, set())
                for owner in owners:
                    if owners.isdisjoint(self._dependencies[owner]) and self._can_depend_on(data_source, owner):
                        dependencies.update([owner], self._dependencies[owner])
        return tuple(sorted(dependencies))


def _index_identifier_owners(inventory: StateInventory) -> dict[str, set[str]]:
    """Map each generated identifier that a data source contains to the managed resources that it identifies."""
    managed_nodes = set(filter(is_managed, inventory.instances))
    data_source_values: set[str] = set()
    for node, instance in iterate_instances(inventory.instances):
        if node not in managed_nodes:
            data_source_values.update(collect_strings(instance.decode_attributes()))
    if not data_source_values:
        return {}
    owners = defaultdict(set)
    for node, instance in iterate_instances(inventory.instances):
        if node in managed_nodes:
            for identifier in get_own_identifiers(instance):
                if identifier in data_source_values and is_generated(identifier):
                    owners[identifier].add(node)
    return owners


def _compute_upper_bounds(data_sources: set[str], dependencies: TransitiveDependencies) -> dict[str, set[str]]:
    """Map each of `data_sources` that has a dependent to a superset of its own dependencies.

    Every dependent of a data source also records all dependencies of that data source.
    """
    bounds: dict[str, set[str]] = {}
    for recorded in dependencies.values():
        for node in data_sources.intersection(recorded):
            bounds[node] = bounds[node].intersection(recorded) if node in bounds else set(recorded)
    return bounds
