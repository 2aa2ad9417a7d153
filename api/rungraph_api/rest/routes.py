"""`GET /v1/NAME` for each query. The fields of the run filter are parameters beside those of the query."""

from contextlib import suppress
from dataclasses import MISSING, fields
from http import HTTPStatus
from inspect import getdoc
from typing import Annotated, Any

import fastapi
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
)
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rungraph_api.errors import build_error_response, build_problem_response
from rungraph_api.service import ArchiveService
from rungraph_archive.queries.base import Query
from rungraph_archive.queries.registry import QUERY_REGISTRY, load_query_class
from rungraph_archive.selection.filters import RunFilter, parse_time
from rungraph_schema.errors import InvalidInput, RungraphError
from rungraph_schema.fields import to_camel_case

FILTER_FIELDS = frozendict({field.name: field for field in fields(RunFilter)})
TIME_PARAMETERS = ("since", "until")


def add_query_routes(app: FastAPI, service: ArchiveService) -> None:
    for name in QUERY_REGISTRY:
        _add_query_route(app, service, name, load_query_class(name))


def _add_query_route(app: FastAPI, service: ArchiveService, name: str, query_class: type[Query[Any]]) -> None:
    model = _build_parameter_model(query_class)
    result_adapter = TypeAdapter(query_class.get_result_type())

    async def execute_request(parameters: BaseModel) -> Response:
        result = await service.execute_query(_build_query(query_class, parameters))
        return Response(result_adapter.dump_json(result), media_type="application/json")

    async def handle_get(parameters: Annotated[model, fastapi.Query()]) -> Response:  # type: ignore[valid-type]
        return await execute_request(parameters)

    async def handle_post(parameters: model) -> Response:  # type: ignore[valid-type]
        return await execute_request(parameters)

    documentation: dict[str, Any] = {
        "response_model": query_class.get_result_type(),
        "summary": name,
        "description": getdoc(query_class),
    }
    app.get(f"/v1/{name}", operation_id=name, **documentation)(handle_get)
    if "plan" in model.model_fields:  # A plan is too long for a URL.
        app.post(f"/v1/{name}", operation_id=f"{name}-of-plan", **documentation)(handle_post)


def _build_query(query_class: type[Query[Any]], parameters: BaseModel) -> Query[Any]:
    """Instantiate `query_class` from flat `parameters`, of which the filter's fields become one `RunFilter`."""
    arguments, filter_arguments = {}, {}
    for name, value in parameters:
        if name not in FILTER_FIELDS:
            arguments[name] = value
        elif value is not None:
            filter_arguments[name] = value
    if filter_arguments:
        arguments["filter"] = RunFilter(**filter_arguments)
    return query_class(**arguments)


def _build_parameter_model(query_class: type[Query[Any]]) -> type[BaseModel]:
    """Return the model of the route's parameters.

    It rejects unknown parameters, since ignoring a misspelled one would execute a different query than was intended.
    """
    parameter_fields = {field.name: field for field in fields(query_class)}
    if parameter_fields.pop("filter", None):
        parameter_fields.update(FILTER_FIELDS)
    definitions: dict[str, Any] = {}
    for name, field in parameter_fields.items():
        annotation = Annotated[field.type, WrapValidator(_validate_time)] if name in TIME_PARAMETERS else field.type
        default = ... if field.default is MISSING else field.default
        definitions[name] = (annotation, Field(default, alias=to_camel_case(name), **field.metadata))
    model_name = f"{query_class.__name__.removesuffix('Query')}Parameters"
    return create_model(model_name, __config__=ConfigDict(extra="forbid"), **definitions)


def _validate_time(value: object, default_validator: ValidatorFunctionWrapHandler) -> object:
    """Parse `value` with `parse_time`, and fall back to Pydantic, which adds Unix times.

    Pydantic alone accepts no relative times such as 7d, and would lose that a date includes its whole day.
    """
    try:
        return parse_time(str(value))
    except ValueError as error:
        with suppress(ValueError):
            return default_validator(value)
        raise error from None


def add_error_handlers(app: FastAPI) -> None:
    """Make `app` report FastAPI's own errors as problem responses."""
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_exception)


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Report the location and cause of the first error, but never the value, which may be a secret."""
    first_error = error.errors()[0]
    location = ".".join(map(str, first_error["loc"][1:])) or "body"
    reason = "is not a parameter of this route" if first_error["type"] == "extra_forbidden" else first_error["msg"]
    return build_error_response(InvalidInput(f"{location}: {reason}"))


async def _handle_http_exception(request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, RungraphError):  # FastAPI wraps any exception from reading a body.
        return build_error_response(error.__cause__)
    code = InvalidInput.code if error.status_code == 400 else HTTPStatus(error.status_code).name
    response = build_problem_response(error.status_code, code, error.detail)
    response.headers.update(error.headers or {})
    return response
