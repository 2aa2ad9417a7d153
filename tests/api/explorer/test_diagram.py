from collections import Counter
from itertools import combinations

from hypothesis import example, given, settings
from hypothesis import strategies as st

from rungraph_api.explorer.diagram.address import build_address_diagram
from rungraph_api.explorer.diagram.collapse import (
    MAX_BOXES,
    MAX_BOXES_PER_EXPANSION,
    MAX_EDGES,
    MAX_INITIAL_GROUPS,
    MAX_UNGROUPED_NODES,
    DiagramBox,
    collapse_graph,
)
from rungraph_api.explorer.diagram.layering import assign_layers, reduce_crossings
from rungraph_archive.queries.graph import GraphEdge
from rungraph_schema.enums import Direction

MODULES = ["", "module.a.", "module.a.module.b.", *(f"module.m{number}." for number in range(8))]


def make_edge(dependent, dependency, current=True):
    return GraphEdge(
        stack="s",
        dependent=dependent,
        dependency=dependency,
        run_count=1,
        current=current,
        dependency_stack="s",
        certain=True,
    )


def make_address(number):
    return f"{MODULES[number % len(MODULES)]}t.n{number}"


def collapse_dependents(address, graph_edges, expanded_groups=()):
    return collapse_graph("s", address, Direction.DEPENDENTS, graph_edges, expanded_groups)


@st.composite
def generate_graph(draw):
    """Generate edges, possibly with cycles, by which node 0 reaches every node."""
    size = draw(st.integers(1, 70))
    numbers = st.integers(0, size - 1)
    tree = [(draw(st.integers(0, far - 1)), far) for far in range(1, size)]
    return tree + draw(st.lists(st.tuples(numbers, numbers), max_size=60))


@settings(max_examples=60)
@given(generate_graph(), st.lists(st.sampled_from(["root", "module.a", "module.m1", "~"])))
@example([(0, far) for far in range(1, 3000)], ["root", "~", "module.a", "module.a~", "module.m1", "module.m2"])
@example(list(combinations(range(24), 2)), [])
def test_every_node_is_in_a_box_and_no_boxes_overlap(edges, expanded_groups):
    graphs = {
        Direction.DEPENDENTS: collapse_dependents(
            make_address(0), [make_edge(make_address(b), make_address(a)) for a, b in edges], expanded_groups
        ),
        Direction.DEPENDENCIES: collapse_graph(
            "s",
            make_address(0),
            Direction.DEPENDENCIES,
            [make_edge(make_address(a), make_address(b)) for a, b in edges],
            [],
        ),
    }
    diagram = build_address_diagram(make_address(0), graphs, {})
    focus = next(node for node in diagram.nodes if not node.box.direction)
    for direction, graph in graphs.items():
        nodes = [node for node in diagram.nodes if node.box.direction is direction]
        assert set(graph.boxes) == {make_address(far) for _, far in edges} - {make_address(0)}
        assert {node.box: node.box.group_size or 1 for node in nodes} == Counter(graph.boxes.values())
        assert len(nodes) <= (
            MAX_BOXES + MAX_BOXES_PER_EXPANSION if expanded_groups else MAX_UNGROUPED_NODES + MAX_INITIAL_GROUPS
        )
        assert all(node.edges and (node.x > focus.x) == (direction is Direction.DEPENDENTS) for node in nodes)
        assert len(graph.edges) <= MAX_EDGES
    for a, b in combinations(diagram.nodes, 2):
        assert a.x != b.x or abs(a.y - b.y) > (a.height + b.height) / 2
    assert all(node.height / 2 <= node.y <= diagram.height - node.height / 2 for node in diagram.nodes)


def test_a_box_is_current_even_if_its_only_current_link_is_not_drawn():
    far = [f"module.m.t.r{number}" for number in range(30)]
    graph_edges = [
        make_edge("t.a", "t.hub", False),
        make_edge("t.gone", "t.hub", False),
        make_edge("t.b", "t.hub"),
        make_edge("t.a", far[0]),
    ]
    graph = collapse_dependents("t.hub", graph_edges + [make_edge(address, "t.b") for address in far])
    assert graph.boxes[far[0]] == DiagramBox("module.m", Direction.DEPENDENTS, 30)
    assert {box.name for box in graph.former_boxes} == {"t.gone"}


def test_only_a_module_absorbs_addresses_with_its_prefix():
    assert set(
        collapse_dependents(
            "module.a", [make_edge("t.x", "module.a.t.y"), make_edge("module.a.t.y", "module.a.t.z")]
        ).boxes
    ) == {"t.x"}
    assert set(collapse_dependents("provider.aws", [make_edge("provider.aws.dr", "provider.aws")]).boxes) == {
        "provider.aws.dr"
    }


@given(generate_graph())
def test_only_an_edge_that_closes_a_cycle_leads_back(edges):
    edges = [(a, b) for a, b in edges if a != b]
    vertices = sorted({0, *(end for edge in edges for end in edge)})
    layers = assign_layers(vertices, edges)
    assert [vertex for vertex in vertices if layers[vertex] == 0] == [0]
    assert all(layers[a] != layers[b] for a, b in edges)
    acyclic = [(a, b) for a, b in edges if a < b]
    layers = assign_layers(vertices[::-1], acyclic)
    assert all(layers[a] < layers[b] for a, b in acyclic)


def test_long_path_needs_no_recursion():
    assert assign_layers(range(5000), [(number, number + 1) for number in range(4999)])[4999] == 4999


@given(st.permutations("uvwxyz"))
def test_tree_has_no_crossings(leaves):
    edges = list(zip("aabbcc", "uvwxyz", strict=True))
    parents, children = reduce_crossings([list("abc"), leaves], edges)
    parents_by_child = {child: parent for parent, child in edges}
    assert [parents_by_child[child] for child in children] == [parent for parent in parents for _ in range(2)]


def test_module_call_is_distinct_from_its_group():
    inside = [f"module.m.t.r{number}" for number in range(40)]
    graph = collapse_dependents(
        "t.hub", [make_edge("module.m", "t.hub"), *(make_edge(address, "module.m") for address in inside)]
    )
    assert [box.group_size for box in graph.boxes.values()] == [0] + [40] * 40
