"""The state of one page request: its URL parameters, and the queries that it executes."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from rungraph_api.errors import ProblemDetails
from rungraph_api.explorer.graphql_snippet import format_curl_command, format_graphql_document
from rungraph_api.explorer.pagination import NumberedPage
from rungraph_api.explorer.rendering import build_url, render_template
from rungraph_api.service import MAX_BATCH_ROWS, ArchiveService
from rungraph_archive.queries.base import MAX_PAGE_SIZE, PaginatedQuery, Query
from rungraph_archive.session import ReadSession
from rungraph_schema.errors import InvalidInput, NotFound, RungraphError

MAX_FETCHED_ROWS = 10 * MAX_PAGE_SIZE


class PageContext:
    def __init__(self, request: Request, service: ArchiveService) -> None:
        self._service = service
        self._path = request.scope["path"]
        self._executed_queries: list[Query[Any]] = []
        self.parameters = request.query_params
        self.pages: dict[str, NumberedPage] = {}
        """The displayed page of each list, by the name of the parameter that has its number."""
        self.server_url = str(request.base_url).rstrip("/")
        self.requires_token = service.authenticator.is_enabled
        self.accepts_uploads = not self.requires_token or bool(service.settings.write_tokens)

    @cached_property
    def _session(self) -> ReadSession:
        """Open the page's only session, so that all its queries read one revision and share one deadline."""
        return self._service.open_session()

    def get_parameter(self, name: str) -> str | None:
        return self.parameters.get(name) or None

    def require_parameter(self, name: str) -> str:
        value = self.parameters.get(name, "")
        if not value.strip():
            raise InvalidInput(f"this page needs `{name}` in its URL")
        return value

    def get_integer(self, name: str) -> int | None:
        value = self.get_parameter(name)
        try:
            return int(value) if value else None
        except ValueError:
            raise InvalidInput(f"`{name}` must be an integer") from None

    def get_enum_values[Member: StrEnum](self, name: str, enum_class: type[Member]) -> list[Member] | None:
        """Return the parameter `name` as a list of one member of `enum_class`, which is the form that queries take."""
        value = self.get_parameter(name)
        try:
            return [enum_class(value)] if value else None
        except ValueError:
            raise InvalidInput(f"`{name}` must be one of {', '.join(enum_class)}") from None

    def build_page_url(self, **overrides: object) -> str:
        """Return this page's URL with the parameters in `overrides` replaced. None removes a parameter."""
        parameters = {name: self.parameters.getlist(name) for name in self.parameters}
        return build_url(self._path, **parameters | overrides)

    def execute_query[Result](self, query: Query[Result]) -> Result:
        """Return the result of `query`, and record it for the page's GraphQL snippet."""
        result = self._session.execute_query(query)
        self._executed_queries.append(query)
        return result

    def execute_optional_batch[Result](self, queries: Sequence[Query[Result]]) -> list[Result | None]:
        """Execute `queries` as one batch, and return None for each that raises `NotFound`."""
        results: list[Result | None] = []
        for query, result in zip(queries, self._session.execute_batch(queries, MAX_BATCH_ROWS), strict=True):
            if isinstance(result, NotFound):
                results.append(None)
            elif isinstance(result, RungraphError):
                raise result
            else:
                results.append(result)
                self._executed_queries.append(query)
        return results

    def fetch_page[Result: Any](self, parameter: str, query: PaginatedQuery[Result]) -> Result:
        """Return the page of `query` whose number is in `parameter`.

        Queries paginate only by cursor, so the rows of the earlier pages are fetched and discarded.
        """
        page = self._register_page(parameter, query.first)
        cursor, rows_to_skip = None, page.start_index
        while rows_to_skip:
            row_count = min(rows_to_skip, MAX_PAGE_SIZE)
            skipped = self._session.execute_query(replace(query, first=row_count, after=cursor))
            page.total_count = skipped.total_count
            page.check_exists()
            cursor = skipped.page_info.end_cursor
            rows_to_skip -= row_count
        result = self.execute_query(replace(query, after=cursor))
        page.total_count = result.total_count
        return result

    def slice_page[Item](self, parameter: str, items: list[Item], page_size: int) -> list[Item]:
        """Return the page of `items` whose number is in `parameter`."""
        page = self._register_page(parameter, page_size, len(items))
        page.check_exists()
        return items[page.start_index : page.end_index]

    def _register_page(self, parameter: str, page_size: int, total_count: int = 0) -> NumberedPage:
        number = self.get_integer(parameter)
        if number is not None and number < 1:
            raise InvalidInput(f"`{parameter}` is a page number, and must be 1 or more")
        self.pages[parameter] = NumberedPage(number or 1, page_size, total_count)
        return self.pages[parameter]

    def fetch_all_pages[Result: Any](self, query: PaginatedQuery[Result]) -> Result:
        """Return up to `MAX_FETCHED_ROWS` rows of `query` as one result.

        If more rows exist, `page_info.has_next_page` is true, and the template must report the truncation.
        """
        query = replace(query, first=MAX_PAGE_SIZE)
        result = self.execute_query(query)
        while result.page_info.has_next_page and len(result.nodes) < MAX_FETCHED_ROWS:
            next_page = self._session.execute_query(replace(query, after=result.page_info.end_cursor))
            result = replace(next_page, nodes=result.nodes + next_page.nodes)
        return result

    def render_page(self, template: str, status: int = 200, /, **variables: object) -> Response:
        """Render `template` with `variables`, and with the GraphQL snippet for the executed queries."""
        document = format_graphql_document(self._executed_queries)
        curl = format_curl_command(document, self.server_url, requires_token=self.requires_token)
        return render_template(template, status, context=self, graphql=document, curl=curl, **variables)

    def render_error(self, problem: ProblemDetails) -> Response:
        self._executed_queries.clear()
        return self.render_page("error.html", problem.status, problem=problem)
