"""Every query, under the name that GraphQL, REST and the command line all give it.

The imports are lazy, so that a command loads only the module of its own query.
"""

from collections.abc import Callable
from typing import Any

lazy from rungraph_archive.queries.base import Query
lazy from rungraph_archive.queries.changes import ChangesQuery, DriftQuery
lazy from rungraph_archive.queries.dependencies import DependenciesQuery, DependencyRunsQuery, DependentsQuery
lazy from rungraph_archive.queries.diff import DiffQuery
lazy from rungraph_archive.queries.error_groups import ErrorGroupsQuery, FlakyResourcesQuery
lazy from rungraph_archive.queries.explain import ExplainQuery
lazy from rungraph_archive.queries.files import FilesQuery
lazy from rungraph_archive.queries.graph import GraphQuery
lazy from rungraph_archive.queries.history import HistoryQuery
lazy from rungraph_archive.queries.impact import ImpactQuery
lazy from rungraph_archive.queries.links import LinksQuery
lazy from rungraph_archive.queries.run_contents import FailuresQuery, ProvidersQuery, ReferencesQuery, ResourcesQuery
lazy from rungraph_archive.queries.runs import ExposuresQuery, RunQuery, RunsQuery
lazy from rungraph_archive.queries.search import SearchQuery
lazy from rungraph_archive.queries.stacks import StacksQuery
lazy from rungraph_archive.queries.timing import DurationsQuery, TimingQuery
lazy from rungraph_archive.queries.versions import VersionsQuery
lazy from rungraph_archive.queries.why import WhyQuery

QUERY_REGISTRY: frozendict[str, Callable[[], type]] = frozendict(
    {
        "dependents": lambda: DependentsQuery,
        "dependencies": lambda: DependenciesQuery,
        "dependency-runs": lambda: DependencyRunsQuery,
        "impact": lambda: ImpactQuery,
        "why": lambda: WhyQuery,
        "links": lambda: LinksQuery,
        "graph": lambda: GraphQuery,
        "history": lambda: HistoryQuery,
        "diff": lambda: DiffQuery,
        "explain": lambda: ExplainQuery,
        "troubles": lambda: ErrorGroupsQuery,
        "flaky": lambda: FlakyResourcesQuery,
        "search": lambda: SearchQuery,
        "versions": lambda: VersionsQuery,
        "exposures": lambda: ExposuresQuery,
        "timing": lambda: TimingQuery,
        "durations": lambda: DurationsQuery,
        "stacks": lambda: StacksQuery,
        "runs": lambda: RunsQuery,
        "run": lambda: RunQuery,
        "resources": lambda: ResourcesQuery,
        "references": lambda: ReferencesQuery,
        "providers": lambda: ProvidersQuery,
        "changes": lambda: ChangesQuery,
        "drift": lambda: DriftQuery,
        "failures": lambda: FailuresQuery,
        "files": lambda: FilesQuery,
    }
)


def load_query_class(name: str) -> type[Query[Any]]:
    return QUERY_REGISTRY[name]()


def get_query_name(query_class: type[Query[Any]]) -> str:
    return next(name for name in QUERY_REGISTRY if load_query_class(name) is query_class)
