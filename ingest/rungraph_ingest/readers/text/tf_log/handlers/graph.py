"""Collects the nodes, references and attachments that a run's graph messages list."""

import re
from collections import Counter

from rungraph_ingest.readers.lines import LogLine, MultilineParser
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.text.tf_log.handlers.phases import CONFIGURATION_WALKS, PhaseTracker
from rungraph_ingest.readers.vertices import (
    TerraformVertex,
    VertexRole,
    parse_vertex,
    split_vertex_names,
    unquote_go_string,
)
from rungraph_schema.addresses import is_resource, parse_address
from rungraph_schema.enums import NodeKind, Tool
from rungraph_schema.errors import LimitExceeded
from rungraph_schema.shape import MAX_EDGES, MAX_NODES

_DUMP_LINE = re.compile(r"(.*) - \*terraform\.(\w++)$")
_PLUGIN_OUTPUT = ("plugin.", "plugin: ")


def parse_dumped_vertex(line: LogLine) -> TerraformVertex | None:
    """Return the vertex on a `line` of a graph dump of 0.8 to 0.11. Older dumps omit the module path."""
    match = _DUMP_LINE.match(line.text)
    return parse_vertex(match[1]) if match and match[2].startswith("Node") else None


def is_next_message(line: LogLine) -> bool:
    """Return whether `line` starts another core message. Plugin output can be interleaved within a message."""
    return bool(line.level) and not line.text.startswith(_PLUGIN_OUTPUT)


def check_graph_size(node_count: int, edge_count: int) -> None:
    if node_count > MAX_NODES or edge_count > MAX_EDGES:
        raise LimitExceeded(f"a run has more than {MAX_NODES:,} nodes or {MAX_EDGES:,} references")


class LogGraphCollector:
    """The raw nodes and edges of a logged run, with their line numbers and mention counts."""

    def __init__(self, phases: PhaseTracker) -> None:
        self._phases = phases
        self.declared: dict[str, int] = {}
        """Maps each node whose references are listed to the first line that lists them."""
        self.mentions: Counter[str] = Counter()
        self.references: dict[tuple[str, str], int] = {}
        self.attachments: dict[str, tuple[str, int]] = {}
        self.removed: set[str] = set()
        self.orphans: set[str] = set()
        self.unreadable_line: int | None = None
        self.is_reduced = self._saw_graph = False
        self.is_closed = False
        """The plan graph is complete. Later graphs add only instances and ordering."""

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.WALK: self._handle_walk,
            messages.REFERENCES: self._handle_references,
            messages.WALK_DEPENDENCY: self._handle_walk_dependency,
            messages.NEEDS_PROVIDER: self._handle_needs_provider,
            messages.USES_PROVIDER: lambda line, match: self._attach_provider(line, parse_vertex(match[1]), match[2]),
            messages.PROVIDER_DUMP: self._handle_provider_dump,
        }

    @property
    def is_collecting(self) -> bool:
        """Graph messages are needed now.

        During a walk they describe instances, and matter only if lines are missing.
        """
        phases = self._phases
        if self.is_closed or phases.is_building or not phases.walk:
            return not self.is_closed
        return phases.walk != "Init" and not self._has_reliable_phases

    @property
    def _has_reliable_phases(self) -> bool:
        phases = self._phases
        return phases.has_banner and not phases.is_lossy and phases.release >= (0, 9)

    def _handle_walk(self, line: LogLine, _: MessageMatch) -> None:
        phases = self._phases
        if phases.walk == "Init" and len(phases.walks) == 1:
            # In the graph that loads the configuration, a module depends on all its arguments.
            for collection in (self.declared, self.mentions, self.references):
                collection.clear()
        elif phases.walk == "Plan" and self._has_reliable_phases:
            self.is_closed = True
            if not self._saw_graph:
                self._record_unreadable_line(line)
        self._saw_graph = False

    def _handle_references(self, line: LogLine, match: MessageMatch) -> None:
        if not self.is_collecting:
            return
        self._saw_graph = True
        name, name_list, single_name = match.groups()
        source = parse_vertex(unquote_go_string(name)) if name else None
        if source is None:
            self._record_unreadable_line(line)
        elif source.role is VertexRole.CONFIGURED:
            self._declare_node(line, source.node, split_vertex_names(name_list or single_name or ""))
        elif source.role is VertexRole.REMOVED:
            self._record_removed_vertex(source)

    def _declare_node(self, line: LogLine, source: str, names: list[str]) -> None:
        targets = {source}
        for name in names:
            target = parse_vertex(name)
            if target is None:
                return self._record_unreadable_line(line)
            if target.role is VertexRole.CONFIGURED:
                targets.add(target.node)
        self.declared.setdefault(source, line.number)
        for node in targets:
            self.mentions[node] += 1
            if node != source:
                self.references.setdefault((source, node), line.number)
        return check_graph_size(len(self.mentions), len(self.references))

    def _record_removed_vertex(self, vertex: TerraformVertex) -> None:
        if is_resource(vertex.node):
            self.removed.add(vertex.node)
            self.mentions[vertex.node] += 1
            # During a walk, `(orphan)` marks an instance that a reduced count removes.
            if self._phases.is_building and "(orphan)" in vertex.suffix:
                self.orphans.add(vertex.node)
            check_graph_size(len(self.mentions), 0)

    def _record_unreadable_line(self, line: LogLine) -> None:
        self.unreadable_line = self.unreadable_line or line.number

    def _handle_walk_dependency(self, line: LogLine, match: MessageMatch) -> None:
        """Add an edge from a walk message. Up to 0.8 only these keep module paths and survive lost indentation."""
        source, target = parse_vertex(match["name"]), parse_vertex(match["other"])
        if self._phases.walk not in CONFIGURATION_WALKS or not source or not target:
            return
        if source.role is VertexRole.CONFIGURED and target.role is VertexRole.CONFIGURED and source.node != target.node:
            self.is_reduced = True
            self.declared.setdefault(target.node, line.number)
            if is_resource(source.node) and parse_address(target.node).kind is NodeKind.PROVIDER:
                self._declare_node(line, source.node, [])
                self._attach_provider(line, source, target.node)
            else:
                self._declare_node(line, source.node, [match["other"]])

    def _handle_needs_provider(self, line: LogLine, match: MessageMatch) -> None:
        if match["package"] == "tofu":
            self._phases.tool = Tool.OPENTOFU
        self._attach_provider(line, parse_vertex(unquote_go_string(match["name"])), match[3])

    def _handle_provider_dump(self, *_: object) -> MultilineParser:
        """Parse attachments from a graph dump before 0.11.

        At this step a resource has one edge, so the indentation, which is often lost, is not needed.
        """
        previous = None
        while self._phases.release < (0, 11) and self.is_collecting and not is_next_message(line := (yield)):
            if vertex := parse_dumped_vertex(line):
                if previous and parse_address(vertex.node).kind is NodeKind.PROVIDER:
                    self._attach_provider(line, previous, vertex.node)
                previous = vertex

    def _attach_provider(self, line: LogLine, resource: TerraformVertex | None, name: str) -> None:
        provider = parse_vertex(name)
        if not self.is_collecting or not resource or not provider or resource.role is VertexRole.INTERNAL:
            return
        if is_resource(resource.node) and parse_address(provider.node).kind is NodeKind.PROVIDER:
            self.mentions[resource.node] += 1
            self.mentions[provider.node] += 1
            attached_provider, _ = self.attachments.setdefault(resource.node, (provider.node, line.number))
            if (
                resource.role is VertexRole.CONFIGURED
                and provider.node != attached_provider
                and provider.node.startswith(attached_provider)
            ):
                self.attachments[resource.node] = (provider.node, line.number)  # The first name was truncated.
            if resource.role is VertexRole.REMOVED:
                self._record_removed_vertex(resource)
            check_graph_size(len(self.mentions), 0)
