"""`/graphql`, as the GraphQL over HTTP specification describes it, with GraphiQL for a browser."""

import re
from typing import Any

import msgspec
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from strawberry.exceptions import MissingQueryError
from strawberry.http.ides import get_graphql_ide_html
from strawberry.schema.exceptions import CannotGetOperationTypeError, InvalidOperationTypeError
from strawberry.types import ExecutionResult
from strawberry.types.graphql import OperationType

from rungraph_api.graphql.operation import OperationContext
from rungraph_api.graphql.schema import build_schema
from rungraph_api.service import ArchiveService
from rungraph_schema.errors import InvalidInput

GRAPHQL_MEDIA_TYPE = "application/graphql-response+json"
JSON_MEDIA_TYPE = "application/json"


class GraphQLRequest(BaseModel):
    query: str
    operation_name: str | None = Field(None, alias="operationName")
    variables: dict[str, Any] | None = None
    extensions: dict[str, Any] | None = None


def build_graphql_route(service: ArchiveService) -> Route:
    schema = build_schema(service.settings)

    async def handle_request(request: Request) -> Response:
        is_post = request.method == "POST"
        if not is_post and "query" not in request.query_params and _accepts_html(request):
            return HTMLResponse(get_graphql_ide_html())
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if is_post and content_type != JSON_MEDIA_TYPE:
            return _reject_request(request, 415, f"send the request with `Content-Type: {JSON_MEDIA_TYPE}`")
        try:
            parameters = await _parse_request(request)
            result = await schema.execute(
                parameters.query,
                variable_values=parameters.variables,
                context_value=OperationContext(service),
                operation_name=parameters.operation_name,
                allowed_operation_types=None if is_post else {OperationType.QUERY},
            )
        except InvalidInput as error:
            return _reject_request(request, 400, str(error))
        except MissingQueryError, CannotGetOperationTypeError:
            return _reject_request(request, 400, "request has no operation; check `query` and `operationName`")
        except InvalidOperationTypeError:
            return _reject_request(request, 405, "GET accepts only query operations", allow="POST")
        return _build_result_response(request, result)

    return Route("/graphql", handle_request, methods=["GET", "POST"])


async def _parse_request(request: Request) -> GraphQLRequest:
    """Parse the body or query string of `request`. An error omits the invalid value, which may be a secret."""
    try:
        if request.method == "POST":
            return GraphQLRequest.model_validate(from_json(await request.body(), allow_inf_nan=False))
        parameters: dict[str, Any] = {name: text for name, text in request.query_params.items() if text}
        for name in parameters.keys() & {"variables", "extensions"}:
            parameters[name] = from_json(parameters[name])
        return GraphQLRequest.model_validate(parameters)
    except ValidationError as error:
        first_error = error.errors()[0]
        if not first_error["loc"]:
            raise InvalidInput("request body must be one JSON object") from None
        raise InvalidInput(f"{first_error['loc'][0]}: {first_error['msg']}") from None
    except ValueError as error:
        raise InvalidInput(f"request is not valid JSON: {error}") from None


def _build_result_response(request: Request, result: ExecutionResult) -> Response:
    errors = result.errors or []
    body = {"errors": [error.formatted for error in errors]} if errors else {}
    # Only execution errors have a path. With plain JSON, legacy clients expect status 200 for the other errors too.
    is_request_error = result.data is None and not any(error.path for error in errors)
    if is_request_error and _negotiate_media_type(request) == GRAPHQL_MEDIA_TYPE:
        return _build_response(request, 400, body)
    return _build_response(request, 200, {"data": result.data, **body})


def _reject_request(request: Request, status: int, message: str, **headers: str) -> Response:
    error = {"message": message, "extensions": {"code": InvalidInput.code}}
    return _build_response(request, status, {"errors": [error]}, **headers)


def _build_response(request: Request, status: int, body: dict[str, Any], **headers: str) -> Response:
    content_type = f"{_negotiate_media_type(request)}; charset=utf-8"
    return Response(msgspec.json.encode(body), status, {"vary": "Accept", **headers}, content_type)


def _negotiate_media_type(request: Request) -> str:
    """Return `GRAPHQL_MEDIA_TYPE` if `request` accepts it with at least the weight of plain JSON, else plain JSON."""
    weights = _parse_accept_header(request)
    graphql_weight = weights.get(GRAPHQL_MEDIA_TYPE, 0)
    if graphql_weight and graphql_weight >= weights.get(JSON_MEDIA_TYPE, 0):
        return GRAPHQL_MEDIA_TYPE
    return JSON_MEDIA_TYPE


def _accepts_html(request: Request) -> bool:
    weights = _parse_accept_header(request)
    return "text/html" in weights or weights.keys() == {"*/*"}


def _parse_accept_header(request: Request) -> dict[str, float]:
    """Return the weight of each media type in the Accept header of `request`."""
    weights = {}
    for entry in request.headers.get("accept", "").lower().split(","):
        weight = re.search(r";\s*q=(\d(?:\.\d*)?)", entry)
        weights[entry.partition(";")[0].strip()] = float(weight[1]) if weight else 1
    return weights
