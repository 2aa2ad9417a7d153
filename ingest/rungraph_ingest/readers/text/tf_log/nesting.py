"""Keeps a run open while a nested run logs to the same file, as when a provisioner calls `terraform`.

A banner during a walk may also follow a killed run. Only a later message that must belong to the first run shows that
it continued, so the runs that end before such a message are retained.
"""

from dataclasses import dataclass, field

from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageMatch
from rungraph_ingest.readers.text.tf_log.messages import MessagePattern
from rungraph_ingest.readers.text.tf_log.run_parser import LogRunParser
from rungraph_ingest.readers.vertices import parse_vertex, unquote_go_string
from rungraph_schema.addresses import is_resource

MAX_NESTING_DEPTH = 3
MAX_RETAINED_RUNS = 32

_ADDRESS_MESSAGES = (messages.APPLYING, messages.RECORDED, messages.APPLY_ERROR, messages.TAINTED)
_VERTEX_MESSAGES = (messages.VISITED, messages.VERTEX_ERROR, messages.SUBGRAPH_ERROR, messages.SKIPPED)
_WALK_MESSAGES = (messages.BUILD, messages.PLAN_COMPLETED, messages.NOTHING_PLANNED, messages.PLUGIN_EXITED)


@dataclass
class SuspendedRun:
    """A run that was in a walk when another run started."""

    run: LogRunParser
    later_runs: list[LogRunParser] = field(default_factory=list)
    """The runs that have started and ended since it was suspended."""
    has_continued: bool = False

    def owns_message(self, message: MessagePattern, match: MessageMatch, current: LogRunParser) -> bool:
        """Return whether `message` must belong to this run, although `current` started later."""
        if message in _WALK_MESSAGES:
            return current.is_command_without_walk
        if message is messages.LAST_VERTEX:
            return self.has_continued and not current.phases.in_walk
        if message in _ADDRESS_MESSAGES:
            vertex = parse_vertex(match["address"])
        elif message in _VERTEX_MESSAGES or message is messages.REFERENCES:
            vertex = parse_vertex(unquote_go_string(match["name"])) if match["name"] else None
        else:
            return False
        if not vertex or not is_resource(vertex.node) or not self.run.has_node(vertex.node):
            return False
        if current.is_done:
            return True
        # A references message precedes the node's first mention, so an unknown node proves nothing there.
        return message is not messages.REFERENCES and current.declares_all_nodes and not current.has_node(vertex.node)
