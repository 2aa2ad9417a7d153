"""Paths as results show them."""

from collections.abc import Iterator
from typing import NamedTuple

from rungraph_archive.index.stack import StackIndex
from rungraph_archive.traversal.cross_stack import PathSegment
from rungraph_archive.traversal.transitions import Transition
from rungraph_schema.addresses import format_address


class PathNode(NamedTuple):
    """A node of a path, with the bit in which the path passes through it."""

    stack: StackIndex
    bit: int
    node: str
    transition: Transition | None = None
    """Set if the step to the next node follows no edge of the stack's graph."""


class FormattedPath(NamedTuple):
    addresses: list[str]
    stacks: list[str]
    """The name of the stack of each address."""


def iterate_path_nodes(segments: list[PathSegment]) -> Iterator[PathNode]:
    """Yield the nodes of `segments`, and the data source that each link between two of them passes through."""
    for index, (stack, bit, nodes, transition) in enumerate(segments):
        yield from (PathNode(stack, bit, node) for node in nodes[:-1])
        edge = transition.edge if transition else None
        if transition is None or edge is None or edge.data_source is None:
            yield PathNode(stack, bit, nodes[-1], transition)
        elif edge.link.producer == stack.name:
            yield PathNode(stack, bit, nodes[-1], transition)
            yield PathNode(transition.origin_stack, segments[index + 1].bit, edge.data_source)
        else:
            yield PathNode(stack, bit, nodes[-1])
            yield PathNode(stack, bit, edge.data_source, transition)


def format_path(segments: list[PathSegment]) -> FormattedPath:
    """Return the addresses of `segments`, in which consecutive nodes of one module call are one."""
    if len(segments) == 1 and "(" not in "".join(nodes := segments[0].nodes):
        return FormattedPath(nodes, [segments[0].stack.name] * len(nodes))
    path = FormattedPath([], [])
    for stack, _, node, _ in iterate_path_nodes(segments):
        address = format_address(node)
        if address == node or path.addresses[-1:] != [address] or path.stacks[-1] != stack.name:
            path.addresses.append(address)
            path.stacks.append(stack.name)
    return path
