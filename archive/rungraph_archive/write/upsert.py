"""Adding observations: each atomically, once however often it arrives, and with the same result in any order."""

from bisect import bisect_right, insort
from collections import defaultdict

from rungraph_archive.contents import load_observations
from rungraph_archive.model.codec import build_record, hash_json, make_fingerprint_leaves, unpack_observation
from rungraph_archive.model.rows import ObservationRecord
from rungraph_archive.write.identity import (
    is_more_complete,
    is_same_observation,
    make_distinct_id,
    merge_forms,
    normalize_labels,
    normalize_provided_keys,
    should_replace,
)
from rungraph_archive.write.stack_update import PreparedObservation
from rungraph_archive.write.transaction import Transaction
from rungraph_schema.ingest_results import IngestRequest, IngestResult, IngestStatus
from rungraph_schema.observation import Observation
from rungraph_schema.stacks import check_stack_name


def prepare_observation(request: IngestRequest) -> PreparedObservation:
    """Validate and encode `request`. This happens before the transaction, so that other writers wait less."""
    check_stack_name(request.stack)
    observation = request.observation
    update = {"labels": normalize_labels(observation.labels), "provides": normalize_provided_keys(observation.provides)}
    return _prepare(observation.model_copy(update=update), request.stack, request.grouped)


def _prepare(observation: Observation, stack: str, grouped: bool) -> PreparedObservation:
    return PreparedObservation(observation, build_record(observation, stack, grouped))


def upsert_observations(
    transaction: Transaction, prepared: list[PreparedObservation], *, unattended: bool, keep_ids: bool
) -> list[IngestResult]:
    """Add `prepared` to `transaction`. `Archive.add_batch` describes the options."""
    upsert = ObservationUpsert(transaction, prepared, unattended=unattended, keep_ids=keep_ids)
    renamed_stacks = transaction.writer.read_metadata("renamed") if unattended else {}
    for observation, record in prepared:
        upsert.add(
            PreparedObservation(observation, record._replace(stack=renamed_stacks.get(record.stack, record.stack)))
        )
    return upsert.results


class RecordIndex:
    """The stored and incoming observations that may be forms of an incoming one."""

    def __init__(self, records: list[ObservationRecord]) -> None:
        self.by_id: dict[str, ObservationRecord] = {}
        self._ids_by_leaf: dict[str, set[str]] = defaultdict(set)
        self._ids_by_prefix: list[tuple[str, str]] = []
        for record in records:
            self.add(record)

    def add(self, record: ObservationRecord) -> None:
        self.by_id[record.id] = record
        self._ids_by_leaf[record.fingerprint_leaf].add(record.id)
        insort(self._ids_by_prefix, (record.fingerprint_prefix, record.id))

    def find_candidates(self, incoming: PreparedObservation) -> list[ObservationRecord]:
        """Return the records that may be shorter, equal or longer forms of `incoming`, those of its stack first."""
        prefix, entries = incoming.record.fingerprint_prefix, self._ids_by_prefix
        longer = entries[bisect_right(entries, (prefix, "~")) : bisect_right(entries, (f"{prefix}~", ""))]
        ids = {record_id for _, record_id in longer}
        for leaf in make_fingerprint_leaves(incoming.observation.fingerprints):
            ids.update(self._ids_by_leaf.get(leaf, ()))
        records = [self.by_id[record_id] for record_id in ids if record_id in self.by_id]
        return sorted(records, key=lambda record: (record.stack != incoming.record.stack, record.key))


class ObservationUpsert:
    def __init__(
        self, transaction: Transaction, prepared: list[PreparedObservation], *, unattended: bool, keep_ids: bool
    ) -> None:
        self._transaction, self._unattended, self._keep_ids = transaction, unattended, keep_ids
        leaves = {leaf for each in prepared for leaf in make_fingerprint_leaves(each.observation.fingerprints)}
        stored = transaction.writer.find_candidates({each.record.fingerprint_prefix for each in prepared}, leaves)
        stored += transaction.writer.read_records(
            {each.record.id for each in prepared}.difference(each.id for each in stored)
        )
        self._records = RecordIndex(stored)
        self._added: dict[str, Observation] = {}
        self.results: list[IngestResult] = []

    def add(self, incoming: PreparedObservation) -> None:
        self.results.append(self._upsert(incoming))

    def _upsert(self, incoming: PreparedObservation) -> IngestResult:
        observation, record = incoming
        was_deleted = False
        for candidate in self._records.find_candidates(incoming):
            stored = self._get_observation(candidate)
            in_other_stack = candidate.grouped and record.grouped and candidate.stack != record.stack
            if is_same_observation(stored, observation, in_other_stack=in_other_stack):
                if candidate.stack:
                    return self._merge(candidate, stored, incoming)
                was_deleted = True
        if was_deleted and self._unattended:
            return IngestResult(id=record.id, stack=record.stack, verdict=IngestStatus.DELETED)
        return IngestResult(id=self._insert_new(incoming), stack=record.stack, verdict=IngestStatus.STORED)

    def _merge(self, old: ObservationRecord, stored: Observation, incoming: PreparedObservation) -> IngestResult:
        """Keep the more complete form, and a given stack name rather than a generated one."""
        observation, new = incoming
        stack = new.stack if not old.grouped and (new.grouped or new.stack < old.stack) else old.stack
        grouped, is_elsewhere = old.grouped or new.grouped, new.grouped and stack != new.stack
        # With the name of another stack's file, the run would look like an early form of whatever that file becomes.
        is_replaced = is_more_complete(observation, stored) if is_elsewhere else should_replace(observation, stored)
        merged = merge_forms(observation if is_replaced else stored, stored, observation)
        run_id = merged.id
        if is_replaced or merged != stored or (stack, grouped) != (old.stack, old.grouped):
            if not is_replaced:
                merged = merge_forms(self._get_observation(old, with_shape=True), stored, observation)
            self._remove(old)
            is_unchanged = merged == observation and (stack, grouped) == (new.stack, new.grouped)
            replacement = incoming if is_unchanged else _prepare(merged, stack, grouped)
            run_id = self._insert(replacement) if merged.id == old.id else self._insert_new(replacement)
            if stack != old.stack:
                self._transaction.record_relocation()
        if is_elsewhere:
            return IngestResult(id=run_id, stack=stack, verdict=IngestStatus.ELSEWHERE)
        is_updated = is_more_complete(observation, stored) or merged.labels != stored.labels or grouped != old.grouped
        return IngestResult(id=run_id, stack=stack, verdict=IngestStatus.UPDATED if is_updated else IngestStatus.KNOWN)

    def _insert_new(self, incoming: PreparedObservation) -> str:
        """Insert an observation under a new id, and return that.

        Runs that started alike in the same millisecond have the same id. None of them keeps it, since that would
        depend on the order of arrival, or make an id that was reported earlier refer to another run.
        """
        observation, record = incoming
        colliding = [
            (candidate, other)
            for candidate in ([] if self._keep_ids else self._records.find_candidates(incoming))
            if (other := self._get_observation(candidate)).fingerprints == observation.fingerprints
            if candidate.stack or not is_same_observation(other, observation)
        ]
        for candidate, other in colliding:
            rest = [observation, *(each for _, each in colliding if each is not other)]
            if candidate.stack and (new_id := make_distinct_id(other, candidate.stack, rest)) != candidate.id:
                self._change_id(candidate, new_id)
        run_id = (
            make_distinct_id(observation, record.stack, [other for _, other in colliding]) if colliding else record.id
        )
        return self._insert(self._assign_free_id(incoming, run_id))

    def _change_id(self, record: ObservationRecord, new_id: str) -> None:
        observation = self._get_observation(record, with_shape=True)
        self._remove(record)
        new_id = self._insert(self._assign_free_id(PreparedObservation(observation, record), new_id))
        for result in self.results:
            if result.id == record.id:
                result.id = new_id

    def _assign_free_id(self, prepared: PreparedObservation, run_id: str) -> PreparedObservation:
        """Return `prepared` with `run_id` or, if an unrelated observation has that, with an id derived from it."""
        observation, record = prepared
        while run_id in self._records.by_id:
            run_id = hash_json([run_id, observation.fingerprints, observation.checkpoints])
        if run_id == record.id:
            return prepared
        return _prepare(observation.model_copy(update={"id": run_id}), record.stack, record.grouped)

    def _get_observation(self, record: ObservationRecord, *, with_shape: bool = False) -> Observation:
        if record.id in self._added:
            return self._added[record.id]
        if with_shape:
            return load_observations(self._transaction.session, [record.id])[record.id]
        return unpack_observation(record)

    def _insert(self, prepared: PreparedObservation) -> str:
        self._transaction.add_observation(prepared)
        self._records.add(prepared.record)
        self._added[prepared.record.id] = prepared.observation
        return prepared.record.id

    def _remove(self, record: ObservationRecord) -> None:
        self._transaction.remove_observation(record)
        del self._records.by_id[record.id]
