"""Reads a state file, or the output of `show -json` for a state."""

from typing import Any

from rungraph_ingest.readers.documents.common.decoding import decode_value
from rungraph_ingest.readers.documents.common.document import JsonDocument
from rungraph_ingest.readers.documents.common.document_data import DocumentData
from rungraph_ingest.readers.documents.common.inventory import (
    StateInventory,
    iterate_instances,
    load_state_file,
    load_state_json,
)
from rungraph_ingest.readers.documents.common.keys import compute_lookup_keys, compute_provided_keys
from rungraph_ingest.readers.documents.common.output_tracer import OutputTracer
from rungraph_ingest.readers.documents.common.remote_outputs import RemoteOutputIndex
from rungraph_ingest.readers.documents.common.remote_state import collect_remote_states, is_remote_state_source
from rungraph_ingest.readers.documents.common.state_models import StateFile, StateJson
from rungraph_ingest.readers.documents.state.references import StateReferenceResolver
from rungraph_ingest.readers.graph_builder import GraphBuilder, build_provider_addresses
from rungraph_schema.addresses import parse_address
from rungraph_schema.enums import FileKind, NodeKind, Outcome
from rungraph_schema.keys import KeyKind, hash_key

PARTIAL_GRAPH_REASON = (
    "a state records dependencies only between resources that exist, and none of data sources or outputs; "
    "ingest the TF_LOG=TRACE log of a plan for the whole graph"
)


def read_state(document: JsonDocument) -> DocumentData:
    fields: dict[str, Any] = {
        "kind": FileKind.STATE,
        "command": "state",
        "outcome": Outcome.SUCCEEDED,
        "graph_reason": PARTIAL_GRAPH_REASON,
    }
    state: StateFile | StateJson
    if "lineage" in document.top_level_fields:
        state = document.decode_as(StateFile)
        inventory = load_state_file(state)
        fields["lineage"] = hash_key(KeyKind.LINEAGE, state.lineage) if state.lineage else None
        fields["serial"] = state.serial
    else:
        state = document.decode_as(StateJson)
        inventory = load_state_json(state)
    remote_states = collect_remote_states(
        (node, instance.address, instance.decode_attributes())
        for node, instance in iterate_instances(inventory.instances)
        if is_remote_state_source(node)
    )

    graph = GraphBuilder()
    resolver = StateReferenceResolver(inventory)
    remote_outputs = RemoteOutputIndex(remote_states, resolver.is_distinctive)
    resolver.add_references(graph, remote_outputs)
    _add_attachments(graph, inventory)
    fields["untraced"] = _add_outputs(graph, inventory, remote_outputs)
    fields["instances"] = _count_instances(graph, inventory)
    return DocumentData(
        observation_fields=fields,
        graph=graph,
        tool_version=state.terraform_version,
        provider_sources=inventory.provider_sources,
        provided_keys=compute_provided_keys(inventory),
        remote_states=remote_states,
        lookup_keys=compute_lookup_keys(inventory),
    )


def _add_attachments(graph: GraphBuilder, inventory: StateInventory) -> None:
    provider_addresses = build_provider_addresses(set(inventory.attachments.values()))
    for node, provider in inventory.attachments.items():
        graph.add_attachment(node, provider_addresses[provider])


def _add_outputs(graph: GraphBuilder, inventory: StateInventory, remote_outputs: RemoteOutputIndex) -> list[str]:
    """Add the root outputs and their references to `graph`. Return those that may have further dependencies."""
    output_values = {f"output.{name}": decode_value(value) for name, value in inventory.outputs.items()}
    for output in output_values:
        graph.add_node(output)
    tracer = OutputTracer(graph, output_values, inventory.instances)
    tracer.add_references(remote_outputs)
    return sorted(output for output in output_values if not tracer.is_traced(output))


def _count_instances(graph: GraphBuilder, inventory: StateInventory) -> dict[str, int]:
    """Map each managed resource and data source in `graph` to its number of instances that are not deposed."""
    return {
        node: sum(not instance.deposed for instance in inventory.instances.get(node, ()))
        for node in sorted(graph.nodes)
        if parse_address(node).kind in (NodeKind.RESOURCE, NodeKind.DATA)
    }
