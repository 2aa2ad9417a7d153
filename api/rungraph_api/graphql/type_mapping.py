"""Strawberry types and fields, generated from the archive's query and result dataclasses and their descriptions."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from enum import Enum
from inspect import Parameter, Signature, getdoc
from operator import attrgetter
from types import NoneType, UnionType
from typing import Annotated, Any, Optional, get_args, get_origin

import strawberry

from rungraph_api.graphql.query_field import QueryField
from rungraph_api.graphql.relations import COMPUTED_FIELDS, RELATIONS
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.fields import get_public_name, to_camel_case

RUN_ID_FIELDS = frozenset({"id", "ids", "run", "run_id", "plan_id", "base"})
"""The names of the string fields and arguments that contain run ids, and so have the GraphQL type `ID`."""

type FieldResolvers = dict[tuple[str, str], QueryField | Callable[..., object]]
"""For each GraphQL type name and field name, a query field or a function of the row and the field's arguments."""


class GraphQLTypeMapper:
    """Generates each Strawberry type once, and records how the executor resolves each of its fields."""

    def __init__(self) -> None:
        self.resolvers: FieldResolvers = {}
        self._types: dict[type, type] = {}

    def build_root_type(self, root_fields: Mapping[str, QueryField], description: str) -> type:
        root_type = type("Query", (), {})
        self._add_query_fields(root_type, root_fields)
        return strawberry.type(root_type, description=description)

    def _map_annotation(self, annotation: Any, field_name: str = "") -> Any:
        """Return the Strawberry annotation for `annotation`, and generate the types that it needs."""
        if get_origin(annotation) is list:
            return list[self._map_annotation(get_args(annotation)[0], field_name)]  # type: ignore[misc]
        if get_origin(annotation) is UnionType:
            value_type = next(member for member in get_args(annotation) if member is not NoneType)
            return _make_optional(self._map_annotation(value_type, field_name))
        if annotation is str and field_name in RUN_ID_FIELDS:
            return strawberry.ID
        if annotation not in self._types:
            if issubclass(annotation, Enum):
                name, description = get_public_name(annotation), getdoc(annotation)
                self._types[annotation] = strawberry.enum(annotation, name=name, description=description)
            elif is_dataclass(annotation):
                self._define_object_type(annotation)  # type: ignore[arg-type]
        return self._types.get(annotation, annotation)

    def _define_object_type(self, model: type) -> None:
        type_name, is_input = get_public_name(model), model is RunFilter
        # Types refer to each other in cycles, so the class is registered before its fields are mapped.
        object_type = self._types[model] = type(type_name, (), {})
        object_type.__annotations__ = {}
        for field in fields(model):
            object_type.__annotations__[field.name] = self._map_annotation(field.type, field.name)
            definition = strawberry.field(
                description=field.metadata["description"], default=None if is_input else MISSING
            )
            self._add_field(object_type, field.name, definition, attrgetter(field.name))
        for name, resolver in COMPUTED_FIELDS.get(model, {}).items():
            definition = strawberry.field(resolver=resolver, description=getdoc(resolver))
            self._add_field(object_type, name, definition, resolver)
        self._add_query_fields(object_type, RELATIONS.get(model, {}))
        strawberry.type(object_type, name=type_name, is_input=is_input, description=getdoc(model))

    def _add_query_fields(self, object_type: type, query_fields: Mapping[str, QueryField]) -> None:
        for name, query_field in query_fields.items():
            self._add_field(object_type, name, self._declare_query_field(query_field), query_field)

    def _add_field(
        self, object_type: type, name: str, definition: object, resolver: QueryField | Callable[..., object]
    ) -> None:
        setattr(object_type, name, definition)
        self.resolvers[object_type.__name__, to_camel_case(name)] = resolver

    def _declare_query_field(self, query_field: QueryField) -> object:
        """Return the Strawberry field with the arguments and the result type of `query_field`."""
        parameters = [self._map_argument(field) for field in query_field.get_argument_fields()]
        result_type = self._map_annotation(query_field.query_class.get_result_type())
        if query_field.is_nullable:
            result_type = _make_optional(result_type)

        def resolve_field() -> None:
            """Do nothing. Strawberry needs a function to read the signature from, but the executor never calls it."""

        resolve_field.__signature__ = Signature(parameters, return_annotation=result_type)  # type: ignore[attr-defined]
        return strawberry.field(resolver=resolve_field, description=query_field.description)

    def _map_argument(self, field: Field[Any]) -> Parameter:
        argument_type = self._map_annotation(field.type, field.name)
        default: object = Parameter.empty
        if field.default is not MISSING:
            argument_type, default = _make_optional(argument_type), field.default
        argument = strawberry.argument(description=field.metadata["description"])
        annotation = Annotated[argument_type, argument]  # type: ignore[valid-type]
        return Parameter(field.name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _make_optional(annotation: Any) -> Any:
    return Optional[annotation]  # noqa: UP045
