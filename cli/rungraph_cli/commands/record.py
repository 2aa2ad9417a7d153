"""The `record` command."""

import os
import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated

import typer

from rungraph_cli.commands.input_options import LabelOption, StackOption, build_parse_options, parse_label_options
from rungraph_cli.commands.store_options import ServerOption, StoreOption, create_client, resolve_store_location
from rungraph_cli.commands.write_access import open_for_writing
from rungraph_cli.render.terminal import print_warning
from rungraph_ingest.record.annotation import annotate_runs
from rungraph_ingest.record.command import (
    CommandRecording,
    RecordingSetupError,
    exec_command,
    exit_with_status,
    record_command,
)
from rungraph_ingest.record.inspection import InspectionError, RunInspector
from rungraph_ingest.record.launcher import detect_launcher
from rungraph_ingest.record.signals import SignalQueue, defer_signals
from rungraph_ingest.record.spool import SpoolFile, archive_runs, compute_archive_timeout
from rungraph_schema.enums import FileKind
from rungraph_schema.errors import InvalidInput, RungraphError
from rungraph_schema.ingest_results import IngestResult, RunSink
from rungraph_schema.stacks import check_stack_name


def record_run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command to run, after --.")],
    store: StoreOption = None,
    server: ServerOption = None,
    stack: StackOption = None,
    label: LabelOption = None,
    inspect: Annotated[
        bool, typer.Option(help="Afterwards, ask the same Terraform for the saved plan and the state, in memory.")
    ] = True,
) -> None:
    """Run Terraform or OpenTofu and archive the run. The exit status is the command's, archived or not.

    Example: rungraph record --stack eks-prod -- terraform apply
    """
    if os.name != "posix":
        raise InvalidInput("record needs Linux or macOS; set an absolute TF_LOG_PATH and use `rungraph ingest`")
    if command[0].startswith("-"):
        raise InvalidInput(f"record has no option {command[0].partition('=')[0]}; put the command after --")
    if stack is not None:
        check_stack_name(stack)
    labels = parse_label_options(label)
    with defer_signals() as signals:
        recording = _execute_command(command, signals)
        try:
            if recording.problem:
                print_warning(f"the log was not read to its end: {recording.problem}")
            spool = SpoolFile()
            for run in annotate_runs(recording, labels):
                spool.add(run)
            if spool.runs:
                if inspect and not recording.signalled:
                    _inspect_plan_and_state(command, spool, signals)
                _archive_spool(
                    spool,
                    lambda: create_client(store, server) or open_for_writing(resolve_store_location(store)),
                    stack,
                    signals,
                )
            else:
                print_warning("nothing archived: the command logged no Terraform or OpenTofu run of its own")
        except Exception as error:
            print_warning(f"not archived: {_describe_error(error)}")
        finally:
            exit_with_status(recording.status)


def _execute_command(command: list[str], signals: SignalQueue) -> CommandRecording:
    try:
        try:
            return record_command(command, build_parse_options(timezone=None), signals)
        except RecordingSetupError as error:
            print_warning(f"running without a record: {error}")
            exec_command(command)
    except OSError as error:
        print_warning(f"cannot run {command[0]}: {error.strerror}")
        raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None


def _inspect_plan_and_state(command: list[str], spool: SpoolFile, signals: SignalQueue) -> None:
    """Add the saved plan and the state of the last run to `spool`. A failure is a warning, and keeps the run."""
    run = spool.runs[-1]
    launcher = detect_launcher(command, run)
    if not launcher:
        return
    try:
        for observation in RunInspector(launcher, run, signals).iterate_observations():
            if isinstance(observation, InspectionError):
                print_warning(str(observation))
            else:
                spool.add(observation)
    except Exception as error:
        print_warning(f"the plan or the state was not read: {_describe_error(error)}")
        signals.pending.clear()  # The run is still archived, unless another signal arrives.


def _archive_spool(
    spool: SpoolFile, open_sink: Callable[[], AbstractContextManager[RunSink]], stack: str | None, signals: SignalQueue
) -> None:
    def send_runs() -> list[IngestResult]:
        with open_sink() as sink:
            return archive_runs(sink, spool.runs, stack)

    try:
        results = signals.wait_for(send_runs, compute_archive_timeout(spool.runs))
    except Exception as error:
        print_warning(f"not archived: {_describe_error(error)}")
        if spool.path:
            retry_command = shlex.join(["rungraph", "ingest", "--stack", stack or "NAME", str(spool.path)])
            print_warning(f"to archive it later: {retry_command}")
        return
    spool.discard()
    for run, result in zip(spool.runs, results, strict=True):
        if run.kind not in (FileKind.PLAN, FileKind.STATE):
            print_warning(f"archived run {result.id} in the stack {result.stack}")
    if not stack:
        print_warning("that stack is ungrouped, so nothing in it is current; give --stack NAME to keep runs together")


def _describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, RungraphError | OSError) else type(error).__name__
