"""The diagram around an address, with its dependencies on the left and its dependents on the right."""

from collections.abc import Mapping, Sequence

from rungraph_api.explorer.diagram.collapse import REMAINDER_SUFFIX, ROOT_MODULE, CollapsedGraph, DiagramBox
from rungraph_api.explorer.diagram.coordinates import (
    PADDING,
    SMALL_CHARACTER_WIDTH,
    DiagramLayout,
    EdgeRoute,
    LayoutNode,
    arrange_columns,
    build_layout_node,
    compute_layout,
    truncate_label,
)
from rungraph_archive.queries.dependencies import Dependency
from rungraph_schema.addresses import parse_address
from rungraph_schema.enums import Direction

MAX_LISTED_MEMBERS = 6
MEMBER_LINE_HEIGHT = 18
BULLET_WIDTH = 14

type StackMembers = Mapping[tuple[Direction, str], Sequence[Dependency]]
"""For each direction and each other stack, the rows in that stack."""


def build_address_diagram(
    address: str, graphs: dict[Direction, CollapsedGraph], members: StackMembers
) -> DiagramLayout:
    focus = _build_address_node(DiagramBox(address), address)
    columns, routes = [[focus]], []
    for direction, graph in graphs.items():
        nodes = {focus.box: focus}
        for box in dict.fromkeys(graph.boxes.values()):
            if box.is_stack:
                nodes[box] = _build_stack_node(box, members.get((direction, box.name), ()))
            else:
                nodes[box] = _build_address_node(box, address)
        edges = {(nodes[near], nodes[far]): style for (near, far), style in graph.edges.items()}
        (_, *outer_columns), edge_nodes = arrange_columns(list(nodes.values()), edges)

        # The two sides are arranged separately, and aligned by moving the focus to y = 0.
        for column in outer_columns:
            for node in column:
                node.y -= focus.y
        focus.y = 0
        is_right_side = direction is Direction.DEPENDENTS
        columns = columns + outer_columns if is_right_side else outer_columns[::-1] + columns
        for edge, route in edge_nodes.items():
            routes.append(EdgeRoute(route[::-1] if is_right_side else route, route[-1], edges[edge]))
    return compute_layout(columns, routes)


def _build_stack_node(box: DiagramBox, members: Sequence[Dependency]) -> LayoutNode:
    """Return a node with the stack's name, a line for each of its first `members`, and a count of the others."""
    if box.group_size:
        return build_layout_node(box, "other stacks", f"+{box.group_size:,}", bundles_edges=True)
    node = build_layout_node(box, "stack", box.name)
    member_lines = [truncate_label(member.address) for member in members[:MAX_LISTED_MEMBERS]]
    if len(members) > MAX_LISTED_MEMBERS:
        member_lines.append(f"and {len(members) - MAX_LISTED_MEMBERS:,} more")
    if member_lines:
        text_width = round(max(map(len, member_lines)) * SMALL_CHARACTER_WIDTH)
        node.lines += member_lines
        node.width = max(node.width, text_width + BULLET_WIDTH + 2 * PADDING)
        node.height += MEMBER_LINE_HEIGHT * len(member_lines) + PADDING
    return node


def _build_address_node(box: DiagramBox, focus_address: str) -> LayoutNode:
    """Return the node for `box`, which names its module unless that is the module of `focus_address`."""
    if box.group_size:
        return build_layout_node(box, _format_group_name(box.name), f"+{box.group_size:,}", bundles_edges=True)
    address = parse_address(box.name)
    prefix, _, name = address.local.rpartition(".")
    if address.module == parse_address(focus_address).module:
        return build_layout_node(box, prefix, name)
    return build_layout_node(box, address.module or "root module", prefix, name)


def _format_group_name(group: str) -> str:
    module = group.rstrip(REMAINDER_SUFFIX)
    if not module:
        return "other modules"
    name = "root module" if module == ROOT_MODULE else module
    return name if module == group else f"rest of {name}"
