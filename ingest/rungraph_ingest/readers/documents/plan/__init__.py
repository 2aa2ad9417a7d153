"""Reads plan JSON, the output of `terraform show -json PLAN`.

models               the JSON fields that are read
changes              changes and drift
attribute_diff       the attributes that a change modifies
scope                mode, targeting and outcome
configuration        the graph that the expressions define
expressions          the references in an expression
dynamic_blocks       the nested blocks that the configuration omits
prior_dependencies   the dependencies in the prior state
output_reads         the outputs of other stacks that are used
inferred_references  the references that the configuration omits
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any

from rungraph_ingest.readers.documents.common.decoding import decode_object, decode_value
from rungraph_ingest.readers.documents.common.document import JsonDocument
from rungraph_ingest.readers.documents.common.document_data import DocumentData
from rungraph_ingest.readers.documents.common.inventory import InstancesByNode, StateInventory, load_state_json
from rungraph_ingest.readers.documents.common.keys import compute_lookup_keys, compute_provided_keys
from rungraph_ingest.readers.documents.common.remote_state import (
    RemoteState,
    collect_remote_states,
    is_remote_state_source,
)
from rungraph_ingest.readers.documents.common.state_models import StateJson
from rungraph_ingest.readers.documents.common.values import collect_strings
from rungraph_ingest.readers.documents.plan.changes import PlanChangeSet, find_changed_outputs, iterate_drift
from rungraph_ingest.readers.documents.plan.configuration import PlanConfiguration
from rungraph_ingest.readers.documents.plan.inferred_references import add_inferred_references
from rungraph_ingest.readers.documents.plan.models import ConfigurationJson, PlanJson
from rungraph_ingest.readers.documents.plan.prior_dependencies import PriorDependencies
from rungraph_ingest.readers.documents.plan.scope import infer_scope
from rungraph_ingest.readers.graph_builder import GraphBuilder
from rungraph_ingest.readers.locations import SETTINGS_WITH_DEFAULTS
from rungraph_ingest.redaction.secret_names import is_secret_name
from rungraph_schema.addresses import is_managed, is_resource, parse_address
from rungraph_schema.enums import FileKind, NodeKind, TimeSource, Tool

PARTIAL_GRAPH_REASON = (
    "plan JSON does not show what locals, dynamic blocks and lifecycle rules refer to; "
    "ingest the TF_LOG=TRACE log of the plan for the whole graph"
)


def read_plan(document: JsonDocument) -> DocumentData:
    plan = document.decode_as(PlanJson)
    prior = load_state_json(plan.prior_state or StateJson())
    changes = PlanChangeSet(plan)
    graph = GraphBuilder()
    configuration = PlanConfiguration(plan.configuration or ConfigurationJson(), graph)
    unconfigured_nodes = sorted((prior.instances.keys() | changes.listed_nodes) - configuration.resources.keys())
    for node in unconfigured_nodes:
        if plan.configuration is None:  # Some tools strip the configuration before they store a plan.
            graph.add_node(node)
        elif is_managed(node):
            graph.add_orphan(node)
        else:
            prior.instances.pop(node, None)
    instances = _compute_instances_after_apply(prior, changes)
    remote_states = collect_remote_states(_iterate_remote_state_instances(graph, prior, changes))
    untraced_outputs = add_inferred_references(
        plan, configuration, graph, PriorDependencies(plan, prior, changes, graph), instances, remote_states
    )

    scope = infer_scope(plan, prior, configuration, changes)
    fields: dict[str, Any] = asdict(scope) | {
        "kind": FileKind.PLAN,
        "command": "plan",
        "saved_plan": True,
        "walked": _find_walked_resources(graph, changes) if scope.targeted else None,
        "graph_reason": PARTIAL_GRAPH_REASON,
        "instances": {},
        "changed_outputs": sorted(find_changed_outputs(plan, prior)),
        "untraced": untraced_outputs,
    }
    if scope.changes_known:
        resources = configuration.resources.keys() | prior.instances.keys() | changes.listed_nodes
        fields["instances"] = _count_instances(resources & graph.nodes, instances)
    with suppress(ValueError):
        fields |= {"started_at": datetime.fromisoformat(plan.timestamp), "clock": TimeSource.LOGGED}
    if plan.complete is None and plan.minor_version >= (1, 8):  # Terraform has written that field since 1.8.
        fields["tool"] = Tool.OPENTOFU
    return DocumentData(
        observation_fields=fields,
        graph=graph,
        tool_version=plan.terraform_version,
        provider_sources=prior.provider_sources | changes.provider_sources,
        provided_keys=compute_provided_keys(prior),
        remote_states=remote_states,
        lookup_keys=compute_lookup_keys(prior),
        changes=changes.planned,
        drift=sorted(iterate_drift(plan), key=lambda drift: drift.address),
        secrets=_collect_secrets(plan, remote_states),
    )


def _compute_instances_after_apply(prior: StateInventory, changes: PlanChangeSet) -> InstancesByNode:
    instances_by_node = {}
    for node in prior.instances.keys() | changes.instances_after.keys():
        listed = changes.instances_after.get(node, [])
        listed_addresses = {instance.address for instance in listed}
        unlisted = [
            instance
            for instance in prior.instances.get(node, ())
            if not instance.deposed
            and instance.address not in listed_addresses
            and instance.address not in changes.removed_addresses
        ]
        instances_by_node[node] = listed + unlisted
    return instances_by_node


def _count_instances(resources: set[str], instances: InstancesByNode) -> dict[str, int]:
    return {
        node: len(instances.get(node, ()))
        for node in sorted(resources)
        if parse_address(node).kind is not NodeKind.EPHEMERAL
    }


def _iterate_remote_state_instances(
    graph: GraphBuilder, prior: StateInventory, changes: PlanChangeSet
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the node, address and attributes of each remote-state instance, preferring planned values to prior ones."""
    for node in filter(is_remote_state_source, sorted(graph.nodes)):
        all_instances = [*prior.instances.get(node, ()), *changes.instances_after.get(node, ())]
        for address, instance in {instance.address: instance for instance in all_instances}.items():
            attributes = instance.decode_attributes()
            if address in changes.deferred_reads and _is_location_unknown(
                decode_object(changes.deferred_reads[address])
            ):
                attributes["backend"] = None
            yield node, address, attributes


def _is_location_unknown(after_unknown: dict[str, Any]) -> bool:
    """Return whether `after_unknown` marks a backend setting that has a default.

    A plan omits a setting that is not yet known, and substituting its default would identify another state.
    """
    config = after_unknown.get("config")
    if isinstance(config, dict):
        is_config_unknown = any(config.get(name) is True for name in SETTINGS_WITH_DEFAULTS)
    else:
        is_config_unknown = config is True
    return is_config_unknown or after_unknown.get("workspace") is True


def _find_walked_resources(graph: GraphBuilder, changes: PlanChangeSet) -> list[str]:
    """Return the resources that a targeted plan lists, and their dependencies, which include unlisted data sources."""
    nodes = graph.find_dependencies(changes.listed_nodes)
    return sorted(node for node in nodes if is_resource(node) and node in graph.nodes)


def _collect_secrets(plan: PlanJson, remote_states: list[RemoteState]) -> list[str]:
    """Return the values of sensitive variables, and of the variables and remote outputs named like a credential."""
    declarations = plan.configuration.root_module.variables if plan.configuration else {}
    values = [
        decode_value(variable.value)
        for name, variable in plan.variables.items()
        if is_secret_name(name) or (name in declarations and declarations[name].sensitive)
    ]
    values += [value for state in remote_states for name, value in state.outputs.items() if is_secret_name(name)]
    return collect_strings(values)
