"""The presenter of each query in `QUERY_REGISTRY`. The imports are lazy, so that a command loads only its own."""

from collections.abc import Callable

lazy from rungraph_cli.presenters.changes import CHANGES, DIFF, DRIFT, DURATIONS, HISTORY, TIMING
lazy from rungraph_cli.presenters.dependencies import DEPENDENCIES, DEPENDENTS, GRAPH, LINKS, WHY
lazy from rungraph_cli.presenters.failures import ERROR_GROUPS, EXPLAIN, FAILURES, FLAKY_RESOURCES
lazy from rungraph_cli.presenters.impact import IMPACT
lazy from rungraph_cli.presenters.inventory import FILES, SEARCH, STACKS, VERSIONS
lazy from rungraph_cli.presenters.runs import DEPENDENCY_RUNS, EXPOSURES, PROVIDERS, REFERENCES, RESOURCES, RUN, RUNS
lazy from rungraph_cli.render.presenter import AnyPresenter

PRESENTER_REGISTRY: dict[str, Callable[[], AnyPresenter]] = {
    "dependents": lambda: DEPENDENTS,
    "dependencies": lambda: DEPENDENCIES,
    "dependency-runs": lambda: DEPENDENCY_RUNS,
    "impact": lambda: IMPACT,
    "why": lambda: WHY,
    "links": lambda: LINKS,
    "graph": lambda: GRAPH,
    "history": lambda: HISTORY,
    "diff": lambda: DIFF,
    "explain": lambda: EXPLAIN,
    "troubles": lambda: ERROR_GROUPS,
    "flaky": lambda: FLAKY_RESOURCES,
    "search": lambda: SEARCH,
    "versions": lambda: VERSIONS,
    "exposures": lambda: EXPOSURES,
    "timing": lambda: TIMING,
    "durations": lambda: DURATIONS,
    "stacks": lambda: STACKS,
    "runs": lambda: RUNS,
    "run": lambda: RUN,
    "resources": lambda: RESOURCES,
    "references": lambda: REFERENCES,
    "providers": lambda: PROVIDERS,
    "changes": lambda: CHANGES,
    "drift": lambda: DRIFT,
    "failures": lambda: FAILURES,
    "files": lambda: FILES,
}


def load_presenter(name: str) -> AnyPresenter:
    return PRESENTER_REGISTRY[name]()
