"""Links after each kind of write, in query results and in Neo4j relationships."""

from itertools import permutations

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.links import LinksQuery
from rungraph_schema.errors import Conflict
from rungraph_schema.ingest_results import DeclaredLink
from tests.archive.links.builders import (
    APP_GRAPH,
    NETWORK_GRAPH,
    REMOTE_STATE,
    VPC_ID,
    add_stack_runs,
    make_app_run,
    make_lookup,
    make_network_run,
    make_state_read,
    query_dependents,
    query_links,
)
from tests.support.builders import export_bytes, make_change, make_timestamp

WATCH_RUN = make_network_run(3, "watch", "r.probe>data.r.found", uses=[make_lookup(VPC_ID)])
STACK_RUNS = [("network", make_network_run(1, ids=[("r.vpc", VPC_ID)])), ("app", make_app_run(2)), ("watch", WATCH_RUN)]
VPC_DEPENDENTS = {"app:r.web", "watch:data.r.found", "watch:r.probe"}


def build_expected_edges(producer, consumer="app"):
    reads = {(consumer, "r.web", producer, "output.vpc"), (consumer, "r.alarm", producer, "output.topic")}
    return reads | {("watch", "data.r.found", producer, "r.vpc")}


@pytest.fixture
def assert_links(archive, location, request):
    """Return a function asserting that LinksQuery and the Neo4j relationships both match `edges`."""

    def run_cypher(query):
        with request.getfixturevalue("neo4j_server").driver() as driver:
            return sorted(tuple(row) for row in driver.execute_query(query).records)

    def assert_links(edges):
        pairs = {(consumer, producer) for consumer, _, producer, _ in edges}
        assert {link[:2] for link in query_links(archive, unresolved=False)} == pairs
        if "://" in location:
            assert run_cypher("MATCH (a)-[:READS]->(b) RETURN a.stack, a.address, b.stack, b.address") == sorted(edges)
            assert set(run_cypher("MATCH (a)-[:READS_STACK]->(b) RETURN a.name, b.name")) == pairs

    return assert_links


@pytest.mark.parametrize("history", list(permutations(STACK_RUNS)))
def test_links_do_not_depend_on_ingest_order(archive, assert_links, history):
    add_stack_runs(archive, *history)
    assert query_dependents(archive, "network", "r.vpc") == VPC_DEPENDENTS
    assert_links(build_expected_edges("network"))


def test_link_resolves_when_producer_graph_is_added_after_keys(archive, assert_links):
    add_stack_runs(archive, ("network", make_network_run(0, shape="", ids=[("r.vpc", VPC_ID)])), ("watch", WATCH_RUN))
    add_stack_runs(archive, ("network", make_network_run(1, shape="r.vpc")))
    assert query_dependents(archive, "network", "r.vpc") == {"watch:data.r.found", "watch:r.probe"}
    assert_links({("watch", "data.r.found", "network", "r.vpc")})


def test_links_follow_rename_of_either_stack(archive, assert_links):
    add_stack_runs(archive, *STACK_RUNS)
    archive.rename_stack("network", "base")
    assert_links(build_expected_edges("base"))
    archive.rename_stack("app", "shop")
    assert query_dependents(archive, "base", "r.topic") == {"shop:r.alarm"}
    assert_links(build_expected_edges("base", "shop"))
    add_stack_runs(archive, ("shop", make_app_run(5)), ("base", make_network_run(6)))
    assert_links(build_expected_edges("base", "shop"))


def test_links_are_updated_on_deletion_of_either_stack(archive, assert_links):
    add_stack_runs(archive, *STACK_RUNS)
    archive.delete_stack("network")
    assert query_links(archive) == {("app", None, True)}
    assert_links(set())
    add_stack_runs(archive, ("network", make_network_run(4, ids=[("r.vpc", VPC_ID)])))
    assert_links(build_expected_edges("network"))
    archive.delete_stack("app")
    assert query_dependents(archive, "network", "r.topic") == set()
    assert_links({("watch", "data.r.found", "network", "r.vpc")})


def test_links_follow_runs_moved_to_another_stack(archive, assert_links):
    add_stack_runs(archive, *STACK_RUNS)
    archive.move_runs([STACK_RUNS[0][1].id], "base")
    archive.move_runs([STACK_RUNS[1][1].id], "shop")
    assert query_dependents(archive, "base", "r.topic") == {"shop:r.alarm"}
    assert_links(build_expected_edges("base", "shop"))


def test_prune_preserves_current_links(archive, assert_links):
    """The latest runs have no keys, and app last read the output before its dependency changed."""
    rewired = make_network_run(6, shape="output.vpc>r.other output.topic>r.topic r.vpc", provides=[])
    add_stack_runs(
        archive, ("network", make_network_run(0)), *STACK_RUNS, ("app", make_app_run(4, uses=[])), ("network", rewired)
    )
    before = query_dependents(archive, "network", "r.vpc"), query_dependents(archive, "network", "r.other")
    assert archive.prune(make_timestamp(3600 * 9)) == 1
    assert (query_dependents(archive, "network", "r.vpc"), query_dependents(archive, "network", "r.other")) == before
    assert "app:r.web?" in before[0] & before[1]
    assert_links(build_expected_edges("network"))


def test_prune_preserves_links_through_intermediate_stack(archive):
    middle = {
        "shape": f"output.vpc>{REMOTE_STATE}",
        "uses": [make_state_read("network", named=[("output.vpc", "vpc")])],
    }
    add_stack_runs(
        archive,
        ("network", make_network_run(1)),
        ("middle", make_network_run(2, "middle", **middle)),
        ("app", make_app_run(3, "middle")),
    )
    add_stack_runs(
        archive,
        ("network", make_network_run(4, shape="output.vpc>r.other r.vpc")),
        ("middle", make_network_run(5, "middle", **middle)),
    )
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web"}
    archive.prune(make_timestamp(3600 * 9))
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web"}


def test_export_restore_and_reindex_preserve_links(archive, assert_links, tmp_path):
    with open_archive(str(tmp_path / "first.db")) as first:
        add_stack_runs(first, *STACK_RUNS, ("dns", make_network_run(4, "dns", "r.zone>var.vpc")))
        first.declare_link(DeclaredLink("dns", "network", "var.vpc", "output.vpc"))
        archive.restore(first.export())
        for _ in range(2):
            assert (archive.execute_query(LinksQuery()), export_bytes(archive)) == (
                first.execute_query(LinksQuery()),
                export_bytes(first),
            )
            assert query_dependents(archive, "network", "r.vpc") == {*VPC_DEPENDENTS, "dns:r.zone"}
            assert_links({*build_expected_edges("network"), ("dns", "var.vpc", "network", "output.vpc")})
            archive.reindex()


def test_declared_link_persists_through_renames_and_deletions(archive, assert_links):
    first = make_network_run(2, "dns", "r.zone>var.vpc")
    add_stack_runs(archive, ("network", make_network_run(1)), ("dns", first))
    assert archive.declare_link(DeclaredLink("dns", "network", "var.vpc", "output.vpc"))
    archive.rename_stack("network", "base")
    archive.rename_stack("dns", "zones")
    assert_links({("zones", "var.vpc", "base", "output.vpc")})

    add_stack_runs(archive, ("zones", make_network_run(3, "dns", "r.zone")))
    archive.delete_runs([first.id])
    add_stack_runs(archive, ("zones", make_network_run(4, "dns", "r.zone>var.vpc")))
    assert_links({("zones", "var.vpc", "base", "output.vpc")})

    archive.delete_stack("base")
    assert query_links(archive) == {("zones", None, True)}
    add_stack_runs(archive, ("base", make_network_run(5)))
    assert query_dependents(archive, "base", "r.vpc") == {"zones:r.zone"}
    assert archive.declare_link(DeclaredLink("zones", "base", "var.vpc", "output.vpc"), remove=True)
    assert_links(set())


def test_rename_that_creates_self_link_is_rejected(archive):
    add_stack_runs(archive, ("network", make_network_run(1)), ("dns", make_network_run(2, "dns", "r.zone")))
    archive.declare_link(DeclaredLink("dns", "network"))
    archive.delete_stack("network")
    with pytest.raises(Conflict, match="link --remove"):
        archive.rename_stack("dns", "network")


def test_mutual_links_form_cycle(archive, assert_links):
    reverse_reads = [make_state_read("app", named=[("r.rule", "url")])]
    add_stack_runs(
        archive, ("network", make_network_run(1, shape=f"{NETWORK_GRAPH} r.rule>{REMOTE_STATE}", uses=reverse_reads))
    )
    add_stack_runs(archive, ("app", make_app_run(2, shape=f"{APP_GRAPH} output.url>r.web")))
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web", "network:r.rule"}
    assert archive.execute_query(LinksQuery()).cycles == [["app", "network"]]
    archive.rename_stack("network", "base")
    assert_links(
        {edge for edge in build_expected_edges("base") if edge[0] == "app"} | {("base", "r.rule", "app", "output.url")}
    )


def test_link_persists_after_backend_migration(archive):
    add_stack_runs(
        archive,
        ("network", make_network_run(1)),
        ("app", make_app_run(2)),
        ("network", make_network_run(3, "elsewhere")),
    )
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web"}
    add_stack_runs(archive, ("app", make_app_run(4, "elsewhere")))
    (link,) = archive.execute_query(LinksQuery()).nodes
    assert (link.run_count, link.current, link.certain, link.location) == (2, True, True, "s3://states/elsewhere")


def test_lookup_link_follows_moved_resource(archive):
    moved = [make_change("r.main", "move", moved_from="r.vpc")]
    add_stack_runs(archive, *STACK_RUNS, ("network", make_network_run(4, shape="output.vpc>r.main", changes=moved)))
    assert (
        query_dependents(archive, "network", "r.main") == query_dependents(archive, "network", VPC_ID) == VPC_DEPENDENTS
    )
    assert [link.target for link in archive.execute_query(LinksQuery()).nodes] == [None, "r.main"]
