"""Which addresses are one resource. A resource has its latest address in all the runs that contain it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from rungraph_archive.graph.masks import (
    FULL_MASK,
    get_highest_bit,
    get_lowest_bit,
    make_mask,
    make_prefix_mask,
    merge_masks,
)
from rungraph_archive.index.merged_graph import MergedGraph
from rungraph_archive.index.workspaces import compute_workspace_masks
from rungraph_archive.model.rows import RunRow
from rungraph_archive.model.state_versions import find_newest_undated_states
from rungraph_schema.addresses import is_module, is_resource

type AddressMasks = list[tuple[str, int]]
"""Addresses, each with the mask of the runs for which it applies."""


class Renames:
    def __init__(self, runs: Sequence[RunRow], graph: MergedGraph, get_configured_mask: Callable[[str], int]) -> None:
        """`get_configured_mask` returns the runs that have a stored address in their configuration."""
        self.stored_addresses: dict[str, AddressMasks] = {}
        """For each resource that was renamed or that left its address, the addresses under which runs stored it."""
        self.latest_addresses: dict[str, AddressMasks] = defaultdict(list)
        """The inverse: for each of those stored addresses, the resources that have had it."""
        if any(run.moves for run in runs):
            self._apply_moves(runs, graph, get_configured_mask)
        for resource, address_masks in self.stored_addresses.items():
            for address, mask in address_masks:
                self.latest_addresses[address].append((resource, mask))

    def _apply_moves(
        self, runs: Sequence[RunRow], graph: MergedGraph, get_configured_mask: Callable[[str], int]
    ) -> None:
        workspace_masks = compute_workspace_masks(runs)
        graph_mask = make_mask(run.shape for run in runs)
        newest_state_mask = merge_masks(1 << index for index in find_newest_undated_states(runs))
        for run_index, run in enumerate(runs):
            for old, new, is_whole in run.moves:
                # A move is applied to one state, so it renames nothing in the other workspaces.
                scope = ~merge_masks(mask for mask in workspace_masks if not mask >> run_index & 1)
                later_graphs = graph_mask & scope & ~make_prefix_mask(run_index)
                if not is_whole and later_graphs and get_configured_mask(old) >> get_lowest_bit(later_graphs) & 1:
                    continue  # Only some of its instances moved, and the resource still exists.
                for resource in self._find_moved_resources(old, graph):
                    # An undated state may be from after the move, when the old address was restored or used again.
                    self._move(
                        resource,
                        new + resource.removeprefix(old),
                        moved_mask=scope & make_prefix_mask(run_index + 1),
                        kept_mask=newest_state_mask & make_prefix_mask(run_index),
                    )

    def _find_moved_resources(self, old: str, graph: MergedGraph) -> list[str]:
        if not is_module(old):
            return [old]
        candidates = {*graph.find_by_prefix(f"{old}."), *self.stored_addresses}
        return sorted(node for node in candidates if node.startswith(f"{old}.") and is_resource(node))

    def _move(self, old: str, new: str, moved_mask: int, kept_mask: int) -> None:
        """Give `new` what `old` has in the runs of `moved_mask`. In those of `kept_mask`, `old` keeps it too."""
        address_masks, remaining_mask = self.get_stored_addresses(old), ~moved_mask | kept_mask
        moved = [(address, mask & moved_mask) for address, mask in address_masks if mask & moved_mask]
        remaining = [(address, mask & remaining_mask) for address, mask in address_masks if mask & remaining_mask]
        self.stored_addresses[new] = self.get_stored_addresses(new) + moved
        self.stored_addresses[old] = remaining

    def get_stored_addresses(self, resource: str) -> AddressMasks:
        return self.stored_addresses.get(resource, [(resource, FULL_MASK)])

    def get_latest_addresses(self, stored_address: str) -> AddressMasks:
        return self.latest_addresses.get(stored_address) or [(stored_address, FULL_MASK)]

    def get_latest_address(self, stored_address: str, run_index: int) -> str:
        """Return the latest address of the resource that the run at `run_index` had at `stored_address`."""
        if stored_address not in self.latest_addresses:
            return stored_address
        return next(resource for resource, mask in self.latest_addresses[stored_address] if mask >> run_index & 1)

    def get_previous_addresses(self, resource: str) -> list[str]:
        """Return the addresses that `resource` had before it was moved, the most recent first."""
        if resource not in self.stored_addresses:
            return []
        previous = [(mask, address) for address, mask in self.stored_addresses[resource] if address != resource]
        return list(dict.fromkeys(address for _, address in sorted(previous, reverse=True)))

    def get_last_move(self, address: str) -> tuple[int, str] | None:
        """Return the run index and the latest address of the resource that last moved away from `address`."""
        moves = self.latest_addresses.get(address, ())
        return max(((get_highest_bit(mask), resource) for resource, mask in moves if resource != address), default=None)
