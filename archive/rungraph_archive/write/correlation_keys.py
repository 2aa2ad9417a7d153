"""The few values of an observation by which the others of its run are found, and how two of them are compared."""

from collections.abc import Iterable
from hashlib import blake2b
from heapq import nsmallest
from zlib import crc32

from rungraph_archive.model.rows import CorrelationKeys
from rungraph_archive.model.run import is_saved_plan_apply
from rungraph_schema.addresses import is_managed, strip_instance_keys
from rungraph_schema.enums import MUTATING_ACTIONS, Action, ChangeStatus, FileKind, GraphCoverage
from rungraph_schema.observation import Observation

SKETCH_SIZE = 32


def compute_correlation_keys(observation: Observation) -> CorrelationKeys:
    is_state = observation.kind is FileKind.STATE
    changes = [change for change in observation.changes if not change.deposed and is_managed(change.address)]
    mutations = [change for change in changes if change.action in MUTATING_ACTIONS]
    effective = [change for change in changes if change.status is ChangeStatus.APPLIED or observation.command == "plan"]
    present = {
        strip_instance_keys(each.address) for each in effective if each.action not in (Action.DELETE, Action.FORGET)
    }
    deleted = {strip_instance_keys(each.address) for each in effective if each.action is Action.DELETE}
    # A deleted instance means an absent resource only if that is an orphan or has no instance keys.
    absent = deleted.intersection([*observation.shape.orphans, *(change.address for change in effective)]) - present
    if is_state:
        present = {node for node, instance_count in observation.instances.items() if instance_count}
    moves = {
        (strip_instance_keys(each.moved_from), strip_instance_keys(each.address)) for each in changes if each.moved_from
    }
    is_saved_plan = observation.saved_plan or is_saved_plan_apply(observation)
    has_complete_graph = observation.graph is GraphCoverage.COMPLETE
    resources_digest = None
    if is_saved_plan and has_complete_graph:
        resources_digest = _compute_digest(
            set(filter(is_managed, observation.shape.nodes)) - set(observation.shape.orphans)
        )
    shows_changes = observation.changes_known and not is_state
    return CorrelationKeys(
        command="apply" if observation.command == "destroy" else observation.command,
        started_at=observation.started_at,
        ended_at=observation.ended_at,
        workspace=observation.workspace,
        version=None if is_state else observation.version,
        saved_plan=is_saved_plan,
        lineage=observation.lineage,
        serial=observation.serial,
        changes_digest=_compute_digest((each.address, each.action.value) for each in mutations)
        if shows_changes
        else "",
        changed_sketch=_compute_sketch(change.address for change in mutations),
        present_sketch=_compute_sketch(present),
        absent_sketch=_compute_sketch(absent),
        moves_digest=_compute_digest(moves) if moves else "",
        resources_digest=resources_digest,
        has_complete_graph=has_complete_graph,
    )


def are_known_to_differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def may_have_same_changes(first: CorrelationKeys, second: CorrelationKeys) -> bool:
    if are_known_to_differ(first.workspace, second.workspace) or are_known_to_differ(first.version, second.version):
        return False
    if first.changes_digest and second.changes_digest:
        return first.changes_digest == second.changes_digest
    first_in_second = not first.changes_digest and _may_be_subset(first.changed_sketch, second.changed_sketch)
    return first_in_second or (
        not second.changes_digest and _may_be_subset(second.changed_sketch, first.changed_sketch)
    )


def may_be_result_of(state: CorrelationKeys, run: CorrelationKeys) -> bool:
    """Return whether nothing rules out that `state` is the state after `run`."""
    pairs = (state.lineage, run.lineage), (state.serial, run.serial), (state.workspace, run.workspace)
    if any(are_known_to_differ(*pair) for pair in pairs):
        return False
    return _may_be_subset(run.present_sketch, state.present_sketch) and set(run.absent_sketch).isdisjoint(
        state.present_sketch
    )


def _may_be_subset(sketch: list[int], other: list[int]) -> bool:
    """Return whether one set may be within another. A full sketch can rule out only hashes up to its highest."""
    return set(other).issuperset(value for value in sketch if len(other) < SKETCH_SIZE or value <= other[-1])


def _compute_digest(items: Iterable[object]) -> str:
    return blake2b("\n".join(sorted(set(map(ascii, items)))).encode(), digest_size=8).hexdigest()


def _compute_sketch(addresses: Iterable[str]) -> list[int]:
    return nsmallest(SKETCH_SIZE, {crc32(address.encode()) for address in addresses})
