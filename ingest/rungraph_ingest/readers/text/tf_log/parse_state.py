"""The mutable state of one logged run while its messages are parsed."""

from rungraph_ingest.identity.tf_log import LogCheckpoints
from rungraph_ingest.readers.lines import LogLine, MultilineParser
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.text.common.clock import RunClock
from rungraph_ingest.readers.text.common.crashes import CrashCollector
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.apply import ApplyHandler
from rungraph_ingest.readers.text.tf_log.handlers.errors import LogErrorHandler
from rungraph_ingest.readers.text.tf_log.handlers.graph import LogGraphCollector
from rungraph_ingest.readers.text.tf_log.handlers.instances import InstanceCounter
from rungraph_ingest.readers.text.tf_log.handlers.invocation import InvocationCollector
from rungraph_ingest.readers.text.tf_log.handlers.phases import PhaseTracker
from rungraph_ingest.readers.text.tf_log.handlers.plan import LogPlanCollector
from rungraph_ingest.readers.text.tf_log.handlers.states import StateAccessCollector


class LogParseState:
    """The collectors that one logged run's messages fill."""

    def __init__(self, first_line: LogLine, options: ParseOptions) -> None:
        self.phases = PhaseTracker(first_line)
        self.clock = RunClock(first_line, options)
        self.invocation = InvocationCollector()
        self.graph = LogGraphCollector(self.phases)
        self.plan = LogPlanCollector(self.phases)
        self.apply = ApplyHandler(self.phases)
        self.errors = LogErrorHandler(self.phases)
        self.crashes = CrashCollector()
        self.instances = InstanceCounter(self.phases)
        self.states = StateAccessCollector()
        self.checkpoints = LogCheckpoints()
        # `phases` comes first, because the other collectors read the current phase from it.
        self.collectors = (
            self.phases,
            self,
            self.invocation,
            self.graph,
            self.plan,
            self.apply,
            self.errors,
            self.instances,
            self.states,
        )

    def get_handlers(self) -> MessageHandlers:
        """Return the handlers for the clock, crashes and checkpoints, which do not depend on `messages`."""
        return {
            messages.PLUGIN_STARTED: lambda line, _: self.clock.record_zone(line),
            messages.PLUGIN_EXITED: lambda line, _: self.clock.record_zone(line),
            messages.PLUGIN_TIME: lambda line, match: self.clock.record_plugin_time(line, match[1]),
            # Stored runs are compared by their checkpoints, so this set of messages must not change.
            messages.SNAPSHOT: lambda line, _: self.checkpoints.add_snapshot(line),
            messages.REFERENCES: lambda line, _: self.checkpoints.add_references(line),
            messages.APPLYING: lambda line, _: self.checkpoints.add_change(line),
            messages.WALK: lambda line, _: self.checkpoints.add_walk(line),
            messages.PLUGIN_PANIC: self._handle_plugin_panic,
            messages.VERTEX_PANIC: lambda line, _: self.crashes.record_crash(line),
        }

    def _handle_plugin_panic(self, line: LogLine, match: MessageMatch) -> MultilineParser | None:
        binary = f"terraform-provider-{match['builtin']}" if match["builtin"] else match["binary"]
        return self.crashes.record_plugin_panic(line, match["text"], binary, match["logger"].rstrip())

    @property
    def console_succeeded(self) -> bool:
        """The console output shows that the command succeeded."""
        if self.apply.summary is not None:
            return True
        if self.invocation.command in ("init", "validate", "import"):
            return self.phases.console_success
        planned = (
            self.plan.console.summary is not None and not self.plan.console.has_failed and not self.apply.has_begun
        )
        return planned and (self.plan.console.has_footer or self.invocation.command == "plan")
