"""From an address, glob or cloud id that a user gave to the nodes that it selects in each stack."""

from functools import cache

from rungraph_archive.index.coverage import compute_coverage
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.selection.filters import ALL_RUNS, RunFilter
from rungraph_archive.selection.globs import compile_address_glob, is_address_glob
from rungraph_archive.selection.runs import get_matching_mask, select_runs
from rungraph_archive.session import ReadSession
from rungraph_archive.suggestions import make_not_found_error
from rungraph_schema.addresses import format_address, is_resource, normalize_address, strip_instance_keys
from rungraph_schema.errors import NotFound, UnknownAddress
from rungraph_schema.keys import hash_cloud_id

type NodeSelection = dict[StackIndex, dict[str, int]]
"""For each stack, some of its nodes with the mask of the runs that contain each."""


def select_nodes(session: ReadSession, address: str, run_filter: RunFilter | None) -> NodeSelection:
    """Return the nodes for a normalized `address` or a cloud id, including those that only events name."""
    stack_names = run_filter.stacks if run_filter else None
    if key := hash_cloud_id(address):
        return _select_by_cloud_id(session, key, stack_names)
    stacks = session.load_stacks_containing(address, stack_names)
    return {stack: nodes for _, stack in sorted(stacks.items()) if (nodes := stack.select_nodes(address))}


def _select_by_cloud_id(session: ReadSession, key: str, stack_names: list[str] | None) -> NodeSelection:
    """Return the resources that have had the id or, if no stack owns it, the data sources that have found it."""
    known = session.resolve_stack_names(stack_names)
    rows = [
        row for row in session.memoize(key, lambda: session.reader.read_keys([key])) if row.stack in known and row.node
    ]
    rows = [row for row in rows if not row.is_used] or rows
    stacks = session.load_stacks({row.stack for row in rows}, with_graphs=True)
    selection: NodeSelection = {}
    for row in sorted(rows):
        if nodes := stacks[row.stack].select_nodes(row.node):
            selection.setdefault(stacks[row.stack], {}).update(nodes)
    return selection


def select_graph_nodes(session: ReadSession, address: str, run_filter: RunFilter | None) -> NodeSelection:
    """Return `select_nodes` for the stacks in which a matching run's graph contains `address`.

    Raise `UnknownAddress` if there are none, so that an empty result never comes from a wrong address.
    """
    selection = {}
    for stack, nodes in select_nodes(session, address, run_filter).items():
        matching_mask = get_matching_mask(session, stack, run_filter)
        if any(map(matching_mask.__and__, nodes.values())):
            selection[stack] = nodes
    if not selection:
        raise make_unknown_address_error(session, address, run_filter)
    return selection


def select_nodes_by_glob(session: ReadSession, user_input: str, run_filter: RunFilter | None) -> NodeSelection:
    """Return the nodes for an address, a cloud id or a glob.

    A glob matches former addresses too. It selects values and modules only if it matches no resource.
    """
    selection: NodeSelection = {}
    if is_address_glob(user_input):
        matches_glob = cache(compile_address_glob(strip_instance_keys(user_input)))
        stacks = session.load_stacks(run_filter.stacks if run_filter else None, with_graphs=True)
        matches = [
            (stack, node)
            for _, stack in sorted(stacks.items())
            for node in stack.graph.nodes
            if any(map(matches_glob, [format_address(node), *stack.graph.renames.get_previous_addresses(node)]))
        ]
        for stack, node in [(stack, node) for stack, node in matches if is_resource(node)] or matches:
            selection.setdefault(stack, {})[node] = stack.graph.get_node_mask(node)
    return selection or select_nodes(session, normalize_address(user_input), run_filter)


def normalize_address_or_glob(user_input: str) -> str:
    return user_input.strip() if is_address_glob(user_input) else normalize_address(user_input)


def make_unknown_address_error(session: ReadSession, address: str, run_filter: RunFilter | None) -> NotFound:
    if hash_cloud_id(address):
        return UnknownAddress(
            "no matching run shows that cloud id; ids are known from states, plans and console output"
        )
    run_masks = select_runs(session, run_filter, with_graphs=True)
    message, coverage = f"no matching run's graph contains {address}", compute_coverage(run_masks)
    if not run_masks:
        message += " (the archive is empty)" if run_filter in (None, ALL_RUNS) else " (no run matches)"
    elif any(any(nodes.values()) for nodes in select_nodes(session, address, run_filter).values()):
        message += " (runs outside the filter do)"
    elif coverage.partial or coverage.graphless:
        message += f" (complete: {coverage.complete}, partial: {coverage.partial}, no graph: {coverage.graphless})"
    known = {
        format_address(node)
        for stack, mask in run_masks.items()
        for node in stack.graph.nodes
        if stack.graph.get_node_mask(node) & mask
    }
    return make_not_found_error(UnknownAddress, message, address, known)
