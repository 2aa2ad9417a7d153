"""Computes the hashed keys that a stack provides to other stacks, and those of the objects that it looks up."""

from typing import Any

from msgspec import Struct

from rungraph_ingest.readers.documents.common.decoding import NULL, decode_as, decode_value
from rungraph_ingest.readers.documents.common.inventory import ResourceInstance, StateInventory, iterate_instances
from rungraph_ingest.readers.documents.common.values import collect_strings
from rungraph_schema.addresses import is_managed, parse_address
from rungraph_schema.enums import NodeKind
from rungraph_schema.keys import hash_cloud_id, hash_output

MAX_KEYS_PER_OUTPUT = 100


class _IdentifierAttributes(Struct, gc=False):
    id: Any = None
    arn: Any = None
    self_link: Any = None


def get_own_identifiers(instance: ResourceInstance) -> list[str]:
    """Return the identifiers of `instance` itself, as opposed to those of other objects in its attributes."""
    if instance.attributes == NULL:
        return []
    attributes = decode_as(instance.attributes, _IdentifierAttributes)
    return [value for value in (attributes.id, attributes.arn, attributes.self_link) if isinstance(value, str)]


def compute_output_keys(name: str, value: Any) -> list[str]:
    """Return the keys of the output `name`, sorted before truncation so that producer and consumers keep the same."""
    keys = {key for text in collect_strings(value) if (key := hash_output(name, text))}
    return sorted(keys)[:MAX_KEYS_PER_OUTPUT]


def compute_provided_keys(inventory: StateInventory) -> dict[str, str]:
    """Map each managed resource and root output to its keys, joined by spaces to minimize memory."""
    keys_by_node = {}
    for node, instances in sorted(inventory.instances.items()):
        if is_managed(node):
            keys = {key for instance in instances for key in _hash_own_identifiers(instance)}
            keys_by_node[node] = " ".join(sorted(keys))
    for name, value in sorted(inventory.outputs.items()):
        keys_by_node[f"output.{name}"] = " ".join(compute_output_keys(name, decode_value(value)))
    return keys_by_node


def compute_lookup_keys(inventory: StateInventory) -> list[tuple[str, tuple[str, ...]]]:
    """Return each data source paired with the keys of each cloud object that it looked up."""
    lookups = set()
    for node, instance in iterate_instances(inventory.instances):
        is_data_source = "data." in node and parse_address(node).kind is NodeKind.DATA
        if is_data_source and (keys := _hash_own_identifiers(instance)):
            lookups.add((node, keys))
    return sorted(lookups)


def _hash_own_identifiers(instance: ResourceInstance) -> tuple[str, ...]:
    return tuple(sorted({key for value in get_own_identifiers(instance) if (key := hash_cloud_id(value))}))
