"""Parses one process's console lines into events, ignoring text that is quoted in values and errors."""

import re

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import ACTION_BY_KEYWORD
from rungraph_ingest.readers.text.common.errors import COMMAND_FAILED
from rungraph_ingest.readers.text.common.events import (
    UNKNOWN_DEPOSED_KEY,
    ApplySummaryEvent,
    CommandLineEvent,
    ConsoleEvent,
    EchoedCommand,
    MarkerEvent,
    MarkerType,
    OutputChangesEvent,
    PlanEntryEvent,
    PlanSummaryEvent,
)
from rungraph_ingest.readers.text.common.markers import STARTUP_ERROR
from rungraph_ingest.readers.text.console import command_lines, error_blocks, json_stream, patterns
from rungraph_ingest.readers.text.console.error_blocks import ErrorBlockParser
from rungraph_ingest.readers.text.console.line_events import (
    get_deposed_key,
    parse_counts,
    parse_progress,
    parse_state_edit,
)
from rungraph_ingest.readers.text.console.plan_blocks import PlanBlockParser, parse_legacy_attribute, parse_reason
from rungraph_ingest.readers.vertices import parse_resource_instance
from rungraph_schema.enums import Action, Tool

KEYWORDS = (*patterns.KEYWORDS, *error_blocks.KEYWORDS, *command_lines.KEYWORDS, *json_stream.KEYWORDS)

_HEREDOC = re.compile(
    r'(?:[-+~!/]++ ++)?(?:(?:[\w-]++|"[^"]*+") ++= (?:.* -> )?)?<<[-~]?EOT(?: # forces replacement)?$'
)
_HEREDOC_END = re.compile(r"EOT(?:$|,| ->| #)")
_MAX_PROVISIONER_LINES = 10_000


class ConsoleRecognizer:
    """A state machine that tracks the current error, plan block or heredoc while it parses lines."""

    def __init__(self) -> None:
        self.in_code_fence = False
        """The line is in a Markdown code fence, in a document other than a bot's report of a run."""
        self._comment_command: str | None = None
        self._previous_line = LogLine(0, "")
        self._error: ErrorBlockParser | None = None
        self._block: PlanBlockParser | None = None
        self._heredoc: LogLine | None = None
        self._in_plan = self._may_be_legacy_plan = False
        self._legacy_entry: PlanEntryEvent | None = None
        self._provisioner_output: set[str] = set()
        self._in_command_output = self._in_first_paragraph = False
        """In an unboxed error, only a blank line limits the quoted command output: it has no end marker."""
        self._arguments: list[str] | None = None

    @property
    def needs_all_lines(self) -> bool:
        return self._in_plan or bool(self._error or self._block or self._heredoc)

    @property
    def in_error(self) -> bool:
        return self._error is not None

    def skip_line(self, line: LogLine) -> bool:
        """Consume `line` and return True if it cannot produce an event. Otherwise it must go to `parse_line`."""
        if self._block or self._error or self._heredoc or self._may_be_legacy_plan or self._in_first_paragraph:
            return False
        if line.has_keyword or "<<" in line.text:
            return False
        self._previous_line = line
        return True

    def parse_line(self, line: LogLine) -> list[ConsoleEvent]:
        """Return the events that `line` completes, including an error that ended before it."""
        events: list[ConsoleEvent] = []
        if line.arguments is not None and line.arguments != self._arguments:
            self._arguments = line.arguments
            if command := command_lines.parse_command(line, line.arguments):
                events += [*self.flush_events(), CommandLineEvent(line, [command])]
        if self._error:
            self._parse_error_line(line, events)
        if line.record is not None:
            if event := json_stream.parse_record(line, line.record):
                events += [*self._end_error(), event]
        elif not line.level:
            if not (self._heredoc and self._consume_heredoc_line(line)):
                self._parse_text(line, events)
            self._previous_line = line
        return events

    def flush_events(self) -> list[ConsoleEvent]:
        """End the current block and return its events, at the end of the file or the start of a logged run."""
        events = self._end_error()
        self._block = self._heredoc = None
        self._in_plan = self._may_be_legacy_plan = self._in_command_output = self._in_first_paragraph = False
        return events

    def _parse_text(self, line: LogLine, events: list[ConsoleEvent]) -> None:
        text = line.text
        if not text:
            self._in_first_paragraph = False
            return
        if line.has_keyword and not self._is_quoted(text):
            if event := self._parse_event(line):
                if self._error and not self._error.border:
                    events += self._end_error()
                events.append(event)
                return
            if not self._error and (heading := error_blocks.ERROR_HEADING.match(text)):
                follows_blank_line = not self._previous_line.text or self._previous_line.number < line.number - 1
                self._error = ErrorBlockParser(line, heading, follows_blank_line=follows_blank_line)
                self._in_first_paragraph = self._error.quotes_command
                return
        if self._heredoc:
            return
        if "<<" in text and _HEREDOC.match(text):
            self._heredoc = line
        if self._block:
            if not self._block.parse_line(line, opens_heredoc=self._heredoc is line):
                self._block = None
        elif self._may_be_legacy_plan:
            self._parse_legacy_plan_line(line, events)

    def _is_quoted(self, text: str) -> bool:
        """Return whether `text` is a failed command's output, which is printed live and again in the error."""
        if not (self._in_command_output or (self._error and self._error.quotes_command)):
            return False
        if self._provisioner_output:
            return text[:2000] in self._provisioner_output
        return self._in_first_paragraph and not text.startswith("Error: ")

    def _consume_heredoc_line(self, line: LogLine) -> bool:
        """Return whether `line` is heredoc content, and neither its terminator nor indented less than its start."""
        assert self._heredoc
        if _HEREDOC_END.match(line.text):
            self._heredoc = None
            return False
        return line.indent >= self._heredoc.indent or line.text[:1] in "-+~!"

    def _parse_error_line(self, line: LogLine, events: list[ConsoleEvent]) -> None:
        assert self._error
        quoted_before = self._error.quotes_command
        if not self._error.parse_line(line):
            events += self._end_error()
        elif self._error.quotes_command and not quoted_before:
            self._in_first_paragraph = True

    def _end_error(self) -> list[ConsoleEvent]:
        """End the current error and return its events, without those that a failed command's output only quotes."""
        error, self._error = self._error, None
        if error is None:
            return []
        events: list[ConsoleEvent] = []
        for event in error.build_events():
            has_terraform_format = event.address or event.is_boxed
            has_terraform_text = event.text.startswith(COMMAND_FAILED) or STARTUP_ERROR.match(event.text)
            if has_terraform_format or has_terraform_text or not self._in_command_output:
                events.append(event)
        self._in_command_output |= error.quotes_command
        self._in_plan = False
        return events

    def _parse_event(self, line: LogLine) -> ConsoleEvent | None:
        text = line.text
        if text[0] == "#" and (match := patterns.ENTRY.match(text)):
            return self._parse_plan_entry(line, match)
        if match := patterns.PROGRESS.match(text):
            event = parse_progress(line, match)
        elif match := patterns.PROVISIONER_OUTPUT.match(text):
            if len(self._provisioner_output) < _MAX_PROVISIONER_LINES:
                self._provisioner_output.add(match["text"][:2000])
            return None
        else:
            event = self._parse_infrequent_event(line)
        if event and not isinstance(event, MarkerEvent | OutputChangesEvent):
            self._block = self._heredoc = None
            self._in_plan = self._may_be_legacy_plan = False
            if self._error and not self._error.border:
                self._error.quotes_command = False
            self._in_command_output = self._in_first_paragraph = False
        return event

    def _parse_infrequent_event(self, line: LogLine) -> ConsoleEvent | None:
        text = line.text
        if match := patterns.PLAN_SUMMARY.match(text):
            modes = {MarkerType.NOTHING_TO_DESTROY: match["destroyed"], MarkerType.REFRESH_ONLY: match["refreshed"]}
            return PlanSummaryEvent(
                line, parse_counts(match), tuple(marker for marker, words in modes.items() if words)
            )
        if match := patterns.APPLY_SUMMARY.match(text):
            return ApplySummaryEvent(line, match["command"].lower(), parse_counts(match))
        for marker, pattern in patterns.MARKERS.items():
            if match := pattern.match(text):
                return self._build_marker_event(line, marker, match.groupdict())
        if match := patterns.STATE_EDIT.match(text):
            return parse_state_edit(line, match)
        if patterns.STATE_SAVED.match(text):
            return MarkerEvent(line, MarkerType.SUCCESS)
        if patterns.OUTPUTS_HEADER.match(text):
            outputs = OutputChangesEvent(line)
            self._block = PlanBlockParser(outputs)
            return outputs
        if patterns.CODE_FENCE.match(text):
            self.in_code_fence = not self.in_code_fence and self._comment_command is None
        elif match := patterns.BOT_COMMENT.match(text):
            return None if self.in_code_fence else self._parse_bot_comment(line, match)
        elif not (self._error and self._error.border and text.startswith(self._error.border)):
            return command_lines.parse_command_line(line, self._previous_line.text)
        return None

    def _build_marker_event(self, line: LogLine, marker: MarkerType, groups: dict[str, str]) -> MarkerEvent:
        if marker is MarkerType.PLAN_HEADER or (marker is MarkerType.PLAN_FAILED and "following actions" in line.text):
            self._in_plan = self._may_be_legacy_plan = True
            self._block = self._heredoc = self._legacy_entry = None
        return MarkerEvent(
            line, marker, groups.get("text") or "", Tool(groups["tool"].lower()) if "tool" in groups else None
        )

    def _parse_bot_comment(self, line: LogLine, match: re.Match[str]) -> CommandLineEvent | None:
        self._comment_command = name = (match["command"] or self._comment_command or "").lower()
        if not (name and (project := patterns.PROJECT.search(line.text))):
            return None
        words = [f"-chdir={project['directory']}", name]
        return CommandLineEvent(line, [EchoedCommand(line, words, name, plan_file="", workspace=project["workspace"])])

    def _parse_plan_entry(self, line: LogLine, match: re.Match[str]) -> PlanEntryEvent | None:
        address = parse_resource_instance(match["new"] or match["address"])
        if address is None:
            return None
        entry = PlanEntryEvent(line, address, None, get_deposed_key(match), is_drift=bool(match["drift"]))
        if match["new"]:
            entry.moved_from = parse_resource_instance(match["address"])
        elif match["drift"]:
            entry.action = Action.UPDATE if match["drift"] == "changed" else Action.DELETE
        elif (action := ACTION_BY_KEYWORD.get(match["action"])) is Action.IMPORT:
            entry.is_import = True
        else:
            entry.action = action
            entry.reason = parse_reason(line.text[match.start("words") :][:200]) if action is Action.REPLACE else None
        self._block, self._heredoc, self._may_be_legacy_plan = PlanBlockParser(entry), None, False
        self._in_plan |= not entry.is_drift
        return entry

    def _parse_legacy_plan_line(self, line: LogLine, events: list[ConsoleEvent]) -> None:
        if (match := patterns.LEGACY_ENTRY.match(line.text)) and (address := parse_resource_instance(match["address"])):
            deposed = UNKNOWN_DEPOSED_KEY if "(deposed)" in match["notes"] else None
            self._legacy_entry = PlanEntryEvent(
                line, address, ACTION_BY_KEYWORD[match["action"]], deposed, reason=parse_reason(match["notes"])
            )
            events.append(self._legacy_entry)
        elif self._legacy_entry:
            parse_legacy_attribute(self._legacy_entry, line.text[:4000])
