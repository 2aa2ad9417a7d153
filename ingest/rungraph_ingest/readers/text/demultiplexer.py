"""Routes each line of a file to the TF_LOG parser or the console parser of the process that wrote it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import BinaryIO

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.lines.envelopes import EnvelopeParser
from rungraph_ingest.readers.lines.keyword_scan import KeywordScanner
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.text.common.events import CommandLineEvent, ConsoleEvent, DiagnosticEvent
from rungraph_ingest.readers.text.common.exposures import ExposureCollector
from rungraph_ingest.readers.text.common.markers import can_start_run
from rungraph_ingest.readers.text.common.terragrunt_units import UnitDependencyCollector
from rungraph_ingest.readers.text.common.time_zones import ZonedObservation
from rungraph_ingest.readers.text.console.builder import ConsoleObservationBuilder
from rungraph_ingest.readers.text.console.recognizer import ConsoleRecognizer
from rungraph_ingest.readers.text.console.run import ConsoleRun
from rungraph_ingest.readers.text.console.run_splitter import ConsoleFileContext, ConsoleRunSplitter
from rungraph_ingest.readers.text.keyword_index import (
    AUXILIARY_KEYWORDS,
    CREDENTIAL_BY_KEYWORD,
    FIRST_CONSOLE_KEYWORD,
    MESSAGE_BY_KEYWORD,
    UNIT_KEYWORDS,
    compile_keywords,
    find_keywords,
    get_keyword_indexes,
)
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.messages import MessagePattern
from rungraph_ingest.readers.text.tf_log.run_parser import LogRunParser
from rungraph_ingest.readers.text.tf_log.run_splitter import LogRunSplitter
from rungraph_schema.errors import LimitExceeded

MAX_PROCESS_STREAMS = 10_000

# These are logged ahead of the banner, by the run that follows.
_BEFORE_BANNER = ("Adding temp file log sink", "Log levels other than TRACE")


@dataclass(eq=False)
class _ProcessStream:
    """The parsers for the lines that have one label."""

    tf_log: LogRunSplitter
    console: ConsoleRunSplitter
    recognizer: ConsoleRecognizer = field(default_factory=ConsoleRecognizer)

    @property
    def is_idle(self) -> bool:
        return not (self.current_run or self.console.pending_commands or self.recognizer.needs_all_lines)

    @property
    def current_run(self) -> LogRunParser | ConsoleRun | None:
        return self.tf_log.run or self.console.run

    @property
    def needs_all_lines(self) -> bool:
        if self.console.run or self.recognizer.needs_all_lines or self.tf_log.candidate:
            return True
        return self.tf_log.run is not None and self.tf_log.run.needs_all_lines


class Demultiplexer:
    """The main loop over a text file, which keeps one `_ProcessStream` for each label."""

    def __init__(self, stream: BinaryIO, source: str, options: ParseOptions) -> None:
        self._scanner = KeywordScanner(stream, compile_keywords())
        self._envelopes = EnvelopeParser()
        self._source = source
        self._options = options
        self._processes: dict[str, _ProcessStream] = {}
        self._last_log_process: _ProcessStream | None = None
        self._last_console_process: _ProcessStream | None = None
        self._log_processes: set[_ProcessStream] = set()
        self._full_scan_processes: set[_ProcessStream] = set()
        self._ended_runs: list[ZonedObservation] = []
        self._console_context = ConsoleFileContext(options)
        self._units = UnitDependencyCollector()
        self._unattributed_exposures = ExposureCollector()

    def iterate_runs(self) -> Iterator[ZonedObservation]:
        """Yield each run of the file as it ends. Raise a read error after the runs that precede it."""
        # Local names avoid attribute lookups in the loop over lines.
        parse_line, route_line = self._envelopes.parse_line, self._route_line
        logged_runs, console_runs = self._ended_runs, self._console_context.ended_runs
        try:
            for number, raw, keywords in self._scanner.iterate_lines():
                text = raw.decode("utf-8", "replace")
                parsed = parse_line(number, text, max(keywords) >= FIRST_CONSOLE_KEYWORD if keywords else False)
                if isinstance(parsed, list):
                    for line in parsed:
                        route_line(line, find_keywords(line.text) if line.level else [])
                elif keywords or not self._consume_plain_line(parsed):
                    route_line(parsed, keywords)
                if keywords and not AUXILIARY_KEYWORDS.isdisjoint(keywords):
                    label = parsed[0].label if isinstance(parsed, list) else parsed.label
                    self._scan_auxiliary_keywords(number, text, keywords, label)
                if logged_runs or console_runs:
                    yield from self._drain_ended_runs()
        except LimitExceeded:  # The retained runs precede the line that exceeded the limit.
            for process in dict.fromkeys(self._processes.values()):
                process.tf_log.end_suspended_runs(max_suspended=0)
                process.console.release_runs()
            yield from self._drain_ended_runs()
            raise
        for process in dict.fromkeys(self._processes.values()):
            self._route_events(process, process.recognizer.flush_events())
        for process in sorted(dict.fromkeys(self._processes.values()), key=_get_last_start_line):
            self._extend_to_last_message(process, self._scanner.next_line_number - 1)
            process.console.close()
            process.tf_log.close()
            yield from self._drain_ended_runs()
        if self._scanner.read_error:
            raise self._scanner.read_error

    def _drain_ended_runs(self) -> Iterator[ZonedObservation]:
        console_runs, logged_runs = self._console_context.ended_runs.copy(), self._ended_runs.copy()
        self._console_context.ended_runs.clear()
        self._ended_runs.clear()
        for run in console_runs:
            builder = ConsoleObservationBuilder(run, self._options)
            if observation := builder.build_observation(self._source, self._units.build_links(run.first_line.unit)):
                yield ZonedObservation(observation, None, builder.clock.assumed_zone)
            else:
                self._unattributed_exposures.move_from(run.exposures)
        yield from logged_runs

    def _consume_plain_line(self, line: LogLine) -> bool:
        """Only hash `line` and return True if it cannot produce an event, like most lines of attribute values."""
        process = self._processes.get(line.label)
        if process is None or line.level or process.tf_log.run or not process.recognizer.skip_line(line):
            return False
        process.console.record_line(line)
        return True

    def _route_line(self, line: LogLine, keywords: list[int]) -> None:
        message = match = None
        continuation = ""
        if line.level:
            if "\n" in line.text:
                line.text, _, continuation = line.text.partition("\n")
            for keyword in keywords if len(keywords) < 4 else dict.fromkeys(keywords):
                if (message := MESSAGE_BY_KEYWORD.get(keyword)) and (match := message.pattern.match(line.text)):
                    break
        process = self._processes.get(line.label)
        if process is None or not process.tf_log.run:
            process = self._resolve_process(line, process, is_banner=bool(match) and message is messages.BANNER)
            if process is None:
                return
            if not (process.tf_log.run or (match and message and _can_start_logged_run(message, process))):
                line.level = ""  # The envelope is a wrapper's, in the same format as Terraform's.
                self._route_console_line(process, line)
                return
        if not line.level:
            process.tf_log.parse_line(line, None, None)
            if line.has_keyword or process in self._full_scan_processes:
                self._route_console_line(process, line)
            return
        if process.recognizer.in_error or process.console.pending_commands:
            self._interrupt_console(process, line)
        if (message is messages.BANNER and match) or not process.tf_log.run:
            self._prepare_logged_run(process, line)
        run = process.tf_log.parse_line(line, message, match)
        if continuation and run:
            for text in islice(continuation.split("\n"), 100):
                run.parse_line(replace(line, text=text.strip(), level=""), None, None)
        self._last_log_process = process
        if process.tf_log.run and process.tf_log.run.is_scan_mode_stale:
            self._update_scan_mode(process)

    def _resolve_process(
        self, line: LogLine, process: _ProcessStream | None, *, is_banner: bool
    ) -> _ProcessStream | None:
        """Return the process stream for a line whose label has no logged run, or None if the line needs none.

        A line that is interleaved or lacks its prefix belongs to the process that logged last.
        """
        last = self._last_log_process
        if last and (run := last.tf_log.run) and line.unit is None and run.first_line.unit is None:
            has_own_label = line.label and (run.first_line.label if is_banner else not line.level)
            if not has_own_label and (process is None or process.is_idle):
                if is_banner:
                    self._processes[line.label] = last
                return last
        if process or not (line.has_keyword or line.level):
            return process
        if len(self._processes) >= 2 * MAX_PROCESS_STREAMS:  # Other programs' lines create idle streams.
            self._processes = {label: process for label, process in self._processes.items() if not process.is_idle}
            if len(self._processes) > MAX_PROCESS_STREAMS:
                raise LimitExceeded(f"the log has more than {MAX_PROCESS_STREAMS:,} units or prefixes; split it")
        self._console_context.has_units |= line.unit is not None
        process = self._processes[line.label] = _ProcessStream(
            LogRunSplitter(self._create_parser, self._ended_runs), ConsoleRunSplitter(self._console_context)
        )
        return process

    def _create_parser(self, line: LogLine) -> LogRunParser:
        parser = LogRunParser(line, self._source, self._options, self._units.build_links(line.unit))
        parser.exposures.move_from(self._unattributed_exposures)
        return parser

    def _prepare_logged_run(self, process: _ProcessStream, line: LogLine) -> None:
        """End the console run of `process`, and find the last message of each run that ends before `line`."""
        self._route_events(process, process.recognizer.flush_events())
        process.console.close()
        for other in {process, self._last_log_process or process}:
            if not other.tf_log.candidate:
                self._extend_to_last_message(other, line.number - 1)
        self._log_processes.add(process)

    def _interrupt_console(self, process: _ProcessStream, line: LogLine) -> None:
        """Pass a TF_LOG `line` to the recognizer, where it may end an error, and discard the pending commands."""
        self._route_events(process, process.recognizer.parse_line(line))
        process.console.pending_commands.clear()  # The logged run continues, so they have not started.
        self._update_scan_mode(process)

    def _route_console_line(self, process: _ProcessStream, line: LogLine) -> None:
        process.console.record_line(line, in_error=process.recognizer.in_error)
        if events := process.recognizer.parse_line(line):
            self._route_events(process, events)
        if events or line.has_keyword or process.tf_log.run:
            self._update_scan_mode(process)

    def _route_events(self, process: _ProcessStream, events: list[ConsoleEvent]) -> None:
        console = process.console
        for event in events:
            run = process.tf_log.run
            is_pending_command_output = bool(console.pending_commands) and can_start_run(event)
            if run and isinstance(event, CommandLineEvent):
                # A bare command may be Terraform's suggestion, and a record's arguments belong to the logged run.
                if not event.is_listing and event.line.arguments is None:
                    console.record_event(event)
            elif run and not is_pending_command_output and run.record_console_event(event):
                if isinstance(event, DiagnosticEvent):
                    self._console_context.record_error(event)
            else:
                can_start = not process.recognizer.in_code_fence
                console.record_event(event, can_start=can_start, follows_logged_run=run is not None)
                if console.run:
                    self._switch_to_console(process, event)

    def _switch_to_console(self, process: _ProcessStream, event: ConsoleEvent) -> None:
        """End the logged run of `process`, because `event` belongs to a console run."""
        assert process.console.run
        if process.tf_log.run:
            process.tf_log.close()
            self._log_processes.discard(process)
            self._scanner.ignored_keywords = ()
        if process.console.run.first_line is event.line:
            process.console.run.exposures.move_from(self._unattributed_exposures)
        self._last_console_process = process

    def _scan_auxiliary_keywords(self, number: int, text: str, keywords: list[int], label: str) -> None:
        """Search the raw `text` for the credentials and Terragrunt dependencies that its `keywords` indicate."""
        if not UNIT_KEYWORDS.isdisjoint(keywords):
            self._units.parse_line(number, text)
        if credentials := [CREDENTIAL_BY_KEYWORD[index] for index in CREDENTIAL_BY_KEYWORD.keys() & keywords]:
            self._select_exposures(label).scan_line(number, text, credentials)

    def _select_exposures(self, label: str) -> ExposureCollector:
        """Return the collector of the open run with `label`, or else that of the run that wrote last."""
        for process in (self._processes.get(label), self._last_log_process, self._last_console_process):
            if process and (run := process.current_run):
                return run.exposures
        return self._unattributed_exposures

    def _update_scan_mode(self, process: _ProcessStream) -> None:
        """Set which lines the scanner yields, after a change in the state of `process`."""
        if process.needs_all_lines:
            self._full_scan_processes.add(process)
        else:
            self._full_scan_processes.discard(process)
        self._scanner.yields_all_lines = bool(self._full_scan_processes)
        run = process.tf_log.run
        if run and run.is_scan_mode_stale:
            run.is_scan_mode_stale = False
            is_only_run = len(self._log_processes) == 1 and not process.tf_log.suspended
            self._scanner.ignored_keywords = get_keyword_indexes(run.get_ignored_messages()) if is_only_run else ()

    def _extend_to_last_message(self, process: _ProcessStream, number: int) -> None:
        """Extend the logged run to its last message at or before line `number`, which the scanner may have skipped."""
        if process.tf_log.run is None or process.tf_log.run.is_paused:
            return
        run = process.tf_log.run.parent or process.tf_log.run
        parse_line = copy(self._envelopes).parse_line
        line_numbers = range(number, run.last_line_number, -1)
        for line_number, raw in zip(line_numbers, self._scanner.iterate_previous_lines(), strict=False):
            parsed = parse_line(line_number, raw.decode("utf-8", "replace"))
            for line in [parsed] if isinstance(parsed, LogLine) else reversed(parsed):
                is_own = self._processes.get(line.label, process) is process and line.unit == run.first_line.unit
                if line.level and is_own and not line.text.startswith(_BEFORE_BANNER):
                    run.extend_to_line(line)
                    return


def _get_last_start_line(process: _ProcessStream) -> int:
    run = process.current_run
    return run.first_line.number if run else 0


def _can_start_logged_run(message: MessagePattern, process: _ProcessStream) -> bool:
    """Return whether `message` starts a run. In a document's code fence, only a banner does."""
    return message is messages.BANNER or (message.proves_run and not process.recognizer.in_code_fence)
