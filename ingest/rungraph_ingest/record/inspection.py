"""Reads the plan and the state from Terraform after the recorded command exits. Their text stays in memory."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from time import monotonic
from typing import cast

from rungraph_ingest.api import read_runs
from rungraph_ingest.readers.arguments import split_command_line
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.record.backend import has_used_backend
from rungraph_ingest.record.launcher import TerraformLauncher
from rungraph_ingest.record.signals import SignalQueue
from rungraph_ingest.redaction import RECORDED_SOURCE
from rungraph_schema.enums import FileKind, Outcome
from rungraph_schema.errors import RungraphError
from rungraph_schema.observation import Observation

INSPECTION_TIMEOUT_SECONDS = 60
# The user's extra arguments are for the command that they ran, and these commands would log to the user's file.
_EXCLUDED_VARIABLE_PREFIXES = ("TF_CLI_ARGS", "TF_LOG", "TG_REPORT")
_NON_INTERACTIVE_ENVIRONMENT = frozendict(TF_INPUT="0", TG_NON_INTERACTIVE="true", CHECKPOINT_DISABLE="1")
_LOCATION_FIELDS = ("tool", "unit", "directory", "workspace", "directory_hashes")


class InspectionError(RungraphError):
    """Terraform did not print a readable plan or state."""


class RunInspector:
    def __init__(self, launcher: TerraformLauncher, run: Observation, signals: SignalQueue) -> None:
        self._launcher = launcher
        self._run = run
        self._signals = signals
        self._deadline = monotonic() + INSPECTION_TIMEOUT_SECONDS

    def iterate_observations(self) -> Iterator[Observation | InspectionError]:
        """Yield the observations of the run's plan and state, or an error for each that could not be read.

        Raise `WaitAborted` on a signal, or `INSPECTION_TIMEOUT_SECONDS` after this object was created.
        """
        run = self._run
        command_line = split_command_line(run.arguments[1:])
        if run.saved_plan and run.command == "plan":
            if run.outcome is Outcome.SUCCEEDED:  # After a failure the file may be an earlier plan's.
                yield from self._run_subcommand(FileKind.PLAN, "show", "-json", command_line.get_value("out"))
            return
        # A plan can still be shown after it has been applied. An apply that rejected it builds no graph.
        if run.saved_plan and command_line.operands and (run.shape.nodes or run.outcome is Outcome.SUCCEEDED):
            yield from self._run_subcommand(FileKind.PLAN, "show", "-json", command_line.operands[-1])
        if has_used_backend(run):  # Unlike `show -json`, this gives the lineage and the serial, and starts no provider.
            pulled = list(self._run_subcommand(FileKind.STATE, "state", "pull"))
            if any(isinstance(result, InspectionError) for result in pulled):
                yield from self._run_subcommand(FileKind.STATE, "show", "-json")
            else:
                yield from pulled

    def _run_subcommand(self, kind: FileKind, *arguments: str) -> Iterator[Observation | InspectionError]:
        """Run Terraform with `arguments`, and yield the observations of `kind` in its output, or an error."""
        message_prefix = f"the {kind} was not read: `{' '.join(arguments[:2])}`"
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_EXCLUDED_VARIABLE_PREFIXES)
        }
        # In its own session it cannot prompt on the terminal, and its providers can be killed with it.
        process = subprocess.Popen(
            self._launcher.build_command(*arguments),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**environment, **_NON_INTERACTIVE_ENVIRONMENT},
            start_new_session=True,
        )
        try:
            parsed = self._signals.wait_for(lambda: _parse_stdout(process), self._deadline - monotonic())
        except InspectionError as error:
            yield InspectionError(f"{message_prefix} {error}")
            return
        finally:
            if process.poll() is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        # The run's location assigns these observations to the run's stack.
        location = {field: getattr(self._run, field) for field in _LOCATION_FIELDS}
        for observation in parsed:
            if observation.kind is kind:
                yield observation.model_copy(update=location)


def _parse_stdout(process: subprocess.Popen[bytes]) -> list[Observation]:
    with cast(BufferedReader, process.stdout) as output:
        try:  # A stack that has no state yet prints nothing.
            parsed = list(read_runs(output, RECORDED_SOURCE, ParseOptions())) if output.peek(1) else []
        except RungraphError as error:
            raise InspectionError(f"printed unreadable output: {error}") from None
    if status := process.wait():
        raise InspectionError(f"exited with status {status}")
    return parsed
