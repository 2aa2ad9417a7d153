"""The graph of a run, from those that its observations and its plan show."""

from collections.abc import Sequence
from typing import NamedTuple

from rungraph_archive.graph.reachability import compute_reach
from rungraph_archive.model.shape_graph import ShapeGraph
from rungraph_schema.addresses import is_managed, is_resource
from rungraph_schema.enums import Direction, FileKind, GraphCoverage
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape


class RunGraph(NamedTuple):
    coverage: GraphCoverage
    reason: str | None
    shape: Shape
    evidence: list[int]
    source: str
    """The file that the lines of `evidence` refer to."""
    untraced_outputs: list[str]


def merge_graphs(observations: Sequence[Observation], plan: Sequence[Observation]) -> RunGraph:
    """Return the first complete graph with whatever only the state has, or else the union of the partial graphs."""
    sources = [each for each in (*observations, *plan) if each.graph is not GraphCoverage.NONE]
    state = next((each for each in sources if each.kind is FileKind.STATE), None)
    if state is observations[0]:  # No file shows that the plan was applied, so its complete graph is not the state's.
        sources = [each for each in sources if each.kind in (FileKind.STATE, FileKind.PLAN)]

    if complete := next((each for each in sources if each.graph is GraphCoverage.COMPLETE), None):
        sources, shapes = [complete], [complete.shape]
        if state and (remainder := _subtract_implied(state.shape, complete.shape)):
            shapes.append(remainder)
    else:
        sources = sources or [observations[0]]
        shapes = [_reduce_plan(each.shape, state.shape) if state and each in plan else each.shape for each in sources]

    first = sources[0]
    shape, evidence = first.shape, first.evidence
    if len(shapes) > 1:
        shape = _unite_shapes(shapes)
        lines = dict(zip(first.shape.edges, first.evidence, strict=False))
        evidence = [lines.get(edge, 0) for edge in shape.edges] if lines else []
    untraced = [set(each.untraced) for each in sources if each.kind in (FileKind.PLAN, FileKind.STATE)]
    untraced_outputs = sorted(set.intersection(*untraced)) if untraced else []
    return RunGraph(first.graph, first.graph_reason, shape, evidence, first.source, untraced_outputs)


def _subtract_implied(state: Shape, complete: Shape) -> Shape | None:
    """Return the resources of `state` that `complete` lacks, and its references for which `complete` has no path.

    Those remain after a targeted or failed apply, whose graph is the new configuration's.
    """
    graph = ShapeGraph(complete)
    references = [edge for edge in state.references if is_managed(edge[0]) and is_resource(edge[1])]
    bits = {node: 1 << index for index, node in enumerate({target for _, target in references} & graph.node_ids.keys())}
    reach = compute_reach(graph.get_masked_graph(Direction.DEPENDENTS), graph.to_node_masks(bits))
    unexplained = [
        (dependent, dependency)
        for dependent, dependency in references
        if not reach.get(graph.node_ids.get(dependent, -1), 0) & bits.get(dependency, 0)
    ]
    nodes = set(filter(is_managed, state.nodes)).difference(complete.nodes).union(*unexplained)
    return Shape.model_construct(nodes=sorted(nodes), references=unexplained) if nodes else None


def _reduce_plan(plan: Shape, state: Shape) -> Shape:
    """Return what `plan` adds to the `state` after it: the edges of values and data sources, which no state records.

    A plan's edges between resources include those that it removes, so for those only the state counts.
    """
    removed = set(filter(is_resource, plan.nodes)).difference(state.nodes)
    references = [
        (dependent, dependency)
        for dependent, dependency in plan.references
        if dependent not in removed and dependency not in removed
        if not (is_managed(dependent) and is_resource(dependency))
    ]
    return Shape.model_construct(
        nodes=[node for node in plan.nodes if node not in removed],
        references=references,
        attachments=[edge for edge in plan.attachments if edge[0] not in removed],
    )


def _unite_shapes(shapes: list[Shape]) -> Shape:
    """Return the union of `shapes`. Where they attach a resource to different providers, the first counts."""
    providers = {resource: provider for shape in reversed(shapes) for resource, provider in shape.attachments}
    return Shape.model_construct(
        nodes=sorted({node for shape in shapes for node in shape.nodes}),
        references=sorted({edge for shape in shapes for edge in shape.references}),
        attachments=sorted(providers.items()),
        orphans=sorted({orphan for shape in shapes for orphan in shape.orphans}),
    )
