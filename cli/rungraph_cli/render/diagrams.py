"""Graphs as DOT and Mermaid.

An edge points from the dependent to the dependency. A former edge is dashed, and an uncertain one is labeled.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rungraph_cli.render.terminal import escape_control_characters

type DiagramVertex = tuple[str | None, str]
"""The stack that contains the vertex, if any, and its label."""


class DiagramEdge(NamedTuple):
    dependent: DiagramVertex
    dependency: DiagramVertex | None
    """None for an isolated vertex."""
    is_former: bool = False
    is_certain: bool = True


def format_dot(edges: Iterable[DiagramEdge]) -> str:
    edges = _merge_parallel_edges(edges)
    vertex_ids = _assign_vertex_ids(edges)
    lines = ["digraph rungraph {", "  rankdir=RL;", "  node [shape=box];"]
    for index, (stack, labels) in enumerate(_group_by_stack(vertex_ids).items()):
        declarations = [f"    {vertex_ids[stack, label]} [label={_quote_dot(label)}];" for label in labels]
        if stack is None:
            lines += declarations
        else:
            lines += [f"  subgraph cluster_{index} {{", f"    label={_quote_dot(stack)};", *declarations, "  }"]
    for edge in edges:
        if edge.dependency:
            attributes = " [style=dashed]" if edge.is_former else ""
            if not edge.is_certain:
                attributes += ' [label="not certain", color=gray]'
            lines.append(f"  {vertex_ids[edge.dependent]} -> {vertex_ids[edge.dependency]}{attributes};")
    return "\n".join([*lines, "}"])


def format_mermaid(edges: Iterable[DiagramEdge]) -> str:
    edges = _merge_parallel_edges(edges)
    vertex_ids = _assign_vertex_ids(edges)
    lines = ["flowchart RL"]
    for index, (stack, labels) in enumerate(_group_by_stack(vertex_ids).items()):
        declarations = [f"    {vertex_ids[stack, label]}[{_quote_mermaid(label)}]" for label in labels]
        if stack is None:
            lines += declarations
        else:
            lines += [f"  subgraph s{index}[{_quote_mermaid(stack)}]", *declarations, "  end"]
    for edge in edges:
        if edge.dependency:
            arrow = "-.->" if edge.is_former else "-->"
            if not edge.is_certain:
                arrow += "|not certain|"
            lines.append(f"  {vertex_ids[edge.dependent]} {arrow} {vertex_ids[edge.dependency]}")
    return "\n".join(lines)


def _merge_parallel_edges(edges: Iterable[DiagramEdge]) -> list[DiagramEdge]:
    """Keep one of `edges` for each pair of vertices, preferring a current one, and then a certain one."""
    merged: dict[tuple[DiagramVertex, DiagramVertex | None], DiagramEdge] = {}
    for edge in edges:
        key = edge.dependent, edge.dependency
        merged[key] = min(merged.get(key, edge), edge, key=lambda option: (option.is_former, not option.is_certain))
    return list(merged.values())


def _assign_vertex_ids(edges: list[DiagramEdge]) -> dict[DiagramVertex, str]:
    vertices = dict.fromkeys(vertex for edge in edges for vertex in (edge.dependent, edge.dependency) if vertex)
    return {vertex: f"n{index}" for index, vertex in enumerate(vertices)}


def _group_by_stack(vertices: Iterable[DiagramVertex]) -> dict[str | None, list[str]]:
    labels_by_stack = defaultdict(list)
    for stack, label in vertices:
        labels_by_stack[stack].append(label)
    return labels_by_stack


def _quote_dot(text: str) -> str:
    escaped = escape_control_characters(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


def _quote_mermaid(text: str) -> str:
    escaped = re.sub(r"[^\w .()/-]", lambda match: f"#{ord(match[0])};", escape_control_characters(text) or " ")
    return f'"{escaped}"'
