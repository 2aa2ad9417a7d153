"""Converts a logged run's graph to canonical form, and determines its coverage."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from rungraph_ingest.readers.graph_builder import build_provider_names, iterate_containment_edges
from rungraph_ingest.readers.text.common import USE_TRACE
from rungraph_ingest.readers.text.tf_log.handlers.graph import LogGraphCollector, check_graph_size
from rungraph_ingest.readers.text.tf_log.handlers.phases import CONFIGURATION_WALKS, PhaseTracker
from rungraph_schema.addresses import MODULE_END, MODULE_START, is_resource, parse_address
from rungraph_schema.enums import GraphCoverage, NodeKind, Tool
from rungraph_schema.shape import Shape

_EdgeLines = dict[tuple[str, str], int]

_MAX_CYCLES = 20
_GRAPH_COMMANDS = (None, "plan", "apply", "destroy", "refresh", "validate", "import")
_PROVIDER_SOURCE = re.compile(r'provider\["(?:[^"/]*+/)*?(?P<source>(?:[^"/]++/)?[^"/]++)"\]')


class LoggedGraph(NamedTuple):
    """A run's shape with the line number of each edge, its coverage, and the reason if that is not complete."""

    shape: Shape
    evidence: list[int]
    coverage: GraphCoverage
    reason: str | None


def build_graph(graph: LogGraphCollector, phases: PhaseTracker, command: str | None) -> LoggedGraph:
    nodes = _find_trusted_nodes(graph, phases)
    if phases.is_overlapped or not nodes:
        return LoggedGraph(Shape(), [], GraphCoverage.NONE, _explain_missing_graph(phases, command))
    orphans = nodes & _find_orphans(graph, phases)
    configured = nodes - orphans

    references = {
        edge: line
        for edge, line in graph.references.items()
        if edge[0] in configured and edge[1] in configured and not _is_implied(edge, graph.references)
    }
    references |= _build_containment_edges(configured, graph.declared)
    if phases.release < (0, 11):
        references |= dict.fromkeys(_iterate_inherited_providers(configured), 0)
    attachments = {
        (resource, provider): line
        for resource, (provider, line) in graph.attachments.items()
        if resource in nodes and provider in nodes
    }
    check_graph_size(len(nodes), len(references))

    names = _map_provider_addresses(nodes)
    references, attachments = _rename_endpoints(references, names), _rename_endpoints(attachments, names)
    shape = Shape(
        nodes=sorted({names.get(node, node) for node in nodes}),
        references=sorted(references),
        attachments=sorted(attachments),
        orphans=sorted(orphans),
    )
    evidence = [
        *map(references.__getitem__, shape.references),
        *map(attachments.__getitem__, shape.attachments),
    ]
    reason = _explain_partial_graph(graph, phases, command) or _explain_missing_lines(graph, nodes, configured)
    return LoggedGraph(shape, evidence, GraphCoverage.PARTIAL if reason else GraphCoverage.COMPLETE, reason)


def _find_trusted_nodes(graph: LogGraphCollector, phases: PhaseTracker) -> set[str]:
    """Return the nodes of `graph` that are not artifacts of interleaved lines.

    Two partial lines can join into a valid name, but are unlikely to form the same name twice.
    """
    requires_repetition = phases.is_lossy or sum(walk in phases.walks for walk in CONFIGURATION_WALKS) > 1
    if phases.release < (0, 9) and not graph.unreadable_line:
        requires_repetition = False
    return {
        node
        for node in graph.mentions.keys() | graph.declared.keys()
        if graph.mentions[node] > 1
        or (not requires_repetition and (node in graph.declared or node in graph.attachments))
    }


def _find_orphans(graph: LogGraphCollector, phases: PhaseTracker) -> set[str]:
    """Return the resources that are only in the state. Beyond those marked as orphans, that needs a complete log."""
    if not phases.has_banner or phases.is_lossy or graph.unreadable_line or not phases.walks:
        return graph.orphans
    return graph.orphans | (graph.removed - graph.declared.keys())


def _is_implied(edge: tuple[str, str], references: _EdgeLines) -> bool:
    """Return whether `edge` leads to a module's start and `references` also has the edge to its end.

    Only newer releases list both. Dropping the first makes shapes equal across releases.
    """
    source, target = edge
    return target.endswith(MODULE_START) and (source, target.removesuffix(MODULE_START) + MODULE_END) in references


def _build_containment_edges(nodes: set[str], declared: dict[str, int]) -> _EdgeLines:
    """Return the containment edges among `nodes`, which exist from 0.13 but which no message lists."""
    edges: _EdgeLines = {}
    for node in nodes:
        for dependent, dependency in iterate_containment_edges(node):
            if dependent in nodes and dependency in nodes:
                edges[dependent, dependency] = declared.get(node, 0)
    return edges


def _iterate_inherited_providers(nodes: set[str]) -> Iterator[tuple[str, str]]:
    """Yield an edge from each module's provider to the nearest enclosing one, which it inherits from before 0.11."""
    for node in nodes:
        module = parse_address(node).module if parse_address(node).kind is NodeKind.PROVIDER else ""
        while module:
            module = parse_address(module).module
            if (parent := f"{module}.{parse_address(node).local}".lstrip(".")) in nodes:
                yield node, parent
                break


def _map_provider_addresses(nodes: Iterable[str]) -> dict[str, str]:
    """Map each of `nodes` that contains a provider source to its canonical address."""
    matches = {node: match for node in nodes if "[" in node and (match := _PROVIDER_SOURCE.search(node))}
    names = build_provider_names(match["source"] for match in matches.values())
    return {node: node.replace(match[0], names[match["source"]]) for node, match in matches.items()}


def _rename_endpoints(edges: _EdgeLines, names: dict[str, str]) -> _EdgeLines:
    """Replace the endpoints of `edges` that are keys of `names`, in place, and return `edges`."""
    for source, target in [edge for edge in edges if edge[0] in names or edge[1] in names]:
        edges[names.get(source, source), names.get(target, target)] = edges.pop((source, target))
    return edges


def _explain_missing_graph(phases: PhaseTracker, command: str | None) -> str:
    if phases.is_overlapped:
        return "two runs wrote to this log at the same time; give each its own TF_LOG_PATH"
    if phases.is_remote:
        return "the work ran on a remote backend; set TF_LOG=TRACE there and ingest that log"
    if set(phases.walks) - {"Init"}:
        return (
            "no graph lines were recognised: the configuration is empty, the log has lost them, "
            "or this release words them in a new way"
        )
    if command not in _GRAPH_COMMANDS:
        return f"{command} builds no graph"
    if phases.under_terragrunt:
        return "Terragrunt may have dropped the DEBUG lines; run it with TF_LOG=DEBUG and --log-level debug"
    return f"the run stopped before it built a graph, or its DEBUG lines were dropped; {USE_TRACE}"


def _explain_partial_graph(graph: LogGraphCollector, phases: PhaseTracker, command: str | None) -> str | None:
    if not phases.has_banner:
        return "the start of the log is missing; ingest the whole file"
    if command not in _GRAPH_COMMANDS:
        return f"{command} does not walk the graph of one configuration; ingest the log of a plan"
    if graph.is_reduced or phases.release < (0, 9):
        return "before 0.9 Terraform logs only a reduced graph, which lacks some direct references"
    if phases.is_lossy:
        return f"up to 0.14 Terraform drops lines at any level but TRACE; {USE_TRACE}"
    if graph.unreadable_line:
        return f"line {graph.unreadable_line} is torn or in an unknown form; {USE_TRACE}"
    if phases.is_applying and not phases.has_planned:
        if phases.release >= ((1, 6) if phases.tool is Tool.OPENTOFU else (1, 7)):
            return None
        return "this release logs only what a saved plan changes; ingest the log of the plan too"
    # Up to 0.12 the validate graph already has what is only in the state, with its stored references.
    if phases.has_planned or ("Validate" in phases.walks and (command == "validate" or phases.release < (0, 13))):
        return None
    return "the run or its log ends before the plan graph was built; ingest the log of a whole plan"


def _explain_missing_lines(graph: LogGraphCollector, nodes: set[str], configured: set[str]) -> str | None:
    """Return a reason if a node's references or a resource's provider are missing, and otherwise None."""
    # A data source that was removed from the configuration is named only once. From 1.16 an action has no list.
    untrusted = graph.mentions.keys() - nodes - _filter_by_kind(graph.orphans, NodeKind.DATA)
    unlisted = configured - graph.declared.keys()
    if (
        untrusted
        or unlisted - _filter_by_kind(unlisted, NodeKind.ACTION)
        or any(is_resource(node) and node not in graph.attachments for node in configured)
    ):
        return f"some lines of the graph are missing or torn; {USE_TRACE}"
    return None


def _filter_by_kind(nodes: set[str], kind: NodeKind) -> set[str]:
    return {node for node in nodes if parse_address(node).kind is kind}


def find_cycles(shape: Shape) -> list[list[str]]:
    """Return node-disjoint cycles of `shape`.

    Each starts at its smallest address, and each node depends on the next.
    """
    cycles: list[list[str]] = []
    edges = shape.edges
    while len(cycles) < _MAX_CYCLES:
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for source, target in edges:
            sorter.add(target, source)
        try:
            sorter.prepare()
            break
        except CycleError as error:
            cycle = error.args[1][:-1]
        first = cycle.index(min(cycle))
        cycles.append(cycle[first:] + cycle[:first])
        members = set(cycle)
        edges = [edge for edge in edges if edge[0] not in members]
    return sorted(cycles)
