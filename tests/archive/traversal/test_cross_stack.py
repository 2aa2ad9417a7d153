"""Random estates, stored in random order, give the rows that source_node search of the joined graphs gives."""

from itertools import pairwise, product
from random import Random

import pytest

from rungraph_archive.queries.dependencies import DependenciesQuery, DependentsQuery
from rungraph_archive.queries.graph import GraphQuery
from rungraph_archive.queries.why import WhyQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import Direction, NodeKind
from rungraph_schema.errors import UnknownAddress
from rungraph_schema.observation import Observation
from tests.archive.links.builders import (
    add_stack_runs,
    hash_state_location,
    make_lookup,
    make_network_run,
    make_state_read,
)
from tests.archive.traversal.cross_stack_oracle import JoinedGraph
from tests.support.builders import make_timestamp

STACKS = ["one", "two", "three", "four"]
STATES = ["data.terraform_remote_state.s", "data.terraform_remote_state.t"]
INNER = ["local.x", "r.a", "r.b", "r.c"]
OUTPUTS = ["output.p", "output.q"]
LOOKUP = "data.r.found"


def get_cloud_id(stack):
    return f"vpc-{hash_state_location(stack)[-8:]}"


def generate_configuration(random, stack):
    """Return source_node shape and its reads. Any stack may read any other, so many estates have cycles."""
    others = [name for name in STACKS if name != stack]
    sources = random.sample([*STATES, LOOKUP], random.randint(0, 3))
    edges = {(random.choice(INNER + OUTPUTS), source) for source in sources for _ in range(2)}
    edges |= {(output, random.choice(INNER)) for output in OUTPUTS if random.random() < 0.9}
    edges |= {tuple(random.sample(INNER, 2)) for _ in range(2)}
    edges |= {(source, "r.a") for source in sources if random.random() < 0.15}
    uses = []
    for source in sources:
        readers = sorted(source_node for source_node, target_node in edges if target_node == source)
        named, by_value = (
            [(source_node, random.choice("pq")) for source_node in readers if random.random() < probability]
            for probability in (0.5, 0.2)
        )
        other = random.choice(others)
        uses.append(
            make_lookup(get_cloud_id(other)) if source == LOOKUP else make_state_read(other, source, named, by_value)
        )
    return {"shape": " ".join(["r.a", *map(">".join, edges)]), "uses": uses}


def generate_history(random):
    configurations = {stack: [generate_configuration(random, stack) for _ in range(3)] for stack in STACKS}
    return [
        (
            stack,
            make_network_run(
                number,
                stack,
                ids=[("r.a", get_cloud_id(stack))],
                command=command,
                **random.choice(configurations[stack]),
            ),
        )
        for number, stack in enumerate(random.choices(STACKS, k=random.randint(4, 14)))
        for command in [random.choice(["apply", "apply", "plan"])]
    ]


def check_rows(archive, history, since=None, max_depth=None):
    estate, nodes = JoinedGraph(history), [*INNER, *OUTPUTS, STATES[0], LOOKUP]
    session = archive.open_session()

    def is_matching(run):
        return since is None or run.started_at >= since

    for stack, address, query_class in product(list(estate.runs), nodes, (DependentsQuery, DependenciesQuery)):
        run_filter = RunFilter(stacks=[stack], since=since)
        try:
            result = session.execute_query(
                query_class(address=address, filter=run_filter, max_depth=max_depth, kinds=list(NodeKind))
            )
        except UnknownAddress:
            assert not any(address in run.shape.nodes for run in estate.runs[stack] if is_matching(run))
            continue
        rows = [
            (
                row.depth,
                row.stack,
                row.address,
                row.run_count,
                row.first_seen.id,
                row.last_seen.id,
                row.current,
                row.certain,
            )
            for row in result.nodes
        ]
        assert rows == estate.compute_rows(stack, address, query_class is DependenciesQuery, is_matching, max_depth), (
            query_class,
            stack,
            address,
        )
        for row in result.nodes:
            path = list(zip(row.path_stacks, row.path, strict=True))[:: 1 if query_class is DependentsQuery else -1]
            assert (path[0], path[-1], row.target_stack) == ((row.stack, row.address), (stack, address), stack)


@pytest.mark.parametrize("seed", range(12))
def test_rows_are_those_of_the_joined_graphs(archive, seed):
    random = Random(seed)
    history = generate_history(random)
    arrivals = random.sample(history, len(history))
    for batch in arrivals[:3], arrivals[3:]:
        add_stack_runs(archive, *batch)
        check_rows(archive, arrivals[: arrivals.index(batch[-1]) + 1])
    archive.delete_runs([arrivals.pop()[1].id])
    check_rows(archive, arrivals, make_timestamp(3600 * random.randint(0, 5)), random.choice([None, 1, 2, 3]))


@pytest.mark.parametrize("seed", range(4))
def test_why_and_graph_show_a_path_for_every_row(archive, seed):
    history = generate_history(Random(seed))
    add_stack_runs(archive, *history)
    session = archive.open_session()
    for stack in sorted({stack for stack, _ in history}):
        run_filter = RunFilter(stacks=[stack])
        edges = session.execute_query(
            GraphQuery(address="r.a", filter=run_filter, direction=Direction.DEPENDENTS, first=1000)
        ).nodes
        for row in session.execute_query(DependentsQuery(address="r.a", filter=run_filter)).nodes:
            explanation = session.execute_query(
                WhyQuery(dependent=row.address, dependency="r.a", dependent_stack=row.stack, filter=run_filter)
            )
            ends = [
                ((each.dependent_stack, each.dependent), (each.dependency_stack, each.dependency))
                for each in explanation.nodes
            ]
            assert (ends[0][0], ends[-1][1][1]) == ((row.stack, row.address), "r.a")
            assert row.stack == stack or ends[-1][1][0] == stack
            assert all(step[1] == following[0] for step, following in pairwise(ends))
            assert all(step.evidence for step in explanation.nodes if step.dependent_stack != step.dependency_stack)
            assert (row.stack, row.address) in {(edge.stack, edge.dependent) for edge in edges}


@pytest.mark.parametrize("seed", range(10))
def test_both_directions_agree_whatever_the_runs_were(archive, seed):
    """Failed, targeted, partial and undated runs too: what one direction finds, so does the other."""
    random = Random(seed)
    variations = [{}, {}, {"outcome": "failed"}, {"graph": "partial"}, {"started_at": None}, {"command": "destroy"}]
    variations.append({"targeted": True, "walked": ["r.b"]})
    history = [(each, Observation(**dict(run) | random.choice(variations))) for each, run in generate_history(random)]
    add_stack_runs(archive, *history)
    session, found = archive.open_session(), {DependentsQuery: set(), DependenciesQuery: set()}
    for query_class, (stack, node) in product(
        found, {(each, node) for each, run in history for node in run.shape.nodes if node in INNER[1:]}
    ):
        for row in session.execute_query(query_class(address=node, filter=RunFilter(stacks=[stack]))).nodes:
            if row.address in INNER:
                found[query_class].add(
                    ((stack, node), (row.stack, row.address))[:: 1 if query_class is DependentsQuery else -1]
                )
    assert found[DependentsQuery] == found[DependenciesQuery]
