"""Coordinate assignment: from boxes and the edges between them to positions and SVG paths."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from math import copysign
from statistics import fmean
from typing import Any, NamedTuple

from rungraph_api.explorer.diagram.layering import assign_layers, reduce_crossings
from rungraph_schema.graph import build_adjacency

# Lengths are in pixels. The character widths match the monospaced font sizes of a box's lines in style.css.
SMALL_CHARACTER_WIDTH = 6.4
CHARACTER_WIDTH = 7.6
LINE_HEIGHT = 13
PADDING = 9
COLUMN_GAP = 54
ROW_GAP = 10
MARGIN = 6
ARROWHEAD_LENGTH = 8
MAX_LINE_LENGTH = 44
SWEEP_COUNT = 2


class EdgeStyle(IntEnum):
    """How an edge is drawn. One that represents several edges takes the highest of their styles."""

    FORMER = 0
    POSSIBLE = 1
    CURRENT = 2


def select_edge_style(*, current: bool | None, certain: bool) -> EdgeStyle:
    if current is False:
        return EdgeStyle.FORMER
    return EdgeStyle.CURRENT if certain else EdgeStyle.POSSIBLE


@dataclass(eq=False)
class LayoutNode:
    """The position of a box or, with no box, a dummy node at which edges cross a column. `y` is its center."""

    box: Any = None
    width: float = 0
    height: float = 0
    lines: list[str] = field(default_factory=list)
    bundles_edges: bool = False
    """Whether the long edges that end here share dummy nodes. Otherwise those with the same start share them."""
    x: float = 0
    y: float = 0
    edges: list[tuple[str, EdgeStyle]] = field(default_factory=list)
    """The SVG path and the style of each edge that is drawn, and highlighted, with the box."""

    @property
    def top(self) -> float:
        return self.y - self.height / 2


class DiagramLayout(NamedTuple):
    width: float
    height: float
    nodes: list[LayoutNode]


class EdgeRoute(NamedTuple):
    """The nodes that an edge passes through, from the dependent to the dependency."""

    nodes: list[LayoutNode]
    owner: LayoutNode
    style: EdgeStyle


type LayoutEdge = tuple[LayoutNode, LayoutNode]
type LayoutColumn = list[LayoutNode]


def build_layout_node(box: object, *lines: str, bundles_edges: bool = False) -> LayoutNode:
    """Return a node that is sized for `lines`, of which all but the last are in the small font."""
    labels = [truncate_label(line) for line in lines]
    text_widths = [len(labels[-1]) * CHARACTER_WIDTH, *(len(label) * SMALL_CHARACTER_WIDTH for label in labels[:-1])]
    width = round(max(text_widths)) + 2 * PADDING
    return LayoutNode(box, width, len(labels) * LINE_HEIGHT + PADDING, labels, bundles_edges)


def truncate_label(label: str) -> str:
    """Abbreviate the nested modules in `label`, and elide its middle if it is longer than `MAX_LINE_LENGTH`."""
    label = label.replace(".module.", ".")
    if len(label) <= MAX_LINE_LENGTH:
        return label
    half_length = MAX_LINE_LENGTH // 2
    return f"{label[:half_length]}…{label[1 - half_length :]}"


def arrange_columns(
    nodes: list[LayoutNode], edges: Mapping[LayoutEdge, EdgeStyle]
) -> tuple[list[LayoutColumn], dict[LayoutEdge, list[LayoutNode]]]:
    """Set the `y` of each of `nodes`. Return the columns, and the nodes that each of `edges` passes through."""
    layers = assign_layers(nodes, edges)
    # Long edges of the same style share dummy nodes. Otherwise those of a hub would fill the diagram.
    dummy_nodes: dict[tuple[LayoutNode, bool, EdgeStyle, int], LayoutNode] = defaultdict(LayoutNode)
    routes = {}
    for edge, style in edges.items():
        near, far = sorted(edge, key=layers.__getitem__)
        owner = far if far.bundles_edges else near
        crossed_layers = range(layers[near] + 1, layers[far])
        routes[edge] = [near, *(dummy_nodes[owner, far.bundles_edges, style, layer] for layer in crossed_layers), far]

    columns: list[LayoutColumn] = [[] for _ in range(max(layers.values()) + 1)]
    for node, layer in layers.items():
        columns[layer].append(node)
    for (*_, layer), node in dummy_nodes.items():
        columns[layer].append(node)
    segments = list(dict.fromkeys(segment for route in routes.values() for segment in pairwise(route)))
    columns = reduce_crossings(columns, segments)
    _assign_vertical_positions(columns, segments)
    return columns, {edge: route if route[0] is edge[0] else route[::-1] for edge, route in routes.items()}


def compute_layout(columns: list[LayoutColumn], routes: list[EdgeRoute]) -> DiagramLayout:
    """Position the arranged `columns` from left to right, and attach the SVG path of each of `routes` to its owner."""
    nodes = [node for column in columns for node in column]
    top = min(node.top for node in nodes) - MARGIN
    for node in nodes:
        node.y = round(node.y - top)
    x: float = MARGIN
    for column in columns:
        width = max(node.width for node in column)
        for node in column:
            node.x, node.width = x, width
        x += width + COLUMN_GAP
    for route in routes:
        route.owner.edges.append((_format_svg_path(route.nodes), route.style))
    height = max(node.top + node.height for node in nodes) + MARGIN
    return DiagramLayout(x - COLUMN_GAP + MARGIN, height, [node for node in nodes if node.box])


def _assign_vertical_positions(columns: list[LayoutColumn], segments: list[LayoutEdge]) -> None:
    """Move each node toward the mean `y` of its neighbors, within the height of the tallest column."""
    successors, predecessors = build_adjacency(segments), build_adjacency(segments, reverse=True)
    height = max(sum(node.height + ROW_GAP for node in column) for column in columns)
    for column in columns:
        _position_column(column, [height / 2] * len(column), height)
    for _ in range(SWEEP_COUNT):
        for sweep_order, neighbors in ((columns[::-1], successors), (columns, predecessors)):
            for column in sweep_order:
                target_ys = [fmean(neighbor.y for neighbor in neighbors.get(node, [node])) for node in column]
                _position_column(column, target_ys, height)


def _position_column(column: LayoutColumn, target_ys: list[float], height: float) -> None:
    """Set each node's `y` as near to `target_ys` as their order allows. Nodes that would overlap move as one block."""
    packed_ys = []
    packed_height: float = 0
    for node in column:
        packed_height += node.height + ROW_GAP
        packed_ys.append(packed_height - (node.height + ROW_GAP) / 2)
    blocks: list[list[float]] = []
    for target_y, packed_y in zip(target_ys, packed_ys, strict=True):
        blocks.append([target_y - packed_y])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            last_block = blocks.pop()
            blocks[-1] += last_block
    offsets = []
    for block in blocks:
        offset = min(max(fmean(block), 0), height - packed_height)
        offsets += [offset] * len(block)
    for node, packed_y, offset in zip(column, packed_ys, offsets, strict=True):
        node.y = packed_y + offset


def _format_svg_path(route: list[LayoutNode]) -> str:
    """Return the curve through `route`. It ends at the dependency, where the arrowhead is drawn."""
    curves = []
    for source, target in pairwise(route):
        if source.x > target.x:
            start_x, end_x = source.x, target.x + target.width
        else:
            start_x, end_x = source.x + source.width, target.x
        curve_end_x = end_x + copysign(ARROWHEAD_LENGTH, start_x - end_x)
        control_x = (start_x + curve_end_x) / 2
        curves.append(
            f"{start_x} {source.y} C{control_x} {source.y} {control_x} {target.y} {curve_end_x} {target.y} H{end_x}"
        )
    return "M" + " L".join(curves)
