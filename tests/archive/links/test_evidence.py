"""Each kind of link evidence and its effect on `certain`."""

import json

import pytest

from rungraph_archive.queries.dependencies import DependenciesQuery, DependentsQuery
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_ingest.readers.origin import compute_state_path_keys
from rungraph_schema.enums import Direction
from rungraph_schema.errors import InvalidInput, NotFound
from rungraph_schema.ingest_results import DeclaredLink
from rungraph_schema.keys import KeyKind, hash_key
from rungraph_schema.observation import ExternalRead, ProvidedKey
from tests.archive.links.builders import (
    APP_GRAPH,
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
from tests.ingest.samples import write_file
from tests.support.builders import REPOSITORY_ROOT
from tests.support.commands import invoke_cli

OTHER_STATE = "data.terraform_remote_state.t"


def test_stacks_with_equal_addresses_are_linked_by_location(archive):
    add_stack_runs(archive, ("prod", make_network_run(1, "prod")), ("staging", make_network_run(2, "staging")))
    add_stack_runs(archive, ("app", make_app_run(3, "prod")), ("preview", make_app_run(4, "staging", "preview")))
    assert query_dependents(archive, "prod", "r.vpc") == {"app:r.web"}
    assert query_dependents(archive, "prod", "r.vpc", within_stack=True) == set()
    rows = archive.execute_query(DependentsQuery(address="r.vpc")).nodes
    assert {(row.stack, row.target_stack) for row in rows} == {("app", "prod"), ("preview", "staging")}

    add_stack_runs(archive, ("app", make_app_run(5, "staging")))
    assert query_dependents(archive, "prod", "r.vpc") == {"app:r.web-"}
    assert query_links(archive) == {("app", "prod", False), ("app", "staging", True), ("preview", "staging", True)}


def test_run_without_reads_inherits_nearest_read_as_uncertain(archive):
    add_stack_runs(
        archive,
        ("network", make_network_run(1)),
        ("app", make_app_run(2, uses=[])),
        ("app", make_app_run(3)),
        ("app", make_app_run(4, uses=[])),
    )
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web?", "app:r.alarm?"}
    assert archive.execute_query(LinksQuery()).nodes[0].run_count == 3


def test_unpaired_reads_are_uncertain(archive):
    unpaired = [make_state_read("prod", None), make_state_read("staging", None)]
    add_stack_runs(archive, ("prod", make_network_run(1, "prod")), ("staging", make_network_run(2, "staging")))
    add_stack_runs(
        archive, ("app", make_app_run(3, shape=f"r.web>{REMOTE_STATE} r.preview>{OTHER_STATE} r.apart", uses=unpaired))
    )
    assert query_dependents(archive, "prod", "r.vpc") == {"app:r.web?", "app:r.preview?"}


def test_failed_producer_apply_does_not_end_link(archive):
    rewired = "output.vpc>r.other r.vpc"
    add_stack_runs(
        archive,
        ("network", make_network_run(1)),
        ("network", make_network_run(2, shape=rewired, outcome="failed")),
        ("app", make_app_run(3)),
    )
    assert (
        query_dependents(archive, "network", "r.vpc")
        == query_dependents(archive, "network", "r.other")
        == {"app:r.web"}
    )
    add_stack_runs(archive, ("network", make_network_run(4, shape=rewired)))
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web"}
    add_stack_runs(archive, ("app", make_app_run(5)))
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web-"}


def test_destroyed_consumer_has_no_current_link(archive):
    add_stack_runs(
        archive, ("network", make_network_run(1)), ("app", make_app_run(2)), ("app", make_app_run(3, command="destroy"))
    )
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web-"}
    assert archive.execute_query(LinksQuery(filter=RunFilter(stacks=["network"]))).apply_order == ["network"]


@pytest.mark.parametrize(
    ("written", "read", "producers"),
    [
        ("terraform.tfstate", "../network/terraform.tfstate", {"prod/network"}),
        ("terraform.tfstate", "..\\network\\root\\terraform.tfstate", {"prod/network"}),
        ("terraform.tfstate", "../other/terraform.tfstate", {None}),
        ("terraform.tfstate", "../network/terraform.tfstate.d/blue/terraform.tfstate", {None}),
        ("state/own.tfstate", "../other/state/own.tfstate", {"prod/network", "prod/dns"}),
    ],
)
def test_local_state_without_lineage_is_matched_by_path(archive, written, read, producers):
    provides = [ProvidedKey(key=hash_key(KeyKind.RELATIVE, written))]
    add_stack_runs(
        archive,
        ("prod/network", make_network_run(1, provides=provides)),
        ("prod/dns", make_network_run(2, provides=provides)),
    )
    external_read = ExternalRead(
        via="remote-state", node=REMOTE_STATE, keys=compute_state_path_keys(read, KeyKind.RELATIVE), hint=read
    )
    add_stack_runs(archive, ("app", make_app_run(3, uses=[external_read])))
    assert {(link.producer, link.certain) for link in archive.execute_query(LinksQuery()).nodes} == {
        (producer, False) for producer in producers
    }


def test_undated_consumer_is_linked_to_every_producer_run(archive):
    add_stack_runs(
        archive, ("network", make_network_run(1)), ("network", make_network_run(2, shape="output.vpc>r.other r.vpc"))
    )
    add_stack_runs(archive, ("app", make_app_run(3, started_at=None)))
    assert (query_dependents(archive, "network", "r.vpc"), query_dependents(archive, "network", "r.other")) == (
        {"app:r.web?"},
        {"app:r.web"},
    )


def test_lookup_with_several_owners_is_uncertain(archive):
    add_stack_runs(archive, ("watch", make_network_run(3, "watch", "r.probe>data.r.found", uses=[make_lookup(VPC_ID)])))
    assert query_links(archive) == set()
    add_stack_runs(archive, ("network", make_network_run(1, ids=[("r.vpc", VPC_ID)])))
    add_stack_runs(archive, ("policies", make_network_run(2, "policies", "other.vpc", ids=[("other.vpc", VPC_ID)])))
    assert query_dependents(archive, "network", "r.vpc") == {"watch:data.r.found", "watch:r.probe"}
    assert query_dependents(archive, "policies", "other.vpc") == set()
    add_stack_runs(archive, ("twin", make_network_run(4, "twin", ids=[("r.vpc", VPC_ID)])))
    for owner in ("network", "twin"):
        assert query_dependents(archive, owner, "r.vpc") == {"watch:data.r.found?", "watch:r.probe?"}


def test_unresolved_links_are_counted_and_have_advice(archive):
    add_stack_runs(
        archive, ("network", make_network_run(1, shape="output.vpc>r.vpc r.inner")), ("app", make_app_run(2, "unknown"))
    )
    add_stack_runs(archive, ("quiet", make_app_run(3, state_name="quiet", uses=[])))
    queries = DependentsQuery(address="r.vpc"), DependentsQuery(address="r.inner"), DependenciesQuery(address="r.web")
    assert [archive.execute_query(query).coverage.unresolved_links for query in queries] == [2, 0, 2]
    with_location, without_location = archive.execute_query(LinksQuery(unresolved=True)).nodes
    assert (with_location.location, without_location.location) == ("s3://states/unknown", None)
    assert "the stack that is read" in with_location.advice
    assert "state or plan JSON" in without_location.advice

    for consumer in ("app", "quiet"):
        archive.declare_link(DeclaredLink(consumer, "network", REMOTE_STATE))
    assert query_dependents(archive, "network", "r.vpc") == {"app:r.web", "quiet:r.web?", "quiet:r.alarm?"}
    assert (
        archive.execute_query(queries[0]).coverage.unresolved_links
        == archive.execute_query(LinksQuery()).unresolved_count
        == 0
    )


def test_each_unresolved_read_is_counted_once(archive):
    shape = f"{APP_GRAPH} r.preview>{OTHER_STATE}"
    add_stack_runs(
        archive,
        ("network", make_network_run(1)),
        ("app", make_app_run(2, shape=shape, uses=[make_state_read("a", None), make_state_read("b", None)])),
    )
    assert archive.execute_query(DependentsQuery(address="r.vpc")).coverage.unresolved_links == 2
    assert archive.execute_query(LinksQuery()).unresolved_count == 2


def test_pagination_returns_all_links_with_equal_sort_keys(archive):
    shape = " ".join(f"r.web>{REMOTE_STATE}{number}" for number in range(4))
    add_stack_runs(
        archive, ("app", make_app_run(1, shape=shape, uses=[make_state_read("a", None), make_state_read("b", None)]))
    )
    pages = [archive.execute_query(LinksQuery(first=1))]
    while pages[-1].page_info.has_next_page:
        pages.append(archive.execute_query(LinksQuery(first=1, after=pages[-1].page_info.end_cursor)))
    assert [page.nodes[0].location for page in pages] == [None, None, "s3://states/a", "s3://states/b"]


def test_removed_read_is_not_counted_as_unresolved(archive):
    add_stack_runs(
        archive,
        ("network", make_network_run(1)),
        ("app", make_app_run(2, "unknown")),
        ("app", make_app_run(3, shape="r.web", uses=[])),
    )
    assert archive.execute_query(DependentsQuery(address="r.vpc")).coverage.unresolved_links == 0
    assert query_links(archive, current=True) == set()


@pytest.mark.parametrize(
    ("node", "target", "vpc_dependents", "topic_dependents"),
    [
        ("var.vpc", "output.vpc", {"dns:r.zone", "app:r.web"}, set()),
        ("var.vpc", None, {"dns:r.zone?", "app:r.web?"}, {"dns:r.zone?", "app:r.web?"}),
        ("r.zone", None, {"dns:r.zone?"}, {"dns:r.zone?"}),
        ("output.vpc", None, {"app:r.web?"}, {"app:r.web?"}),
        (None, "r.vpc", {"dns:r.zone?", "dns:r.apart?", "app:r.web?"}, set()),
    ],
)
def test_declared_link_scope_determines_dependents(archive, node, target, vpc_dependents, topic_dependents):
    dns = make_network_run(2, "dns", "r.zone>var.vpc output.vpc>var.vpc r.apart")
    add_stack_runs(archive, ("network", make_network_run(1)), ("dns", dns), ("app", make_app_run(3, "dns")))
    archive.declare_link(DeclaredLink("dns", "network", node, target))
    assert query_dependents(archive, "network", "r.vpc") == vpc_dependents
    assert query_dependents(archive, "network", "r.topic") == topic_dependents


@pytest.mark.parametrize(
    "link",
    [("app", "app"), ("app", "netwrok"), ("app", "network", "r.wbe"), ("app", "network", None, "module.m")],
)
def test_invalid_declared_link_is_rejected(archive, link):
    add_stack_runs(archive, ("network", make_network_run(1)), ("app", make_app_run(2)))
    with pytest.raises((InvalidInput, NotFound)):
        archive.declare_link(DeclaredLink(*link))


def test_apply_order_is_topological_and_reports_cycles(archive):
    def make_consumer(number, name, *producers):
        uses = [make_state_read(producer, f"{REMOTE_STATE}{n}") for n, producer in enumerate(producers)]
        return name, make_network_run(
            number, name, " ".join(["r.a", *(external_read.node for external_read in uses)]), uses=uses
        )

    add_stack_runs(
        archive,
        make_consumer(1, "z"),
        make_consumer(2, "y", "z", "x"),
        make_consumer(3, "x", "y"),
        make_consumer(4, "a", "x", "z", "b"),
    )
    add_stack_runs(archive, make_consumer(5, "b"), make_consumer(6, "former", "z"), make_consumer(7, "former"))
    all_links, downstream_links = (
        archive.execute_query(LinksQuery()),
        archive.execute_query(LinksQuery(filter=RunFilter(stacks=["x"]))),
    )
    assert (all_links.apply_order, all_links.cycles) == (["b", "z", "x", "y", "a"], [["x", "y"]])
    assert downstream_links.apply_order == ["x", "y", "a"]
    upstream = query_links(archive, filter=RunFilter(stacks=["x"]), direction=Direction.DEPENDENCIES)
    assert upstream == {("x", "y", True), ("y", "x", True), ("y", "z", True)}


def test_terragrunt_dependencies_become_links(archive, location):
    log = REPOSITORY_ROOT / "tests/logs/terragrunt1.0.6-tf1.15.5-runall-apply-debug-tgdebug.log.xz"
    assert invoke_cli("ingest", "--store", location, "--stack", "prod", log)[0] == 0
    assert query_links(archive) == {("prod/app", "prod/network", True), ("prod/database", "prod/network", True)}
    assert archive.execute_query(LinksQuery()).apply_order == ["prod/network", "prod/app", "prod/database"]


def test_terragrunt_unit_is_linked_within_its_environment(archive):
    key = hash_key(KeyKind.UNIT, "vpc")
    for number, name in enumerate(("prod", "prod-eu", "staging")):
        add_stack_runs(archive, (f"{name}/vpc", make_network_run(number, provides=[ProvidedKey(key=key)])))
        add_stack_runs(
            archive,
            (
                f"{name}/app",
                make_network_run(number + 5, name, "r.web", uses=[ExternalRead(via="terragrunt", keys=[key])]),
            ),
        )
    assert query_links(archive) == {(f"{name}/app", f"{name}/vpc", True) for name in ("prod", "prod-eu", "staging")}
    assert query_dependents(archive, "prod/vpc", "r.vpc") == {"prod/app:r.web?"}


def encode_state(lineage, outputs, *resources):
    values = {name: {"value": value, "type": "string"} for name, value in outputs.items()}
    fields = {"version": 4, "terraform_version": "1.9.8", "serial": 1, "lineage": lineage, "outputs": values}
    return json.dumps(fields | {"resources": resources}).encode()


def make_state_resource(address, dependencies=(), **attributes):
    *data, kind, name = address.split(".")
    provider = f'provider["registry.terraform.io/hashicorp/{kind.partition("_")[0]}"]'
    instances = [{"attributes": attributes, "dependencies": dependencies}]
    mode = data[0] if data else "managed"
    return {"mode": mode, "type": kind, "name": name, "provider": provider, "instances": instances}


def test_tfe_outputs_read_becomes_link(archive, location, tmp_path):
    for name, vpc in (("prod", VPC_ID), ("staging", "vpc-0fedcba9876543210")):
        write_file(
            tmp_path / f"{name}.tfstate",
            encode_state(name, {"vpc_id": vpc}, make_state_resource("aws_vpc.main", id=vpc)),
        )
    read = make_state_resource(
        "data.tfe_outputs.network", organization="acme", workspace="prod", values={"vpc_id": VPC_ID}
    )
    group = make_state_resource("aws_security_group.web", ["data.tfe_outputs.network"], id="sg-0123abcd", vpc_id=VPC_ID)
    write_file(tmp_path / "app.tfstate", encode_state("app", {}, read, group))
    assert invoke_cli("ingest", "--store", location, "--stack-pattern", "{stack}.tfstate", tmp_path)[0] == 0
    assert query_dependents(archive, "prod", VPC_ID) == {"app:data.tfe_outputs.network", "app:aws_security_group.web"}
    assert query_dependents(archive, "staging", "aws_vpc.main") == set()
