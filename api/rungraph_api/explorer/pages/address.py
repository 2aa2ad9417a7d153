"""The page of one address in one stack: the diagram and the timeline of its dependents and dependencies."""

from collections import defaultdict
from typing import NamedTuple

from starlette.responses import RedirectResponse, Response

from rungraph_api.explorer.context import PageContext
from rungraph_api.explorer.diagram.address import MAX_LISTED_MEMBERS, StackMembers, build_address_diagram
from rungraph_api.explorer.diagram.collapse import CollapsedGraph, collapse_graph
from rungraph_api.explorer.pages.dependency_rows import (
    DependencyBadge,
    DependencyRow,
    add_timeline_data,
    build_dependency_rows,
    count_badges,
)
from rungraph_api.explorer.pages.lists import fetch_stack
from rungraph_api.explorer.pages.path_explanation import PathEndpoint, fetch_path_explanation
from rungraph_api.explorer.rendering import build_url
from rungraph_archive.queries.dependencies import DependenciesQuery, DependencyConnection, DependentsQuery
from rungraph_archive.queries.graph import GraphEdgeConnection, GraphQuery
from rungraph_archive.queries.history import HistoryEventType, HistoryQuery
from rungraph_archive.queries.runs import RunResult, RunsQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.addresses import normalize_address
from rungraph_schema.enums import ChangeStatus, Direction, NodeKind
from rungraph_schema.errors import LimitExceeded, NotFound
from rungraph_schema.keys import hash_cloud_id

PAGE_SIZE = 20
OTHER_STACKS_PAGE_SIZE = 40
TIMELINE_RUN_COUNT = 20


class DirectionPanel(NamedTuple):
    """The data that the page displays for the dependents, or for the dependencies."""

    result: DependencyConnection
    badge_counts: dict[DependencyBadge, int]
    """Counts the rows in the address's own stack."""
    timeline_rows: list[DependencyRow]
    """The rows in the address's own stack that are on the displayed page of the timeline."""
    rows_by_other_stack: dict[str, list[DependencyRow]]
    """The rows in each other stack, nearest stack first."""
    edges: GraphEdgeConnection | None
    """None if the graph exceeds a size limit."""
    graph: CollapsedGraph

    @property
    def other_stack_rows(self) -> list[DependencyRow]:
        return [row for rows in self.rows_by_other_stack.values() for row in rows]

    @property
    def other_stack_badge_counts(self) -> dict[DependencyBadge, int]:
        return count_badges(self.other_stack_rows)


def render_address_page(context: PageContext) -> Response:
    user_input, stack = context.require_parameter("address"), context.get_parameter("stack")
    if stack is None or hash_cloud_id(user_input):
        return RedirectResponse(build_url("/search", q=user_input, stack=stack))
    address = normalize_address(user_input)
    focus, run_filter = PathEndpoint(stack, address), RunFilter(stacks=[stack])
    stack_coverage = fetch_stack(context, stack).coverage

    matches = context.execute_query(SearchQuery(address=address, filter=run_filter)).nodes
    node = next((match for match in matches if match.address == address), None)
    renamed_nodes = [match for match in matches if address in match.former_addresses]
    if not node and renamed_nodes:
        return RedirectResponse(context.build_page_url(address=renamed_nodes[0].address))

    runs = context.fetch_page("runs", RunsQuery(filter=run_filter, first=TIMELINE_RUN_COUNT))
    panels = {direction: _fetch_panel(context, focus, direction, runs.nodes) for direction in Direction}
    events, has_all_events = _fetch_events(context, address, runs.nodes)
    pattern_matches = context.execute_query(SearchQuery(pattern=address, filter=run_filter)).nodes
    members = _collect_stack_members(panels, context.get_integer("depth"))
    other_stack_rows = {
        direction: context.slice_page(f"{direction}-elsewhere", panel.other_stack_rows, OTHER_STACKS_PAGE_SIZE)
        for direction, panel in panels.items()
    }
    graphs = {direction: panel.graph for direction, panel in panels.items()}
    return context.render_page(
        "address.html",
        address=address,
        stack=stack,
        node=node,
        predecessors=[match for match in pattern_matches if address in match.former_addresses and match != node],
        panels=panels,
        other_stack_rows=other_stack_rows,
        members=members,
        max_listed_members=MAX_LISTED_MEMBERS,
        stack_coverage=stack_coverage,
        diagram=build_address_diagram(address, graphs, members),
        runs=runs,
        events=events,
        has_all_events=has_all_events,
        history=context.fetch_page("history", HistoryQuery(address=address, filter=run_filter, first=PAGE_SIZE)),
        explanation=fetch_path_explanation(context, focus),
    )


def _fetch_panel(
    context: PageContext, focus: PathEndpoint, direction: Direction, timeline_runs: list[RunResult]
) -> DirectionPanel:
    includes_values = bool(context.get_parameter("values"))
    run_filter = RunFilter(stacks=[focus.stack])
    query_class = DependentsQuery if direction is Direction.DEPENDENTS else DependenciesQuery
    kinds = list(NodeKind) if includes_values else None
    query = query_class(address=focus.address, filter=run_filter, kinds=kinds, paths=False)
    result = context.fetch_all_pages(query)

    rows_by_stack = defaultdict(list)
    for row in build_dependency_rows(result.nodes):
        rows_by_stack[row.dependency.stack].append(row)
    own_stack_rows = rows_by_stack.pop(focus.stack, [])
    for rows in rows_by_stack.values():
        rows.sort(key=_get_sort_key)
    rows_by_other_stack = dict(sorted(rows_by_stack.items(), key=lambda item: _get_sort_key(item[1][0])))
    displayed_rows = context.slice_page(direction, own_stack_rows, PAGE_SIZE)
    timeline_rows = add_timeline_data(context, query, displayed_rows, timeline_runs)

    graph_query = GraphQuery(
        address=focus.address,
        filter=run_filter,
        direction=direction,
        max_depth=context.get_integer("depth"),
        values=includes_values,
    )
    try:
        edges = context.fetch_all_pages(graph_query)
    except LimitExceeded:
        edges = None
    expanded_groups = context.parameters.getlist("open")
    graph = collapse_graph(focus.stack, focus.address, direction, edges.nodes if edges else [], expanded_groups)
    return DirectionPanel(result, count_badges(own_stack_rows), timeline_rows, rows_by_other_stack, edges, graph)


def _get_sort_key(row: DependencyRow) -> tuple[bool, bool, int]:
    """Return a key that sorts current rows first, then certain ones, then near ones."""
    return row.dependency.current is False, not row.dependency.certain, row.dependency.depth


def _collect_stack_members(panels: dict[Direction, DirectionPanel], max_depth: int | None) -> StackMembers:
    members = {}
    for direction, panel in panels.items():
        for stack, rows in panel.rows_by_other_stack.items():
            members[direction, stack] = [
                row.dependency for row in rows if max_depth is None or row.dependency.depth <= max_depth
            ]
    return members


def _fetch_events(context: PageContext, address: str, runs: list[RunResult]) -> tuple[dict[str, set[str]], bool]:
    """Return the actions and statuses of the changes to `address` in each of `runs`, and whether those are complete."""
    events: dict[str, set[str]] = defaultdict(set)
    query = HistoryQuery(address=address, filter=RunFilter(ids=[run.id for run in runs]))
    try:
        history = context.fetch_all_pages(query)
    except NotFound:
        return events, True
    for entry in history.nodes:
        if entry.action and entry.status:
            events[entry.run.id] |= {entry.action, entry.status}
        elif entry.event is HistoryEventType.FAILED:
            events[entry.run.id].add(ChangeStatus.FAILED)
    return events, not history.page_info.has_next_page
