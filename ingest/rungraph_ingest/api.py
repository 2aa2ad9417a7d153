"""The high-level interface for the API and other programs: read runs from a stream or a path, or raise an error."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from rungraph_ingest.pipeline.writer import store_runs
from rungraph_ingest.readers.dispatch import ParsedObservation, ScanResult, SkippedFile, scan_file, scan_stream
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.sources.file_types import SUPPORTED_INPUTS_HINT
from rungraph_ingest.sources.files import find_files
from rungraph_ingest.sources.limits import DEFAULT_LIMITS, InputLimits
from rungraph_ingest.sources.problems import FileProblem
from rungraph_schema.errors import NotALog
from rungraph_schema.observation import Observation

__all__ = ["InputLimits", "read_path", "read_runs", "scan_paths", "store_runs"]


def read_runs(
    stream: BinaryIO, name: str, options: ParseOptions, limits: InputLimits = DEFAULT_LIMITS
) -> Iterator[Observation]:
    """Yield the runs in `stream`: a log, plan, state, `rungraph parse` output or archive. Raise at the first error."""
    return _extract_runs(scan_stream(stream, name, options, limits))


def read_path(path: str, options: ParseOptions) -> Iterator[Observation]:
    """Yield the runs under `path`: a file, directory, glob, s3:// URL or `-`. Raise at the first error."""
    return _extract_runs(scan_paths([path], options))


def scan_paths(paths: Iterable[str], options: ParseOptions) -> Iterator[ScanResult]:
    """Yield the runs, skipped files and problems under `paths`, with one run in memory at a time.

    Raise `NotALog` if there is neither a run nor a problem.
    """
    is_empty = True
    for file in find_files(paths):
        results = [file] if isinstance(file, FileProblem) else scan_file(file, options)
        for result in results:
            if not isinstance(result, SkippedFile):
                is_empty = False
            yield result
    if is_empty:
        raise NotALog(f"no log, plan or state found; {SUPPORTED_INPUTS_HINT}")


def _extract_runs(results: Iterable[ScanResult]) -> Iterator[Observation]:
    for result in results:
        if isinstance(result, FileProblem):
            raise result.to_exception()
        if isinstance(result, ParsedObservation):
            yield result.run
