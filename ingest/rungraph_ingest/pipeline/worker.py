"""Keeps an archive up to date with directories and buckets. All persistent state is in the archive."""

import hashlib
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import structlog
import watchfiles
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from rungraph_archive.archive import Archive
from rungraph_ingest.pipeline.batch import FileIngestResult, IngestOptions, ParsedFile, parse_files, store_parsed_files
from rungraph_ingest.readers.revision import PARSER_REVISION
from rungraph_ingest.redaction import redact_path, redact_text
from rungraph_ingest.sources.files import STDIN, InputFile, find_files, is_url, make_absolute, validate_url
from rungraph_ingest.sources.problems import FileProblem, FileProblemCategory
from rungraph_schema.base import MAX_MESSAGE_LENGTH
from rungraph_schema.errors import InvalidInput, RungraphError, StoreUnavailable
from rungraph_schema.ingest_results import IngestRequest, IngestResult, LogFile, iterate_batches
from rungraph_schema.observation import Observation

logger = structlog.get_logger("rungraph.worker")

TICK_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 15
# A growing log is parsed from its start at each change. The cooldown limits that to a fifth of the time.
COOLDOWN_FACTOR = 4


def retry_while_unavailable[T](action: Callable[..., T], *arguments: object) -> T:
    """Return `action(*arguments)`, retrying with exponential backoff for as long as it raises `StoreUnavailable`."""

    def log_retry(attempt: RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        logger.warning("store unavailable", error=str(error), retry_in=round(attempt.upcoming_sleep, 1))

    backoff = wait_random_exponential(multiplier=0.5, max=MAX_BACKOFF_SECONDS)
    retrying = Retrying(retry=retry_if_exception_type(StoreUnavailable), wait=backoff, before_sleep=log_retry)
    return retrying(action, *arguments)


def validate_worker_options(paths: Sequence[str], options: IngestOptions) -> None:
    """Raise `InvalidInput` unless all `paths` can be watched and `options` has a stack name or pattern."""
    if not options.stack_resolver.is_configured:
        raise InvalidInput("a worker needs --stack NAME or --stack-pattern, such as 'logs/{stack}/*'")
    if STDIN in paths:
        raise InvalidInput("a worker cannot watch standard input; use `rungraph ingest`")
    for url in filter(is_url, paths):
        validate_url(url)


def hash_settings(options: IngestOptions) -> str:
    """Hash the parser revision, stack options and time zone, a change to which requires reading every file again."""
    # The hash is stored in every file record, so this text must not change, even if a class or a field is renamed.
    stack_options = f"Naming(stack={options.stack_resolver.stack!r}, pattern={options.stack_resolver.pattern!r})"
    settings = f"{PARSER_REVISION} {stack_options} {options.parse_options.timezone}"
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class _UnattendedSink:
    """Writes to an archive with retries during outages, and without reverting a user's deletions or renames."""

    archive: Archive

    def add(self, run: Observation, stack: str, *, grouped: bool = True) -> IngestResult:
        return retry_while_unavailable(lambda: self.archive.add(run, stack, grouped=grouped, unattended=True))

    def add_batch(self, requests: Sequence[IngestRequest]) -> list[IngestResult | RungraphError]:
        return retry_while_unavailable(lambda: self.archive.add_batch(requests, unattended=True))

    def move_runs(self, ids: list[str], stack: str) -> int:
        return retry_while_unavailable(lambda: self.archive.move_runs(ids, self.archive.resolve_stack_name(stack)))


class IngestWorker:
    """Ingests the new and changed files under `paths`, except the real paths in `excluded_paths`."""

    def __init__(
        self, archive: Archive, paths: Sequence[str], options: IngestOptions, excluded_paths: Collection[str] = ()
    ) -> None:
        validate_worker_options(paths, options)
        self._archive = archive
        self._paths = [make_absolute(path) for path in paths]
        self._options = options
        self._excluded_paths = excluded_paths
        self._ingested_versions: dict[str, str] = {}
        self._listing_problems: set[FileProblem] = set()
        self._settings_hash = hash_settings(options)

    def run(self, interval: float) -> None:
        """Scan all paths every `interval` seconds, and the local directories when they change, until interrupted."""
        directories = [path for path in self._paths if Path(path).is_dir()]
        logger.info("watching", paths=self._paths, interval=interval)
        next_poll_at = cooldown_ends_at = time.monotonic()
        has_unscanned_changes = False
        for has_changed in self._watch_directories(directories):
            has_unscanned_changes |= has_changed
            started_at = time.monotonic()
            if started_at >= next_poll_at:
                self.scan_once()
                next_poll_at = time.monotonic() + interval
                has_unscanned_changes = False
            elif has_unscanned_changes and started_at >= cooldown_ends_at:
                self.scan_once(directories)
                ended_at = time.monotonic()
                cooldown_ends_at = ended_at + COOLDOWN_FACTOR * (ended_at - started_at)
                has_unscanned_changes = False

    def _watch_directories(self, directories: list[str]) -> Iterator[bool]:
        """Yield, at least every `TICK_SECONDS`, whether a file in `directories` has changed since the last yield."""
        if directories:
            try:
                for changes in watchfiles.watch(
                    *directories,
                    watch_filter=lambda _, path: os.path.realpath(path) not in self._excluded_paths,
                    rust_timeout=int(TICK_SECONDS * 1000),
                    yield_on_timeout=True,
                    ignore_permission_denied=True,
                ):
                    yield bool(changes)
            except (OSError, RuntimeError) as error:  # The system's limit on watches may be exhausted.
                logger.warning("cannot watch, so only polling", error=str(error))
        while True:
            yield False
            time.sleep(TICK_SECONDS)

    def scan_once(self, paths: Sequence[str] | None = None) -> bool:
        """Ingest the new and changed files under `paths`, or under all paths. Return True if there was no problem."""
        listing = list(find_files(paths or self._paths, self._excluded_paths))
        listing_problems = {item for item in listing if isinstance(item, FileProblem)}
        for problem in listing_problems - self._listing_problems:
            logger.warning("cannot list", path=problem.name, error=problem.reason)
        if paths:
            self._listing_problems |= listing_problems
        else:
            self._listing_problems = listing_problems

        files = self._select_changed_files(
            [item for item in listing if isinstance(item, InputFile) and item.size is not None]
        )
        if files:  # Another worker, or this one before a restart, may already have ingested them.
            stored_records = retry_while_unavailable(self._archive.read_file_records)
            self._ingested_versions = {path: record.stamp for path, record in stored_records.items()}
        all_ingested = self._ingest_files(self._select_changed_files(files))
        return all_ingested and not listing_problems

    def _ingest_files(self, files: list[InputFile]) -> bool:
        """Store the runs and a file record for each of `files`. Return True if no file had a problem."""
        all_ingested = True
        with closing(parse_files(files, self._options)) as parsed_files:
            for batch in iterate_batches(parsed_files, ParsedFile.estimate_size):
                file_results = store_parsed_files(_UnattendedSink(self._archive), batch, self._options.stack_resolver)
                # The records are saved after the runs, so a worker that dies in between reads the files again.
                records = [self._build_file_record(file_result) for file_result in file_results]
                retry_while_unavailable(self._archive.save_file_records, *records)
                for file_result, record in zip(file_results, records, strict=True):
                    self._ingested_versions[record.path] = record.stamp
                    _log_file_result(file_result, record.error)
                    if file_result.problems:
                        all_ingested = False
        return all_ingested

    def _select_changed_files(self, files: list[InputFile]) -> list[InputFile]:
        return [
            file for file in files if self._ingested_versions.get(redact_path(file.name)) != self._format_version(file)
        ]

    def _format_version(self, file: InputFile) -> str:
        # `file.version` dates from before the file is read, so data appended during the read counts as a change.
        return f"{file.version} {self._settings_hash}"

    def _build_file_record(self, file_result: FileIngestResult) -> LogFile:
        file, problems = file_result.file, file_result.problems
        messages = [problem.reason if problem.name == file.name else str(problem) for problem in problems]
        is_transient = any(problem.category is FileProblemCategory.IO_ERROR for problem in problems)
        return LogFile(
            path=redact_path(file.name),
            stamp="" if is_transient else self._format_version(file),
            read_at=datetime.now(UTC),
            runs=len(file_result.runs),
            error=redact_text("; ".join(messages))[:MAX_MESSAGE_LENGTH] or None,
        )


def _log_file_result(file_result: FileIngestResult, error: str | None) -> None:
    status_counts = Counter(entry.result.verdict.value for entry in file_result.runs)
    if error:
        logger.warning("cannot read", path=file_result.file.name, error=error, **status_counts)
    else:
        logger.log(
            logging.INFO if status_counts else logging.DEBUG, "read", path=file_result.file.name, **status_counts
        )
