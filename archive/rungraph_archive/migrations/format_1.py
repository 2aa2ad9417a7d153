"""The conversion of store format 1. Its runs become observations, with the same ids."""

import zlib
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

from msgspec import json

from rungraph_archive.model.codec import build_record, build_tombstone, pack_shape
from rungraph_archive.stores.interface import Format1Runs, StoreWriter
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Edge, Shape


class Redaction(Protocol):
    """Redaction callbacks applied to format 1 data during migration. `rungraph_ingest.redaction` implements them."""

    def redact_run(self, run: Observation) -> Observation: ...

    def redact_path(self, path: str) -> str: ...


class _EdgeGroup(NamedTuple):
    is_attachment: bool
    spans: list[int]
    edges: list[Edge]


def migrate_batch(writer: StoreWriter, redaction: Redaction, max_runs: int) -> bool:
    """Convert up to `max_runs` runs, or last the metadata, and return whether anything is left."""
    if old_runs := writer.take_format_1_runs(max_runs):
        grouped = json.decode(old_runs.stack_json)["grouped"]
        observations = list(map(redaction.redact_run, _decode_observations(old_runs)))
        records = [build_record(observation, old_runs.stack, grouped) for observation in observations]
        shapes = {
            record.digest: each.shape for each, record in zip(observations, records, strict=True) if record.digest
        }
        writer.write_records(records)
        writer.write_shapes({(old_runs.stack, digest): pack_shape(shape) for digest, shape in shapes.items()})
        return True
    deleted = writer.read_metadata("deleted")
    writer.write_records(
        [build_tombstone(fingerprints, []) for text in deleted.values() for fingerprints in json.decode(text)]
    )
    writer.write_metadata("deleted", dict.fromkeys(deleted))
    writer.write_metadata(
        "file", {path: None for path in writer.read_metadata("file") if redaction.redact_path(path) != path}
    )
    return False


def _decode_observations(old_runs: Format1Runs) -> list[Observation]:
    """Decode the records, and rebuild each one's shape from the merged graph, whose nodes had their edges as JSON."""
    groups = [
        _EdgeGroup(
            spans.startswith("@"), list(map(int, spans.lstrip("@").split(","))), [(address, each) for each in targets]
        )
        for address, _, dependencies in old_runs.nodes
        for spans, targets in json.decode(dependencies).items()
    ]

    @cache
    def build_shape(shape_number: int) -> Shape:
        present = [group for group in groups if _contains_shape(group.spans, shape_number)]
        return Shape.model_construct(
            nodes=sorted(address for address, spans, _ in old_runs.nodes if _contains_shape(spans, shape_number)),
            references=sorted(edge for group in present if not group.is_attachment for edge in group.edges),
            attachments=sorted(edge for group in present if group.is_attachment for edge in group.edges),
        )

    observations = []
    for _, shape_number, record in old_runs.runs:
        fields, _, graph_fields = zlib.decompress(record).partition(b"\n")
        orphans, evidence = json.decode(graph_fields)
        shape = build_shape(shape_number).model_copy(update={"orphans": orphans})
        observations.append(
            Observation.model_validate_json(fields).model_copy(update={"shape": shape, "evidence": evidence})
        )
    return observations


def _contains_shape(spans: Sequence[int], shape_number: int) -> bool:
    return bisect_right(spans, shape_number) % 2 == 1
