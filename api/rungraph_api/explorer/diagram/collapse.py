"""Reduction of one side of an address's diagram to a readable size: distant nodes are grouped by module."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from rungraph_api.explorer.diagram.coordinates import EdgeStyle, select_edge_style
from rungraph_archive.queries.graph import GraphEdge
from rungraph_schema.addresses import contains_node, parse_address
from rungraph_schema.enums import Direction
from rungraph_schema.graph import build_adjacency

MAX_UNGROUPED_NODES = 24
MAX_INITIAL_GROUPS = 6
MAX_BOXES_PER_EXPANSION = 60
MAX_STACK_BOXES = 12
MAX_BOXES = 200
MAX_EDGES = 300
ROOT_MODULE = "root"
STACK_PREFIX = "@"
"""Starts the name of the one node that represents all nodes of another stack."""
REMAINDER_SUFFIX = "~"
"""Ends the name of the group of the nodes that did not fit when another group was expanded."""


class DiagramBox(NamedTuple):
    """One node or, with a `group_size`, a group of that many nodes of a module. The focus has no `direction`."""

    name: str
    direction: Direction | None = None
    group_size: int = 0
    is_stack: bool = False
    """Whether the box is another stack or, with a `group_size`, that many stacks."""


class OutwardEdge(NamedTuple):
    """An edge that is oriented away from the focus."""

    near: str
    far: str
    style: EdgeStyle


type BoxEdges = dict[tuple[DiagramBox, DiagramBox], EdgeStyle]


class CollapsedGraph(NamedTuple):
    edges: BoxEdges
    """Each leads from the box that is nearer to the focus to the farther one."""
    boxes: dict[str, DiagramBox]
    """The box that represents each node."""
    former_boxes: set[DiagramBox]
    """The boxes that only former edges lead to, whether or not those are drawn."""
    is_spanning_tree: bool
    """Whether there were more than `MAX_EDGES` edges, so that each box has only one."""
    expanded_boxes: set[DiagramBox]
    """The boxes of the group that was expanded last."""

    @property
    def is_full(self) -> bool:
        return len(set(self.boxes.values())) >= MAX_BOXES


def collapse_graph(
    stack: str, address: str, direction: Direction, edges: list[GraphEdge], expanded_groups: Sequence[str]
) -> CollapsedGraph:
    """Return the boxes and edges to draw for `edges`, which lie in `direction` from the focus `address` of `stack`."""
    outward_edges = _orient_edges(stack, address, direction, edges)
    distances = _compute_distances(address, outward_edges)
    stack_nodes = [node for node in distances if node != address and node.startswith(STACK_PREFIX)]
    local_distances = {
        node: distance for node, distance in distances.items() if node != address and not node.startswith(STACK_PREFIX)
    }
    boxes, expanded_nodes = _group_nodes(local_distances, direction, expanded_groups)
    boxes |= _group_stacks(stack_nodes, direction)

    boxes_with_focus = boxes | {address: DiagramBox(address)}
    box_distances: dict[DiagramBox, int] = {}
    for node, distance in distances.items():
        box_distances.setdefault(boxes_with_focus[node], distance)
    box_edges = _merge_edges(outward_edges, boxes_with_focus, box_distances)
    is_spanning_tree = len(box_edges) > MAX_EDGES
    if is_spanning_tree:
        parents = {far: near for near, far in box_edges if box_distances[near] < box_distances[far]}
        box_edges = {(near, far): box_edges[near, far] for far, near in parents.items()}

    current_boxes = {
        boxes.get(far) for near, far, style in outward_edges if style is not EdgeStyle.FORMER and near != far
    }
    former_boxes = set(boxes.values()) - current_boxes
    return CollapsedGraph(box_edges, boxes, former_boxes, is_spanning_tree, {boxes[node] for node in expanded_nodes})


def _orient_edges(stack: str, address: str, direction: Direction, edges: list[GraphEdge]) -> list[OutwardEdge]:
    """Orient `edges` away from the focus `address`. Merge each other stack, and the focus's contents, into one node."""

    def get_node_name(node_stack: str, node: str) -> str:
        if node_stack != stack:
            return STACK_PREFIX + node_stack
        return address if contains_node(address, node) else node

    outward_edges = []
    for edge in edges:
        if edge.dependency is None:
            continue
        dependent = get_node_name(edge.stack, edge.dependent)
        dependency = get_node_name(edge.dependency_stack, edge.dependency)
        near, far = (dependency, dependent) if direction is Direction.DEPENDENTS else (dependent, dependency)
        outward_edges.append(OutwardEdge(near, far, select_edge_style(current=edge.current, certain=edge.certain)))
    return outward_edges


def _compute_distances(address: str, edges: list[OutwardEdge]) -> dict[str, int]:
    """Return the number of `edges` from `address` to each node that it reaches, nearest first."""
    successors = build_adjacency((edge.near, edge.far) for edge in edges)
    distances, queue = {address: 0}, deque([address])
    while queue:
        near = queue.popleft()
        for far in successors.get(near, ()):
            if far not in distances:
                distances[far] = distances[near] + 1
                queue.append(far)
    return distances


def _merge_edges(edges: list[OutwardEdge], boxes: dict[str, DiagramBox], distances: dict[DiagramBox, int]) -> BoxEdges:
    """Return one edge for each pair of `boxes` whose nodes have `edges` between them."""
    box_edges: BoxEdges = {}
    for edge in edges:
        near, far = boxes.get(edge.near), boxes.get(edge.far)
        if near is None or far is None or near == far:
            continue
        # A group mixes near and far nodes, so its edges that do not lead outward would draw cycles that do not exist.
        if distances[near] < distances[far] or not (near.group_size or far.group_size):
            box_edges[near, far] = max(box_edges.get((near, far), edge.style), edge.style)
    return box_edges


def _group_stacks(nodes: list[str], direction: Direction) -> dict[str, DiagramBox]:
    """Return a box for each of the first stacks in `nodes`, and one shared box for those that do not fit."""
    ungrouped = nodes if len(nodes) <= MAX_STACK_BOXES else nodes[: MAX_STACK_BOXES - 1]
    boxes = dict.fromkeys(nodes, DiagramBox("", direction, len(nodes) - len(ungrouped), is_stack=True))
    for node in ungrouped:
        boxes[node] = DiagramBox(node.removeprefix(STACK_PREFIX), direction, is_stack=True)
    return boxes


def _group_nodes(
    distances: dict[str, int], direction: Direction, expanded_groups: Sequence[str]
) -> tuple[dict[str, DiagramBox], list[str]]:
    """Return the box of each node in `distances`, and the nodes of the last of `expanded_groups`.

    Groups are expanded in the given order, and expanding one changes no other.
    """
    nodes = list(distances)
    cumulative_level_sizes = accumulate(Counter(distances.values()).values())
    ungrouped_count = max(
        (size for size in cumulative_level_sizes if size <= MAX_UNGROUPED_NODES), default=MAX_UNGROUPED_NODES // 2
    )
    groups = {_get_singleton_name(node): [node] for node in nodes[:ungrouped_count]}
    groups |= _split_group("", nodes[ungrouped_count:], MAX_INITIAL_GROUPS)
    expanded_nodes: list[str] = []
    for name in expanded_groups:
        can_expand = len(groups.get(name, ())) > 1 and len(groups) < MAX_BOXES
        expanded_nodes = groups.pop(name) if can_expand else []
        groups |= _split_group(name, expanded_nodes, MAX_BOXES_PER_EXPANSION)
    boxes = {}
    for name, members in groups.items():
        for node in members:
            boxes[node] = DiagramBox(name, direction, len(members)) if len(members) > 1 else DiagramBox(node, direction)
    return boxes, expanded_nodes


def _split_group(name: str, nodes: list[str], max_groups: int) -> dict[str, list[str]]:
    """Split the `nodes` of group `name` into one group for each child module and for each of the module's own nodes.

    If that makes more than `max_groups`, the smallest ones are merged into a remainder group.
    """
    module = name.rstrip(REMAINDER_SUFFIX)
    child_part_count = (len(module.split(".")) if module else 0) + 2  # A call has two parts: `module` and its name.
    groups = defaultdict(list)
    for node in nodes:
        module_parts = parse_address(node).module.split(".")
        if len(module_parts) >= child_part_count:
            groups[".".join(module_parts[:child_part_count])].append(node)
        else:
            groups[_get_singleton_name(node) if module else ROOT_MODULE].append(node)
    if len(groups) <= max_groups:
        return groups
    smallest_groups = sorted(groups, key=lambda group: -len(groups[group]))[max_groups - 1 :]
    remainder = [node for group in smallest_groups for node in groups.pop(group)]
    return groups | {name + REMAINDER_SUFFIX: remainder}


def _get_singleton_name(node: str) -> str:
    """Return the name of the group of only `node`. A module call's address would collide with its module's group."""
    return f"={node}"
