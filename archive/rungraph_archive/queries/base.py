"""What all queries share. A query is a dataclass of its arguments with an `execute` method."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any, Self, get_type_hints

from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.runs import explain_no_match, resolve_filter
from rungraph_archive.session import ReadSession
from rungraph_schema.errors import InvalidInput, UnknownAddress, UnknownRun
from rungraph_schema.fields import DocumentedModel, documented_field, to_camel_case

MAX_PAGE_SIZE = 1000


class Query[Result](DocumentedModel):
    def __post_init__(self) -> None:
        query_class: type = type(self)
        for name, minimum, maximum in _get_bounds(query_class):
            value = getattr(self, name)
            if value is not None and (value < minimum or (maximum is not None and value > maximum)):
                expected = f"{minimum} or more" if maximum is None else f"from {minimum} to {maximum}"
                raise InvalidInput(f"{to_camel_case(name)} must be {expected}, not {value}")
        try:
            _concatenate_strings(self).encode()
        except UnicodeEncodeError:
            raise InvalidInput("an argument is not valid Unicode") from None

    def resolve_and_execute(self, session: ReadSession) -> Result:
        """Call `execute`. A base class overrides this to resolve the arguments that its subclasses share."""
        return self.execute(session)

    def execute(self, session: ReadSession) -> Result:
        raise NotImplementedError

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        """Fetch together what the queries in `batch` would otherwise fetch one by one."""

    @classmethod
    def get_result_type(cls) -> Any:
        return get_type_hints(cls.execute)["return"]


class PaginatedQuery[Result](Query[Result]):
    first: int = documented_field("How many rows to return.", 100, ge=0, le=MAX_PAGE_SIZE)
    after: str | None = documented_field("The endCursor of the page before.", None)


class FilteredQuery[Result](PaginatedQuery[Result]):
    filter: RunFilter | None = documented_field("Which runs to consider. All of them by default.", None)

    def resolve_and_execute(self, session: ReadSession) -> Result:
        """Expand the filter's globs and id prefixes, and explain an empty result that the filter caused."""
        if self.filter is None:
            return self.execute(session)
        run_filter = resolve_filter(session, self.filter)
        query = self if run_filter is self.filter else replace(self, filter=run_filter)
        try:
            result = query.execute(session)
        except (UnknownAddress, UnknownRun) as error:
            if reason := explain_no_match(session, run_filter):
                raise type(error)(reason) from None
            raise
        page: Any = result
        if not page.total_count:
            page.no_match = explain_no_match(session, run_filter)
        return result

    @classmethod
    def get_stack_names(cls, session: ReadSession, batch: Sequence[Self]) -> set[str]:
        """Return the stacks that the filters in `batch` name."""
        filters = [resolve_filter(session, query.filter) for query in batch if query.filter]
        return {name for run_filter in filters for name in run_filter.stacks or ()}


@cache
def _get_bounds(query_class: type) -> list[tuple[str, int, int | None]]:
    bounded = [field for field in fields(query_class) if "ge" in field.metadata]
    return [(field.name, field.metadata["ge"], field.metadata.get("le")) for field in bounded]


def _concatenate_strings(arguments: DocumentedModel) -> str:
    text = ""
    for value in filter(None, vars(arguments).values()):
        if isinstance(value, str):
            text += value
        elif isinstance(value, list):
            text += "".join(value)
        elif isinstance(value, DocumentedModel):
            text += _concatenate_strings(value)
    return text
