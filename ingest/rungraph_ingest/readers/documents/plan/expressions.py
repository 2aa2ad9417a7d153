"""Extracts the references from a plan's expressions.

`module_prefix` is the address of the module that contains an expression, followed by a dot, or "" in the root module.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rungraph_ingest.readers.documents.common.remote_state import OUTPUT_ATTRIBUTES
from rungraph_schema.addresses import MODULE_END, QUOTED_STRING

_TRAVERSAL_STEP = re.compile(rf"\.?([^.\[\]]++)|(\[(?:{QUOTED_STRING}|[^\]]*+)\])")
_BUILT_IN_OBJECTS = frozenset({"self", "count", "each", "path", "terraform", "tofu", "caller"})
_MODE_PREFIXES = frozenset({"data", "ephemeral", "action"})
EACH_NODE = "each"
"""The pseudo-node for `each.key` and `each.value`, which refer to the block's own `for_each`."""


class ExpressionReference(NamedTuple):
    node: str
    key: str = ""
    """The instance key with its brackets, if the expression has a literal one."""
    output: str | None = None
    """For a remote-state data source, the output that the expression names."""
    attribute_path: tuple[str, ...] = ()
    """The steps after the node, such as `bucket` in `local.network.bucket`."""


def iterate_expressions(block: Any) -> Iterator[dict[str, Any]]:
    """Yield every expression in `block` and in its nested blocks."""
    if isinstance(block, list):
        for item in block:
            yield from iterate_expressions(item)
    elif isinstance(block, dict):
        if is_expression(block):
            yield block
        else:
            yield from iterate_expressions(list(block.values()))


def is_expression(value: dict[str, Any]) -> bool:
    """Return whether `value` is an expression and not a block, which can also have a key named `references`."""
    if "constant_value" in value:
        return True
    traversals = value.get("references")
    return isinstance(traversals, list) and all(isinstance(traversal, str) for traversal in traversals)


def collect_references(block: Any, module_prefix: str) -> list[ExpressionReference]:
    """Return the references of all expressions in `block`."""
    references: list[ExpressionReference] = []
    for expression in iterate_expressions(block):
        references += parse_references(_drop_implied_prefixes(expression.get("references") or []), module_prefix)
    return references


def parse_references(traversals: Iterable[str], module_prefix: str) -> Iterator[ExpressionReference]:
    """Yield a reference for each of `traversals`, such as `aws_vpc.a[0].id`, that refers to a node."""
    for traversal in traversals:
        steps = [step[1] or step[2] for step in _TRAVERSAL_STEP.finditer(traversal)]
        if steps[:1] == ["resource"]:
            steps = steps[1:]
        if steps[:2] in (["each", "value"], ["each", "key"]):
            yield ExpressionReference(EACH_NODE)
        if not steps or steps[0] in _BUILT_IN_OBJECTS:
            continue
        node_length = 3 if steps[0] in _MODE_PREFIXES else 2
        if len(steps) >= node_length:
            yield _build_reference(steps[:node_length], steps[node_length:], module_prefix)


def _build_reference(node_steps: list[str], remaining_steps: list[str], module_prefix: str) -> ExpressionReference:
    node = sys.intern(module_prefix + ".".join(node_steps))
    attribute_path = tuple(sys.intern(step.strip('["]')) for step in remaining_steps)
    key = remaining_steps[0] if remaining_steps and remaining_steps[0].startswith("[") else ""
    attributes = attribute_path[1:] if key else attribute_path
    if node_steps[0] == "module":
        return ExpressionReference(f"{node}.output.{attributes[0]}" if attributes else node + MODULE_END)
    if node_steps[0] == "data" and len(attributes) > 1 and attributes[0] in OUTPUT_ATTRIBUTES.get(node_steps[1], ()):
        return ExpressionReference(node, key, output=attributes[1])
    return ExpressionReference(node, key, attribute_path=attribute_path)


def _drop_implied_prefixes(traversals: list[str]) -> Iterator[str]:
    """Yield the `traversals` that occur in the source. From 0.15, Terraform lists the prefixes of each after it."""
    last_explicit = previous = ""
    for traversal in traversals:
        is_prefix = previous.startswith((f"{traversal}.", f"{traversal}["))
        # The prefixes of `module.m[0].out` end at `module.m[0]`, so a `module.m` after them is explicit.
        is_module_call = (
            previous.startswith(f"{traversal}[") and traversal.startswith("module.") and traversal.count(".") == 1
        )
        if not is_prefix or (is_module_call and last_explicit != previous):
            last_explicit = traversal
            yield traversal
        previous = traversal
