"""The page of one run: its failures, changes and timing, and how its graph differs from an earlier run's."""

from starlette.responses import Response

from rungraph_api.explorer.context import PageContext
from rungraph_api.explorer.diagram.gantt import CallSelection, GanttChart, build_gantt_chart
from rungraph_archive.queries.changes import ChangesQuery, DriftQuery
from rungraph_archive.queries.diff import Comparison, DiffQuery
from rungraph_archive.queries.explain import ExplainQuery, FindingType
from rungraph_archive.queries.runs import RunQuery, RunResult, RunsQuery
from rungraph_archive.queries.timing import TimingQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import COVERAGES_WITH_GRAPH, MUTATING_ACTIONS, Action
from rungraph_schema.errors import NotFound, UnknownRun

PAGE_SIZE = 30
MAX_BASE_RUNS = 100
OTHER_ACTIONS = [action for action in Action if action not in MUTATING_ACTIONS]
FAILURE_FINDINGS: list[FindingType] = [finding for finding in FindingType if finding is not FindingType.SKIPPED]


def render_run_page(context: PageContext) -> Response:
    run = context.execute_query(RunQuery(id=context.require_parameter("id")))
    return context.render_page(
        "run.html",
        run=run,
        failures=context.fetch_page("faults", ExplainQuery(run=run.id, roles=FAILURE_FINDINGS, first=PAGE_SIZE)),
        blocked=context.fetch_page("blocked", ExplainQuery(run=run.id, roles=[FindingType.SKIPPED], first=PAGE_SIZE)),
        changes=context.fetch_page(
            "changes", ChangesQuery(run=run.id, actions=list(MUTATING_ACTIONS), first=PAGE_SIZE)
        ),
        other_changes=context.fetch_page("others", ChangesQuery(run=run.id, actions=OTHER_ACTIONS, first=PAGE_SIZE)),
        drift=context.fetch_page("drift", DriftQuery(run=run.id, first=PAGE_SIZE)),
        plan=context.execute_query(RunQuery(id=run.plan_id)) if run.plan_id else None,
        diff=_fetch_diff(context, run),
        base_runs=_fetch_base_runs(context, run),
        chart=_fetch_gantt_chart(context, run),
    )


def _fetch_diff(context: PageContext, run: RunResult) -> Comparison | NotFound:
    """Return the differences of `run` from its base run, or the error if there is no base run."""
    try:
        return context.fetch_page("diff", DiffQuery(run=run.id, base=context.get_parameter("base"), first=PAGE_SIZE))
    except UnknownRun as error:
        return error


def _fetch_base_runs(context: PageContext, run: RunResult) -> list[RunResult]:
    """Return the earlier runs of the same stack that have a graph, and so can be compared with `run`."""
    run_filter = RunFilter(stacks=[run.stack], graphs=COVERAGES_WITH_GRAPH, until=run.started_at)
    earlier_runs = context.execute_query(RunsQuery(filter=run_filter, first=MAX_BASE_RUNS)).nodes
    return [earlier_run for earlier_run in earlier_runs if earlier_run.id != run.id]


def _fetch_gantt_chart(context: PageContext, run: RunResult) -> GanttChart:
    all_calls = context.fetch_all_pages(TimingQuery(run=run.id))
    is_paginated = all_calls.total_count > PAGE_SIZE
    default_selection = CallSelection.CRITICAL if is_paginated and all_calls.breakdown else CallSelection.ALL
    (selection,) = context.get_enum_values("calls", CallSelection) or [default_selection]
    query = TimingQuery(
        run=run.id,
        critical=selection is CallSelection.CRITICAL,
        slowest=selection is CallSelection.SLOWEST,
        first=PAGE_SIZE,
    )
    return build_gantt_chart(all_calls, context.fetch_page("steps", query), selection, has_overview=is_paginated)
