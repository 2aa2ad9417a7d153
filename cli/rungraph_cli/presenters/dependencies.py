"""Presenters for the queries that traverse the graph: `dependents`, `dependencies`, `why`, `graph` and `links`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rungraph_cli.presenters.columns import (
    RUN_SPAN_COLUMNS,
    build_run_heading,
    format_current,
    format_start_time,
    format_status,
)
from rungraph_cli.render.cells import TARGET_STACK_COLUMN
from rungraph_cli.render.notes import ResultCaveats
from rungraph_cli.render.presenter import Columns, HeadingLine, Presenter, get_nodes
from rungraph_schema.errors import InvalidInput
from rungraph_schema.plurals import format_count
lazy from rungraph_archive.queries.dependencies import Dependency, DependencyConnection, TraversalQuery
lazy from rungraph_archive.queries.graph import GraphEdge, GraphEdgeConnection, GraphQuery
lazy from rungraph_archive.queries.impact import ImpactedNode
lazy from rungraph_archive.queries.links import LinksQuery, StackLink, StackLinkConnection
lazy from rungraph_archive.queries.why import DependencyPath, PathStep, WhyQuery
lazy from rungraph_cli.render.diagrams import DiagramEdge
lazy from rungraph_schema.enums import RESOURCE_KINDS

TRAVERSAL_COLUMNS: Columns[Dependency | ImpactedNode] = {
    "stack": lambda row: row.stack,
    "address": lambda row: row.address,
    "depth": lambda row: row.depth,
    "current": lambda row: format_current(row.current),
    "status": lambda row: format_status(row.status),
    "certain": lambda row: row.certain,
}


def format_target_stack(rows: Sequence[Dependency | ImpactedNode]) -> HeadingLine:
    """Return the heading parts that name the target's stack, if it has no column and a row is in another stack."""
    target_stacks = {row.target_stack for row in rows}
    if len(target_stacks) == 1 and any(row.stack not in target_stacks for row in rows):
        return " in ", *target_stacks
    return ()


def _build_traversal_heading(
    singular: str, plural: str, query: TraversalQuery, result: DependencyConnection
) -> list[HeadingLine]:
    total = format_count(result.total_count, singular, plural)
    direct = ""
    if result.nodes and len(result.nodes) == result.total_count:
        direct = f", {sum(row.depth <= 1 for row in result.nodes):,} of them direct"
    return [(f"{total} of ", query.address, *format_target_stack(result.nodes), direct)]


def _build_graph_query(query: TraversalQuery) -> GraphQuery:
    """Return the query for every edge between the rows of `query`, which itself has only one path for each row."""
    if query.current is not None or query.certain is not None:
        raise InvalidInput(
            "a diagram marks the edges that are former or not certain; leave out --current and --certain"
        )
    return GraphQuery(
        address=query.address,
        direction=query.direction,
        filter=query.filter,
        max_depth=query.max_depth,
        values=not set(query.kinds or ()).issubset(RESOURCE_KINDS),
        within_stack=query.within_stack,
    )


DEPENDENTS: Presenter[TraversalQuery, DependencyConnection, Dependency] = Presenter(
    summary="What depends on an address.",
    example="aws_vpc.main --stack network-prod",
    get_rows=get_nodes,
    columns={**TRAVERSAL_COLUMNS, TARGET_STACK_COLUMN: lambda row: row.target_stack, **RUN_SPAN_COLUMNS},
    build_heading=partial(_build_traversal_heading, "dependent", "dependents"),
    get_caveats=lambda result: ResultCaveats(coverage=result.coverage),
    omit_hidden_fields=lambda query: replace(query, paths=False),
    build_graph_query=_build_graph_query,
)
DEPENDENCIES: Presenter[TraversalQuery, DependencyConnection, Dependency] = replace(
    DEPENDENTS,
    summary="What an address depends on.",
    example="aws_db_instance.main --stack 'app-*'",
    build_heading=partial(_build_traversal_heading, "dependency", "dependencies"),
)


def _build_why_heading(query: WhyQuery, result: DependencyPath) -> list[HeadingLine]:
    if not result.holds or result.run is None:
        return [("", query.dependent, " does not depend on ", query.dependency, " in any graph that matches")]
    qualifier = {True: " (current)", False: " (no longer current)", None: ""}[result.current]
    if result.certain is False:
        qualifier += ", by a chain that is not certain"
    return [("", query.dependent, " depends on ", query.dependency, qualifier), build_run_heading(result.run, "In run")]


def _build_step_edges(step: PathStep) -> list[DiagramEdge]:
    dependent, dependency = (step.dependent_stack, step.dependent), (step.dependency_stack, step.dependency)
    return [DiagramEdge(dependent, dependency, is_certain=step.certain)]


WHY: Presenter[WhyQuery, DependencyPath, PathStep] = Presenter(
    summary="The dependency path between two addresses.",
    example="aws_db_instance.main aws_vpc.main",
    get_rows=get_nodes,
    columns={
        "stack": lambda step: step.dependent_stack,
        "dependent": lambda step: step.dependent,
        "waits on": lambda step: step.dependency,
        "in stack": lambda step: step.dependency_stack if step.dependency_stack != step.dependent_stack else None,
        "via": lambda step: step.via,
        "certain": lambda step: step.certain,
        "shown at": lambda step: step.line and f"{step.source}:{step.line}",
        "evidence": lambda step: step.evidence,
    },
    build_heading=_build_why_heading,
    get_caveats=lambda result: ResultCaveats(coverage=result.coverage),
    build_edges=_build_step_edges,
)


def _build_graph_edges(edge: GraphEdge) -> list[DiagramEdge]:
    dependency = (edge.dependency_stack, edge.dependency) if edge.dependency else None
    return [DiagramEdge((edge.stack, edge.dependent), dependency, edge.current is False, edge.certain)]


GRAPH: Presenter[GraphQuery, GraphEdgeConnection, GraphEdge] = Presenter(
    summary="The edges around an address, or of a run.",
    example="aws_vpc.main --format mermaid",
    positional_field="address",
    get_rows=get_nodes,
    columns={
        "stack": lambda edge: edge.stack,
        "dependent": lambda edge: edge.dependent,
        "waits on": lambda edge: edge.dependency,
        "in stack": lambda edge: edge.dependency_stack if edge.dependency_stack != edge.stack else None,
        "runs": lambda edge: edge.run_count,
        "current": lambda edge: format_current(edge.current),
        "certain": lambda edge: edge.certain,
    },
    get_caveats=lambda result: ResultCaveats(coverage=result.coverage),
    build_edges=_build_graph_edges,
)


def _build_links_heading(query: LinksQuery, result: StackLinkConnection) -> list[HeadingLine]:
    lines: list[HeadingLine] = [
        (f"{format_count(result.total_count, 'link')}, {result.unresolved_count:,} unresolved",)
    ]
    if len(result.apply_order) > 1:
        lines.append(("Apply in this order: ", ", ".join(result.apply_order)))
    lines += [("These read each other, so no order is right: ", ", ".join(cycle)) for cycle in result.cycles]
    return lines


def _build_link_edges(link: StackLink) -> list[DiagramEdge]:
    producer = link.producer or f"unresolved: {link.location or link.node or link.consumer}"
    return [DiagramEdge((None, link.consumer), (None, producer), link.current is False, link.certain)]


LINKS: Presenter[LinksQuery, StackLinkConnection, StackLink] = Presenter(
    summary="Which stacks read which, and the order to apply them.",
    example="--stack network-prod --format mermaid",
    get_rows=get_nodes,
    columns={
        "consumer": lambda link: link.consumer,
        "node": lambda link: link.node,
        "producer": lambda link: link.producer or "(unresolved)",
        "reads": lambda link: link.target or link.outputs or (None if link.producer else link.location),
        "via": lambda link: link.via,
        "evidence": lambda link: link.evidence,
        "certain": lambda link: link.certain,
        "current": lambda link: format_current(link.current),
        "since (UTC)": lambda link: format_start_time(link.first_seen),
        "advice": lambda link: link.advice,
    },
    optional_columns=("via", "since (UTC)"),
    build_heading=_build_links_heading,
    get_caveats=lambda result: ResultCaveats(unresolved_count=result.unresolved_count),
    build_edges=_build_link_edges,
)
