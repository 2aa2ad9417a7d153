"""The list pages: all stacks, one stack, all runs, and search results."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from starlette.responses import JSONResponse, Response

from rungraph_api.explorer.context import PageContext
from rungraph_api.explorer.diagram.stacks import build_stack_map
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.queries.runs import RunConnection, RunResult, RunsQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_archive.queries.stacks import Stack, StacksQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import RESOURCE_KINDS, GraphCoverage, NodeKind, Outcome
from rungraph_schema.errors import UnknownStack

PAGE_SIZE = 50
SMALL_PAGE_SIZE = 25
MAX_SUGGESTIONS = 20


def render_start_page(context: PageContext) -> Response:
    query = StacksQuery(
        name=context.get_parameter("name"), last_outcomes=context.get_enum_values("outcome", Outcome), first=PAGE_SIZE
    )
    stacks = context.fetch_page("stacks", query)
    links = context.fetch_all_pages(LinksQuery())
    stack_map = None
    if links.nodes:
        all_stacks = context.fetch_all_pages(StacksQuery()).nodes
        selected_stacks = context.fetch_all_pages(query).nodes if query.name or query.last_outcomes else all_stacks
        stacks_by_name = {stack.name: stack for stack in all_stacks + selected_stacks}
        stack_map = build_stack_map(stacks_by_name, links.nodes, {stack.name for stack in selected_stacks})
    unresolved = context.slice_page("unresolved", [link for link in links.nodes if not link.producer], SMALL_PAGE_SIZE)
    return context.render_page("start.html", unresolved=unresolved, stacks=stacks, links=links, stack_map=stack_map)


def fetch_stack(context: PageContext, name: str) -> Stack:
    """Return the stack with exactly `name`. Raise `UnknownStack` for a glob, which a filter would accept."""
    stacks = context.execute_query(StacksQuery(filter=RunFilter(stacks=[name]))).nodes
    names = [stack.name for stack in stacks]
    if names != [name]:
        raise UnknownStack(f"there is no stack named {name}", names[:MAX_SUGGESTIONS])
    return stacks[0]


def render_stack_page(context: PageContext) -> Response:
    stack = fetch_stack(context, context.require_parameter("stack"))
    run_filter = RunFilter(stacks=[stack.name])
    runs = context.fetch_page("runs", RunsQuery(filter=run_filter, first=PAGE_SIZE))
    base_runs = _find_base_runs(context, run_filter, runs)
    all_links = context.fetch_all_pages(LinksQuery(filter=run_filter))
    direct_links = [link for link in all_links.nodes if stack.name in (link.consumer, link.producer)]
    direct_links.sort(key=lambda link: link.current is False)
    resources_query = SearchQuery(filter=run_filter, kinds=list(RESOURCE_KINDS), first=SMALL_PAGE_SIZE)
    return context.render_page(
        "stack.html",
        links=context.slice_page("links", direct_links, SMALL_PAGE_SIZE),
        all_links=all_links,
        stack=stack,
        runs=runs,
        base_runs=base_runs,
        resources=context.fetch_page("resources", resources_query),
    )


def _find_base_runs(context: PageContext, run_filter: RunFilter, runs: RunConnection) -> dict[str, RunResult]:
    """Map the id of each of `runs` that has a complete graph to the previous such run in the same workspace.

    A partial graph differs from its neighbors whether or not anything changed, so it is not compared.
    """
    complete_runs = [run for run in runs.nodes if run.graph is GraphCoverage.COMPLETE]
    if runs.page_info.has_next_page:
        complete_filter = replace(run_filter, graphs=[GraphCoverage.COMPLETE])
        older_run_query = RunsQuery(filter=complete_filter, first=1, after=runs.page_info.end_cursor)
        complete_runs += context.execute_query(older_run_query).nodes
    runs_by_workspace = defaultdict(list)
    for run in complete_runs:
        runs_by_workspace[run.workspace or "default"].append(run)
    return {run.id: base for workspace_runs in runs_by_workspace.values() for run, base in pairwise(workspace_runs)}


def render_runs_page(context: PageContext) -> Response:
    run_filter = RunFilter(outcomes=context.get_enum_values("outcome", Outcome))
    runs = context.fetch_page("runs", RunsQuery(filter=run_filter, first=PAGE_SIZE))
    return context.render_page("runs.html", runs=runs, outcomes=Outcome)


def render_search_page(context: PageContext) -> Response:
    text = (context.get_parameter("q") or "").strip()
    stack = context.get_parameter("stack")
    query = SearchQuery(
        pattern=text,
        module=context.get_parameter("module"),
        kinds=context.get_enum_values("kind", NodeKind),
        filter=RunFilter(stacks=[stack]) if stack else None,
        first=PAGE_SIZE,
    )
    matches = context.fetch_page("results", query)
    stacks = None
    if text and not (query.filter or query.kinds or query.module or context.get_parameter("results")):
        stacks = context.execute_query(StacksQuery(name=text, first=MAX_SUGGESTIONS))
    return context.render_page("search.html", text=text, matches=matches, stacks=stacks, kinds=NodeKind)


def list_suggestions(context: PageContext) -> Response:
    """Return a JSON list of the stack names and addresses that match the parameter `q`."""
    text = context.require_parameter("q")
    matches = context.execute_query(SearchQuery(pattern=text, first=10 * MAX_SUGGESTIONS))
    stacks = context.execute_query(StacksQuery(name=text, first=MAX_SUGGESTIONS // 4))
    names = [stack.name for stack in stacks.nodes]
    names += [node.address for node in matches.nodes or matches.near_matches]
    return JSONResponse(list(dict.fromkeys(names))[:MAX_SUGGESTIONS])
