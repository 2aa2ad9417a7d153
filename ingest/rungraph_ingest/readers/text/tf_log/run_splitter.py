"""Assigns each TF_LOG message of one process stream to a run."""

import re
from collections.abc import Callable

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.time_zones import ZonedObservation
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.messages import MessagePattern
from rungraph_ingest.readers.text.tf_log.nesting import MAX_NESTING_DEPTH, MAX_RETAINED_RUNS, SuspendedRun
from rungraph_ingest.readers.text.tf_log.run_parser import BOUNDARY_MESSAGES, LogRunParser


class LogRunSplitter:
    """The current logged run of one process stream, and the runs that are suspended around it."""

    def __init__(self, create_parser: Callable[[LogLine], LogRunParser], ended_runs: list[ZonedObservation]) -> None:
        self.run: LogRunParser | None = None
        self.candidate: LogRunParser | None = None
        """A possible new run. Up to 0.14 a built-in plugin logs the same banner, and only its arguments differ."""
        self.suspended: list[SuspendedRun] = []
        """The suspended runs, outermost first."""
        self._create_parser = create_parser
        self._ended_runs = ended_runs
        self._nested_runs: dict[LogRunParser, list[ZonedObservation]] = {}
        """The runs that ended during each open run. They are emitted after it."""

    def parse_line(
        self, line: LogLine, message: MessagePattern | None, match: re.Match[str] | None
    ) -> LogRunParser | None:
        """Pass `line` to the run that it belongs to, and return that run."""
        run = None
        if message and match:
            run = self._find_suspended_owner(message, match) if self.suspended else None
            if not run and (self.run is None or message in BOUNDARY_MESSAGES):
                match = self._handle_boundary(line, message, match)
        if self.candidate:
            self.candidate.parse_line(line, None, None)
        if run := run or self.run:
            run.parse_line(line, message, match)
        return run

    def close(self) -> None:
        self.end_suspended_runs(max_suspended=0)
        if self.run:
            self._finish_run(self.run)
        self.run = self.candidate = None

    def _handle_boundary(self, line: LogLine, message: MessagePattern, match: re.Match[str]) -> re.Match[str] | None:
        """Start a run if `message` requires one.

        Return `match` if the current run must parse it, and otherwise None.
        """
        if message is messages.BANNER:
            parser = self._create_parser(line)
            parser.phases.record_banner(match)
            if self.run and self.run.phases.may_be_plugin_banner(parser.phases):
                self.candidate = parser
                self.run.is_paused = self.run.is_scan_mode_stale = True
            else:
                self._start_run(parser)
            return None
        if message is messages.ARGUMENTS and '"internal-plugin"' in line.text:
            self.candidate = None
            if self.run:
                self.run.is_paused, self.run.is_scan_mode_stale = False, True
            return None
        if message is messages.ARGUMENTS and self.candidate:
            self._start_run(self.candidate)
        elif message.proves_run and (self.run is None or self.run.is_run_boundary(message, match)):
            parser = self.candidate or self._create_parser(line)
            # Without its own banner, the run may be the remainder of the overlapped runs.
            parser.phases.is_overlapped = bool(self.run and self.run.phases.is_overlapped and not self.candidate)
            self._start_run(parser)
        return match

    def _find_suspended_owner(self, message: MessagePattern, match: re.Match[str]) -> LogRunParser | None:
        """Return the suspended run that `message` belongs to, if any, and resume it if the nested run has ended."""
        current = self.run
        for depth, outer in reversed(list(enumerate(self.suspended))):
            if current is None or not outer.owns_message(message, match, current):
                continue
            outer.has_continued = True
            between = [run for inner in self.suspended[depth + 1 :] for run in (inner.run, *inner.later_runs)]
            for run in (*outer.later_runs, *between, current):
                run.parent = run.parent or outer.run
            if current.is_done or message is messages.LAST_VERTEX:
                for run in (*outer.later_runs, *between, current):
                    self._finish_run(run, self._nested_runs.setdefault(outer.run, []))
                del self.suspended[depth:]
                self.run, outer.run.is_paused, outer.run.is_scan_mode_stale = outer.run, False, True
            return outer.run
        return None

    def end_suspended_runs(self, max_suspended: int) -> None:
        """End the outermost suspended runs until at most `max_suspended` remain."""
        while len(self.suspended) > max_suspended:
            outer = self.suspended.pop(0)
            outer.run.has_ambiguous_end = outer.has_continued
            for run in (outer.run, *outer.later_runs):
                self._finish_run(run)

    def _finish_run(self, parser: LogRunParser, ended_runs: list[ZonedObservation] | None = None) -> bool:
        """Append the observation of `parser` and its nested runs to `ended_runs`.

        Return False if it has none itself.
        """
        ended_runs = self._ended_runs if ended_runs is None else ended_runs
        if run := parser.build_observation():
            ended_runs.append(ZonedObservation(run, parser.clock.logged_zone, parser.clock.assumed_zone))
        ended_runs += self._nested_runs.pop(parser, ())
        return run is not None

    def _start_run(self, parser: LogRunParser) -> None:
        if self.run:
            self.run.identity.record_next_run(parser.first_line)
            if (
                not parser.phases.has_banner
                or sum(len(outer.later_runs) for outer in self.suspended) >= MAX_RETAINED_RUNS
            ):
                self.end_suspended_runs(max_suspended=0)
            if parser.phases.has_banner and self.run.can_have_nested_runs:
                self.run.is_paused = False
                self.suspended.append(SuspendedRun(self.run))
                self.end_suspended_runs(max_suspended=MAX_NESTING_DEPTH)
            elif self.suspended:
                self.suspended[-1].later_runs.append(self.run)
            elif not self._finish_run(self.run):
                parser.exposures.move_from(self.run.exposures)
        self.run, self.candidate = parser, None
