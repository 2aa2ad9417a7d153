"""An executor that resolves one field at a time, for all the rows that have that field.

The queries that a page of rows leads to are then executed as one batch, and a plain field costs a list comprehension.
Row by row, as in graphql-core's executor, a plain value takes 3 µs and a value that awaits a batch takes 50 µs.
"""

import re
from functools import cache
from itertools import chain, islice
from typing import Any

from graphql import (
    Executor,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    get_argument_values,
    get_named_type,
    get_nullable_type,
    is_specified_scalar_type,
    located_error,
)
from graphql.execution.collect_fields import FieldDetailsList, GroupedFieldSet
from graphql.pyutils import Path

from rungraph_api.graphql.operation import OperationContext
from rungraph_api.graphql.query_field import ParentResult, QueryField
from rungraph_api.graphql.type_mapping import FieldResolvers
from rungraph_archive.queries.dependencies import TraversalQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import InvalidInput, RungraphError

PATH_FIELDS = ("path", "pathStacks")

type FieldValues = list[Any]
"""One field's value in each row. A `RungraphError` replaces its value until the whole root field is complete."""


class BatchExecutor(Executor[OperationContext]):
    resolvers: FieldResolvers
    """Set by `build_executor_class`."""

    def __init__(self, *args: Any, operation_extensions: object = None, **kwargs: Any) -> None:
        """Initialize graphql-core's executor without `operation_extensions`, which Strawberry passes to any class."""
        super().__init__(*args, **kwargs)
        self._has_errors = False

    def execute_fields(
        self, parent_type: GraphQLObjectType, source: Any, path: Path | None, fields: GroupedFieldSet, context: Any
    ) -> Any:
        if path is not None:  # Only introspection calls this below the root.
            return super().execute_fields(parent_type, source, path, fields, context)
        data = {}
        for key, details in fields.items():
            name = _get_field_name(details)
            field_path = Path(None, key, parent_type.name)
            if name.startswith("__"):
                data[key] = self.execute_field(parent_type, source, details, field_path, context)
                continue
            try:
                (data[key],) = self._resolve_field(parent_type, [source], [ParentResult(None, None)], details)
            except Exception as error:  # An exceeded limit or a store failure aborts the whole operation.
                raise located_error(error, [details[0].node], [key]) from error
            if self._has_errors:
                data[key] = self._report_errors(parent_type.fields[name].type, data[key], details, field_path)
        return data

    def _resolve_field(
        self, row_type: GraphQLObjectType, rows: FieldValues, parents: list[ParentResult], details: FieldDetailsList
    ) -> FieldValues:
        """Return the JSON value of the field `details` for each of `rows`, which came from the parallel `parents`."""
        self.context_value.count_values(len(rows))
        name = _get_field_name(details)
        if name == "__typename":
            return [row_type.name] * len(rows)
        field, resolver = row_type.fields[name], self.resolvers[row_type.name, name]
        arguments = get_argument_values(field, details[0].node, self.variable_values) if field.args else {}
        if isinstance(resolver, QueryField):
            if issubclass(resolver.query_class, TraversalQuery):
                arguments["paths"] = self._is_path_selected(get_named_type(field.type), details)
            parents = self._execute_queries(resolver, rows, parents, arguments)
            values = [parent.result for parent in parents]
        elif arguments:
            values = [resolver(row, **arguments) for row in rows]
        else:
            values = list(map(resolver, rows))
        return self._complete_values(field.type, values, parents, details)

    def _execute_queries(
        self, query_field: QueryField, rows: FieldValues, parents: list[ParentResult], arguments: dict[str, Any]
    ) -> list[ParentResult]:
        """Build the query of `query_field` for each of `rows`, and execute them all as one batch."""
        try:
            query_arguments = _convert_arguments(arguments)
            queries = [
                query_field.build_query(row, parent, query_arguments) for row, parent in zip(rows, parents, strict=True)
            ]
        except InvalidInput as error:
            self._has_errors = True
            return [ParentResult(None, error)] * len(rows)
        results = []
        for query, result in zip(queries, self.context_value.execute_batch(queries), strict=True):
            if isinstance(result, query_field.suppressed_errors):
                result = None
            elif isinstance(result, RungraphError):
                self._has_errors = True
            results.append(ParentResult(query, result))
        return results

    def _complete_values(
        self, value_type: Any, values: FieldValues, parents: list[ParentResult], details: FieldDetailsList
    ) -> FieldValues:
        """Convert `values` to JSON values. Results are typed, so built-in scalars are neither converted nor checked."""
        if isinstance(value_type, GraphQLNonNull):
            value_type = value_type.of_type
        if not values or (not isinstance(value_type, GraphQLList) and is_specified_scalar_type(value_type)):
            return values
        present_indexes = [
            index for index, value in enumerate(values) if value is not None and not isinstance(value, RungraphError)
        ]
        if len(present_indexes) < len(values):
            present_values = [values[index] for index in present_indexes]
            present_parents = [parents[index] for index in present_indexes]
            completed = self._complete_values(value_type, present_values, present_parents, details)
            for index, value in zip(present_indexes, completed, strict=True):
                values[index] = value
            return values
        if isinstance(value_type, GraphQLList):
            return self._complete_lists(value_type.of_type, values, parents, details)
        if isinstance(value_type, GraphQLObjectType):
            return self._complete_objects(value_type, values, parents, details)
        serialized = {value: self.complete_leaf_value(value_type, value) for value in set(values)}
        return [serialized[value] for value in values]

    def _complete_lists(
        self, item_type: Any, lists: FieldValues, parents: list[ParentResult], details: FieldDetailsList
    ) -> FieldValues:
        """Complete the items of all `lists` together, and split them into lists of the original lengths."""
        lengths = list(map(len, lists))
        self.context_value.count_values(sum(lengths))
        item_parents: list[ParentResult] = []
        for parent, length in zip(parents, lengths, strict=True):
            item_parents += [parent] * length
        items = iter(self._complete_values(item_type, list(chain.from_iterable(lists)), item_parents, details))
        return [list(islice(items, length)) for length in lengths]

    def _complete_objects(
        self, row_type: GraphQLObjectType, rows: FieldValues, parents: list[ParentResult], details: FieldDetailsList
    ) -> FieldValues:
        json_objects: FieldValues = [{} for _ in rows]
        for key, subfield in self._get_subfields(row_type, details).items():
            values = self._resolve_field(row_type, rows, parents, subfield)
            for json_object, value in zip(json_objects, values, strict=True):
                json_object[key] = value
        return json_objects

    def _report_errors(self, value_type: Any, value: Any, details: FieldDetailsList, path: Path) -> Any:
        """Report each `RungraphError` inside `value` with its path, and null its nearest nullable ancestor."""
        try:
            if isinstance(value, RungraphError):
                raise value.with_traceback(None)
            nullable_type = get_nullable_type(value_type)
            if isinstance(nullable_type, GraphQLList) and value:
                return [
                    self._report_errors(nullable_type.of_type, item, details, path.add_key(index, None))
                    for index, item in enumerate(value)
                ]
            if isinstance(nullable_type, GraphQLObjectType) and value:
                for key, subfield in self._get_subfields(nullable_type, details).items():
                    if field := nullable_type.fields.get(_get_field_name(subfield)):
                        subfield_path = path.add_key(key, nullable_type.name)
                        value[key] = self._report_errors(field.type, value[key], subfield, subfield_path)
        except Exception as error:
            self.handle_field_error(error, value_type, details, path)
            return None
        return value

    def _get_subfields(self, object_type: GraphQLObjectType, details: FieldDetailsList) -> GroupedFieldSet:
        return self.collect_subfields(object_type, details).grouped_field_set

    def _is_path_selected(self, connection_type: Any, details: FieldDetailsList) -> bool:
        """Return whether the selection `details` includes one of `PATH_FIELDS` below `nodes`."""
        row_type: Any = get_named_type(connection_type.fields["nodes"].type)
        for connection_field in self._get_subfields(connection_type, details).values():
            if _get_field_name(connection_field) == "nodes":
                row_fields = self._get_subfields(row_type, connection_field).values()
                if any(_get_field_name(row_field) in PATH_FIELDS for row_field in row_fields):
                    return True
        return False


def build_executor_class(resolvers: FieldResolvers) -> type[BatchExecutor]:
    """Return a `BatchExecutor` subclass that uses `resolvers`. graphql-core instantiates it for each operation."""
    return type("BoundBatchExecutor", (BatchExecutor,), {"resolvers": resolvers})


def _get_field_name(details: FieldDetailsList) -> str:
    return details[0].node.name.value


def _convert_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Convert GraphQL `arguments` to keyword arguments of a query class. An explicit null selects the default."""
    converted = {_to_snake_case(name): value for name, value in arguments.items() if value is not None}
    if "filter" in converted:
        converted["filter"] = RunFilter(**converted["filter"])
    return converted


@cache
def _to_snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()
