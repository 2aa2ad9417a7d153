"""The schema: a root field for each query, and the types that are reachable from its result."""

from dataclasses import fields
from datetime import datetime
from functools import cache
from inspect import getdoc
from typing import Any

import strawberry
from strawberry.extensions import AddValidationRules, MaxTokensLimiter, ParserCache, ValidationCache
from strawberry.schema.config import StrawberryConfig

from rungraph_api.graphql.executor import build_executor_class
from rungraph_api.graphql.limits import build_limit_rule
from rungraph_api.graphql.operation import ThreadedSchema
from rungraph_api.graphql.query_field import PAGINATION_ARGUMENTS, QueryField
from rungraph_api.graphql.type_mapping import FieldResolvers, GraphQLTypeMapper
from rungraph_api.settings import Settings
from rungraph_archive.queries.base import Query
from rungraph_archive.queries.nodes import NodeQuery
from rungraph_archive.queries.registry import QUERY_REGISTRY, load_query_class
from rungraph_archive.queries.runs import RunQuery
from rungraph_archive.queries.stacks import StackQuery
from rungraph_archive.selection.filters import parse_time
from rungraph_schema.errors import UnknownRun

DOCUMENT_CACHE_SIZE = 128
DATE_TIME_SCALAR = strawberry.scalar(
    name="DateTime",
    description="A time in ISO 8601. As input, also a date, or an age such as 7d.",
    serialize=datetime.isoformat,
    parse_value=lambda value: parse_time(str(value)),
)


def build_schema(settings: Settings) -> ThreadedSchema:
    root_type, resolvers = _generate_types()
    # The rules are part of the key of `ValidationCache`, so a rule class built for each request would never hit it.
    rules: list[Any] = [build_limit_rule(settings)]
    return ThreadedSchema(
        root_type,
        config=StrawberryConfig(scalar_map={datetime: DATE_TIME_SCALAR}),
        execution_context_class=build_executor_class(resolvers),
        extensions=[
            lambda: MaxTokensLimiter(settings.max_query_tokens),
            lambda: AddValidationRules(rules),
            lambda: ParserCache(DOCUMENT_CACHE_SIZE),
            lambda: ValidationCache(DOCUMENT_CACHE_SIZE),
        ],
    )


@cache
def _generate_types() -> tuple[type, FieldResolvers]:
    """Return the root type, and the resolvers of all the types that are reachable from it."""
    root_fields = {"stack": _build_root_field(StackQuery), "node": _build_root_field(NodeQuery)}
    for name in QUERY_REGISTRY:
        root_fields[name.replace("-", "_")] = _build_root_field(load_query_class(name))
    mapper = GraphQLTypeMapper()
    return mapper.build_root_type(root_fields, "The queries of the archive."), mapper.resolvers


def _build_root_field(query_class: type[Query[Any]]) -> QueryField:
    """Return a field with all the arguments of `query_class` but `paths`, which follows from the selected fields."""
    names = [field.name for field in fields(query_class) if field.name != "paths"]
    names.sort(key=lambda name: name in ("filter", *PAGINATION_ARGUMENTS))
    return QueryField(
        query_class,
        getdoc(query_class),
        tuple(names),
        is_nullable=query_class in (StackQuery, NodeQuery, RunQuery),
        suppressed_errors=(UnknownRun,) if query_class is RunQuery else (),
    )
