"""A search of one run's graph at a time, with no masks and no index. The simulation tests check `current`."""

import heapq
from collections import defaultdict

from rungraph_schema.addresses import format_address, is_resource
from rungraph_schema.shape import Shape


def get_run_order(run):
    return run.started_at, run.position, run.id


def compute_depths(run, starts, is_forward):
    """Return how many resources lie on the shortest path to each node that `starts` reach in the graph of `run`."""
    neighbors = defaultdict(list)
    for edge in run.shape.edges:
        source, target = edge if is_forward else edge[::-1]
        neighbors[source].append(target)
    depths = {}
    queue = sorted((int(is_resource(target)), target) for start in starts for target in neighbors[start])
    while queue:
        depth, node = heapq.heappop(queue)
        if node not in depths:
            depths[node] = depth
            for target in neighbors[node]:
                heapq.heappush(queue, (depth + is_resource(target), target))
    return depths


def select_nodes(run, address):
    prefix = f"{address}." if address == "module.m" else address + " "
    return {node for node in run.shape.nodes if format_address(node) == address or node.startswith(prefix)}


def is_configured(run, node):
    return node in run.shape.nodes and node not in run.shape.orphans


def compute_expected_rows(history, address, is_forward, is_matching, max_depth):
    """Return the depth, stack, address, run count, first run and last run of each row, nearest first."""
    rows = []
    for stack in {name for name, _ in history}:
        runs = sorted((run for name, run in history if name == stack), key=get_run_order)
        starts = set().union(*(select_nodes(run, address) for run in runs))
        occurrences = defaultdict(list)
        for run in filter(is_matching, runs):
            min_depths = {}
            for node, depth in compute_depths(run, starts, is_forward).items():
                if node not in starts and (max_depth is None or depth <= max_depth):
                    min_depths[format_address(node)] = min(depth, min_depths.get(format_address(node), depth))
            for node, depth in min_depths.items():
                occurrences[node].append((run.id, depth))
        for node, node_occurrences in occurrences.items():
            (first_id, _), (last_id, depth) = node_occurrences[0], node_occurrences[-1]
            rows.append((depth, stack, node, len(node_occurrences), first_id, last_id))
    return sorted(rows)


def rename_nodes(run, addresses, moves):
    """Return `run` with its nodes renamed by the mapping `addresses`, and with `moves` added to its changes."""

    def rename_node(node):
        return addresses.get(node, node)

    def rename_edges(edges):
        return sorted((rename_node(dependent), rename_node(dependency)) for dependent, dependency in edges)

    shape = Shape(
        nodes=sorted(map(rename_node, run.shape.nodes)),
        orphans=sorted(map(rename_node, run.shape.orphans)),
        references=rename_edges(run.shape.references),
        attachments=rename_edges(run.shape.attachments),
    )
    changes = [change.model_copy(update={"address": rename_node(change.address)}) for change in run.changes]
    update = {
        "shape": shape,
        "walked": run.walked and list(map(rename_node, run.walked)),
        "instances": {rename_node(node): count for node, count in run.instances.items()},
        "changes": changes + moves,
    }
    return run.model_copy(update=update)
