"""Depth and alias limits on a GraphQL document, checked during validation."""

from typing import Any, NamedTuple

from graphql import (
    FieldNode,
    FragmentSpreadNode,
    GraphQLError,
    InlineFragmentNode,
    OperationDefinitionNode,
    SelectionSetNode,
    ValidationContext,
    ValidationRule,
)

from rungraph_api.settings import Settings
from rungraph_schema.errors import LimitExceeded


class SelectionSize(NamedTuple):
    depth: int = 0
    alias_count: int = 0


def build_limit_rule(settings: Settings) -> type[ValidationRule]:
    """Return a validation rule that enforces the depth and alias limits in `settings`.

    Strawberry's own limiters measure a fragment again at each spread, which takes exponential time on nested ones.
    """

    class DocumentLimitRule(ValidationRule):
        def enter_operation_definition(self, node: OperationDefinitionNode, *_: Any) -> None:
            size = _measure_selections(node.selection_set, self.context, {})
            if size.depth > settings.max_query_depth:
                self._report_limit(node, f"depth limit of {settings.max_query_depth} (RUNGRAPH_MAX_QUERY_DEPTH)")
            if size.alias_count > settings.max_query_aliases:
                self._report_limit(node, f"alias limit of {settings.max_query_aliases} (RUNGRAPH_MAX_QUERY_ALIASES)")

        def _report_limit(self, node: OperationDefinitionNode, limit: str) -> None:
            message = f"query exceeds the {limit}"
            self.report_error(GraphQLError(message, node, original_error=LimitExceeded(message)))

    return DocumentLimitRule


def _measure_selections(
    selection_set: SelectionSetNode | None, context: ValidationContext, fragment_sizes: dict[str, SelectionSize]
) -> SelectionSize:
    """Return the depth and alias count of `selection_set`, memoizing those of fragments in `fragment_sizes`."""
    if selection_set is None:
        return SelectionSize()
    max_depth = total_alias_count = 0
    for selection in selection_set.selections:
        if isinstance(selection, FragmentSpreadNode):
            depth, alias_count = _measure_fragment(selection.name.value, context, fragment_sizes)
        else:
            assert isinstance(selection, FieldNode | InlineFragmentNode)
            depth, alias_count = _measure_selections(selection.selection_set, context, fragment_sizes)
        if isinstance(selection, FieldNode):
            # Introspection queries are deep, and graphql-core's own rules bound them.
            depth = 0 if selection.name.value.startswith("__") else depth + 1
            if selection.alias:
                alias_count += 1
        max_depth = max(max_depth, depth)
        total_alias_count += alias_count
    return SelectionSize(max_depth, total_alias_count)


def _measure_fragment(name: str, context: ValidationContext, fragment_sizes: dict[str, SelectionSize]) -> SelectionSize:
    if name not in fragment_sizes:
        fragment_sizes[name] = SelectionSize()  # This ends a fragment cycle, which another rule reports.
        if fragment := context.get_fragment(name):
            fragment_sizes[name] = _measure_selections(fragment.selection_set, context, fragment_sizes)
    return fragment_sizes[name]
