"""Compares the graphs of random configurations, with some references through locals, with a reference search."""

import random
from itertools import combinations

import pytest

from rungraph_schema.addresses import is_resource
from tests.ingest.readers.documents.support import (
    compute_closure,
    make_change,
    make_expression,
    make_plan,
    make_state,
    parse_document,
)

NODES = [f"aws_x.n{number}" for number in range(9)]


def generate_edges(generator, nodes):
    return {pair for pair in combinations(nodes, 2) if generator.random() < 0.25}


def get_dependencies(node, closure):
    return sorted(target for source, target in closure if source == node)


@pytest.mark.parametrize("seed", range(50))
def test_state_dependencies_are_reduced_and_keep_their_closure(seed):
    closure = compute_closure(generate_edges(random.Random(seed), NODES))
    edges = parse_document(
        make_state({node: [{}, *get_dependencies(node, closure)] for node in NODES})
    ).shape.references
    assert compute_closure(edges) == closure
    assert all(compute_closure(set(edges) - {edge}) < closure for edge in edges)


@pytest.mark.parametrize("seed", range(50))
def test_stale_cyclic_dependencies_keep_their_closure(seed):
    generator = random.Random(seed)
    edges = generate_edges(generator, NODES) | generate_edges(generator, NODES[::-1])
    assert compute_closure(
        parse_document(make_state({node: [{}, *get_dependencies(node, edges)] for node in NODES})).shape.references
    ) == compute_closure(edges)


@pytest.mark.parametrize("seed", range(300))
def test_plan_graph_has_no_pair_that_is_false_both_before_and_after(seed):
    generator = random.Random(seed)
    actions = {node: generator.choice(["no-op", "no-op", "update", "update", "create"]) for node in NODES}
    existing = [node for node in NODES if actions[node] != "create"]
    old, new = generate_edges(generator, generator.sample(existing, len(existing))), generate_edges(generator, NODES)
    before, after = compute_closure(old), compute_closure(new)
    configuration = {
        node: {
            "a": make_expression(
                *(
                    dependency if generator.random() < 0.5 else f"local.{node[6:]}"
                    for dependency in get_dependencies(node, new)
                )
            )
        }
        for node in NODES
    }
    prior = {
        node: [{}, *get_dependencies(node, after if actions[node] == "no-op" else before | after)] for node in existing
    }
    run = parse_document(make_plan(configuration, [make_change(node, actions[node]) for node in NODES], prior))
    actual = compute_closure(run.shape.edges)
    assert actual <= before | after
    assert actual >= {pair for pair in after if actions[pair[0]] == "no-op"}


def test_changed_resource_keeps_a_dependency_through_a_local():
    configuration = {
        "aws_x.a": {},
        "aws_x.b": {"v": make_expression("local.a")},
        "aws_x.c": {"v": make_expression("aws_x.b")},
    }
    prior = {"aws_x.a": [{}], "aws_x.b": [{}, "aws_x.a"], "aws_x.c": [{}, "aws_x.a", "aws_x.b"]}
    run = parse_document(
        make_plan(
            configuration, [make_change(node, "update") for node in prior], prior, {"c": make_expression("aws_x.c")}
        )
    )
    assert [edge for edge in run.shape.references if is_resource(edge[0]) and is_resource(edge[1])] == [
        ("aws_x.b", "aws_x.a"),
        ("aws_x.c", "aws_x.b"),
    ]
    assert run.untraced == []
