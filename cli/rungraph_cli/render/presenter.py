"""The definition of how the command line documents and displays one query."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rungraph_cli.render.notes import ResultCaveats
lazy from rungraph_archive.queries.graph import GraphQuery
lazy from rungraph_cli.render.diagrams import DiagramEdge

type HeadingLine = tuple[str, ...]
"""Alternating fixed text and untrusted text from a log. Markdown puts the latter in code spans."""
type Columns[RowT] = Mapping[str, Callable[[RowT], object]]
"""For each column title, the function that returns a row's value."""

# `dataclass` evaluates the annotations of fields, but not the values of aliases, so these keep their imports lazy.
type EdgeBuilder[RowT] = Callable[[RowT], list[DiagramEdge]]
type GraphQueryBuilder[QueryT] = Callable[[QueryT], GraphQuery]


class PagedResult[RowT](Protocol):
    @property
    def nodes(self) -> Sequence[RowT]: ...


def get_nodes[RowT](result: PagedResult[RowT]) -> Sequence[RowT]:
    return result.nodes


@dataclass(kw_only=True, eq=False, repr=False)
class Presenter[QueryT, ResultT, RowT]:
    """Declare one with its type arguments in an annotation, which is not evaluated and so imports no query module."""

    summary: str
    """The line in the list of commands."""
    example: str
    """The arguments of the example in the command's help."""
    positional_field: str | None = None
    """An optional field of the query that is a positional argument and not an option."""
    epilog: str = ""
    """A paragraph of help after the query's own description."""

    get_rows: Callable[[ResultT], Sequence[RowT]]
    get_fallback_rows: Callable[[ResultT], Sequence[RowT]] = lambda result: ()
    """The rows that a table displays if there are no others. Machine-readable formats omit them."""
    columns: Columns[RowT]
    optional_columns: tuple[str, ...] = ("first seen (UTC)", "runs", "last seen (UTC)")
    """The columns that a narrow terminal omits, least useful first."""
    grouping_columns: tuple[str, ...] = ()
    """The columns that a narrow terminal prints once, above the rows that share their values."""
    splits_markdown_by_stack: bool = False
    build_heading: Callable[[QueryT, ResultT], list[HeadingLine]] = lambda query, result: []
    get_caveats: Callable[[ResultT], ResultCaveats] = lambda result: ResultCaveats()
    get_exit_status: Callable[[ResultT], int] = lambda result: 0

    select_variant: Callable[[QueryT], Presenter[QueryT, ResultT, RowT] | None] = lambda query: None
    """Returns the presenter to use in place of this one for some arguments."""
    omit_hidden_fields: Callable[[QueryT], QueryT] = lambda query: query
    """Returns a cheaper query for formats that display only `columns`."""
    build_edges: EdgeBuilder[RowT] | None = None
    """Enables the diagram formats, which then draw the rows."""
    build_graph_query: GraphQueryBuilder[QueryT] | None = None
    """Enables the diagram formats, which then draw the result of this other query."""

    @property
    def supports_diagrams(self) -> bool:
        return bool(self.build_edges or self.build_graph_query)


type AnyPresenter = Presenter[Any, Any, Any]
