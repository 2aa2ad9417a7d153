"""Adds the references that a plan's configuration omits, inferred from the prior state and from attribute values."""

from rungraph_ingest.readers.documents.common.decoding import decode_value
from rungraph_ingest.readers.documents.common.inventory import InstancesByNode, iterate_instances
from rungraph_ingest.readers.documents.common.keys import get_own_identifiers
from rungraph_ingest.readers.documents.common.output_tracer import OutputTracer
from rungraph_ingest.readers.documents.common.remote_outputs import RemoteOutputIndex
from rungraph_ingest.readers.documents.common.remote_state import RemoteState
from rungraph_ingest.readers.documents.common.values import collect_strings, is_distinctive_name, is_generated
from rungraph_ingest.readers.documents.plan.configuration import PlanConfiguration
from rungraph_ingest.readers.documents.plan.dynamic_blocks import DynamicBlockDetector
from rungraph_ingest.readers.documents.plan.models import PlanJson
from rungraph_ingest.readers.documents.plan.output_reads import OutputReadResolver
from rungraph_ingest.readers.documents.plan.prior_dependencies import PriorDependencies
from rungraph_ingest.readers.graph_builder import GraphBuilder
from rungraph_schema.addresses import is_managed, is_resource, is_root_output


def add_inferred_references(
    plan: PlanJson,
    configuration: PlanConfiguration,
    graph: GraphBuilder,
    prior_dependencies: PriorDependencies,
    instances: InstancesByNode,
    remote_states: list[RemoteState],
) -> list[str]:
    """Add the inferred references to `graph`. Return the root outputs that may still have unknown dependencies.

    `instances` has the attribute values as they will be after the apply.
    """
    dynamic_blocks = DynamicBlockDetector(configuration, instances)
    resolver = OutputReadResolver(plan, configuration, graph, prior_dependencies, instances, dynamic_blocks)
    own_values = _collect_own_values(plan, instances, remote_states)

    def is_remote_identifier(value: str) -> bool:
        return value not in own_values and is_generated(value)

    def is_remote_identifier_or_name(value: str) -> bool:
        return value not in own_values and (is_generated(value) or is_distinctive_name(value))

    prior_dependencies.add_exact_references()
    resolver.add_reads(remote_states, RemoteOutputIndex(remote_states, is_remote_identifier_or_name))

    dependents_of_locals = graph.find_dependents(resolver.local_nodes, stop_at=is_resource)
    output_values = {
        f"output.{name}": decode_value(change.after)
        for name, change in plan.output_changes.items()
        if f"output.{name}" in dependents_of_locals
    }
    tracer = OutputTracer(graph, output_values, instances)
    tracer.add_references(RemoteOutputIndex(remote_states, is_remote_identifier))
    prior_dependencies.add_merged_references()

    has_all_dependencies = prior_dependencies.has_all_dependencies
    output_dependencies = graph.find_dependencies(filter(is_root_output, graph.nodes), stop_at=has_all_dependencies)
    incomplete_resources = [
        node
        for node in output_dependencies & configuration.resources.keys()
        if not has_all_dependencies(node) and dynamic_blocks.find_block_names(node)
    ]
    affected_nodes = graph.find_dependents([*resolver.local_nodes, *incomplete_resources], stop_at=has_all_dependencies)
    return sorted(filter(is_root_output, affected_nodes))


def _collect_own_values(plan: PlanJson, instances: InstancesByNode, remote_states: list[RemoteState]) -> set[str]:
    """Return the values that originate in this stack: its variables, and its identifiers that remote outputs repeat."""
    own_values = {
        text for variable in plan.variables.values() for text in collect_strings(decode_value(variable.value))
    }
    if remote_states:
        remote_values = set(collect_strings([state.outputs for state in remote_states]))
        managed_instances = {node: node_instances for node, node_instances in instances.items() if is_managed(node)}
        for _, instance in iterate_instances(managed_instances):
            own_values.update(remote_values.intersection(get_own_identifiers(instance)))
    return own_values
