"""The GraphQL document that is equivalent to the queries of a page."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from typing import Any, get_args

from rungraph_archive.queries.base import Query
from rungraph_archive.queries.registry import get_query_name
from rungraph_archive.queries.runs import RunResult
from rungraph_schema.fields import to_camel_case

# One query for each row of a table would exceed the server's limits on the size of a document.
MAX_QUERIES_PER_FIELD = 3
# GraphQL derives `paths` from the selection.
OMITTED_ARGUMENTS = ("paths",)


def format_graphql_document(queries: Sequence[Query[Any]]) -> str:
    """Return a document that selects all result fields of `queries`, or "" if there are none."""
    if not queries:
        return ""
    lines: list[str] = []
    query_counts = Counter[str]()
    for query in queries:
        name = to_camel_case(get_query_name(type(query)).replace("-", "_"))
        query_counts[name] += 1
        if query_counts[name] > MAX_QUERIES_PER_FIELD:
            continue
        field = f"{name}{query_counts[name]}: {name}" if query_counts[name] > 1 else name
        if arguments := _format_arguments(query):
            field += f"({arguments})"
        lines += _format_selection(field, query.get_result_type())
    for name, count in query_counts.items():
        if count > MAX_QUERIES_PER_FIELD:
            lines.append(f"# and {count - MAX_QUERIES_PER_FIELD} more of {name}")
    return "\n  ".join(["{", *lines]) + "\n}"


def format_curl_command(document: str, server_url: str, *, requires_token: bool) -> str:
    lines = [line.strip() for line in document.split("\n") if not line.lstrip().startswith("#")]
    body = shlex.quote(json.dumps({"query": " ".join(lines)}))
    url = shlex.quote(f"{server_url}/graphql")
    token_option = ' -H "Authorization: Bearer $RUNGRAPH_TOKEN"' if requires_token else ""
    return f"curl {url}{token_option} -H 'Content-Type: application/json' -d {body}"


def _format_arguments(instance: Any) -> str:
    """Return the non-default fields of the dataclass `instance` as GraphQL arguments."""
    arguments = []
    for field in fields(instance):
        value = getattr(instance, field.name)
        if value != field.default and field.name not in OMITTED_ARGUMENTS:
            arguments.append(f"{to_camel_case(field.name)}: {_format_literal(value)}")
    return ", ".join(arguments)


def _format_literal(value: object) -> str:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, datetime):
        return f'"{value.isoformat()}"'
    if isinstance(value, list):
        return f"[{', '.join(map(_format_literal, value))}]"
    if is_dataclass(value):
        return f"{{{_format_arguments(value)}}}"
    return json.dumps(value, ensure_ascii=False)


def _format_selection(parent_field: str, result_type: Any) -> list[str]:
    """Return the lines that select the fields of `result_type` below `parent_field`. Nested runs are abbreviated."""
    scalar_names: list[str] = []
    nested_lines: list[str] = []
    for field in fields(result_type):
        name = to_camel_case(field.name)
        object_type = next(filter(is_dataclass, (field.type, *get_args(field.type))), None)
        if object_type is RunResult and name != "nodes":
            nested_lines.append(f"{name} {{ id startedAt outcome }}")
        elif object_type:
            nested_lines += _format_selection(name, object_type)
        else:
            scalar_names.append(name)
    scalar_line = " ".join(scalar_names)
    if not nested_lines:
        return [f"{parent_field} {{ {scalar_line} }}"]
    body = [f"  {line}" for line in (scalar_line, *nested_lines) if line]
    return [f"{parent_field} {{", *body, "}"]
