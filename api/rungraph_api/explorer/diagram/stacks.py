"""The map of stacks, in which each is to the right of the stacks that it reads."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from rungraph_api.explorer.diagram.coordinates import (
    DiagramLayout,
    EdgeRoute,
    EdgeStyle,
    LayoutNode,
    arrange_columns,
    build_layout_node,
    compute_layout,
    select_edge_style,
)
from rungraph_archive.queries.explain import FAILURE_OUTCOMES
from rungraph_archive.queries.links import StackLink
from rungraph_archive.queries.stacks import Stack
from rungraph_schema.enums import Outcome

MAX_STACKS = 250
MAX_EDGES = 600


class StackBox(NamedTuple):
    stack: Stack
    unresolved_count: int
    is_selected: bool
    """False for a stack that is drawn only as the neighbor of a selected one."""

    @property
    def outcome(self) -> Outcome:
        return self.stack.last_outcome_run.outcome

    @property
    def has_failed(self) -> bool:
        return self.outcome in FAILURE_OUTCOMES


class StackMap(NamedTuple):
    diagram: DiagramLayout
    omitted_stack_count: int
    omitted_edge_count: int
    unlinked_count: int
    """The number of selected stacks that have no link."""


def build_stack_map(stacks: dict[str, Stack], links: list[StackLink], selected: Collection[str]) -> StackMap | None:
    """Return the map of the `selected` stacks that have `links` and of their neighbors, or None if there are none."""
    styles = _merge_links(stacks, links, selected)
    unresolved_counts = Counter(link.consumer for link in links if not link.producer and link.current is not False)
    degrees = Counter(name for edge in styles for name in edge)
    degrees.update(name for name in unresolved_counts if name in selected)
    boxes = [StackBox(stacks[name], unresolved_counts[name], name in selected) for name in sorted(degrees)]
    if not boxes:
        return None

    boxes.sort(key=lambda box: (not box.has_failed, not box.is_selected, -degrees[box.stack.name]))
    drawn_boxes = sorted(boxes[:MAX_STACKS], key=lambda box: box.stack.name)
    nodes = {box.stack.name: _build_stack_node(box) for box in drawn_boxes}
    drawable_edges = [(producer, consumer) for producer, consumer in styles if producer in nodes and consumer in nodes]
    drawable_edges.sort(key=lambda edge: -styles[edge])
    edges = {
        (nodes[producer], nodes[consumer]): styles[producer, consumer]
        for producer, consumer in drawable_edges[:MAX_EDGES]
    }
    columns, edge_nodes = arrange_columns(list(nodes.values()), edges)
    routes = [EdgeRoute(route[::-1], route[-1], edges[edge]) for edge, route in edge_nodes.items()]
    return StackMap(
        diagram=compute_layout(columns, routes),
        omitted_stack_count=len(boxes) - len(drawn_boxes),
        omitted_edge_count=len(styles) - len(edges),
        unlinked_count=sum(name not in degrees for name in selected),
    )


def _merge_links(
    stacks: Collection[str], links: list[StackLink], selected: Collection[str]
) -> dict[tuple[str, str], EdgeStyle]:
    """Return one style for each linked producer and consumer in `stacks` of which at least one is `selected`."""
    styles: dict[tuple[str, str], EdgeStyle] = {}
    for link in links:
        producer, consumer = link.producer, link.consumer
        if not producer or producer == consumer or producer not in stacks or consumer not in stacks:
            continue
        if producer in selected or consumer in selected:
            style = select_edge_style(current=link.current, certain=link.certain)
            styles[producer, consumer] = max(styles.get((producer, consumer), style), style)
    return styles


def _build_stack_node(box: StackBox) -> LayoutNode:
    warnings = []
    if box.has_failed:
        warnings.append(f"✕ {box.outcome}")
    if box.unresolved_count:
        warnings.append(f"{box.unresolved_count:,} unresolved")
    return build_layout_node(box, *warnings, box.stack.name)
