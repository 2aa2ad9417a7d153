"""The path from one node to another, with the evidence for each step."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from functools import cache, partial
from itertools import pairwise

from rungraph_archive.contents import load_runs
from rungraph_archive.deployment.deployed_graph import get_deployment
from rungraph_archive.graph.depths import LayeredSearch
from rungraph_archive.graph.masks import get_highest_bit
from rungraph_archive.index.coverage import Coverage
from rungraph_archive.index.stack import IndexedRun
from rungraph_archive.links.edges import CrossStackEdge
from rungraph_archive.links.resolver import LinkEvidence, ResolvedLink
from rungraph_archive.model.run import Run
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, paginate, paginate_keys
from rungraph_archive.queries.runs import RunResult, describe_run
from rungraph_archive.selection.filters import ALL_RUNS, RunFilter
from rungraph_archive.selection.nodes import NodeSelection, select_graph_nodes
from rungraph_archive.selection.runs import get_matching_mask, select_runs
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.from_addresses import compute_traversal_coverage, traverse_from_addresses
from rungraph_archive.traversal.paths import PathNode, iterate_path_nodes
from rungraph_archive.traversal.result import TraversalResult
from rungraph_schema.addresses import format_address, is_containment, normalize_address
from rungraph_schema.enums import Direction
from rungraph_schema.errors import UnknownAddress
from rungraph_schema.fields import DocumentedModel, documented_field, public_name

EVIDENCE_TEMPLATES = frozendict(
    {
        LinkEvidence.LOCATION: "it reads the state at {hint}, which is where that stack keeps its own",
        LinkEvidence.LINEAGE: "the state that it reads at {hint} has that stack's lineage",
        LinkEvidence.OUTPUT_IDS: "the outputs that it reads at {hint} contain the same cloud ids as that stack's",
        LinkEvidence.PATH: "it reads the state at {hint}, and the path of that stack's state ends alike",
        LinkEvidence.CLOUD_ID: "it finds an object with that resource's type and cloud id",
        LinkEvidence.UNIT: "Terragrunt names that stack's unit, {hint}, as a dependency",
        LinkEvidence.DECLARED: "the link is declared",
    }
)


@public_name("LinkKind")
class PathStepKind(StrEnum):
    """Why one node depends on another. Module: a module's contents depend on its call, and its end on them.

    Stack: a link between stacks. Assumed: a partial graph does not show all that an output depends on.
    """

    REFERENCE = "reference"
    PROVIDER = "provider"
    MODULE = "module"
    STACK = "stack"
    ASSUMED = "assumed"


@public_name("Step")
class PathStep(DocumentedModel):
    """One edge of a path."""

    dependent: str = documented_field("The dependent node.")
    dependency: str = documented_field("The node that it depends on.")
    via: PathStepKind = documented_field("The kind of edge between them.")
    source: str = documented_field("The log file.")
    line: int | None = documented_field(
        "A line of that file that shows the edge. Null where it follows from the address."
    )
    dependent_stack: str = documented_field("The stack of the dependent node.")
    dependency_stack: str = documented_field("The stack of the node that it depends on.")
    evidence: str | None = documented_field("For a step between stacks or an assumed one, what it rests on.", None)
    certain: bool = documented_field("False if this step is only assumed.", True)


@public_name("Chain")
class DependencyPath(Connection):
    """How one node depends on another."""

    holds: bool = documented_field("Whether any matching run contains the dependency. If not, see `coverage`.")
    run: RunResult | None = documented_field("The run that the path is from: the newest that matches and contains it.")
    current: bool | None = documented_field("Whether the dependency is deployed now. Null in an ungrouped stack.")
    coverage: Coverage = documented_field("The runs behind the result.")
    nodes: list[PathStep] = documented_field("The steps, from the dependent to the dependency.")
    certain: bool | None = documented_field("Whether every step is certain. Null if there is no path.")


class WhyQuery(FilteredQuery[DependencyPath]):
    """Why one address depends on another: the path through variables, locals, outputs and providers."""

    dependent: str = documented_field("The dependent address.")
    dependency: str = documented_field("The address that it depends on.")
    run: str | None = documented_field(
        "The run to look in. By default, the newest that matches and contains the path.", None
    )
    dependent_stack: str | None = documented_field("The stack of the dependent address. Any, by default.", None)
    within_stack: bool = documented_field(descriptions.WITHIN_STACK, False)

    def execute(self, session: ReadSession) -> DependencyPath:
        run_filter = self.filter if self.run is None else RunFilter(ids=[session.get_run(self.run).row.id])
        result, paths = self._find_paths(session, run_filter)
        if not paths:
            coverage = compute_traversal_coverage(result, run_filter)
            return DependencyPath(
                holds=False,
                run=None,
                current=None,
                certain=None,
                coverage=coverage,
                nodes=[],
                **paginate_keys([], self)[1],
            )

        path = max(paths, key=lambda each: (each[0].stack.runs[each[0].bit].key, -len(each)))
        steps = list(_iterate_steps(session, list(_insert_intermediate_nodes(session, path))))
        page, page_fields = paginate(steps, lambda step: (), self)
        return DependencyPath(
            holds=True,
            run=describe_run(IndexedRun(path[0].stack, path[0].bit)),
            current=result.get_state(path[0].stack, format_address(path[0].node)).current,
            certain=all(step.certain for step in steps),
            coverage=compute_traversal_coverage(result, run_filter),
            nodes=page,
            **page_fields,
        )

    def _find_paths(
        self, session: ReadSession, run_filter: RunFilter | None
    ) -> tuple[TraversalResult, list[list[PathNode]]]:
        dependent_filter, dependency_filter = (
            (run_filter, run_filter) if self.within_stack else _widen_filter(session, run_filter)
        )
        if self.dependent_stack:
            dependent_filter = replace(run_filter or ALL_RUNS, stacks=[self.dependent_stack])
        result = self._traverse(session, dependency_filter)
        dependents = select_graph_nodes(session, normalize_address(self.dependent), dependent_filter)
        paths = list(_iterate_paths(session, result, dependents, run_filter))
        if run_filter and run_filter.stacks is not None and dependency_filter is not run_filter:
            # One end must be in the filter's stacks. A nearer node with the same address must not hide the one there.
            paths = [path for path in paths if path[0].stack.name in run_filter.stacks]
            with suppress(UnknownAddress):
                named_result = self._traverse(session, run_filter)
                if named_paths := list(_iterate_paths(session, named_result, dependents, run_filter)):
                    return named_result, named_paths
        return result, paths

    def _traverse(self, session: ReadSession, run_filter: RunFilter | None) -> TraversalResult:
        return traverse_from_addresses(
            session, [self.dependency], Direction.DEPENDENTS, run_filter, follows_links=not self.within_stack
        )


def _iterate_paths(
    session: ReadSession, result: TraversalResult, dependents: NodeSelection, run_filter: RunFilter | None
) -> Iterator[list[PathNode]]:
    """Yield the path from each of `dependents` that `result` reaches, in its newest matching run."""
    for stack, nodes in dependents.items():
        reached, matching_mask = result.node_masks.get(stack, {}), get_matching_mask(session, stack, run_filter)
        for node in nodes:
            if mask := reached.get(stack.graph.node_ids[node], 0) & matching_mask:
                yield list(iterate_path_nodes(result.trace_certain_path(stack, node, get_highest_bit(mask))))


def _widen_filter(session: ReadSession, run_filter: RunFilter | None) -> tuple[RunFilter | None, RunFilter | None]:
    """Return the filters for the dependent and the dependency, since `run_filter` may be about either end of a path."""
    catalog = session.catalog
    if run_filter is None or not catalog.producers:
        return run_filter, run_filter
    names = {stack.name for stack in select_runs(session, run_filter)}
    dependent_filter = replace(run_filter, stacks=sorted(catalog.find_linked(names, Direction.DEPENDENTS)))
    if names.isdisjoint(catalog.producers):
        return dependent_filter, run_filter
    return dependent_filter, RunFilter(stacks=sorted(catalog.find_linked(names, Direction.DEPENDENCIES)))


def _insert_intermediate_nodes(session: ReadSession, path: list[PathNode]) -> Iterator[PathNode]:
    """Yield `path` with the locals and variables between a data source and a node that is known by value to use it."""
    for step, next_step in pairwise(path):
        yield step
        transition, graph = next_step.transition, step.stack.graph
        if step.transition is None and transition and transition.node == step.node != next_step.node:
            search = LayeredSearch(get_deployment(session, step.stack).masked_graphs[Direction.DEPENDENTS])
            search.add_sources(graph.to_node_masks({next_step.node: 1 << step.bit}))
            search.expand_all()
            if search.find_depth(graph.node_ids[step.node], step.bit) is not None:
                node_ids, _ = search.trace_path(graph.node_ids[step.node], step.bit)
                yield from (step._replace(node=graph.nodes[node_id]) for node_id in node_ids[1:-1])
    yield path[-1]


def _iterate_steps(session: ReadSession, path: list[PathNode]) -> Iterator[PathStep]:
    runs = load_runs(session, {IndexedRun(node.stack, node.bit) for node in path})
    get_edge_evidence = cache(lambda indexed_run: _index_edge_evidence(indexed_run, runs[indexed_run.row.id]))
    for dependent, dependency in pairwise(path):
        indexed_run, edge = IndexedRun(dependent.stack, dependent.bit), (dependent.node, dependency.node)
        run, transition = runs[indexed_run.row.id], dependent.transition
        make_step = partial(
            PathStep,
            dependent=format_address(dependent.node),
            dependency=format_address(dependency.node),
            dependent_stack=dependent.stack.name,
            dependency_stack=dependency.stack.name,
        )
        if transition is None:
            line, kind = get_edge_evidence(indexed_run).get(edge, (None, PathStepKind.REFERENCE))
            yield make_step(
                via=PathStepKind.MODULE if is_containment(*edge) else kind, source=run.graph.source, line=line
            )
        elif transition.edge:
            source, line = _find_read_source(run, transition.edge.link)
            evidence = _describe_evidence(transition.edge, is_certain=transition.is_certain)
            yield make_step(
                via=PathStepKind.STACK, source=source, line=line, evidence=evidence, certain=transition.is_certain
            )
        else:
            evidence = "the file does not show all that this output depends on"
            yield make_step(
                via=PathStepKind.ASSUMED, source=run.graph.source, line=None, evidence=evidence, certain=False
            )


def _describe_evidence(edge: CrossStackEdge, *, is_certain: bool) -> str:
    link = edge.link
    evidence = EVIDENCE_TEMPLATES[link.evidence or LinkEvidence.DECLARED].format(
        hint=link.hint or "a location not shown"
    )
    if not link.is_certain and link.node:
        return f"{evidence}; that this data source reads it in this run is assumed"
    if not edge.is_certain:
        return f"{evidence}; which of its outputs are used, and by what, is not shown"
    if not is_certain:
        return f"{evidence}; that it read this version of that stack is assumed"
    return f"{evidence}; {format_address(edge.node)} is known to use this output" if edge.data_source else evidence


def _index_edge_evidence(indexed_run: IndexedRun, run: Run) -> dict[tuple[str, str], tuple[int | None, PathStepKind]]:
    """Return the line and the kind of each edge of `run`, by the latest addresses of its ends."""
    get_latest_address = partial(indexed_run.stack.graph.renames.get_latest_address, run_index=indexed_run.run_index)
    evidence, reference_count = {}, len(run.shape.references)
    for index, (dependent, dependency) in enumerate(run.shape.edges):
        line = run.graph.evidence[index] if run.graph.evidence else 0
        kind = PathStepKind.REFERENCE if index < reference_count else PathStepKind.PROVIDER
        evidence[get_latest_address(dependent), get_latest_address(dependency)] = line or None, kind
    return evidence


def _find_read_source(run: Run, link: ResolvedLink) -> tuple[str, int | None]:
    """Return the file and the line of `run` that show `link`."""
    for read, source in run.sourced_reads:
        if read.node in (link.node, None) and read.hint == link.hint:
            return source, read.line
    return run.source, None
