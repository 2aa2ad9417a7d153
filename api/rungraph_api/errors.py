"""Errors as HTTP problem responses (RFC 9457)."""

from http import HTTPStatus

import structlog
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from rungraph_schema.errors import Conflict, InvalidInput, LimitExceeded, NotFound, RungraphError, StoreError

PROBLEM_MEDIA_TYPE = "application/problem+json"


class ProblemDetails(BaseModel):
    """Why a request was rejected."""

    model_config = ConfigDict(title="Problem")

    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    code: str = Field(description="Stable, and the same as in GraphQL: UNKNOWN_ADDRESS, LIMIT_EXCEEDED and so on.")
    detail: str = Field(description="What was wrong, and what to do.")
    suggestions: list[str] = Field(description="Near matches for an unknown name.")


class InternalError(RungraphError):
    code = "INTERNAL"


class RequestTimeout(RungraphError):
    code = "REQUEST_TIMEOUT"


HTTP_STATUSES = frozendict(
    {InvalidInput: 400, NotFound: 404, RequestTimeout: 408, Conflict: 409, LimitExceeded: 413, StoreError: 503}
)


def get_http_status(error: RungraphError) -> int:
    return next((status for error_class, status in HTTP_STATUSES.items() if isinstance(error, error_class)), 500)


def sanitize_error(error: BaseException) -> RungraphError:
    """Return the error to report to a client. Log, and omit, a store's address and an internal error's details."""
    if isinstance(error, StoreError):
        structlog.get_logger().error("store failed", cause=str(error))
        return type(error)("the server cannot access its store; the server's log has the cause")
    if isinstance(error, RungraphError):
        return error
    if isinstance(error, ClientDisconnect):
        return InvalidInput("the connection was closed before the end of the request")
    structlog.get_logger().error("internal error", exc_info=error)
    return InternalError("internal error; the server's log has the details")


def build_problem_response(status: int, code: str, detail: str, suggestions: list[str] | None = None) -> Response:
    problem = ProblemDetails(
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=detail.encode(errors="replace").decode(),
        suggestions=suggestions or [],
    )
    return Response(problem.model_dump_json(), status, media_type=PROBLEM_MEDIA_TYPE)


def build_error_response(error: Exception) -> Response:
    """Return the problem response for `error`, without its internal details."""
    sanitized = sanitize_error(error)
    return build_problem_response(get_http_status(sanitized), sanitized.code, str(sanitized), sanitized.suggestions)
