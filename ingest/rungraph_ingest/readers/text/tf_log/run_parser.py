"""Parses the lines of one logged run into an observation."""

from collections import defaultdict
from collections.abc import Callable

from rungraph_ingest.identity.tf_log import LogIdentity
from rungraph_ingest.readers.lines import TRUNCATION_MARKER, LogLine, MultilineParser, feed_line
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.revision import PARSER_REVISION
from rungraph_ingest.readers.text.common.actions import APPLY_COMMANDS
from rungraph_ingest.readers.text.common.events import ConsoleEvent
from rungraph_ingest.readers.text.common.exposures import ExposureCollector
from rungraph_ingest.readers.text.common.link_keys import ConsoleLinkCollector
from rungraph_ingest.readers.text.common.terragrunt_units import UnitLinks
from rungraph_ingest.readers.text.tf_log import console_events, messages
from rungraph_ingest.readers.text.tf_log.builder import LogObservationBuilder
from rungraph_ingest.readers.text.tf_log.handlers import MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.states import StateAccessCollector
from rungraph_ingest.readers.text.tf_log.messages import MessagePattern
from rungraph_ingest.readers.text.tf_log.parse_state import LogParseState
from rungraph_ingest.redaction import redact_run
from rungraph_schema.base import MAX_MESSAGE_LENGTH
from rungraph_schema.observation import Observation

BOUNDARY_MESSAGES = frozenset({messages.BANNER, messages.ARGUMENTS, messages.OPERATION, messages.WALK, messages.BUILD})
"""The messages at which one run may end and another start."""

_MAX_MULTILINE_PARSERS = 8
_COMMANDS_WITHOUT_WALK = ("init", "version", "output", "workspace", "fmt", "get")
_MESSAGES_REQUIRING_BANNER = frozenset({*StateAccessCollector().get_handlers(), messages.LOCAL_WORKSPACE})
"""Without the start of a run, its own state cannot be distinguished from the remote states that it reads."""
NESTED_UNIT = "nested"
"""The unit that separates a nested run from its parent's stack, if no `-chdir` does."""


class LogRunParser:
    """The dispatcher of one logged run's messages to their handlers and multi-line parsers."""

    def __init__(self, first_line: LogLine, source: str, options: ParseOptions, unit_links: UnitLinks) -> None:
        self.first_line = first_line
        self.parent: LogRunParser | None = None
        """The run during which this run started and ended."""
        self.has_ambiguous_end = False
        """The run's last lines cannot be distinguished from those of a nested run."""
        self.last_line_number = first_line.number
        self.is_scan_mode_stale = True
        """`needs_all_lines` or the result of `get_ignored_messages` may have changed."""
        self.is_paused = False
        """The current lines may belong to the next run."""
        self.identity = LogIdentity(first_line)
        self.exposures = ExposureCollector()
        self._state = LogParseState(first_line, options)
        self.phases = self._state.phases
        self.clock = self._state.clock
        self._source = source
        self._console_links = ConsoleLinkCollector()
        self._unit_links = unit_links
        self._last_message_line = first_line
        self._multiline_parsers: list[MultilineParser] = []
        self._handlers: dict[MessagePattern, list[Callable[[LogLine, MessageMatch], MultilineParser | None]]] = (
            defaultdict(list)
        )
        for collector in self._state.collectors:
            for message, handler in collector.get_handlers().items():
                self._handlers[message].append(handler)

    @property
    def needs_all_lines(self) -> bool:
        return bool(self._multiline_parsers) or not self.identity.is_complete

    @property
    def can_have_nested_runs(self) -> bool:
        """The run is in a walk, and its log is complete enough to show whether it continues."""
        phases = self.phases
        return phases.in_walk and phases.release >= (0, 12) and not (phases.is_lossy or self._state.crashes.crash)

    @property
    def is_command_without_walk(self) -> bool:
        return self._state.invocation.command in _COMMANDS_WITHOUT_WALK

    @property
    def is_done(self) -> bool:
        """The run can log no further message about a resource."""
        phases = self.phases
        return (
            self.is_command_without_walk
            or phases.plan_completed
            or (phases.is_applying and phases.reached_end and not self._is_test)
        )

    @property
    def declares_all_nodes(self) -> bool:
        """The run's graph messages name each resource before a walk does."""
        return not (self._is_test or self.phases.is_overlapped or (self.phases.walk and self.phases.is_lossy))

    @property
    def _is_test(self) -> bool:
        return self._state.invocation.command == "test"

    def has_node(self, node: str) -> bool:
        return node in self._state.graph.mentions

    def get_ignored_messages(self) -> frozenset[MessagePattern]:
        """Return the frequent messages that add nothing in the current phase. Skipping them is only an optimization."""
        ignored_messages = set()
        state = self._state
        if not state.graph.is_collecting:
            ignored_messages |= {messages.NEEDS_PROVIDER, messages.USES_PROVIDER}
            if not (state.instances.is_collecting or state.checkpoints.needs_references):
                ignored_messages.add(messages.REFERENCES)
        if self.phases.walk and not self.phases.is_applying:
            ignored_messages.add(messages.VISITED)
        if self.phases.release >= (0, 12):
            ignored_messages |= {messages.HAS_STATE, messages.ENTERED}
        return frozenset(ignored_messages)

    def parse_line(self, line: LogLine, message: MessagePattern | None, match: MessageMatch | None) -> None:
        """Pass `line` to the active multi-line parsers, the handlers of a matched `message`, and `identity`."""
        if self._multiline_parsers:
            self._multiline_parsers = [parser for parser in self._multiline_parsers if feed_line(parser, line)]
            self.is_scan_mode_stale |= not self._multiline_parsers
        if message and match and (self.phases.has_banner or message not in _MESSAGES_REQUIRING_BANNER):
            for handler in self._handlers[message]:
                if parser := handler(line, match):
                    self._start_multiline_parser(parser)
            if message is messages.WALK or message is messages.BUILD:
                self.is_scan_mode_stale = True
            if not self.is_paused:
                self.last_line_number, self._last_message_line = line.number, line
        if not self.identity.is_complete and not self.is_paused:
            self.identity.add_line(line, self._state.invocation.words)
            self.is_scan_mode_stale |= self.identity.is_complete

    def record_console_event(self, event: ConsoleEvent) -> bool:
        """Add `event` to the run. Return False, without adding it, if it belongs to another run or program."""
        if console_events.is_foreign_event(self._state, event):
            return False
        if parser := console_events.apply_console_event(self._state, self._console_links, event):
            self._start_multiline_parser(parser)
        if not self.is_paused:
            self.last_line_number = max(self.last_line_number, event.line.number)
        return True

    def _start_multiline_parser(self, parser: MultilineParser) -> None:
        if len(self._multiline_parsers) < _MAX_MULTILINE_PARSERS and feed_line(parser, None):
            self._multiline_parsers.append(parser)
            self.is_scan_mode_stale = True

    def extend_to_line(self, line: LogLine) -> None:
        self.last_line_number, self._last_message_line = line.number, line

    def is_run_boundary(self, message: MessagePattern, match: MessageMatch) -> bool:
        """Return whether `message` must belong to another run, whose banner is not in the log."""
        phases = self.phases
        if message is messages.WALK:
            return match["walk"] == "Validate" and phases.has_planned and not self._is_test
        return message is messages.OPERATION and phases.has_planned and bool(phases.operation)

    @property
    def _unit(self) -> str | None:
        directory = self._state.invocation.directory
        if (
            self.parent
            and not self.is_command_without_walk
            and directory in (None, self.parent._state.invocation.directory)
        ):
            return "/".join(filter(None, [self.first_line.unit, NESTED_UNIT]))
        return self.first_line.unit

    def build_observation(self) -> Observation | None:
        """Return the redacted observation, or None if the lines are not a run."""
        for parser in self._multiline_parsers:
            parser.close()
        builder = LogObservationBuilder(
            self._state, is_truncated=self._last_message_line.text.endswith(TRUNCATION_MARKER)
        )
        if not self.identity.fingerprints.hashes:
            return None
        invocation, clock = self._state.invocation, self._state.clock
        self.exposures.add_arguments(invocation)
        started_at, ended_at = clock.resolve_run_interval(self._last_message_line.timestamp_text)
        # The parent later writes its own state, in lines that cannot be distinguished from this run's.
        is_isolated = not (self.parent or self.phases.is_overlapped)
        states = self._state.states if is_isolated and invocation.uses_own_state else StateAccessCollector()
        is_unit = not self.parent and builder.command in ("plan", "refresh", *APPLY_COMMANDS)
        unit_links = self._unit_links if is_unit else UnitLinks([], [])
        console_links = self._console_links if is_isolated else ConsoleLinkCollector()
        state_reads = states.uses
        run = Observation(
            parser=PARSER_REVISION,
            id=self.identity.fingerprints.id,
            fingerprints=self.identity.fingerprints.hashes,
            checkpoints=self._state.checkpoints.hashes,
            extent=self.last_line_number - self.first_line.number + 1,
            source=self._source[-MAX_MESSAGE_LENGTH:],
            position=self.first_line.number,
            tool=self.phases.tool,
            version=self.phases.version,
            command=builder.command,
            arguments=invocation.words,
            mode=builder.mode,
            targeted=invocation.targeted,
            walked=builder.walked,
            saved_plan=builder.saved_plan,
            lineage=states.lineage,
            serial=None if self.has_ambiguous_end else states.serial,
            unit=self._unit,
            workspace=invocation.workspace or states.workspace,
            directory=invocation.directory,
            started_at=started_at,
            ended_at=ended_at,
            clock=clock.source,
            outcome=builder.outcome,
            graph=builder.graph.coverage,
            graph_reason=builder.graph.reason,
            shape=builder.graph.shape,
            evidence=builder.graph.evidence,
            instances=builder.instances,
            providers=invocation.providers,
            provides=states.provides + unit_links.provides + console_links.provides,
            uses=state_reads + unit_links.uses + console_links.build_uses(state_reads),
            changes_known=builder.changes_known,
            changes=builder.changes,
            changed_outputs=builder.changed_outputs,
            drift=self._state.plan.console.drift if is_isolated else [],
            failures=builder.failures,
            skipped=sorted(builder.skipped),
            skips_known=self.phases.has_trace and not self.phases.is_lossy and self.phases.release >= (0, 9),
            cycles=builder.cycles,
            crash=self._state.crashes.crash,
            exposures=self.exposures.build_exposures(),
        )
        return redact_run(run, invocation.values, invocation.secrets)
