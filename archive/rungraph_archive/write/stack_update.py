"""The changes to one stack's runs and merged graph that follow from added and removed observations."""

import secrets
from collections.abc import Iterable
from functools import cache
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from rungraph_archive.contents import load_observations, load_shapes
from rungraph_archive.deployment.authority import select_deployed_runs
from rungraph_archive.graph.masks import merge_masks
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.codec import compute_shape_digest, pack_shape
from rungraph_archive.model.rows import (
    NO_GRAPH,
    FileRow,
    ObservationRecord,
    RunDetails,
    RunRow,
    StackRow,
    compute_checksum,
)
from rungraph_archive.model.run import Run
from rungraph_archive.session import ReadSession
from rungraph_archive.stores.interface import GraphPatch, StackPatch
from rungraph_archive.write.correlation_window import correlate_window
from rungraph_archive.write.graph_update import GraphUpdate
from rungraph_archive.write.groups import ObservationGroup
from rungraph_archive.write.run_details import build_run_details
from rungraph_archive.write.run_rows import build_file_row, build_read_rows, build_run_row
from rungraph_schema.addresses import is_resource
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape


class PreparedObservation(NamedTuple):
    observation: Observation
    record: ObservationRecord


class StackUpdate:
    """Computes the changes without writing them. `patch` is None if the stack is left with no runs."""

    def __init__(
        self,
        session: ReadSession,
        name: str,
        old: StackIndex | None,
        added: dict[str, PreparedObservation],
        removed_ids: set[str],
        revision: int,
    ) -> None:
        self.name, self._session, self._added, self._removed_ids, self._revision = (
            name,
            session,
            added,
            removed_ids,
            revision,
        )
        self.old = old = old or StackIndex(StackRow(name, uid=secrets.randbits(62)), [])
        self._old_shape_numbers = {run.digest: run.shape for run in old.runs}
        self._shape_numbers = self._old_shape_numbers | {"": NO_GRAPH}
        self._read_ids = {read: read_id for read_id, read in old.packed_links.reads.items()}
        self._new_read_ids = count(max(old.packed_links.reads, default=0) + 1)
        self._graph_update: GraphUpdate | None = None

        added_files = [build_file_row(*prepared) for prepared in added.values()]
        start, groups = correlate_window(old.runs, added_files, removed_ids, self._has_resources_of_state)
        self._kept_runs = old.runs[:start]
        old_runs = {_get_run_inputs(run): run for run in old.runs[start:]}
        touched_ids, changed_groups = removed_ids | added.keys(), []
        for group in sorted(groups, key=attrgetter("key")):
            inputs = group.key, group.file_ids, group.plan.file_ids if group.plan else ()
            if inputs in old_runs and touched_ids.isdisjoint(inputs[1] + inputs[2]):
                self._kept_runs.append(old_runs.pop(inputs))
            else:
                changed_groups.append(group)
        self._removed_runs = list(old_runs.values())
        self._added_runs = self._derive_runs(changed_groups)

        self.runs = self._kept_runs + [run for run, _ in self._added_runs]
        used_read_ids = {read_id for run in self.runs for read_id in run.read_ids} if self._read_ids else ()
        reads = {read_id: read for read, read_id in self._read_ids.items() if read_id in used_read_ids}
        self.links = replace(old.packed_links, reads=reads)
        self.patch = self._build_patch() if self.runs else None

    @property
    def added_observations(self) -> list[Observation]:
        return [prepared.observation for prepared in self._added.values()]

    def load_key_providers(self, *, is_removed: bool) -> Iterable[Observation]:
        """Return the stack's old observations that provide keys and that this write removes, or else keeps."""
        runs = self._removed_runs if is_removed else self.old.runs
        ids = [
            file.id
            for run in runs
            for file in run.files
            if file.provided_keys and (file.id in self._removed_ids) == is_removed
        ]
        return load_observations(self._session, ids, with_shapes=False).values()

    def pack_new_shapes(self) -> dict[str, bytes]:
        shapes = {record.digest: observation.shape for observation, record in self._added.values() if record.digest}
        stored_digests = _get_file_digests(self.old.runs)
        return {digest: pack_shape(shape) for digest, shape in shapes.items() if digest not in stored_digests}

    def find_unused_digests(self) -> set[str]:
        """Return the digests of the stored shapes that no observation has any longer."""
        candidates = _get_file_digests(self._removed_runs) - {""}
        return candidates - _get_file_digests(self.runs) if candidates else candidates

    def _has_resources_of_state(self, apply: FileRow, state: FileRow) -> bool:
        """Return whether the graph of `apply` has every resource of `state`."""
        if any(apply in run.files and state in run.files for run in self._get_old_runs(state.id)):
            return True
        apply_shape, state_shape = self._load_shape(apply), self._load_shape(state)
        return {node for node in state_shape.nodes if is_resource(node)}.issubset(apply_shape.nodes)

    def _get_old_runs(self, file_id: str) -> list[RunRow]:
        return [self.old.runs[self.old.run_indexes[file_id]]] if file_id in self.old.run_indexes else []

    def _load_shape(self, file: FileRow) -> Shape:
        if file.id in self._added:
            return self._added[file.id].observation.shape
        return (
            load_shapes(self._session, [(self.name, file.digest)])[self.name, file.digest] if file.digest else Shape()
        )

    def _derive_runs(self, groups: list[ObservationGroup]) -> list[tuple[RunRow, RunDetails]]:
        plan_ids = {group: group.plan.file_ids if group.plan else () for group in groups}
        stored_ids = {file_id for group in groups for file_id in group.file_ids + plan_ids[group]} - self._added.keys()
        observations = load_observations(self._session, stored_ids)
        observations |= {file_id: prepared.observation for file_id, prepared in self._added.items()}
        rows = []
        for group in groups:
            run = Run([observations[each] for each in group.file_ids], [observations[each] for each in plan_ids[group]])
            is_as_observed = run.shape is run.observations[0].shape
            digest = group.files[0].digest if is_as_observed else compute_shape_digest(run.graph.coverage, run.shape)
            if digest not in self._shape_numbers:
                self._shape_numbers[digest] = self._get_graph_update().add_shape(run.shape)
            row = build_run_row(
                run, group, self._revision, self._shape_numbers[digest], digest, self._assign_read_ids(run)
            )
            rows.append((row, build_run_details(run, row)))
        return rows

    def _assign_read_ids(self, run: Run) -> tuple[int, ...]:
        reads = build_read_rows(run)
        for read in sorted(reads - self._read_ids.keys(), key=repr):
            self._read_ids[read] = next(self._new_read_ids)
        return tuple(sorted(self._read_ids[read] for read in reads))

    def _get_graph_update(self) -> GraphUpdate:
        """Return the graph's update. Most writes leave the graph as it is, and never unpack it."""
        if self._graph_update is None:
            self._graph_update = GraphUpdate(self.old.merged_graph)
        return self._graph_update

    def _build_patch(self) -> StackPatch:
        old_row, old_numbers = self.old.row, self._old_shape_numbers
        added_shapes = {run.shape: run.digest for run, _ in self._added_runs if run.digest not in old_numbers}
        removed_shapes = {run.shape for run in self._removed_runs}
        if removed_shapes:
            removed_shapes.difference_update(run.shape for run in self.runs)
        graph_patch = self._build_graph_patch(has_removed_shapes=bool(removed_shapes))
        row = replace(
            old_row,
            revision=self._revision,
            checksum=compute_checksum(self.runs),
            graph_revision=self._revision if graph_patch else old_row.graph_revision,
            grouped=old_row.grouped or any(prepared.record.grouped for prepared in self._added.values()),
            has_complete_graph=any(run.is_complete for run in self.runs),
            has_graphless_changes=self._has_graphless_changes(),
        )
        removed_run_ids = [run.id for run in self._removed_runs]
        return StackPatch(row, graph_patch, added_shapes, removed_shapes, self._added_runs, removed_run_ids)

    def _has_graphless_changes(self) -> bool:
        if not any(run.shape == NO_GRAPH and run.attempted_count for run in self.runs):
            return False
        runs = sorted(self.runs, key=attrgetter("key"))
        deployed = (runs[run_index] for run_index in select_deployed_runs(runs))
        return any(run.shape == NO_GRAPH and run.attempted_count and not run.is_destroy for run in deployed)

    def _build_graph_patch(self, *, has_removed_shapes: bool) -> GraphPatch | None:
        """Return the change to the merged graph, which also keeps each address that an event names."""
        named = {event.address for _, details in self._added_runs for event in details.events}
        if new_addresses := named.difference(self.old.merged_graph.node_ids):
            self._get_graph_update().add_addresses(new_addresses)
        formerly_named = self._find_event_addresses(self._removed_runs) - named
        if has_removed_shapes or any(not self.old.graph.get_address_mask(address) for address in formerly_named):
            get_still_named = cache(lambda: named | self._find_event_addresses(self._kept_runs))
            shape_numbers = sorted({run.shape for run in self.runs})
            self._get_graph_update().remove_unused(shape_numbers, lambda address: address in get_still_named())
        return self._graph_update.build_patch(self._revision) if self._graph_update else None

    def _find_event_addresses(self, runs: list[RunRow]) -> set[str]:
        if runs:
            self._session.load_details({self.old: merge_masks(1 << self.old.run_indexes[run.id] for run in runs)})
        return {event.address for run in runs for event in self.old.details[run.id].events}


def _get_run_inputs(run: RunRow) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return all that `run` is derived from: its key, its observations and those of its plan."""
    return run.key, tuple(file.id for file in run.files), tuple(run.plan_file_ids)


def _get_file_digests(runs: list[RunRow]) -> set[str]:
    return {file.digest for run in runs for file in run.files}
