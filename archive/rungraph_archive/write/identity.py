"""Whether two observations are forms of the same one, and which form to keep."""

import re
from collections.abc import Iterable
from itertools import takewhile

from rungraph_archive.model.codec import hash_json
from rungraph_schema.enums import FileKind, GraphCoverage, Outcome, TimeSource
from rungraph_schema.errors import InvalidInput
from rungraph_schema.observation import MAX_COPIES, Observation, ProvidedKey
from rungraph_schema.paths import strip_compression_suffix

MAX_LABELS = 100
MAX_DIRECTORY_HASHES = 1000
MIN_DISTINCTIVE_CHECKPOINTS = 4


def is_same_observation(stored: Observation, incoming: Observation, *, in_other_stack: bool = False) -> bool:
    """Return whether one is a copy or a grown form of the other, so that its hashes start with the other's."""
    if not (
        _share_prefix(stored.fingerprints, incoming.fingerprints)
        and _share_prefix(stored.checkpoints, incoming.checkpoints)
    ):
        return False
    if not in_other_stack or stored.source == incoming.source:
        return True
    # With few checkpoints to compare, the runs of two stacks may only have started alike in the same millisecond.
    if min(len(stored.checkpoints), len(incoming.checkpoints)) >= MIN_DISTINCTIVE_CHECKPOINTS:
        return True
    has_same_extent = stored.parser != incoming.parser or stored.extent == incoming.extent
    return has_same_extent and (stored.ended_at, stored.fingerprints) == (incoming.ended_at, incoming.fingerprints)


def _share_prefix(first: list[str], second: list[str]) -> bool:
    """Return whether one of the lists starts with the other."""
    return first[: len(second)] == second[: len(first)]


def make_distinct_id(observation: Observation, stack: str, others: list[Observation]) -> str:
    """Return an id that tells `observation` from the `others` with its fingerprints, whichever of them came first.

    It covers the checkpoints up to the first that no other shares, so a grown file keeps it. If there is none such, it
    covers `stack`, since only runs of different stacks are told apart without one.
    """
    shared_count = max((_count_shared(observation.checkpoints, other.checkpoints) for other in others), default=0)
    has_distinct_checkpoints = not any(_share_prefix(observation.checkpoints, other.checkpoints) for other in others)
    parts = [observation.fingerprints, observation.checkpoints[: shared_count + 1]]
    return hash_json(parts if has_distinct_checkpoints else [*parts, stack])


def _count_shared(first: list[str], second: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second, strict=False))))


def is_more_complete(observation: Observation, other: Observation) -> bool:
    """Return whether `observation` shows more of the run. For one position in one file, the newer parser's does."""
    if observation.parser != other.parser and _get_file_position(observation) == _get_file_position(other):
        return observation.parser > other.parser
    return _get_completeness_key(observation) > _get_completeness_key(other)


def _get_file_position(observation: Observation) -> tuple[str, int]:
    return strip_compression_suffix(re.split(r"[/\\]", observation.source)[-1]), observation.position


def _get_completeness_key(observation: Observation) -> tuple[int, ...]:
    return (
        len(observation.fingerprints),
        observation.extent,
        observation.parser,
        len(observation.checkpoints),
        list(TimeSource).index(observation.clock),
        observation.outcome is not Outcome.UNKNOWN,
        -list(GraphCoverage).index(observation.graph),
    )


def should_replace(incoming: Observation, stored: Observation) -> bool:
    """Return whether to keep `incoming`. Of two equally complete forms the smaller file name stays, in any order."""
    if is_more_complete(incoming, stored):
        return True
    if is_more_complete(stored, incoming):
        return False
    incoming_key, stored_key = ((each.source, each.position, str(each.started_at)) for each in (incoming, stored))
    return incoming_key < stored_key


def merge_forms(kept: Observation, stored: Observation, incoming: Observation) -> Observation:
    """Return `kept` with the labels, directories and copies of both forms. Equal fingerprints keep the stored id."""
    copies = {*stored.copies, stored.source, *incoming.copies, incoming.source} - {kept.source}
    update: dict[str, object] = {
        "id": stored.id if kept.fingerprints == stored.fingerprints else kept.id,
        "labels": normalize_labels(stored.labels | incoming.labels),
        "directory_hashes": sorted({*stored.directory_hashes, *incoming.directory_hashes})[:MAX_DIRECTORY_HASHES],
        "copies": sorted(copies)[:MAX_COPIES] if kept.exposures else [],
    }
    if kept.kind is FileKind.STATE:  # A state provides its own path, which differs between its copies.
        stack_keys = (key for key in (*stored.provides, *incoming.provides) if key.node is None)
        update["provides"] = normalize_provided_keys([*kept.provides, *stack_keys])
    return kept.model_copy(update=update)


def normalize_provided_keys(keys: Iterable[ProvidedKey]) -> list[ProvidedKey]:
    return sorted(set(keys), key=lambda each: (each.key, each.node or ""))


def normalize_labels(labels: dict[str, str]) -> dict[str, str]:
    """Return `labels` sorted by name. Raise `InvalidInput` if there are more than MAX_LABELS."""
    if len(labels) > MAX_LABELS:
        raise InvalidInput(f"a run can have at most {MAX_LABELS} labels, not {len(labels)}")
    return dict(sorted(labels.items()))
