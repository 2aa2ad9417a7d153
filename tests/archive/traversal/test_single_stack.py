"""Random histories, stored in random order, give the rows that a search of each run's own graph gives."""

from collections import defaultdict
from itertools import pairwise, product

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependenciesQuery, DependentsQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.addresses import format_address, is_resource
from rungraph_schema.enums import NodeKind
from rungraph_schema.errors import UnknownAddress
from tests.archive.traversal.single_stack_oracle import (
    compute_expected_rows,
    get_run_order,
    is_configured,
    rename_nodes,
    select_nodes,
)
from tests.support.builders import export_bytes, make_change, make_run, make_timestamp, parse_shape

RESOURCES = ["r.a", "r.b", "r.c", "data.r.e", "module.m.r.d"]
VALUES = ["local.x", "var.y", "module.m.var.i", "module.m.output.o"]
PROVIDERS = ["provider.r", "provider.r.west"]
QUERIED_ADDRESSES = [*RESOURCES, *VALUES, *PROVIDERS, "module.m"]
KINDS = list(NodeKind)


@st.composite
def generate_shape(draw):
    dependents = st.sampled_from([*RESOURCES, *RESOURCES, *VALUES, "module.m~(start)", "provider.r"])
    dependencies = st.sampled_from([*RESOURCES, *RESOURCES, *VALUES, "module.m~(end)"])
    edges = draw(
        st.sets(st.tuples(dependents, dependencies).filter(lambda ends: ends[0] != ends[1]), min_size=2, max_size=9)
    )
    edges |= set(draw(st.dictionaries(st.sampled_from(RESOURCES), st.sampled_from(PROVIDERS), max_size=2)).items())
    for node in {node for edge in edges for node in edge if node.startswith("module.m.")}:
        edges |= {(node, "module.m~(start)"), ("module.m~(end)", node)}
    unused = sorted(set(RESOURCES).difference(*edges))
    orphans = draw(st.sets(st.sampled_from(unused), max_size=1)) if unused else ()
    return parse_shape(" ".join(map(">".join, edges)), orphans)


def generate_subset(items):
    return st.lists(st.sampled_from(items), unique=True, max_size=3).map(sorted) if items else st.just([])


@st.composite
def generate_history(draw):
    shapes = draw(st.lists(generate_shape(), min_size=2, max_size=4))
    runs = []
    for number in range(draw(st.integers(3, 10))):
        graph = draw(st.sampled_from(["complete", "complete", "complete", "partial", "none"]))
        shape = parse_shape() if graph == "none" else draw(st.sampled_from(shapes))
        command = draw(st.sampled_from(["apply", "apply", "apply", "plan", "plan", "destroy"]))
        resources = list(filter(is_resource, shape.nodes))
        walked = draw(generate_subset(resources)) if draw(st.booleans()) else None
        deleted = draw(generate_subset(resources)) if command == "destroy" else shape.orphans
        statuses = st.just("planned") if command == "plan" else st.sampled_from(["applied", "failed", "planned"])
        counted = [node for node in draw(generate_subset(resources)) if node not in deleted]
        run = make_run(
            number,
            shape,
            graph=graph,
            command=command,
            outcome=draw(st.sampled_from(["succeeded", "succeeded", "failed"])),
            targeted=walked is not None,
            walked=walked,
            workspace=draw(st.sampled_from(["default", "default", "default", "blue"])),
            started_at=make_timestamp(draw(st.integers(0, 12))),
            changes=[
                make_change(node, "delete", draw(statuses)) for node in deleted if walked is None or node in walked
            ],
            instances={node: draw(st.integers(0, 2)) for node in counted if walked is None or node in walked},
        )
        runs.append((draw(st.sampled_from(["one", "one", "one", "two"])), run))
    return runs


def check_rows(archive, history, run_filter, is_matching, max_depth, addresses=QUERIED_ADDRESSES):
    runs_by_id = {run.id: run for _, run in history}
    for address, query_class in product(addresses, (DependentsQuery, DependenciesQuery)):
        is_forward = query_class is DependenciesQuery
        try:
            result = archive.execute_query(
                query_class(address=address, filter=run_filter, max_depth=max_depth, kinds=KINDS)
            )
        except UnknownAddress:
            assert not any(select_nodes(run, address) for _, run in history if is_matching(run))
            continue
        rows = [
            (row.depth, row.stack, row.address, row.run_count, row.first_seen.id, row.last_seen.id)
            for row in result.nodes
        ]
        assert rows == compute_expected_rows(history, address, is_forward, is_matching, max_depth), (
            query_class,
            address,
        )
        assert result.total_count == len(rows)
        for row in result.nodes:
            run = runs_by_id[row.last_seen.id]
            path = row.path if is_forward else row.path[::-1]
            assert set(pairwise(row.path)) <= {tuple(map(format_address, edge)) for edge in run.shape.edges}
            assert path[0] in map(format_address, select_nodes(run, address))
            assert (path[-1], sum(map(is_resource, path[1:]))) == (row.address, row.depth)


def check_spans(driver, history):
    """Check that Neo4j's nodes and relationships contain each run's graph, and nothing that no run has."""

    def fetch_rows(statement):
        return [tuple(row) for row in driver.execute_query(statement).records]

    shape_numbers = dict(fetch_rows("MATCH (r:Run)-[:RAN_ON]->(h:Shape)<-[:HAS_SHAPE]-(:Stack) RETURN r.id, h.number"))
    items = fetch_rows("MATCH (n:Node) WHERE n.spans <> [] RETURN n.stack, n.spans, n.address")
    items += fetch_rows("MATCH (a:Node)-[e]->(b:Node) RETURN a.stack, e.spans, a.address, type(e), b.address")
    assert len(shape_numbers) == len(history)
    all_expected = set()
    for stack, run in history:
        expected = {(stack, node) for node in run.shape.nodes}
        expected |= {(stack, source, "REFERENCES", target) for source, target in run.shape.references}
        expected |= {(stack, source, "USES_PROVIDER", target) for source, target in run.shape.attachments}
        stored = [
            (name, *item)
            for name, spans, *item in items
            if name == stack and sum(number <= shape_numbers[run.id] for number in spans) % 2
        ]
        assert sorted(stored) == sorted(expected)
        all_expected |= expected
    assert len(items) == len(all_expected)


@settings(max_examples=60, phases=[Phase.generate])
@given(history=generate_history(), data=st.data())
def test_rows_are_the_union_of_each_runs_own(empty_store, request, history, data):
    arrivals = data.draw(st.permutations(history + history[:2]))
    split_index = data.draw(st.integers(0, len(arrivals)))
    deleted = data.draw(st.lists(st.sampled_from(arrivals), max_size=2))
    location = empty_store()
    with open_archive(location) as archive:
        for stack, run in arrivals[:split_index]:
            archive.add(run, stack)
        deleted_ids = {run.id for stack, run in deleted if (stack, run) in arrivals[:split_index]}
        archive.delete_runs(sorted(deleted_ids))
        for stack, run in arrivals[split_index:]:
            archive.add(run, stack, unattended=True)
        history = [(stack, run) for stack, run in history if run.id not in deleted_ids]
        check_rows(archive, history, None, lambda run: True, None)

        moved = data.draw(generate_subset([run.id for _, run in history]))
        archive.move_runs(moved, "two")
        history = [("two" if run.id in moved else stack, run) for stack, run in history]
        since, max_depth = make_timestamp(data.draw(st.integers(0, 8))), data.draw(st.sampled_from([None, 1, 2]))
        run_filter = RunFilter(since=since, commands=["apply", "plan"])
        check_rows(
            archive, history, run_filter, lambda run: run.started_at >= since and run.command != "destroy", max_depth
        )
    if "://" in location:
        with request.getfixturevalue("neo4j_server").driver() as driver:
            check_spans(driver, history)


@settings(max_examples=8, phases=[Phase.generate])
@given(history=generate_history(), data=st.data())
def test_the_order_of_arrival_does_not_affect_an_export(empty_store, history, data):
    exports = []
    for arrivals in (history, data.draw(st.permutations(history * 2))):
        with open_archive(empty_store()) as archive:
            for stack, run in arrivals:
                archive.add(run, stack)
            exports.append(export_bytes(archive))
    assert exports[0] == exports[1]


def query_current_items(archive):
    """Return the rows of `dependents` with their `current`, and the nodes that are current."""
    queries = [DependentsQuery(address=node, kinds=KINDS) for node in RESOURCES + VALUES]
    results = archive.open_session().execute_batch(queries)
    rows = [row for result in results for row in getattr(result, "nodes", ())]
    nodes = archive.execute_query(SearchQuery()).nodes
    return {(row.stack, row.address, row.path[-1], row.current) for row in rows}, {
        (node.stack, node.address) for node in nodes if node.current
    }


@settings(max_examples=25, phases=[Phase.generate])
@given(history=generate_history())
def test_pruning_everything_keeps_what_is_current(empty_store, history):
    with open_archive(empty_store()) as archive:
        for stack, run in history:
            archive.add(run, stack)
        rows, nodes = query_current_items(archive)
        archive.prune(make_timestamp(100))
        remaining_rows, remaining_nodes = query_current_items(archive)
        assert (remaining_rows - rows, remaining_nodes) == (set(), nodes)


@st.composite
def generate_renamed_history(draw):
    """Return the runs under the latest addresses, the same as logged, and the former addresses of each resource."""
    runs = sorted(
        (run.model_copy(update={"workspace": "default"}) for _, run in draw(generate_history())), key=get_run_order
    )
    # Before some run, r.c did not exist, and another resource may have had its address.
    creation_index = draw(st.integers(0, len(runs)))
    runs[:creation_index] = [rename_nodes(run, {"r.c": "r.f"}, []) for run in runs[:creation_index]]
    names, logged, former = {node: node for node in ["r.a", "r.b", "r.c", "r.f"]}, [], defaultdict(list)
    for position, run in reversed(list(enumerate(runs))):
        taken = {names[node] for node in names if any(node in each.shape.nodes for each in runs[: position + 1])}
        movable = [node for node in names if is_configured(run, node) and run.command != "destroy"]
        free = sorted({"r.a", "r.b", "r.c", "r.p", "r.q"} - taken)
        moves, after = [], names.copy()
        if movable and draw(st.booleans()):
            node, old = draw(st.sampled_from(movable)), draw(st.sampled_from(free))
            status = "planned" if run.command == "plan" else "applied"
            moves = [make_change(names[node], "move", status, moved_from=old)]
            if status == "applied":
                names[node] = old
                former[node].append(old)
        logged.append(rename_nodes(run, after, moves))
    return runs, logged, former


@settings(max_examples=80, phases=[Phase.generate])
@given(renamed_history=generate_renamed_history(), data=st.data())
def test_renames_change_only_the_addresses_of_rows(empty_store, renamed_history, data):
    runs, logged, former = renamed_history
    with open_archive(empty_store()) as archive:
        for run in data.draw(st.permutations(logged)):
            archive.add(run, "one")
        # A former address finds the moved resource, until an apply shows another resource there.
        vacated = {old for old_addresses in former.values() for old in old_addresses}
        deployed = {node for run in runs if run.command != "plan" for node in run.shape.nodes}
        addresses = [
            address for address in [*QUERIED_ADDRESSES, "r.f"] if address in deployed or address not in vacated
        ]
        check_rows(archive, [("one", run) for run in runs], None, lambda run: True, None, addresses)
        for node, old_addresses in former.items():
            (row,) = archive.execute_query(SearchQuery(address=node)).nodes
            assert row.former_addresses == list(dict.fromkeys(old for old in old_addresses if old != node))
        for old in vacated & {"r.p", "r.q"}:
            assert archive.execute_query(DependentsQuery(address=old)).nodes in [
                archive.execute_query(DependentsQuery(address=node)).nodes
                for node, old_addresses in former.items()
                if old in old_addresses
            ]
