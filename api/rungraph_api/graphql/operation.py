"""The execution of one GraphQL operation: its session, its result limits and its error codes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import strawberry
from graphql import GraphQLError
from strawberry.types import ExecutionResult

from rungraph_api.errors import sanitize_error
from rungraph_api.service import MAX_BATCH_ROWS, ArchiveService
from rungraph_archive.queries.base import PaginatedQuery, Query
from rungraph_schema.errors import InvalidInput, LimitExceeded, RungraphError

MAX_ERRORS = 20
MAX_NESTED_PAGES = 5000
MAX_QUERY_LENGTH = 100_000


class OperationContext:
    """The state of one operation. All its archive queries read one revision and share one deadline."""

    def __init__(self, service: ArchiveService) -> None:
        self.service = service
        self._session = service.open_session()
        self._value_count = 0
        self._page_count = 0

    def count_values(self, count: int) -> None:
        """Add `count` to the number of returned values, and raise `LimitExceeded` above `max_result_values`.

        A static bound from the requested page sizes would reject ordinary queries: 100 runs, each with 100 failures
        that block 100 resources, is a million values in theory and dozens in practice.
        """
        self._value_count += count
        limit = self.service.settings.max_result_values
        if self._value_count > limit:
            raise LimitExceeded(
                f"result exceeds the size limit of {limit:,} values (RUNGRAPH_MAX_RESULT_VALUES); request smaller pages"
            )

    def execute_batch(self, queries: Sequence[Query[Any] | None]) -> list[Any]:
        """Return the result or `RungraphError` of each of `queries`, and None for None. Equal queries execute once."""
        keys = list(map(repr, queries))
        distinct_queries = {key: query for key, query in zip(keys, queries, strict=True) if query}
        self._page_count += sum(isinstance(query, PaginatedQuery) for query in distinct_queries.values())
        if self._page_count > MAX_NESTED_PAGES:
            raise LimitExceeded(f"result exceeds the size limit of {MAX_NESTED_PAGES:,} nested pages")
        results = self._session.execute_batch(list(distinct_queries.values()), MAX_BATCH_ROWS)
        results_by_key = dict(zip(distinct_queries, results, strict=True))
        return [results_by_key.get(key) for key in keys]


class ThreadedSchema(strawberry.Schema):
    """Executes each operation on one worker thread, and reports errors with a code and without internal details."""

    async def execute(self, query: str | None, *args: Any, **kwargs: Any) -> ExecutionResult:
        if len(query or "") > MAX_QUERY_LENGTH:
            error = LimitExceeded(f"query exceeds the length limit of {MAX_QUERY_LENGTH:,} characters; use variables")
            return ExecutionResult(None, [_add_error_code(GraphQLError("", original_error=error))])
        operation: OperationContext = kwargs["context_value"]
        result = await operation.service.run_in_thread(partial(self.execute_sync, query, *args, **kwargs))
        if result.errors:
            distinct_errors = list({error.message: error for error in result.errors}.values())
            result.errors = [_add_error_code(error) for error in distinct_errors[:MAX_ERRORS]]
        return result

    def process_errors(self, errors: Any, execution_context: Any = None) -> None:
        """Log nothing. Strawberry would log client errors with the query text, and `sanitize_error` logs the others."""


def _add_error_code(error: GraphQLError) -> GraphQLError:
    """Return a sanitized copy of `error` whose extensions have its code and any suggestions."""
    cause: RungraphError
    if error.original_error is not None and (error.path or isinstance(error.original_error, RungraphError)):
        cause = sanitize_error(error.original_error)
    elif error.message.endswith(("Parsing aborted.", "Validation aborted.")):
        cause = LimitExceeded(error.message)  # Only the message identifies graphql-core's own limits.
    else:  # The document or its variables are invalid.
        cause = InvalidInput(error.message)
    extensions: dict[str, object] = {"code": cause.code}
    if cause.suggestions:
        extensions["suggestions"] = cause.suggestions
    return GraphQLError(str(cause), error.nodes, error.source, error.positions, error.path, extensions=extensions)
