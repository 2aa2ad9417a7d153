"""The `ingest` command."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Literal

import typer
lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from rungraph_archive.archive import Archive
from rungraph_cli.commands.input_options import (
    JobsOption,
    LabelOption,
    PathsArgument,
    PatternOption,
    StackOption,
    StartedAtOption,
    TimezoneOption,
    build_parse_options,
    parse_label_options,
)
from rungraph_cli.commands.store_options import ServerOption, StoreOption, create_client, resolve_store_location
from rungraph_cli.commands.write_access import open_for_writing
from rungraph_cli.render.tables import TextTable, get_terminal_width
from rungraph_cli.render.terminal import escape_control_characters, print_warning
from rungraph_ingest.pipeline.batch import FileIngestResult, IngestOptions, ingest_files
from rungraph_ingest.pipeline.stack_names import StackNameResolver
from rungraph_ingest.pipeline.summary import IngestSummary
from rungraph_ingest.sources.file_types import SUPPORTED_INPUTS_HINT
from rungraph_ingest.sources.files import STDIN, InputFile, find_files, list_store_files
from rungraph_ingest.sources.problems import FileProblem
from rungraph_schema.errors import InvalidInput, NotALog
from rungraph_schema.ingest_results import IngestStatus
from rungraph_schema.plurals import format_count

STATUS_TITLES = {
    IngestStatus.STORED: "stored",
    IngestStatus.UPDATED: "updated",
    IngestStatus.KNOWN: "already known",
    IngestStatus.ELSEWHERE: "left in another stack",
}


def ingest_paths(
    paths: PathsArgument,
    store: StoreOption = None,
    server: ServerOption = None,
    stack: StackOption = None,
    stack_pattern: PatternOption = None,
    label: LabelOption = None,
    timezone: TimezoneOption = None,
    started_at: StartedAtOption = None,
    jobs: JobsOption = None,
    output: Annotated[Literal["table", "json"], typer.Option("--format", help="The summary's form.")] = "table",
) -> None:
    """Store the runs in logs, or in the output of `rungraph parse`. Safe to repeat.

    Example: rungraph ingest --stack-pattern 'logs/{stack}/*' logs
    """
    options = IngestOptions(
        build_parse_options(timezone, started_at),
        StackNameResolver(stack, stack_pattern),
        parse_label_options(label),
        jobs,
    )
    if STDIN in paths and not options.stack_resolver.is_configured:
        raise InvalidInput("standard input has no file name to name a stack after; give --stack NAME")
    entries = list(find_files(paths, excluded_paths=list_store_files(resolve_store_location(store))))
    files = [file for file in entries if isinstance(file, InputFile)]
    summary = IngestSummary(problems=[problem for problem in entries if isinstance(problem, FileProblem)])
    for problem in summary.problems:
        print_warning(str(problem))
    if files:
        with (
            create_client(store, server) or open_for_writing(resolve_store_location(store)) as sink,
            _show_progress(len(files)) as advance_progress,
            closing(ingest_files(sink, files, options)) as file_results,
        ):
            for file_result in file_results:
                summary.add(file_result)
                _print_file_warnings(file_result)
                advance_progress()
            if isinstance(sink, Archive):
                summary.apply_merged_runs(sink.open_session())
    if not summary.runs and not summary.problems:
        raise NotALog(
            f"no log, plan or state among {format_count(summary.skipped_count, 'file')}; {SUPPORTED_INPUTS_HINT}"
        )
    if output == "json":
        print(json.dumps(summary.to_json_object(), indent=2))
    else:
        _print_summary(summary)
    if summary.problems:
        raise typer.Exit(1)


@contextmanager
def _show_progress(file_count: int) -> Iterator[Callable[[], None]]:
    """Display a progress bar if standard error is a terminal, and yield a function that advances it by one file."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading files", total=file_count)
        yield lambda: bar.advance(task)


def _print_file_warnings(file_result: FileIngestResult) -> None:
    for problem in file_result.problems:
        print_warning(str(problem))
    for entry in file_result.runs:
        if (result := entry.result).verdict is IngestStatus.ELSEWHERE:
            print_warning(f"{entry.source}: run {result.id} is already in the stack {result.stack}, and stays there")


def _print_summary(summary: IngestSummary) -> None:
    totals = summary.status_counts
    statuses = [status for status in STATUS_TITLES if totals[status] or status is not IngestStatus.ELSEWHERE]
    if summary.runs:
        counts_by_stack = summary.status_counts_by_stack
        columns = {"stack": list(map(escape_control_characters, counts_by_stack))}
        for status in statuses:
            title = STATUS_TITLES[status]
            columns[title] = [f"{counts[status]:,}".rjust(len(title)) for counts in counts_by_stack.values()]
        print("\n".join(TextTable(columns).render(get_terminal_width())))
    runs = ", ".join(f"{totals[status]:,} {STATUS_TITLES[status]}" for status in statuses)
    rejected_count = len({problem.name for problem in summary.problems})
    print(f"Runs: {runs}. Files: {rejected_count:,} refused, {summary.skipped_count:,} passed over as not logs.")
    for hint in summary.hints:
        print(escape_control_characters(hint))
