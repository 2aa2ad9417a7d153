"""Detects the type of each file or archive member from its content, and calls the reader for that type."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from rungraph_ingest.readers.documents.common.document import JsonDocument
from rungraph_ingest.readers.documents.detection import is_document_candidate, is_parse_output
from rungraph_ingest.readers.documents.plan import read_plan
from rungraph_ingest.readers.documents.state import read_state
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.origin import FileOrigin
from rungraph_ingest.readers.parse_output import read_parse_output
from rungraph_ingest.readers.text.api import parse_log
from rungraph_ingest.sources.archives import UnpackedFile, unpack_file
from rungraph_ingest.sources.file_types import describe_binary_type, describe_text_type
from rungraph_ingest.sources.files import InputFile, sanitize_file_name
from rungraph_ingest.sources.limits import DEFAULT_LIMITS, InputLimitExceeded, InputLimits, LimitTracker
from rungraph_ingest.sources.paths import is_internal_state
from rungraph_ingest.sources.problems import FileProblem, FileProblemCategory, UnsupportedFileType, classify_error
from rungraph_ingest.sources.streams import ChunkStream, transcode_to_utf8
from rungraph_schema.enums import FileKind
from rungraph_schema.errors import LimitExceeded
from rungraph_schema.observation import Observation


@dataclass(frozen=True)
class ParsedObservation:
    member: str
    """The name of the file or member that was read. For `rungraph parse` output, it differs from `run.source`."""
    run: Observation


@dataclass(frozen=True)
class SkippedFile:
    """A file of an unsupported type in a directory or an archive, where that is not an error."""

    name: str


type ScanResult = ParsedObservation | SkippedFile | FileProblem


def scan_file(file: InputFile, options: ParseOptions, limits: InputLimits = DEFAULT_LIMITS) -> Iterator[ScanResult]:
    path = None if file.size is None else file.path  # A pipe has no directory.
    try:
        with file.open() as stream:
            yield from scan_stream(stream, file.name, options, limits, is_explicit=file.is_explicit, path=path)
    except OSError as error:
        yield classify_error(file.name, error)


def scan_stream(
    stream: IO[bytes],
    name: str,
    options: ParseOptions,
    limits: InputLimits,
    *,
    is_explicit: bool = True,
    path: str | None = None,
) -> Iterator[ScanResult]:
    """Yield the runs, skipped members and problems in `stream`.

    With `is_explicit`, the user named this exact file, and one with no run is a problem. `path` is None for an upload.
    """
    name = sanitize_file_name(name)
    scanner = _FileScanner(name, options, limits, is_explicit, FileOrigin(name, path))
    is_empty = True
    unsupported: list[FileProblem] = []
    for result in scanner.scan_members(stream):
        if isinstance(result, FileProblem) and result.category is FileProblemCategory.NOT_A_LOG:
            unsupported.append(result)
        else:
            is_empty = False
            yield result
    if not (is_empty and is_explicit):
        yield from (SkippedFile(problem.name) for problem in unsupported)
    elif len(unsupported) == 1 and unsupported[0].name == name:
        yield unsupported[0]
    else:
        yield classify_error(name, UnsupportedFileType("an archive with no log, plan or state in it"))


@dataclass(frozen=True)
class _FileScanner:
    name: str
    options: ParseOptions
    limits: InputLimits
    is_explicit: bool
    origin: FileOrigin

    def scan_members(self, stream: IO[bytes]) -> Iterator[ParsedObservation | FileProblem]:
        tracker = LimitTracker(self.limits)
        try:
            for member in unpack_file(stream, self.name, tracker):
                if isinstance(member, FileProblem):
                    yield member
                else:
                    yield from self._scan_member(member, tracker)
        except InputLimitExceeded as error:
            yield classify_error(self.name, error)

    def _scan_member(self, member: UnpackedFile, tracker: LimitTracker) -> Iterator[ParsedObservation | FileProblem]:
        try:
            for result in self._read_member(member):
                if isinstance(result, FileProblem):
                    yield result
                else:
                    tracker.count_run()
                    yield ParsedObservation(member.name, result)
        except InputLimitExceeded:
            raise
        except Exception as error:  # Even a bug in a reader must affect only this member.
            yield classify_error(member.name, error)

    def _read_member(self, member: UnpackedFile) -> Iterator[Observation | FileProblem]:
        if description := describe_binary_type(member.stream.head):
            raise UnsupportedFileType(description)
        if is_internal_state(member.name) and not (self.is_explicit and member.name == self.name):
            raise UnsupportedFileType("a backup of a state, or a state that came with a module")
        stream = transcode_to_utf8(member.stream)
        if is_parse_output(stream.head):
            yield from read_parse_output(stream, member.name, self.limits.run_bytes)
            return
        read_observations = self._read_json if is_document_candidate(stream.head) else self._read_log
        for run in read_observations(stream, member.name):
            yield self.origin.add_to_observation(run, member)

    def _read_json(self, stream: ChunkStream, name: str) -> Iterator[Observation]:
        document = JsonDocument(stream, self.limits.document_bytes)
        kind = document.detect_kind()
        if kind is None:
            yield from self._read_log(ChunkStream([document.text]), name)
            return
        fingerprint = document.compute_fingerprint()
        data = read_plan(document) if kind is FileKind.PLAN else read_state(document)
        # Each representation is released before the next is built, to limit peak memory.
        del document
        run = data.build_observation(fingerprint, name, self.options)
        del data
        yield run

    def _read_log(self, stream: ChunkStream, name: str) -> Iterator[Observation]:
        has_run = False
        try:
            for run in parse_log(stream.binary, name, self.options):
                has_run = True
                yield run
        except LimitExceeded as error:
            # Unrelated JSON can be one line that exceeds the parser's limit. No log starts with such a line.
            if has_run or b"\n" in stream.head or isinstance(error, InputLimitExceeded):
                raise
        if not has_run:
            raise UnsupportedFileType(describe_text_type(stream.head))
