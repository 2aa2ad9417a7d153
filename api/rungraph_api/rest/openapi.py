"""Corrections to the OpenAPI document that FastAPI generates."""

import json
import re
from typing import Any

from fastapi import FastAPI

from rungraph_api.errors import PROBLEM_MEDIA_TYPE, ProblemDetails
from rungraph_schema.fields import PUBLIC_NAMES


def finalize_openapi(app: FastAPI) -> None:
    """Edit the OpenAPI document of `app` in place. FastAPI caches it, so call this once, after adding all routes."""
    document = app.openapi()
    _describe_authentication(document)
    _describe_errors(document)
    _apply_public_names(document)


def _describe_authentication(document: dict[str, Any]) -> None:
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"token": []}]


def _describe_errors(document: dict[str, Any]) -> None:
    """Replace FastAPI's 422 responses in `document` with the problem response that every route returns."""
    schemas = document["components"]["schemas"]
    schemas["Problem"] = ProblemDetails.model_json_schema()
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    error_response = {
        "description": "The request was rejected or failed.",
        "content": {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = error_response


def _apply_public_names(document: dict[str, Any]) -> None:
    """Rename the schemas in `document` whose classes have a pinned public name."""
    text = re.sub(
        r"(#/components/schemas/)(\w+)",
        lambda match: match[1] + PUBLIC_NAMES.get(match[2], match[2]),
        json.dumps(document),
    )
    document.update(json.loads(text))
    schemas = document["components"]["schemas"]
    for class_name in schemas.keys() & PUBLIC_NAMES.keys():
        schemas[PUBLIC_NAMES[class_name]] = schemas.pop(class_name) | {"title": PUBLIC_NAMES[class_name]}
