"""Runs a command with transparent streams, signals and exit status, and collects the runs that it logs."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.record.log_pipe import LogPipe
from rungraph_ingest.record.signals import POLL_INTERVAL_SECONDS, SignalQueue
from rungraph_ingest.record.terragrunt import REPORT_VARIABLE, UnitReportEntry, read_unit_report
from rungraph_schema.errors import RungraphError
from rungraph_schema.observation import Observation


class RecordingSetupError(RungraphError):
    """Recording could not be set up. The command has not started, and can still run unrecorded."""


@dataclass(frozen=True)
class CommandRecording:
    command: Sequence[str]
    status: int
    """The `returncode` of `subprocess`: a negative number is the signal that killed the command."""
    signalled: bool
    """Whether the recorder received a signal while the command ran."""
    runs: list[Observation]
    command_counts: Counter[str]
    """The number of times that each Terraform command starts in the log."""
    units: list[UnitReportEntry] | None
    problem: str | None


def is_terraform(program: str) -> bool:
    return bool(re.fullmatch(r"(terraform|tofu)[\d._-]*", Path(program).name))


def record_command(command: Sequence[str], options: ParseOptions, signals: SignalQueue) -> CommandRecording:
    """Run `command` with trace logging into a pipe, and parse that log. Raise `OSError` if it cannot be started."""
    _open_standard_streams()
    try:
        log_pipe = LogPipe(options, signals.numbers)
    except OSError as error:
        raise RecordingSetupError(f"cannot create the log pipe: {error.strerror}") from None
    with closing(log_pipe):
        if signals.pending:  # The job was cancelled before the command started.
            exit_with_status(-signals.pending[0])
        report_path = log_pipe.path.with_name("units.json")
        environment = {
            REPORT_VARIABLE: str(report_path),
            **os.environ,
            "TF_LOG": "TRACE",
            "TF_LOG_PATH": str(log_pipe.path),
        }
        # A wrapper's own errors would be mistaken for Terraform's.
        stderr = log_pipe.stderr_descriptor if is_terraform(command[0]) else None
        # Descriptors stay open for arguments such as -var-file=<(...). Python's own are not inherited.
        process = subprocess.Popen(command, env=environment, stderr=stderr, close_fds=False)
        signalled = _wait_for_exit(process, signals, log_pipe.is_group_signal)
        units = read_unit_report(report_path)
    problem = log_pipe.problem.reason if log_pipe.problem else None
    return CommandRecording(
        command, process.returncode, signalled, log_pipe.runs, log_pipe.command_counts, units, problem
    )


def _open_standard_streams() -> None:
    """Open the null device for each closed standard stream, whose descriptor a pipe would otherwise get."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _wait_for_exit(
    process: subprocess.Popen[bytes], signals: SignalQueue, is_group_signal: Callable[[int], bool]
) -> bool:
    """Wait for `process`, forwarding the signals that only the recorder got. Return whether any signal arrived."""
    signalled = False
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_INTERVAL_SECONDS)
        while signals.pending:
            signalled = True
            number = signals.pending.popleft()
            if not is_group_signal(number):
                process.send_signal(number)
    return signalled


def exec_command(command: Sequence[str]) -> NoReturn:
    """Replace this process with `command`."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], list(command))


def exit_with_status(status: int) -> NoReturn:
    """Terminate with the exit code or the signal in `status`, so that the calling shell sees the command's result."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(convert_to_shell_status(status))


def convert_to_shell_status(status: int) -> int:
    """Convert the `returncode` `status` to the value that a shell reports in `$?`."""
    return 128 - status if status < 0 else status
