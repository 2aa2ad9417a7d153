"""The command for each query in the registry: build the query, execute it and print its result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from inspect import Signature
from typing import Any
lazy from tempfile import TemporaryDirectory

import typer

from rungraph_archive.queries.base import MAX_PAGE_SIZE, PaginatedQuery, Query
from rungraph_archive.queries.pagination import Connection
from rungraph_archive.queries.registry import load_query_class
from rungraph_archive.reader import ArchiveReader
from rungraph_archive.session import ReadSession
from rungraph_cli.commands.query_options import DEFAULT_TABLE_ROWS, build_parameters, build_query
from rungraph_cli.commands.store_options import open_for_reading
from rungraph_cli.presenters.registry import load_presenter
from rungraph_cli.render.help import EXAMPLE_PREFIX
from rungraph_cli.render.output import OutputFormat, print_result
from rungraph_cli.render.presenter import AnyPresenter, Presenter
from rungraph_cli.render.terminal import print_warning
from rungraph_schema.errors import NoArchive
lazy from rungraph_api.client.client import ArchiveClient
lazy from rungraph_archive.queries.impact import ImpactQuery
lazy from rungraph_cli.commands.plan_file import add_plan_file, requires_archive


@dataclass
class QueryCommandOptions:
    """The options of a query command that are not arguments of its query."""

    store: str | None
    server: str | None
    output_format: OutputFormat
    row_limit: int | None
    creates_store: bool = False


def build_query_command(name: str) -> Callable[..., None]:
    """Return the function of the command `name`, with the signature and docstring that Typer reads."""
    query_class, presenter = load_query_class(name), load_presenter(name)

    def run_command(store: str | None, server: str | None, output: StrEnum, **arguments: Any) -> None:
        options = QueryCommandOptions(store, server, OutputFormat(output.value), arguments.pop("first", None))
        if options.row_limit is None and options.output_format.is_table:
            options.row_limit = DEFAULT_TABLE_ROWS
        plan_path = arguments.pop("log", None)
        query = build_query(query_class, arguments)
        if plan_path is None:
            _run_query(presenter, query, options)
        else:
            assert isinstance(query, ImpactQuery)
            _run_plan_query(presenter, add_plan_file(query, plan_path), options)

    paragraphs = [f"{EXAMPLE_PREFIX}rungraph {name} {presenter.example}", query_class.__doc__, presenter.epilog]
    parameters = list(build_parameters(query_class, presenter))
    run_command.__doc__ = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _run_plan_query(presenter: AnyPresenter, query: ImpactQuery, options: QueryCommandOptions) -> None:
    """Run `impact --log`. If there is no archive and `query` does not require one, analyze the plan alone."""
    try:
        _run_query(presenter, query, options)
    except NoArchive as error:
        if requires_archive(query):
            raise
        print_warning(f"judging the plan on its own, since {str(error).partition(';')[0]}")
        with TemporaryDirectory() as directory:
            options = replace(options, store=f"{directory}/empty.db", server=None, creates_store=True)
            _run_query(presenter, replace(query, filter=None), options)


def _run_query[ResultT, RowT](
    presenter: Presenter[Query[ResultT], ResultT, RowT], query: Query[ResultT], options: QueryCommandOptions
) -> None:
    """Execute `query` and print its result. Exit if `presenter` gives the result a nonzero exit status."""
    if options.output_format.is_diagram and presenter.build_graph_query:
        _run_query(load_presenter("graph"), presenter.build_graph_query(query), options)
        return
    presenter = presenter.select_variant(query) or presenter
    if options.output_format.is_table:
        query = presenter.omit_hidden_fields(query)
    with _open_session(options) as session:
        if isinstance(query, PaginatedQuery):
            result = _fetch_pages(session, query, presenter.get_rows, options.row_limit)
        else:
            result = session.execute_query(query)
    print_result(presenter, query, result, options.output_format)
    if exit_status := presenter.get_exit_status(result):
        raise typer.Exit(exit_status)


@contextmanager
def _open_session(options: QueryCommandOptions) -> Iterator[ReadSession | ArchiveClient]:
    with open_for_reading(options.store, options.server, create=options.creates_store) as archive:
        yield archive.open_session() if isinstance(archive, ArchiveReader) else archive


def _fetch_pages[ResultT, RowT](
    session: ReadSession | ArchiveClient,
    query: PaginatedQuery[ResultT],
    get_rows: Callable[[ResultT], Sequence[RowT]],
    row_limit: int | None,
) -> ResultT:
    """Return the pages of `query` as one result with at most `row_limit` rows, or with all rows if that is None."""
    rows: list[RowT] = []
    while True:
        page_size = MAX_PAGE_SIZE if row_limit is None else min(MAX_PAGE_SIZE, row_limit - len(rows))
        page = session.execute_query(replace(query, first=page_size))
        rows += get_rows(page)
        assert isinstance(page, Connection)
        if not page.page_info.has_next_page or len(rows) == row_limit:
            return replace(page, nodes=rows)  # type: ignore[call-arg]  # Only subclasses declare `nodes`.
        query = replace(query, after=page.page_info.end_cursor)
