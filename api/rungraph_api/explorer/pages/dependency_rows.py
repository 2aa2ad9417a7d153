"""The rows of an address's dependents or dependencies, each with its status and the runs that contain it."""

from collections import Counter
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from rungraph_api.explorer.context import PageContext
from rungraph_archive.queries.dependencies import Dependency, DependencyRunsQuery, TraversalQuery
from rungraph_archive.queries.runs import RunConnection, RunResult, RunsQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import DeploymentStatus, GraphCoverage


class DependencyBadge(StrEnum):
    """The word that the page displays for the status of a row."""

    CURRENT = "current"
    POSSIBLE = "possible"
    UNKNOWN = "unknown"
    PLANNED = "planned"
    NO_INSTANCES = "without instances"
    FORMER = "former"


STATUS_BADGES = frozendict(
    {
        DeploymentStatus.DEPLOYED: DependencyBadge.CURRENT,
        DeploymentStatus.UNKNOWN: DependencyBadge.UNKNOWN,
        DeploymentStatus.PLANNED: DependencyBadge.PLANNED,
        DeploymentStatus.NO_INSTANCES: DependencyBadge.NO_INSTANCES,
        DeploymentStatus.REMOVED: DependencyBadge.FORMER,
    }
)


class DependencyRow(NamedTuple):
    dependency: Dependency
    badge: DependencyBadge
    is_continuous: bool | None = None
    """Whether every complete graph from the first run that contains it to the last also does. None if unknown."""
    run_ids: Collection[str] = ()
    """The runs of the timeline that contain it."""


def build_dependency_rows(dependencies: list[Dependency]) -> list[DependencyRow]:
    return [DependencyRow(dependency, _select_badge(dependency)) for dependency in dependencies]


def _select_badge(dependency: Dependency) -> DependencyBadge:
    if dependency.current is not False and not dependency.certain:
        return DependencyBadge.POSSIBLE
    return STATUS_BADGES[dependency.status]
    if not dependency.certain:
        return DependencyBadge.POSSIBLE
    return DependencyBadge.CURRENT if dependency.current else DependencyBadge.UNKNOWN


def count_badges(rows: list[DependencyRow]) -> dict[DependencyBadge, int]:
    """Return the number of `rows` with each badge that occurs, in the order of `DependencyBadge`."""
    counts = Counter(row.badge for row in rows)
    return {badge: counts[badge] for badge in DependencyBadge if counts[badge]}


def add_timeline_data(
    context: PageContext, query: TraversalQuery, rows: list[DependencyRow], timeline_runs: list[RunResult]
) -> list[DependencyRow]:
    """Return `rows`, which must be in the stack of `timeline_runs`, with `is_continuous` and `run_ids` set."""
    timeline_filter = RunFilter(ids=[run.id for run in timeline_runs])
    timeline_queries, span_queries, span_match_queries = [], [], []
    for row in rows:
        dependency = row.dependency
        span_filter = RunFilter(
            stacks=[dependency.stack],
            graphs=[GraphCoverage.COMPLETE],
            since=dependency.first_seen.started_at,
            until=dependency.last_seen.started_at,
        )
        timeline_queries.append(_build_runs_query(query, dependency, timeline_filter, len(timeline_runs)))
        span_queries.append(RunsQuery(filter=span_filter, first=0))
        span_match_queries.append(_build_runs_query(query, dependency, span_filter, 0))
    timeline_results = context.execute_optional_batch(timeline_queries)
    span_counts = map(_get_run_count, context.execute_optional_batch(span_queries))
    match_counts = map(_get_run_count, context.execute_optional_batch(span_match_queries))

    timeline_rows = []
    for row, runs, span_count, match_count in zip(rows, timeline_results, span_counts, match_counts, strict=True):
        is_continuous = span_count == match_count if row.dependency.first_seen.started_at else None
        run_ids = {run.id for run in runs.nodes} if runs else set()
        timeline_rows.append(row._replace(is_continuous=is_continuous, run_ids=run_ids))
    return timeline_rows


def _build_runs_query(
    query: TraversalQuery, dependency: Dependency, run_filter: RunFilter, page_size: int
) -> DependencyRunsQuery:
    """Return the query for the runs in `run_filter` that contain `dependency`, which is a row of `query`."""
    return DependencyRunsQuery(
        address=query.address,
        other=dependency.address,
        of_stack=dependency.stack,
        direction=query.direction,
        filter=run_filter,
        first=page_size,
    )


def _get_run_count(runs: RunConnection | None) -> int:
    return runs.total_count if runs else 0
