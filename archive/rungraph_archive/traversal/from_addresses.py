"""The traversal from addresses that a user gave, over the runs that a filter selects."""

from collections.abc import Collection, Iterable

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.index.coverage import Coverage, compute_coverage
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.links.masks import count_unresolved_reads
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.nodes import NodeSelection, select_graph_nodes
from rungraph_archive.selection.runs import get_matching_mask
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.cross_stack import TraversalRequest
from rungraph_archive.traversal.result import TraversalResult
from rungraph_schema.addresses import format_address, is_module, normalize_address
from rungraph_schema.enums import Direction


def traverse_from_addresses(
    session: ReadSession,
    user_inputs: Iterable[str],
    direction: Direction,
    run_filter: RunFilter | None,
    max_depth: int | None = None,
    *,
    follows_links: bool = True,
) -> TraversalResult:
    """Return what `user_inputs` reach. The pages of one request share the result.

    `run_filter` selects the runs that each row counts, and its `stacks` say only where the addresses are looked up. The
    search itself covers all runs, since a matching run of one stack read whatever another had deployed then.
    """
    addresses = sorted(set(map(normalize_address, user_inputs)))
    key = ("traversal", *addresses, direction, run_filter and repr(run_filter), max_depth, follows_links)
    return session.memoize(key, lambda: _traverse(session, addresses, direction, run_filter, max_depth, follows_links))


def _traverse(
    session: ReadSession,
    addresses: list[str],
    direction: Direction,
    run_filter: RunFilter | None,
    max_depth: int | None,
    follows_links: bool,
) -> TraversalResult:
    starts: NodeSelection = {}
    single_nodes: list[tuple[StackIndex, Collection[str]]] = []
    for address in addresses:
        for stack, nodes in select_graph_nodes(session, address, run_filter).items():
            starts.setdefault(stack, {}).update(nodes)
            if not is_module(address):
                single_nodes.append((stack, nodes))
    if direction is Direction.DEPENDENTS:  # A deployed node can depend on a start that is not deployed itself.
        load_deployments(session, starts)
        for stack, nodes in starts.items():
            deployed_bits = get_deployment(session, stack).deployed_bits
            starts[stack] = {node: mask | deployed_bits for node, mask in nodes.items()}

    request = TraversalRequest(session, starts, direction, follows_links)
    result = TraversalResult(request, lambda stack: get_matching_mask(session, stack, run_filter), max_depth)
    result.excluded = {stack: set(map(format_address, nodes)) for stack, nodes in starts.items()}
    # One of several starts may depend on another, in its stack or not, but not on a module that contains it.
    for stack, single in single_nodes:
        if len(addresses) > 1 or len(single) > 1 or (len(starts) > 1 and result.is_entered(stack)):
            result.excluded[stack].difference_update(single)
    return result


def compute_traversal_coverage(result: TraversalResult, run_filter: RunFilter | None) -> Coverage:
    """Return the coverage of `result`. A stack with no complete graph may contain the address unseen, so it counts."""
    session = result.request.session
    names = session.catalog.incomplete_names if run_filter is None or run_filter.stacks is None else run_filter.stacks
    masks = result.row_masks
    if other_names := [name for name in names if name not in result.stacks]:
        others = session.load_stacks(other_names).values()
        masks = masks | {stack: get_matching_mask(session, stack, run_filter) for stack in others}
    return compute_coverage(masks, _count_unresolved_links(result) if session.catalog.unresolved_counts else 0)


def _count_unresolved_links(result: TraversalResult) -> int:
    catalog, starts = result.request.session.catalog, result.request.starts
    if result.request.direction is Direction.DEPENDENTS:
        return catalog.count_unresolved_reads(
            [name for name, stack in result.stacks.items() if _is_exposed(result, stack)]
        )
    unresolved_count = 0
    for name in catalog.unresolved_counts.keys() & result.stacks.keys():
        stack = result.stacks[name]
        reached = {stack.graph.nodes[node_id]: mask for node_id, mask in result.node_masks[stack].items()}
        unresolved_count += count_unresolved_reads(stack, reached | dict(starts.get(stack, {})))
    return unresolved_count


def _is_exposed(result: TraversalResult, stack: StackIndex) -> bool:
    """Return whether the traversal reaches, or may reach, a root output of `stack`."""
    reached, starts = result.node_masks[stack], result.request.starts.get(stack, {})
    node_ids = stack.graph.node_ids
    has_output = any(node_ids[output] in reached or output in starts for output in stack.graph.root_outputs)
    return has_output or bool(stack.untraced_output_masks)
