"""Builds the graph of a plan's `configuration`, which omits the references of locals, `dynamic` and `lifecycle`."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Raw

from rungraph_ingest.readers.documents.common.decoding import decode_as, decode_object, decode_value
from rungraph_ingest.readers.documents.common.remote_state import is_remote_state_source
from rungraph_ingest.readers.documents.common.state_models import ResourceNameJson
from rungraph_ingest.readers.documents.plan.expressions import (
    EACH_NODE,
    ExpressionReference,
    collect_references,
    parse_references,
)
from rungraph_ingest.readers.documents.plan.models import (
    ConfigurationJson,
    ModuleJson,
    ProviderBlockJson,
    RepeatableBlockJson,
    ResourceBlockJson,
)
from rungraph_ingest.readers.graph_builder import GraphBuilder, ProviderConfiguration, build_provider_addresses
from rungraph_schema.addresses import MODULE_END, MODULE_START, is_resource


class ConfiguredResource(NamedTuple):
    module_prefix: str
    """The module's address followed by a dot, or "" in the root module."""
    expressions: Raw
    for_each: Raw
    is_singleton: bool
    """Whether it has exactly one instance, because neither it nor an enclosing module has `count` or `for_each`."""


class PlanConfiguration:
    """Adds the nodes, references and attachments of `configuration` to `graph`, and indexes its resources."""

    def __init__(self, configuration: ConfigurationJson, graph: GraphBuilder) -> None:
        self.resources: dict[str, ConfiguredResource] = {}
        self.remote_state_references: dict[str, dict[str, list[ExpressionReference]]] = defaultdict(
            lambda: defaultdict(list)
        )
        """The references to each remote-state data source, grouped by the referring node."""
        self.accessed_attributes: set[str] = set()
        """The names of the attributes that expressions access on locals and variables."""
        self._graph = graph
        self._provider_key_by_node: dict[str, str] = {}
        self._add_module(configuration.root_module, "", is_singleton=True)
        self._add_providers(configuration.provider_config)

    def _add_references(self, node: str, references: Iterable[ExpressionReference]) -> None:
        self._graph.add_node(node)
        for reference in references:
            if reference.node == EACH_NODE:
                continue
            self._graph.add_reference(node, reference.node)
            if reference.attribute_path and not is_resource(reference.node):
                self.accessed_attributes.update(reference.attribute_path)
            if is_remote_state_source(reference.node):
                self.remote_state_references[reference.node][node].append(reference)

    def _add_module(self, module: ModuleJson, prefix: str, *, is_singleton: bool) -> None:
        for name in module.variables:
            self._graph.add_node(f"{prefix}var.{name}")
        for name, output in module.outputs.items():
            references = collect_references(decode_value(output.expression), prefix)
            references += parse_references(output.depends_on, prefix)
            self._add_references(f"{prefix}output.{name}", references)
        for text in module.resources:
            self._add_resource(decode_as(text, ResourceBlockJson), prefix, is_singleton=is_singleton)
        for name, call in module.module_calls.items():
            address = f"{prefix}module.{name}"
            self._graph.add_node(address + MODULE_END)
            self._add_references(address + MODULE_START, _collect_meta_argument_references(call, prefix))
            for variable, expression in decode_object(call.expressions).items():
                self._add_references(f"{address}.var.{variable}", collect_references(expression, prefix))
            self._add_module(call.module, f"{address}.", is_singleton=is_singleton and not call.has_count_or_for_each)

    def _add_resource(self, block: ResourceBlockJson, prefix: str, *, is_singleton: bool) -> None:
        local_address = ResourceNameJson(mode=block.mode, type=block.type, name=block.name).format_address()
        node = sys.intern(prefix + local_address)
        references = collect_references([decode_value(block.expressions), decode_value(block.provisioners)], prefix)
        self._add_references(node, references + _collect_meta_argument_references(block, prefix))
        self.resources[node] = ConfiguredResource(
            prefix, block.expressions, block.for_each_expression, is_singleton and not block.has_count_or_for_each
        )
        self._provider_key_by_node[node] = sys.intern(block.provider_config_key)

    def _add_providers(self, blocks: Mapping[str, ProviderBlockJson]) -> None:
        # A module's entry with no settings is only a proxy for a configuration that is passed to the module.
        declared_blocks = {
            key: block for key, block in blocks.items() if not block.module_address or decode_object(block.expressions)
        }
        providers = {
            key: ProviderConfiguration(block.full_name or block.name, block.module_address, block.alias)
            for key, block in declared_blocks.items()
        }
        declared_providers = set(providers.values())
        for key in set(self._provider_key_by_node.values()) - providers.keys():
            if provider := _resolve_undeclared_provider(key, blocks.get(key), declared_providers):
                providers[key] = provider
        addresses = build_provider_addresses(providers.values())
        for node, key in self._provider_key_by_node.items():
            if key in providers:
                self._graph.add_attachment(node, addresses[providers[key]])
        for key, block in declared_blocks.items():
            address = addresses[providers[key]]
            if address in self._graph.nodes:
                prefix = f"{block.module_address}." if block.module_address else ""
                self._add_references(address, collect_references(decode_value(block.expressions), prefix))


def _resolve_undeclared_provider(
    key: str, proxy_block: ProviderBlockJson | None, declared_providers: set[ProviderConfiguration]
) -> ProviderConfiguration | None:
    """Return the inherited or implicit configuration for the provider `key`, or None if it is ambiguous."""
    local_name, _, alias = key.rpartition(":")[2].partition(".")
    full_name = proxy_block.full_name if proxy_block else ""
    implicit_provider = ProviderConfiguration(full_name or local_name)
    candidates = [provider for provider in declared_providers if provider.type == implicit_provider.type]
    # Up to 1.1, a plan omits which configuration is passed to a module, so only a sole candidate is certain.
    if len(candidates) == 1:
        return candidates[0]
    if local_name and not candidates and not alias:
        return implicit_provider
    return None


def _collect_meta_argument_references(block: RepeatableBlockJson, module_prefix: str) -> list[ExpressionReference]:
    """Return the references in the `count`, `for_each` and `depends_on` of `block`."""
    expressions = [decode_value(block.count_expression), decode_value(block.for_each_expression)]
    return [*collect_references(expressions, module_prefix), *parse_references(block.depends_on, module_prefix)]
