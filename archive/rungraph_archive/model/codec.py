"""The encoding of observations, shapes and derived rows for storage."""

import hashlib
import zlib
from itertools import batched

from msgspec import json, msgpack

from rungraph_archive.model.rows import ObservationRecord, PackedGraph, PackedLinks, PackedRow, RunDetails
from rungraph_archive.model.run_keys import make_run_key
from rungraph_schema.enums import GraphCoverage
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape

_COMPRESSED_ROW_TYPES = (RunDetails, PackedGraph, PackedLinks)


def encode_row(row: PackedRow) -> bytes:
    encoded = msgpack.encode(row)
    return zlib.compress(encoded, 1) if isinstance(row, _COMPRESSED_ROW_TYPES) else encoded


def decode_row[Row: PackedRow](packed: bytes, row_type: type[Row]) -> Row:
    return msgpack.decode(zlib.decompress(packed) if row_type in _COMPRESSED_ROW_TYPES else packed, type=row_type)


def make_fingerprint_prefix(fingerprints: list[str]) -> str:
    """Return text that starts with the text of every shorter form of the run, and seldom with that of another run.

    Each fingerprint covers all before it, so one character of each is enough for a store's prefix search.
    """
    return fingerprints[0] + "".join(chr(48 + int(fingerprint[:2], 16) % 64) for fingerprint in fingerprints[1:])


def make_fingerprint_leaves(fingerprints: list[str]) -> list[str]:
    """Return text that identifies each shorter form of the run, and last the run itself."""
    return [fingerprints[0] + fingerprint for fingerprint in fingerprints]


def compute_shape_digest(graph: GraphCoverage, shape: Shape) -> str:
    return "" if graph is GraphCoverage.NONE else shape.compute_digest()


def build_record(observation: Observation, stack: str, grouped: bool) -> ObservationRecord:
    return ObservationRecord(
        id=observation.id,
        stack=stack,
        grouped=grouped,
        digest=compute_shape_digest(observation.graph, observation.shape),
        key=make_run_key(observation.started_at, observation.source, observation.position, observation.id),
        fingerprint_prefix=make_fingerprint_prefix(observation.fingerprints),
        fingerprint_leaf=make_fingerprint_leaves(observation.fingerprints)[-1],
        packed=pack_observation(observation),
    )


def build_tombstone(fingerprints: list[str], checkpoints: list[str]) -> ObservationRecord:
    """Return the record of a deleted observation, by which a worker knows not to add it again."""
    key = hash_json([fingerprints, checkpoints])
    record = build_record(Observation(id=key, fingerprints=fingerprints, checkpoints=checkpoints), "", grouped=False)
    return record._replace(id=f"deleted {key}", key=key)


def hash_json(value: object) -> str:
    return hashlib.blake2b(json.encode(value), digest_size=12).hexdigest()


def pack_observation(observation: Observation) -> bytes:
    """Return `observation` as compressed JSON, without its shape."""
    text = observation.__pydantic_serializer__.to_json(observation, exclude={"shape"}, exclude_defaults=True)
    return zlib.compress(text, 1)


def unpack_observation(record: ObservationRecord, shape: Shape | None = None) -> Observation:
    """Return the observation in `record`. Without `shape`, it has an empty shape and no evidence."""
    fields = json.decode(zlib.decompress(record.packed))
    evidence = fields.pop("evidence", [])
    observation = Observation.model_validate(fields)
    return observation.model_copy(update={"shape": shape, "evidence": evidence}) if shape else observation


def pack_shape(shape: Shape) -> bytes:
    node_ids = {node: node_id for node_id, node in enumerate(shape.nodes)}
    references = [node_ids[node] for edge in shape.references for node in edge]
    attachments = [node_ids[node] for edge in shape.attachments for node in edge]
    return zlib.compress(json.encode([shape.nodes, references, attachments, shape.orphans]), 1)


def unpack_shape(packed: bytes) -> Shape:
    nodes, references, attachments, orphans = json.decode(zlib.decompress(packed))
    return Shape.model_construct(
        nodes=nodes,
        references=list(batched(map(nodes.__getitem__, references), 2, strict=True)),
        attachments=list(batched(map(nodes.__getitem__, attachments), 2, strict=True)),
        orphans=orphans,
    )
