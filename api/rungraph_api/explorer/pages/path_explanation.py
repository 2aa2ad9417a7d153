"""The dependency path between a page's address and the address that the user navigated from."""

from dataclasses import replace
from typing import NamedTuple

from rungraph_api.explorer.context import PageContext
from rungraph_archive.queries.base import MAX_PAGE_SIZE
from rungraph_archive.queries.why import DependencyPath, WhyQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import NotFound


class PathEndpoint(NamedTuple):
    stack: str
    address: str


class PathExplanation(NamedTuple):
    dependent: PathEndpoint
    dependency: PathEndpoint
    path: DependencyPath | NotFound
    is_delete_order: bool = False

    @property
    def has_path(self) -> bool:
        return isinstance(self.path, DependencyPath) and self.path.holds


def fetch_path_explanation(context: PageContext, focus: PathEndpoint) -> PathExplanation | None:
    """Return the path between `focus` and the address in the parameter `behind`, `needed_by` or `needs`, if any."""
    failed = _get_endpoint(context, "behind", focus)
    if failed != focus:
        # A create is ordered after its dependencies, and a delete after its dependents.
        forward, backward = _find_path(context, focus, failed), _find_path(context, failed, focus)
        if backward.has_path and not forward.has_path:
            return backward._replace(is_delete_order=True)
        return forward
    dependent, dependency = _get_endpoint(context, "needed_by", focus), _get_endpoint(context, "needs", focus)
    return None if dependent == dependency else _find_path(context, dependent, dependency)


def _get_endpoint(context: PageContext, parameter: str, default: PathEndpoint) -> PathEndpoint:
    if address := context.get_parameter(parameter):
        return PathEndpoint(context.get_parameter("in") or default.stack, address)
    return default


def _find_path(context: PageContext, dependent: PathEndpoint, dependency: PathEndpoint) -> PathExplanation:
    query = WhyQuery(
        dependent=dependent.address,
        dependency=dependency.address,
        dependent_stack=dependent.stack,
        within_stack=dependent.stack == dependency.stack,
        run=context.get_parameter("run"),
        filter=RunFilter(stacks=[dependency.stack]),
        first=MAX_PAGE_SIZE,
    )
    explanation = PathExplanation(dependent, dependency, _execute_why_query(context, query))
    if query.within_stack and not explanation.has_path:
        # If two stacks read each other, a path between two nodes of one can pass through the other.
        path = _execute_why_query(context, replace(query, within_stack=False))
        if isinstance(path, DependencyPath) and path.holds and path.nodes[-1].dependency_stack == dependency.stack:
            return PathExplanation(dependent, dependency, path)
    return explanation


def _execute_why_query(context: PageContext, query: WhyQuery) -> DependencyPath | NotFound:
    """Return the result of `query`, or its `NotFound` error, which the page displays in place of the path."""
    try:
        return context.execute_query(query)
    except NotFound as error:
        return error
