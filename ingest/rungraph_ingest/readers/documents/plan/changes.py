"""Reads a plan's resource changes, output changes and drift."""

import sys
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Raw

from rungraph_ingest.readers.documents.common.decoding import NULL, decode_as, decode_value
from rungraph_ingest.readers.documents.common.document_data import CompactChange
from rungraph_ingest.readers.documents.common.inventory import ResourceInstance, StateInventory
from rungraph_ingest.readers.documents.common.remote_state import is_remote_state_source
from rungraph_ingest.readers.documents.plan.attribute_diff import (
    IDENTIFIER,
    find_differing_attributes,
    find_edited_attributes,
    find_forcing_attributes,
)
from rungraph_ingest.readers.documents.plan.models import ChangeJson, PlanJson, ResourceChangeJson
from rungraph_schema.addresses import strip_instance_keys
from rungraph_schema.enums import Action

_ACTIONS = frozendict({
    "create": Action.CREATE,
    "update": Action.UPDATE,
    "delete": Action.DELETE,
    "read": Action.READ,
    "forget": Action.FORGET,
    "create delete": Action.REPLACE,
    "create forget": Action.REPLACE,
})  # fmt: skip
_NO_OP_ACTIONS = ("no-op", "open")


class PlanChangeSet:
    """The `resource_changes` of a plan."""

    def __init__(self, plan: PlanJson) -> None:
        self.planned: list[CompactChange] = []
        self.instances_after: dict[str, list[ResourceInstance]] = defaultdict(list)
        """For each node, the instances that the plan keeps or creates, with their known values."""
        self.unchanged_addresses: set[str] = set()
        self.removed_addresses: set[str] = set()
        self.listed_nodes: set[str] = set()
        """The nodes of which the plan lists an instance."""
        self.deferred_reads: dict[str, Raw] = {}
        """The `after_unknown` of each remote-state instance that is read only during the apply."""
        self.provider_sources: set[str] = set()
        self.has_unknown_action = False
        for text in plan.resource_changes:
            self._add_entry(decode_as(text, ResourceChangeJson))
        self.planned.sort(key=lambda change: (change.address, change.deposed or "", change.action))

    def _add_entry(self, entry: ResourceChangeJson) -> None:
        address = sys.intern(entry.address)
        node = sys.intern(strip_instance_keys(address))
        action = _parse_action(entry.change)
        if action is None and " ".join(entry.change.actions) not in _NO_OP_ACTIONS:
            self.has_unknown_action = True
        self.listed_nodes.add(node)
        self.provider_sources.add(entry.provider_name)
        if not entry.deposed:
            self._add_current_object(entry, node, address, action)
        if action and (entry.mode == "managed" or action is Action.READ):
            forced_by = find_forcing_attributes(entry.change)
            self.planned.append(
                CompactChange(
                    address,
                    action,
                    deposed=entry.deposed or None,
                    attributes=find_edited_attributes(entry.change, action, forced_by),
                    forced_by=forced_by,
                    reason=entry.action_reason if IDENTIFIER.fullmatch(entry.action_reason) else None,
                )
            )

    def _add_current_object(self, entry: ResourceChangeJson, node: str, address: str, action: Action | None) -> None:
        """Record the planned values, and any move or import, of an `entry` that is not deposed."""
        if action in (Action.DELETE, Action.FORGET):
            self.removed_addresses.add(address)
        else:
            self.instances_after[node].append(ResourceInstance(address, entry.change.after))
        if action is None:
            self.unchanged_addresses.add(address)
        if action is Action.READ and is_remote_state_source(node):
            self.deferred_reads[address] = entry.change.after_unknown
        if entry.previous_address not in ("", address):
            self.planned.append(CompactChange(address, Action.MOVE, moved_from=entry.previous_address))
        if entry.change.importing != NULL:
            self.planned.append(CompactChange(address, Action.IMPORT))


def iterate_drift(plan: PlanJson) -> Iterator[CompactChange]:
    """Yield the drift in `plan`, except updates that only turn nulls into empty values, as a first refresh does."""
    for text in plan.resource_drift:
        entry = decode_as(text, ResourceChangeJson)
        action = _parse_action(entry.change)
        if action is Action.UPDATE:
            if attributes := find_differing_attributes(entry.change):
                yield CompactChange(entry.address, action, attributes=attributes)
        elif action:
            yield CompactChange(entry.address, action)


def find_changed_outputs(plan: PlanJson, prior: StateInventory) -> dict[str, Action | None]:
    """Map the node of each root output that `plan` changes to its action, or to None if that is not recognized."""
    actions: dict[str, Action | None] = {}
    for name, change in plan.output_changes.items():
        if plan.minor_version < (0, 14) and change.actions == ["create"] and name in prior.outputs:
            # These releases list every output as created.
            if decode_value(change.after_unknown) or decode_value(change.after) != decode_value(prior.outputs[name]):
                actions[f"output.{name}"] = Action.UPDATE
        elif change.actions != ["no-op"]:
            actions[f"output.{name}"] = _parse_action(change)
    return actions


def _parse_action(change: ChangeJson) -> Action | None:
    return _ACTIONS.get(" ".join(sorted(change.actions)))
