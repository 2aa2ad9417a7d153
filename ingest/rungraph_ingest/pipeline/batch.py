"""Ingests a list of files. Child processes parse them, and only this process writes to the archive."""

import os
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from rungraph_ingest.pipeline.processes import map_in_processes
from rungraph_ingest.pipeline.stack_names import StackNameResolver, build_ungrouped_name
from rungraph_ingest.pipeline.writer import BufferWriteRequest, ObservationBuffer, add_labels, store_buffers
from rungraph_ingest.readers.dispatch import ParsedObservation, SkippedFile, scan_file
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.sources.files import InputFile, make_absolute, sanitize_file_name
from rungraph_ingest.sources.problems import FileProblem, FileProblemCategory, classify_error
from rungraph_schema.enums import GraphCoverage
from rungraph_schema.errors import InvalidInput, RungraphError
from rungraph_schema.ingest_results import IngestResult, RunSink, iterate_batches
from rungraph_schema.paths import COMPRESSION_SUFFIXES

# Parse costs are in bytes of uncompressed log that take as long to parse.
POOL_STARTUP_COST = 64 << 20
FIXED_FILE_COST = 1 << 18
TYPICAL_COMPRESSION_RATIO = 25


@dataclass(frozen=True)
class IngestOptions:
    """How to parse files, and which stacks and labels their runs get."""

    parse_options: ParseOptions
    stack_resolver: StackNameResolver
    labels: Mapping[str, str] = frozendict()
    jobs: int | None = None
    """The number of parser processes. None means one for each core, unless the input is small."""


@dataclass
class ParsedFile:
    """A file that has been parsed and not yet stored."""

    file: InputFile
    buffers: dict[tuple[str, str], ObservationBuffer] = field(default_factory=lambda: defaultdict(ObservationBuffer))
    """The observations, keyed by the name of the member that was read and by their `source`."""
    problems: list[FileProblem] = field(default_factory=list)
    skipped_count: int = 0

    def estimate_size(self) -> int:
        return 1000 + sum(buffer.estimated_size for buffer in self.buffers.values())


@dataclass(frozen=True)
class IngestedRun:
    """The result of ingesting one observation."""

    source: str
    result: IngestResult
    is_ungrouped: bool
    graph_hint: str | None
    """How to obtain a graph, for a plan or apply whose log contains none."""


@dataclass(frozen=True)
class FileIngestResult:
    """The result of ingesting one file."""

    file: InputFile
    runs: list[IngestedRun]
    problems: list[FileProblem]
    skipped_count: int


def ingest_files(sink: RunSink, files: Sequence[InputFile], options: IngestOptions) -> Generator[FileIngestResult]:
    """Parse and store `files`, and yield a result for each. Only a failure of `sink` itself raises."""
    with closing(parse_files(files, options)) as parsed_files:
        for batch in iterate_batches(parsed_files, ParsedFile.estimate_size):
            yield from store_parsed_files(sink, batch, options.stack_resolver)


def parse_files(files: Sequence[InputFile], options: IngestOptions) -> Generator[ParsedFile]:
    """Parse `files`, in child processes if that is faster. Pipes are parsed first, in this process."""
    parse = partial(parse_file, options=options)
    pipes = [file for file in files if file.size is None]
    regular_files = [file for file in files if file.size is not None]
    yield from map(parse, pipes)
    jobs = options.jobs or _choose_job_count(regular_files)
    if jobs > 1 and len(regular_files) > 1:
        # The largest files start first, so that no core is left parsing one alone at the end.
        largest_first = sorted(regular_files, key=_estimate_parse_cost, reverse=True)
        yield from map_in_processes(parse, largest_first, jobs, _report_killed_parser)
    else:
        yield from map(parse, regular_files)


def _choose_job_count(files: Sequence[InputFile]) -> int:
    if sum(map(_estimate_parse_cost, files)) <= POOL_STARTUP_COST:
        return 1
    return os.process_cpu_count() or 1


def _estimate_parse_cost(file: InputFile) -> int:
    size = file.size or 0
    if file.path.endswith((*COMPRESSION_SUFFIXES, ".tgz", ".zip")):
        size *= TYPICAL_COMPRESSION_RATIO
    return FIXED_FILE_COST + size


def _report_killed_parser(file: InputFile) -> ParsedFile:
    reason = "the parser process was killed, possibly because it ran out of memory"
    return ParsedFile(file, problems=[FileProblem(file.name, reason, FileProblemCategory.IO_ERROR)])


def parse_file(file: InputFile, options: IngestOptions) -> ParsedFile:
    parsed = ParsedFile(file)
    for result in scan_file(file, options.parse_options):
        match result:
            case ParsedObservation(member, run):
                try:
                    run = add_labels(run, options.labels)
                except InvalidInput as error:
                    parsed.problems.append(classify_error(member, error))
                else:
                    parsed.buffers[member, run.source].append(run)
            case SkippedFile():
                parsed.skipped_count += 1
            case FileProblem():
                parsed.problems.append(result)
    # A checksum fails only at the end of the data, when corrupt text may already have been parsed as edges.
    corrupt_prefixes = tuple(
        f"{problem.name}/" for problem in parsed.problems if problem.category is FileProblemCategory.CORRUPT
    )
    parsed.buffers = {
        (member, source): buffer
        for (member, source), buffer in parsed.buffers.items()
        if not f"{member}/".startswith(corrupt_prefixes)
    }
    return parsed


def store_parsed_files(
    sink: RunSink, parsed_files: Sequence[ParsedFile], resolver: StackNameResolver
) -> list[FileIngestResult]:
    """Store the runs of `parsed_files`. The call is idempotent, so it can be retried after `StoreUnavailable`."""
    file_results = [
        FileIngestResult(parsed.file, [], list(parsed.problems), parsed.skipped_count) for parsed in parsed_files
    ]
    requests: list[BufferWriteRequest] = []
    request_origins: list[tuple[FileIngestResult, str, str]] = []
    for parsed, file_result in zip(parsed_files, file_results, strict=True):
        for (member, source), buffer in parsed.buffers.items():
            try:
                name = _resolve_stack_name(resolver, parsed.file, member, source)
            except InvalidInput as error:
                file_result.problems.append(classify_error(member, error))
                continue
            base_stack = name or build_ungrouped_name(source, buffer.first_run_id)
            requests.append(BufferWriteRequest(buffer, base_stack, grouped=bool(name)))
            request_origins.append((file_result, member, source))

    for index, run, result in store_buffers(sink, requests):
        file_result, member, source = request_origins[index]
        if isinstance(result, RungraphError):
            file_result.problems.append(classify_error(member, result))
            continue
        lacks_graph = run.graph is GraphCoverage.NONE and run.command in ("plan", "apply", "destroy")
        is_ungrouped = not requests[index].grouped and result.stack.startswith(requests[index].base_stack)
        file_result.runs.append(IngestedRun(source, result, is_ungrouped, run.graph_reason if lacks_graph else None))
    return file_results


def _resolve_stack_name(resolver: StackNameResolver, file: InputFile, member: str, source: str) -> str | None:
    """Resolve the stack name from the runs' `source`, or else from the path of the `file` that contains them."""
    source_path = make_absolute(source) if source == member and file.size else source
    file_path = sanitize_file_name(make_absolute(file.path))
    return resolver.resolve_name(source_path, file_path, directory=file.directory)
