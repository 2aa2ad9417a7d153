"""The bit-parallel algorithms of `graph/` against set operations and a separate search for each bit."""

import random
from functools import cache
from itertools import pairwise, product
from math import inf
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rungraph_archive.graph import masks
from rungraph_archive.graph.adjacency import MaskedGraph
from rungraph_archive.graph.depths import LayeredSearch
from rungraph_archive.graph.edge_table import EdgeTable, pack_edges
from rungraph_archive.graph.ordering import sort_topologically
from rungraph_archive.graph.reachability import compute_reach, extend_reach

BITS = (0, 1, 2, 31, 64, 130)
CASE_COUNT = 150

bit_sets = st.sets(st.integers(0, 200))
node_ids = st.sampled_from([0, 1, 2, 3, 5, 2**31, 2**32 - 1])
attributes = st.integers(0, 2**32 - 1)
for_each_topology = pytest.mark.parametrize("topology", ["ascending", "descending", "cyclic"])


def encode_bits(bits):
    return sum(2**bit for bit in bits)


class SearchCase(NamedTuple):
    seed: int
    graph: MaskedGraph
    edges: list[tuple[int, int, set[int]]]
    sources: dict[int, tuple[int, set[int]]]
    """The start depth and the bits of each source."""
    arrivals: dict[int, tuple[int, set[int]]]

    @property
    def source_masks(self):
        return {node: encode_bits(bits) for node, (_, bits) in self.sources.items()}


@cache
def generate_cases(topology):
    return [generate_case(seed, topology) for seed in range(CASE_COUNT)]


def generate_case(seed, topology):
    rng = random.Random(seed)
    nodes = range(rng.randint(2, 12))

    def sample_bits():
        return set(rng.sample(BITS, rng.randint(1, len(BITS))))

    edges = []
    for _ in range(rng.randint(1, 3 * len(nodes))):
        if topology == "cyclic":
            source, target = rng.choices(nodes, k=2)
        else:
            source, target = sorted(rng.sample(nodes, 2), reverse=topology == "descending")
        edges.append((source, target, sample_bits()))
    adjacency = {node: [] for node in nodes}
    for source, target, bits in edges:
        adjacency[source].append((target, encode_bits(bits)))
    is_descending = rng.random() < 0.5 if topology == "cyclic" else topology == "descending"
    graph = MaskedGraph(adjacency, [rng.randint(0, 1) for _ in nodes], is_descending)
    sources = {node: (rng.choice([0, 0, 1, 4]), sample_bits()) for node in rng.sample(nodes, rng.randint(1, 2))}
    arrivals = {node: (rng.randint(0, 5), sample_bits()) for node in rng.sample(nodes, rng.randint(0, 2))}
    return SearchCase(seed, graph, edges, sources, arrivals)


def compute_expected_depths(case, bit):
    """Return the least depth of each node that is reached in the graph `bit`, by the Bellman-Ford algorithm."""
    start_depths = {node: depth for node, (depth, bits) in case.sources.items() if bit in bits}
    depths = {node: depth for node, (depth, bits) in case.arrivals.items() if bit in bits}
    edges = [(source, target) for source, target, bits in case.edges if bit in bits]
    for _, (source, target) in product(case.graph.adjacency, edges):
        depth = min(start_depths.get(source, inf), depths.get(source, inf)) + case.graph.weights[target]
        if depth < depths.get(target, inf):
            depths[target] = depth
    return depths


def compute_expected_reach(case):
    reach = {}
    for bit in BITS:
        for node in compute_expected_depths(case, bit):
            reach[node] = reach.get(node, 0) + 2**bit
    return reach


def create_search(case):
    search = LayeredSearch(case.graph)
    for node, (depth, bits) in case.sources.items():
        search.add_sources({node: encode_bits(bits)}, depth)
    for node, (depth, bits) in case.arrivals.items():
        search.add_arrival(node, encode_bits(bits), depth)
    return search


def assert_is_shortest_path(case, search, node, bit, expected_depth):
    reversed_path, starts_at_source = search.trace_path(node, bit)
    path = reversed_path[::-1]
    start_depth, start_bits = (case.sources if starts_at_source else case.arrivals)[path[0]]
    assert bit in start_bits, case.seed
    assert path[-1] == node, case.seed
    assert len(path) > 1 or not starts_at_source, case.seed
    assert set(pairwise(path)) <= {(source, target) for source, target, bits in case.edges if bit in bits}, case.seed
    assert start_depth + sum(case.graph.weights[step] for step in path[1:]) == expected_depth, case.seed


@given(bit_sets)
def test_a_mask_behaves_as_a_set_of_bits(bits):
    mask = masks.make_mask(bit in bits for bit in range(max(bits, default=-1) + 1))
    assert mask == encode_bits(bits)
    assert list(masks.iterate_bits(mask)) == sorted(bits)
    assert masks.get_lowest_bit(mask) == min(bits, default=-1)
    assert masks.get_highest_bit(mask) == max(bits, default=-1)
    assert masks.keep_highest_bit(mask) == encode_bits(sorted(bits)[-1:])
    assert mask & masks.FULL_MASK == mask


@given(st.lists(bit_sets, max_size=4), st.integers(0, 200))
def test_merging_is_a_union_and_a_prefix_mask_selects_the_lower_bits(sets, bit_count):
    union = set().union(*sets)
    merged = masks.merge_masks(map(encode_bits, sets))
    assert merged == encode_bits(union)
    assert merged & masks.make_prefix_mask(bit_count) == encode_bits(bit for bit in union if bit < bit_count)


@given(st.lists(st.tuples(node_ids, node_ids, attributes, attributes), max_size=20))
def test_an_edge_table_returns_the_edges_that_were_packed(edges):
    table = EdgeTable(pack_edges(edges))
    assert (len(table), list(table)) == (len(edges), sorted(edges))
    for node in {0, 4}.union(*(edge[:2] for edge in edges)):
        outgoing = [(target, *labels) for source, target, *labels in edges if source == node]
        incoming = [(source, *labels) for source, target, *labels in edges if target == node]
        assert sorted(table.iterate_outgoing(node)) == sorted(outgoing)
        assert sorted(table.iterate_incoming(node)) == sorted(incoming)


@for_each_topology
def test_reach_equals_a_search_for_each_bit(topology):
    for case in generate_cases(topology):
        expected = compute_expected_reach(case._replace(arrivals={}))
        assert compute_reach(case.graph, case.source_masks) == expected, case.seed


@for_each_topology
def test_an_extended_reach_equals_a_search_from_all_start_nodes(topology):
    for case in generate_cases(topology):
        reach = compute_reach(case.graph, case.source_masks)
        pending = {node: encode_bits(bits) for node, (_, bits) in case.arrivals.items()}
        extend_reach(case.graph, reach, pending)
        assert (reach, pending) == (compute_expected_reach(case), {}), case.seed


@for_each_topology
def test_depths_are_minimal_and_traced_paths_have_them(topology):
    for case in generate_cases(topology):
        search = create_search(case)
        levels = search.expand_all()
        for bit in BITS:
            expected = compute_expected_depths(case, bit)
            actual = [(node, depth) for depth, level in enumerate(levels) for node in level if level[node] & 2**bit]
            assert sorted(actual) == sorted(expected.items()), case.seed
            for node in case.graph.adjacency:
                assert search.find_depth(node, bit) == expected.get(node), case.seed
            for node, depth in expected.items():
                assert_is_shortest_path(case, search, node, bit, depth)


@for_each_topology
def test_a_level_is_correct_before_deeper_ones_are_computed(topology):
    for case in generate_cases(topology):
        expected_by_bit = {bit: compute_expected_depths(case, bit) for bit in BITS}
        search, rng = create_search(case), random.Random(case.seed)
        max_depth = max(max(depths.values(), default=-1) for depths in expected_by_bit.values())
        for depth in range(max_depth + 1):
            assert search.has_level(depth), case.seed
            is_expanded = rng.random() < 0.5
            level = search.expand_level(depth) if is_expanded else search.open_level(depth)
            for bit, depths in expected_by_bit.items():
                allowed = {node for node in depths if depths[node] == depth}
                required = {node for node in allowed if is_expanded or case.graph.weights[node]}
                actual = {node for node, mask in level.items() if mask & 2**bit}
                assert required <= actual <= allowed, case.seed
                for node in actual:
                    assert_is_shortest_path(case, search, node, bit, depth)


@for_each_topology
def test_a_topological_order_reverses_only_edges_of_cycles(topology):
    for case in generate_cases(topology):
        nodes = list(case.graph.adjacency)
        edges = [(source, target, {0}) for source, target, _ in case.edges]
        order = sort_topologically([[source for source, target, _ in edges if target == node] for node in nodes])
        assert sorted(order) == nodes, case.seed
        for source, target, _ in edges:
            if order.index(source) > order.index(target):
                from_target = case._replace(edges=edges, sources={target: (0, {0})}, arrivals={})
                assert source in compute_expected_depths(from_target, 0), case.seed
