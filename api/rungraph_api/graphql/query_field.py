"""The definition of a GraphQL field whose value is the result of an archive query."""

from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, fields, replace
from operator import attrgetter
from typing import Any, NamedTuple

from rungraph_archive.queries.base import PaginatedQuery, Query
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import InvalidInput, RungraphError

PAGINATION_ARGUMENTS = ("first", "after")


class ParentResult(NamedTuple):
    """The query that returned a row, and its whole result."""

    query: Any
    result: Any


type ArgumentBinder = Callable[[Any, ParentResult], dict[str, Any]]


@dataclass(frozen=True)
class QueryField:
    """Builds one query for each row, so that the executor can run those of a whole page as one batch."""

    query_class: type[Query[Any]]
    description: str | None
    arguments: tuple[str, ...] = ()
    """The fields of `query_class` that are GraphQL arguments. Those for pagination are added if missing."""
    from_row: Mapping[str, str] = frozendict()
    """For each field of `query_class` that the row determines, the row's attribute path, such as `run.id`."""
    bind_arguments: ArgumentBinder | None = None
    """Computes the fields of `query_class` that are not plain attributes of the row."""
    defaults: Mapping[str, Any] = frozendict()
    stack_attribute: str | None = None
    """The row's attribute with the name of the stack to which the query's filter is restricted."""
    required_attribute: str | None = None
    """The field is null, and no query is executed, for a row in which this attribute is empty."""
    is_nullable: bool = False
    suppressed_errors: tuple[type[RungraphError], ...] = ()
    """Errors that make the field null without an entry in `errors`."""

    def get_argument_fields(self) -> list[Field[Any]]:
        names = self.arguments
        if issubclass(self.query_class, PaginatedQuery):
            names += tuple(name for name in PAGINATION_ARGUMENTS if name not in names)
        fields_by_name = {field.name: field for field in fields(self.query_class)}
        return [fields_by_name[name] for name in names]

    def build_query(self, row: object, parent: ParentResult, arguments: Mapping[str, Any]) -> Query[Any] | None:
        """Return the query that gives this field's value for `row`, or None if the value is null."""
        if self.required_attribute and not getattr(row, self.required_attribute):
            return None
        values = {**self.defaults, **arguments}
        for name, attribute_path in self.from_row.items():
            values[name] = attrgetter(attribute_path)(row)
        if self.bind_arguments:
            values |= self.bind_arguments(row, parent)
        if self.stack_attribute:
            values["filter"] = _restrict_filter(values.get("filter"), getattr(row, self.stack_attribute))
        return self.query_class(**values)


def _restrict_filter(run_filter: RunFilter | None, stack: str) -> RunFilter:
    if run_filter is None:
        return RunFilter(stacks=[stack])
    if run_filter.stacks is not None:
        raise InvalidInput("`filter.stacks` is not allowed below a stack or a node, which determines the stack")
    return replace(run_filter, stacks=[stack])
