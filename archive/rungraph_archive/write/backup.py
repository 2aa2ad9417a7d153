"""The export file: lines of JSON whose bytes depend only on the observations that the archive contains.

{"rungraphExport": 2}
{"stack": NAME, "grouped": true}     each stack, by name, followed by its observations, oldest first
{"shape": {...}, "digest": D}        before the stack's first observation that has it
{"run": {...}, "digest": D}
{"deleted": [FINGERPRINTS], "checkpoints": [...]}
{"renamed": OLD, "to": NEW}  {"link": [CONSUMER, PRODUCER, NODE, TARGET]}
{"end": OBSERVATIONS}                so that a truncated file is never taken for a whole one
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

from msgspec import Raw, json
from pydantic import TypeAdapter, ValidationError

from rungraph_archive.contents import get_shape_keys, load_packed_shapes, load_records
from rungraph_archive.migrations.format_1 import Redaction
from rungraph_archive.model.codec import build_tombstone, unpack_observation, unpack_shape
from rungraph_archive.model.rows import ObservationRecord
from rungraph_archive.session import ReadSession
from rungraph_archive.write.link_update import encode_declared_link, read_declared_links
from rungraph_archive.write.transaction import Transaction
from rungraph_schema.errors import Conflict, InvalidInput
from rungraph_schema.ingest_results import DeclaredLink, IngestRequest
from rungraph_schema.observation import Observation
from rungraph_schema.parse_output import format_validation_error
from rungraph_schema.shape import Shape

EXPORT_VERSION = 2

_STACK_ADAPTER = TypeAdapter(tuple[str, bool])
_LINK_ADAPTER = TypeAdapter(DeclaredLink)
_RENAME_ADAPTER = TypeAdapter(tuple[str, str])


def iterate_export_lines(open_session: Callable[[], ReadSession]) -> Iterator[bytes]:
    """Yield the export. It keeps one stack in memory at a time, and reads each at one revision."""
    reader = open_session().reader
    relocations = reader.read_metadata("counter")
    yield _encode_line(rungraphExport=EXPORT_VERSION)
    observation_count = 0
    for name in sorted(open_session().catalog.stacks):
        session = open_session()
        records, shapes = session.retry_if_stale(partial(_read_stack, session, name))
        if records:
            yield _encode_line(stack=name, grouped=any(record.grouped for record in records))
        for record in records:
            if packed := shapes.pop(record.digest, None):
                yield _encode_line(shape=Raw(unpack_shape(packed).model_dump_json()), digest=record.digest)
            yield _encode_line(run=Raw(zlib.decompress(record.packed)), digest=record.digest)
        observation_count += len(records)
    if reader.read_metadata("counter") != relocations:
        raise Conflict("runs changed stack during the export, which may lack them; export again")
    for deleted in map(unpack_observation, sorted(reader.read_records(reader.read_record_ids("")))):
        yield _encode_line(deleted=deleted.fingerprints, checkpoints=deleted.checkpoints)
    yield from (_encode_line(renamed=old, to=new) for old, new in sorted(reader.read_metadata("renamed").items()))
    yield from (_encode_line(link=list(link)) for link in read_declared_links(reader))
    yield _encode_line(end=observation_count)


def _read_stack(session: ReadSession, name: str) -> tuple[list[ObservationRecord], dict[str, bytes]]:
    """Return the records of the stack `name`, oldest first, and its packed shapes by digest."""
    if name not in session.catalog.stacks:
        return [], {}
    records = sorted(load_records(session, session.load_stack(name).run_indexes).values(), key=attrgetter("key"))
    return records, {
        digest: packed for (_, digest), packed in load_packed_shapes(session, get_shape_keys(records)).items()
    }


def _encode_line(**fields: object) -> bytes:
    return json.encode(fields) + b"\n"


class ExportReader:
    """Its observations are added as `ingest` would add them, so an import can be repeated."""

    def __init__(self, redaction: Redaction | None) -> None:
        self._redaction = redaction
        self._version = 0
        self._stack: tuple[str, bool] = ("", True)
        self._packed_shapes: dict[str, bytes] = {}
        self._get_shape = lru_cache(8)(self._unpack_shape)
        self._tombstones: list[ObservationRecord] = []
        self._renamed_stacks: dict[str, str] = {}
        self._links: list[DeclaredLink] = []
        self._observation_count = 0

    def iterate_requests(self, lines: Iterable[bytes]) -> Iterator[IngestRequest]:
        """Yield the observations in `lines`, and keep the other entries for `write_metadata`."""
        for line_number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry = json.decode(line)
                if not self._version:
                    self._version = _check_version(entry["rungraphExport"])
                elif "end" in entry:
                    if entry["end"] != self._observation_count:
                        raise InvalidInput(
                            f"the export should have {entry['end']} runs and has {self._observation_count}"
                        )
                    return
                elif "run" in entry:
                    yield self._read_observation(entry)
                else:
                    self._read_metadata_entry(entry)
            except ValidationError as error:
                raise InvalidInput(
                    f"line {line_number} of the export is damaged: {format_validation_error(error)}"
                ) from None
            except ValueError, LookupError, TypeError, RecursionError:
                if not self._version:
                    break
                raise InvalidInput(f"line {line_number} of the export is damaged or cut short") from None
        if not self._version:
            raise InvalidInput("this is not a file from `rungraph export`; logs go to `rungraph ingest`")
        raise InvalidInput(f"the export is cut short; its first {self._observation_count} runs were imported")

    def _read_observation(self, entry: dict[str, Any]) -> IngestRequest:
        observation = Observation.model_validate(entry["run"] | {"shape": self._get_shape(entry["digest"])})
        if self._version == 1 and self._redaction:
            observation = self._redaction.redact_run(observation)
        self._observation_count += 1
        return IngestRequest(observation, *self._stack)

    def _read_metadata_entry(self, entry: dict[str, Any]) -> None:
        if "stack" in entry:
            self._stack = _STACK_ADAPTER.validate_python((entry["stack"], entry["grouped"]))
            self._packed_shapes.clear()
        elif "shape" in entry:
            self._packed_shapes[entry["digest"]] = zlib.compress(json.encode(entry["shape"]), 1)
        elif "link" in entry:
            self._links.append(_LINK_ADAPTER.validate_python(entry["link"]))
        elif "deleted" in entry:
            self._tombstones.append(build_tombstone(entry["deleted"], entry.get("checkpoints", [])))
        else:
            old, new = _RENAME_ADAPTER.validate_python((entry["renamed"], entry["to"]))
            self._renamed_stacks[old] = new

    def _unpack_shape(self, digest: str) -> Shape:
        return Shape.model_validate_json(zlib.decompress(self._packed_shapes[digest])) if digest else Shape()

    def write_metadata(self, transaction: Transaction) -> None:
        """Write the declared links, the tombstones and the renamed stacks that `iterate_requests` has read."""
        transaction.writer.write_metadata("link", dict.fromkeys(map(encode_declared_link, self._links), ""))
        transaction.stacks_to_relink.update(link.consumer for link in self._links)
        transaction.writer.write_records(self._tombstones)
        transaction.writer.write_metadata("renamed", self._renamed_stacks)


def _check_version(version: int) -> int:
    if version > EXPORT_VERSION:
        raise InvalidInput(
            f"the export has version {version}, and this release reads {EXPORT_VERSION}; upgrade rungraph"
        )
    return version
