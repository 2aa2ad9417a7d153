"""The data sources that read another stack's outputs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rungraph_ingest.readers.documents.common.keys import compute_output_keys
from rungraph_ingest.readers.documents.common.memory import share_field_set
from rungraph_ingest.readers.locations import format_backend_location, format_backend_path, format_cloud_location
from rungraph_schema.addresses import is_remote_state, parse_address
from rungraph_schema.base import MAX_MESSAGE_LENGTH
from rungraph_schema.enums import LinkMechanism, NodeKind
from rungraph_schema.keys import KeyKind, hash_key, hash_path_suffixes
from rungraph_schema.observation import ExternalRead, OutputRead

MAX_KEYS_PER_READ = 10_000
MAX_OUTPUT_NAME_LENGTH = 200
OUTPUT_ATTRIBUTES = frozendict(terraform_remote_state=("outputs",), tfe_outputs=("values", "nonsensitive_values"))
"""For each data source type, the attributes that contain the other stack's outputs."""


def is_remote_state_source(node: str) -> bool:
    """Return whether `node` is a remote state and a data source, which excludes the ephemeral `tfe_outputs`."""
    return "data." in node and is_remote_state(node) and parse_address(node).kind is NodeKind.DATA


@dataclass(eq=False)
class RemoteState:
    """One state as read by one data source. All instances of `node` that read the same state share one object."""

    node: str
    location: str | None
    path: str | None
    outputs: dict[str, Any]
    instances: list[str] = field(default_factory=list)
    reads: dict[tuple[str, str], bool] = field(default_factory=dict)
    """For each pair of a node and an output that it uses, whether the node uses only outputs that it names."""

    def build_external_read(self) -> ExternalRead:
        keys = [hash_key(KeyKind.LOCATION, self.location)] if self.location else []
        keys += hash_path_suffixes(self.path or "")[:1]
        keys += sorted({key for name, value in self.outputs.items() for key in compute_output_keys(name, value)})
        return ExternalRead(
            via=LinkMechanism.REMOTE_STATE,
            node=self.node,
            keys=keys[:MAX_KEYS_PER_READ],
            reads=[
                share_field_set(OutputRead(node=node, output=output, named=is_named))
                for (node, output), is_named in sorted(self.reads.items())
            ],
            hint=(self.location or self.path or "")[:MAX_MESSAGE_LENGTH] or None,
        )


def collect_remote_states(instances: Iterable[tuple[str, str, dict[str, Any]]]) -> list[RemoteState]:
    """Group `instances`, each a data source's node, instance address and attributes, by the state that they read."""
    states: dict[tuple[str, str], RemoteState] = {}
    for node, address, attributes in instances:
        state = _parse_remote_state(node, attributes)
        state = states.setdefault((node, state.location or state.path or address), state)
        state.instances.append(address)
    return [states[key] for key in sorted(states)]


def _parse_remote_state(node: str, attributes: dict[str, Any]) -> RemoteState:
    strings = {name: value for name, value in attributes.items() if isinstance(value, str)}
    backend, workspace = strings.get("backend", ""), strings.get("workspace", "")
    outputs = _extract_outputs(node, attributes)
    if workspace and (organization := strings.get("organization")):
        return RemoteState(node, format_cloud_location(organization, workspace), None, outputs)
    config = _unwrap_dynamic_object(attributes.get("config"))
    location = format_backend_location(backend, config, workspace)
    return RemoteState(node, location, format_backend_path(backend, config, workspace), outputs)


def _extract_outputs(node: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the outputs in the `attributes` of the data source `node`, except those equal to its `defaults`."""
    outputs: dict[str, Any] = {}
    for attribute in OUTPUT_ATTRIBUTES[parse_address(node).type or ""]:
        outputs |= _unwrap_dynamic_object(attributes.get(attribute))
    defaults = _unwrap_dynamic_object(attributes.get("defaults"))
    return {
        name: value
        for name, value in outputs.items()
        if 0 < len(name) <= MAX_OUTPUT_NAME_LENGTH and defaults.get(name) != value
    }


def _unwrap_dynamic_object(value: Any) -> dict[str, Any]:
    """Return the object `value` without the type that a state file stores beside a dynamically typed attribute."""
    if isinstance(value, dict) and value.keys() == {"value", "type"} and isinstance(value["type"], list):
        value = value["value"]
    return value if isinstance(value, dict) else {}
