"""The contents of a state, in one representation for a state file, `show -json` output and a plan's prior state."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct

from rungraph_ingest.readers.documents.common.decoding import NULL, decode_as, decode_object
from rungraph_ingest.readers.documents.common.state_models import (
    StateFile,
    StateFileResource,
    StateJson,
    StateJsonInstance,
    StateJsonModule,
    StateJsonValues,
)
from rungraph_ingest.readers.graph_builder import ProviderConfiguration
from rungraph_schema.addresses import NAME, split_module_path, strip_instance_keys

_LOCAL_PROVIDER_ADDRESS = re.compile(rf'provider(?:\["(?P<source>[^"]+)"\]|\.(?P<type>{NAME}))(?:\.(?P<alias>{NAME}))?')


class ResourceInstance(Struct, gc=False):
    address: str
    attributes: Raw
    dependencies: tuple[str, ...] = ()
    """All resources that the instance depends on, directly or transitively."""
    deposed: bool = False

    def decode_attributes(self) -> dict[str, Any]:
        return decode_object(self.attributes)


type InstancesByNode = Mapping[str, list[ResourceInstance]]


@dataclass
class StateInventory:
    instances: dict[str, list[ResourceInstance]] = field(default_factory=lambda: defaultdict(list))
    """The instances of each node."""
    outputs: dict[str, Raw] = field(default_factory=dict)
    """The values of the root outputs, by name."""
    attachments: dict[str, ProviderConfiguration] = field(default_factory=dict)
    provider_sources: set[str] = field(default_factory=set)


def iterate_instances(instances_by_node: InstancesByNode) -> Iterator[tuple[str, ResourceInstance]]:
    """Yield each node of `instances_by_node` with each of its instances."""
    return ((node, instance) for node, instances in instances_by_node.items() for instance in instances)


def load_state_file(state: StateFile) -> StateInventory:
    inventory = StateInventory(outputs={name: output.value for name, output in (state.outputs or {}).items()})
    decoder = _DependencyListDecoder()
    for text in state.resources or ():
        resource = decode_as(text, StateFileResource)
        node = sys.intern(strip_instance_keys(resource.format_address(resource.module)))
        instances = inventory.instances[node]
        for entry in resource.instances or ():
            address = sys.intern(resource.format_address(resource.module, entry.index_key))
            attributes = entry.attributes_flat if entry.attributes is NULL else entry.attributes
            dependencies = decoder.decode_nodes(entry.dependencies)
            if not dependencies:
                dependencies = _decode_relative_dependencies(entry.depends_on, resource.module)
            instances.append(ResourceInstance(address, attributes, dependencies, bool(entry.deposed)))
        provider_address = resource.provider
        if not provider_address and resource.instances:
            provider_address = resource.instances[0].provider
        if provider := _parse_provider_address(provider_address):
            inventory.attachments[node] = provider
            inventory.provider_sources.add(provider.source)
    return inventory


def load_state_json(state: StateJson) -> StateInventory:
    """Return the inventory of `state`. It has no attachments, because `show -json` omits a provider's alias."""
    values = state.values or StateJsonValues()
    inventory = StateInventory(outputs={name: output.value for name, output in values.outputs.items()})
    decoder = _DependencyListDecoder()
    modules = [values.root_module or StateJsonModule()]
    for module in modules:
        modules += module.child_modules
        for text in module.resources:
            entry = decode_as(text, StateJsonInstance)
            node = sys.intern(strip_instance_keys(entry.format_address(module.address)))
            address = sys.intern(entry.format_address(module.address, entry.index))
            dependencies = decoder.decode_nodes(entry.depends_on)
            instance = ResourceInstance(address, entry.values, dependencies, bool(entry.deposed_key))
            inventory.instances[node].append(instance)
            inventory.provider_sources.add(entry.provider_name)
    return inventory


def merge_dependencies(instances: list[ResourceInstance]) -> tuple[str, ...]:
    """Return the union of the dependencies of `instances`, without a copy if they all share one tuple."""
    distinct_tuples = {id(instance.dependencies): instance.dependencies for instance in instances}
    if len(distinct_tuples) == 1:
        return instances[0].dependencies
    return tuple(sorted(set().union(*distinct_tuples.values())))


@lru_cache(maxsize=256)
def _parse_provider_address(address: str) -> ProviderConfiguration | None:
    module_path, local_address = split_module_path(address)
    match = _LOCAL_PROVIDER_ADDRESS.match(local_address)
    if not match:
        return None
    return ProviderConfiguration(match["source"] or match["type"], module_path.removesuffix("."), match["alias"] or "")


def _decode_relative_dependencies(text: Raw, module: str) -> tuple[str, ...]:
    """Decode a `depends_on` list of 0.12, whose addresses are relative to `module`. Omit the modules in it."""
    if text == NULL:
        return ()
    prefix = f"{module}." if module else ""
    addresses = decode_as(text, list[str])
    return tuple(strip_instance_keys(prefix + address) for address in addresses if not address.startswith("module."))


class _DependencyListDecoder:
    """Decodes dependency lists, which can be most of a file, sharing consecutive equal lists and all addresses."""

    def __init__(self) -> None:
        self._last_text = NULL
        self._last_nodes: tuple[str, ...] = ()

    def decode_nodes(self, text: Raw) -> tuple[str, ...]:
        if text != self._last_text:
            addresses = [] if text == NULL else decode_as(text, list[str])
            self._last_text = text
            self._last_nodes = tuple(sorted({sys.intern(strip_instance_keys(address)) for address in addresses}))
        return self._last_nodes
