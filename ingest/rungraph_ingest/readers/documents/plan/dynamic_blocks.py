"""Detects `dynamic` blocks, which a plan's configuration omits, by comparing it with the planned values."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from rungraph_ingest.readers.documents.common.decoding import decode_object
from rungraph_ingest.readers.documents.common.inventory import InstancesByNode
from rungraph_ingest.readers.documents.plan.configuration import PlanConfiguration
from rungraph_ingest.readers.documents.plan.expressions import is_expression
from rungraph_schema.addresses import parse_address

_UNBOUNDED_COUNT = 1 << 30


class DynamicBlockDetector:
    def __init__(self, configuration: PlanConfiguration, instances: InstancesByNode) -> None:
        self._resources = configuration.resources
        self._instances = instances
        self._block_names_by_node: dict[str, tuple[str, ...]] = {}

    @cached_property
    def resources_by_module(self) -> dict[str, list[str]]:
        """The resources of each module that may have a `dynamic` block."""
        resources = defaultdict(list)
        for node in filter(self.find_block_names, self._resources):
            resources[parse_address(node).module].append(node)
        return resources

    def find_block_names(self, node: str) -> tuple[str, ...]:
        """Return the names under which `node` has more nested blocks than its configuration. Some may be computed."""
        if node not in self._block_names_by_node:
            expressions = decode_object(self._resources[node].expressions)
            names = {
                name
                for instance in self._instances.get(node, ())
                for name, value in instance.decode_attributes().items()
                if isinstance(value, list) and _count_blocks(value) > _count_configured_blocks(expressions.get(name))
            }
            self._block_names_by_node[node] = tuple(sorted(names))
        return self._block_names_by_node[node]


def _count_blocks(value: Any) -> int:
    """Count the objects in lists, at any depth of the attribute `value`."""
    if isinstance(value, dict):
        return sum(_count_blocks(item) for item in value.values() if isinstance(item, list))
    if isinstance(value, list):
        return sum(1 + _count_blocks(item) for item in value if isinstance(item, dict))
    return 0


def _count_configured_blocks(expression: Any) -> int:
    """Return the maximum number of objects that `expression` can produce without a `dynamic` block."""
    if isinstance(expression, list):
        return sum(1 + _count_configured_blocks(block) for block in expression)
    if not isinstance(expression, dict):
        return 0
    if not is_expression(expression):
        return sum(map(_count_configured_blocks, expression.values()))
    # An argument with references can evaluate to a list of objects of any length.
    return _UNBOUNDED_COUNT if "references" in expression else _count_blocks(expression["constant_value"])
