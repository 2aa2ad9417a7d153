"""Assigns each console event of one process stream to a run."""

import re

from rungraph_ingest.identity.console import ConsoleIdentity
from rungraph_ingest.readers.lines import LogLine, feed_line
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.text.common.actions import APPLY_COMMANDS, is_real_change
from rungraph_ingest.readers.text.common.errors import MAX_FAILURES
from rungraph_ingest.readers.text.common.events import (
    ApplySummaryEvent,
    CommandLineEvent,
    ConsoleEvent,
    DiagnosticEvent,
    EchoedCommand,
    MarkerEvent,
    MarkerType,
    ProgressEvent,
)
from rungraph_ingest.readers.text.common.markers import can_start_run
from rungraph_ingest.readers.text.console.boundaries import (
    can_print_event,
    can_start_apply,
    find_overlapping_run,
    is_run_boundary,
)
from rungraph_ingest.readers.text.console.run import ConsoleRun

_MAX_RETAINED_RUNS = 32
_MAX_PENDING_COMMANDS = 100
_MAX_UNHASHED_LINES = 100


class ConsoleFileContext:
    """The console state that all process streams of a file share."""

    def __init__(self, options: ParseOptions) -> None:
        self.options = options
        self.ended_runs: list[ConsoleRun] = []
        self.label_by_error: dict[tuple[str, str | None, str], str] = {}
        """Maps the key of each error so far to the label of its process stream."""
        self.terragrunt_command: EchoedCommand | None = None
        """The echoed Terragrunt command, which applies to each unit."""
        self.has_units = False
        self.unattributed_echo: CommandLineEvent | None = None
        """The last echo, if its label has no other output. A CI system may label only its own lines."""

    def record_error(self, error: DiagnosticEvent) -> None:
        if len(self.label_by_error) < MAX_FAILURES:
            self.label_by_error[error.key] = error.line.label


class ConsoleRunSplitter:
    """The current console run of one process stream, with its pending commands and retained earlier runs."""

    def __init__(self, context: ConsoleFileContext) -> None:
        self.run: ConsoleRun | None = None
        self.pending_commands: list[EchoedCommand] = []
        """The commands that were echoed and have printed nothing yet."""
        self._context = context
        self._retained_runs: list[ConsoleRun] = []
        """Earlier runs, retained while a later line may apply their plan or show that they had not ended."""
        self._unhashed_lines: list[LogLine] = []
        """Buffered because an error's first line is known to start a run only after its last line."""
        self._is_listing = False

    def record_line(self, line: LogLine, *, in_error: bool = False) -> None:
        """Buffer `line` for hashing. Call it for every line of a run, before the events that the line completes."""
        if len(self._unhashed_lines) > _MAX_UNHASHED_LINES and not in_error:
            self._hash_lines(None)
        self._unhashed_lines.append(line)
        run = self.run
        if run and run.stack_parser and not feed_line(run.stack_parser, line):
            run.stack_parser = None

    def record_event(self, event: ConsoleEvent, *, can_start: bool = True, follows_logged_run: bool = False) -> None:
        """Add `event` to the current run, or start a run with it if `can_start`.

        `follows_logged_run` says that the process stream has an open run with TF_LOG lines.
        """
        if isinstance(event, CommandLineEvent):
            is_unattributed = self.run is None and event.line.unit is None
            self._context.unattributed_echo = event if is_unattributed else None
            return self._record_command_line(event)
        if echo := self._context.unattributed_echo:
            words, echo_words = set(event.line.label.split()), set(echo.line.label.split())
            if words < echo_words:
                self._record_command_line(echo)
            if words <= echo_words:
                self._context.unattributed_echo = None
        run = self.run
        if not can_start_run(event):
            return self._record_auxiliary_event(event)
        if run is None or is_run_boundary(run, event):
            if not can_start or (
                isinstance(event, DiagnosticEvent) and self._is_foreign_error(event, follows_logged_run)
            ):
                return None
            run = self._start_run(event)
        if not run.is_overlapped and (first_run := find_overlapping_run(run, event, self._retained_runs)):
            run = self._merge_runs(first_run, run)
        if isinstance(event, ProgressEvent) and run.plan_runs and is_real_change(event.address, event.action):
            run.plan_runs = [other for other in run.plan_runs if other.plan.expects_call(event.address, event.action)]
        run.record_event(event)
        if isinstance(event, DiagnosticEvent) and event.is_certain:
            self.pending_commands.clear()
            self._context.record_error(event)
        elif isinstance(event, ApplySummaryEvent) and run.exceeds_summary and run.calls.has_unfinished_call:
            self._merge_runs(next((other for other in self._retained_runs if other.is_unfinished_apply), run), run)
        return None

    def close(self) -> None:
        """End all runs, at the end of the file or the start of a logged run."""
        self._end_run(None)
        self.release_runs()
        self.pending_commands, self._context.unattributed_echo = [], None

    def release_runs(self) -> None:
        """Move the retained runs to the file's ended runs."""
        self._context.ended_runs += self._retained_runs
        self._retained_runs = []

    def _record_command_line(self, echo: CommandLineEvent) -> None:
        if not (echo.is_listing and self._is_listing):
            self.pending_commands = []
        self._is_listing = True
        for command in echo.commands:
            if command.program == "terragrunt" and echo.line.unit is None:
                self._context.terragrunt_command = command
            if len(self.pending_commands) < _MAX_PENDING_COMMANDS and all(
                command.words != other.words for other in self.pending_commands[-1:]
            ):
                self.pending_commands.append(command)
        if self.run:
            self.run.is_closed = True

    def _record_auxiliary_event(self, event: ConsoleEvent) -> None:
        """Record an `event` that describes a run but cannot start one."""
        run = self.run
        marker = event.marker if isinstance(event, MarkerEvent) else None
        if marker is MarkerType.INITIALIZING:
            if all(command.name != "init" for command in self.pending_commands):
                self.pending_commands.insert(0, EchoedCommand(event.line, ["init"], "init"))
            if run:
                run.is_closed = True
        elif (
            marker is MarkerType.SUCCESS
            and self.pending_commands
            and self.pending_commands[0].name in ("init", "validate", "import")
        ):
            del self.pending_commands[0]
        elif run and not run.is_closed and not (run.has_ended and marker in (MarkerType.PANIC, MarkerType.INTERRUPTED)):
            if marker is MarkerType.SUCCESS and not (run.state_edits or run.is_empty or run.command_name == "import"):
                run.is_closed = True  # The marker belongs to a later command.
            else:
                run.record_event(event)

    def _is_foreign_error(self, error: DiagnosticEvent, follows_logged_run: bool) -> bool:
        """Return whether `error`, which would start a run, is another program's or a copy of an earlier error."""
        if self._context.has_units and error.line.unit is None and error.line.arguments is None:
            return True  # Terragrunt repeats its units' errors at the end.
        if self.pending_commands and can_print_event(self.pending_commands[-1], error):
            return False
        if not error.is_certain:
            return follows_logged_run or (self.run is not None and not self.run.is_empty)
        label = self._context.label_by_error.get(error.key)
        return label is not None and (error.line.indent > 1 or (bool(label) and not error.line.label))

    def _start_run(self, event: ConsoleEvent) -> ConsoleRun:
        line, previous_run = event.line, self.run
        if previous_run and previous_run.is_empty and previous_run.command and not previous_run.is_closed:
            self.pending_commands.insert(0, previous_run.command)
        command = self._pop_command(event)
        if previous_run and previous_run.is_empty and not previous_run.is_closed:
            previous_run.diagnostics.clear_unconfirmed()
        self._end_run(line)
        self.run = run = ConsoleRun(line, command, _create_identity(line, command, self._context.options))
        unapplied_runs = [other for other in self._retained_runs if other.awaits_apply]
        run.has_concurrent_run = any(other.may_be_active for other in self._retained_runs)
        if can_start_apply(event) or (command and command.name in APPLY_COMMANDS):
            run.plan_runs = [other for other in unapplied_runs if _can_apply_plan(command, other.command)]
        return run

    def _pop_command(self, event: ConsoleEvent) -> EchoedCommand | None:
        """Remove and return the pending command that printed `event`, or return None if that is ambiguous."""
        self._is_listing = False
        matching_indexes = [
            index for index, command in enumerate(self.pending_commands) if can_print_event(command, event)
        ]
        if not matching_indexes:
            self.pending_commands = []
            wrapper = self._context.terragrunt_command if event.line.unit else None
            return (
                wrapper
                if wrapper and not isinstance(event, DiagnosticEvent) and can_print_event(wrapper, event)
                else None
            )
        if (
            isinstance(event, DiagnosticEvent)
            and len({self.pending_commands[index].name for index in matching_indexes}) > 1
        ):
            return None
        command, self.pending_commands = (
            self.pending_commands[matching_indexes[0]],
            self.pending_commands[matching_indexes[0] + 1 :],
        )
        return command

    def _end_run(self, boundary_line: LogLine | None) -> None:
        """End the current run before `boundary_line`, and release the earlier runs that are final."""
        self._hash_lines(boundary_line)
        if run := self.run:
            run.select_plan_run()
            if not _is_repeated_plan(run, self._retained_runs):
                self._retained_runs.append(run)
        self.run = None
        earlier_runs = self._retained_runs
        while len(earlier_runs) > _MAX_RETAINED_RUNS or (earlier_runs and _is_final(earlier_runs[0])):
            self._context.ended_runs.append(earlier_runs.pop(0))

    def _hash_lines(self, boundary_line: LogLine | None) -> None:
        """Hash the buffered lines before `boundary_line`, or all of them, into the current run's identity."""
        lines = self._unhashed_lines
        end = next((index for index in reversed(range(len(lines))) if lines[index] is boundary_line), len(lines))
        if self.run:
            self.run.identity.add_lines(lines[:end])
        del lines[:end]

    def _merge_runs(self, first_run: ConsoleRun, run: ConsoleRun) -> ConsoleRun:
        """Merge the runs from `first_run` to `run` into one overlapped run, which reports no changes."""
        runs = [*self._retained_runs, run]
        index = runs.index(first_run)
        while index and runs[index - 1].may_be_active:
            index -= 1
        first_run = runs[index]
        for other in runs[index + 1 :]:
            first_run.diagnostics.merge_errors(other.diagnostics)
            first_run.calls.merge_calls(other.calls)
            first_run.exposures.move_from(other.exposures)
        first_run.is_overlapped, first_run.is_closed, first_run.is_idle = True, False, run.is_idle
        self.run, self._retained_runs = first_run, runs[:index]
        return first_run


def _is_final(run: ConsoleRun) -> bool:
    """Return whether no later line can continue `run` or apply its plan."""
    return not (run.is_unfinished_apply or run.awaits_apply or run.is_unfinished_plan)


def _is_repeated_plan(run: ConsoleRun, earlier_runs: list[ConsoleRun]) -> bool:
    """Return whether `run` is a `terraform show` of the plan of one of `earlier_runs`."""
    return run.command_name == "show" and any(
        other.plan.summary == run.plan.summary and other.plan.entries.keys() == run.plan.entries.keys()
        for other in earlier_runs
    )


def _can_apply_plan(apply: EchoedCommand | None, plan: EchoedCommand | None) -> bool:
    """Return whether the command `apply` can refer to the file that the command `plan` wrote."""
    if apply is None or plan is None:
        return True
    if plan.plan_file is None or apply.plan_file is None or apply.directory != plan.directory:
        return False
    # A name may be given with or without its directory, or as a variable.
    names = {re.split(r"[/\\]", command.plan_file or "")[-1] for command in (apply, plan)}
    return len(names) == 1 or any("$" in name for name in names)


def _create_identity(first_line: LogLine, command: EchoedCommand | None, options: ParseOptions) -> ConsoleIdentity:
    command_key = (command.name, command.directory, command.workspace) if command else None
    return ConsoleIdentity(first_line, command_key, options.started_at)
