"""The relations between stacks, nodes, runs and changes, on five linked stacks recorded with real Terraform."""

import json
import lzma
import subprocess
import sys

import pytest

from rungraph_archive.archive import open_archive
from tests.api.graphql.support import execute_graphql, query_data
from tests.support.builders import REPOSITORY_ROOT
from tests.support.processes import run_rungraph, run_server

ESTATE = REPOSITORY_ROOT / "examples/estate"


@pytest.fixture(scope="module")
def store(empty_store):
    location = empty_store()
    labels = ("--label", "commit=3f2a9c1", "--label", "actor=deploy-bot")
    run_rungraph(
        "ingest", "--store", location, "--stack-pattern", "examples/estate/{stack}/**", *labels, ESTATE
    ).check_returncode()
    return location


@pytest.fixture(scope="module")
def estate(store):
    with open_archive(store) as archive:
        yield archive


def get_field_values(page, field="name"):
    return [row[field] for row in page["nodes"]]


def test_a_service_page_is_one_request(estate):
    query = """{ stack(name: "cluster") {
        lastRun { label(name: "commit") plan { command } }
        resources(current: true) { nodes {
            address
            dependents(current: true) { nodes { stack address } }
            changes(statuses: [APPLIED], first: 1) { nodes { action forcedBy run { command } } }
    } } } }"""
    stack = query_data(estate, query)["stack"]
    assert stack["lastRun"] == {"label": "3f2a9c1", "plan": {"command": "plan"}}
    rows = {row["address"]: row for row in stack["resources"]["nodes"]}
    assert {address: get_field_values(row["changes"], "action") for address, row in rows.items()} == {
        "aws_ecr_repository.app": ["REPLACE"],
        "aws_route_table.pods": ["CREATE"],
        "aws_ssm_parameter.log_group": ["UPDATE"],
        "data.terraform_remote_state.network": [],
        "module.nodes.aws_cloudwatch_log_group.this": ["CREATE"],
        "module.nodes.aws_security_group.this": ["CREATE"],
        "module.nodes.aws_vpc_security_group_egress_rule.all": ["CREATE"],
    }
    assert rows["aws_ecr_repository.app"]["changes"]["nodes"] == [
        {"action": "REPLACE", "forcedBy": ["name"], "run": {"command": "apply"}}
    ]
    group = rows["module.nodes.aws_security_group.this"]["dependents"]["nodes"]
    assert {(row["stack"], row["address"]) for row in group if "terraform_remote_state" not in row["address"]} == {
        ("cluster", "module.nodes.aws_vpc_security_group_egress_rule.all"),
        ("app", "aws_vpc_security_group_ingress_rule.http"),
        ("app", "aws_ssm_parameter.rule"),
    }
    root_query = """query ($address: String!) {
        dependents(address: $address, current: true, filter: { stacks: ["cluster"] }) { nodes { stack address } } }"""
    assert all(
        row["dependents"] == query_data(estate, root_query, address=address)["dependents"]
        for address, row in rows.items()
    )


@pytest.mark.parametrize(
    ("stack", "field", "expected"),
    [
        ("app", "upstream", ["cluster", "network-staging"]),
        ("app", "upstream(former: true)", ["cluster", "network-prod", "network-staging"]),
        ("app", "upstream(transitive: true)", ["cluster", "network-prod", "network-staging"]),
        ("app", "downstream", []),
        ("network-prod", "downstream", ["cluster", "monitoring"]),
        ("network-prod", "downstream(transitive: true)", ["app", "cluster", "monitoring"]),
    ],
)
def test_stack_resolves_upstream_and_downstream_stacks(estate, stack, field, expected):
    result = query_data(estate, f'{{ stack(name: "{stack}") {{ near: {field} {{ nodes {{ name }} }} }} }}')
    assert get_field_values(result["stack"]["near"]) == expected


def test_stack_resolves_runs_and_changes_newest_first(estate):
    query = """{ stack(name: "cluster") { deployedRun { id inStack { name } }
        runs(filter: { commands: ["apply"] }) { nodes { id } }
        changes(address: "aws_ecr_*", statuses: [APPLIED]) { nodes { action } }
        old: changes(filter: { until: "2020-01-01" }) { totalCount noMatch } } }"""
    stack = query_data(estate, query)["stack"]
    assert stack["deployedRun"] == {"id": get_field_values(stack["runs"], "id")[0], "inStack": {"name": "cluster"}}
    assert get_field_values(stack["changes"], "action") == ["REPLACE", "CREATE"]
    assert stack["old"]["noMatch"].startswith("no run of cluster has a start by 2020")


def test_node_is_found_by_address_former_address_or_cloud_id(estate):
    def find_node(address, stack=None):
        query = "query ($a: String!, $s: String) { node(address: $a, stack: $s) { stack address formerAddresses } }"
        result = execute_graphql(estate, query, a=address, s=stack)
        return result.errors[0].extensions["code"] if result.errors else tuple(result.data["node"].values())

    workers = ("network-prod", "aws_subnet.workers", ["aws_subnet.private"])
    assert find_node("aws_subnet.workers[1]") == find_node("aws_subnet.private", "network-prod") == workers
    assert find_node("module.nodes") == ("cluster", "module.nodes", [])
    assert (find_node("aws_vpc.eks"), find_node("aws_vpc.ekss"), find_node("vpc-0123456789abcdef0")) == (
        "INVALID_INPUT",
        "UNKNOWN_ADDRESS",
        "UNKNOWN_ADDRESS",
    )
    for stack in ("network-prod", "network-staging"):
        state = json.loads(lzma.decompress((ESTATE / stack / "01-create/state.json.xz").read_bytes()))
        vpc = state["outputs"]["vpc_id"]["value"]
        assert find_node(vpc) == (stack, "aws_vpc.eks", [])
        query = "query ($id: String!) { changes(address: $id) ROWS search(address: $id) ROWS }"
        query = query.replace("ROWS", "{ nodes { stack } }")
        assert [set(get_field_values(page, "stack")) for page in query_data(estate, query, id=vpc).values()] == [
            {stack}
        ] * 2


def test_row_with_a_former_address_resolves_the_renamed_node(estate):
    node = "nodes { address node { address } }"
    query = f"""{{ stack(name: "network-prod") {{ firstRun {{ resources {{ {node} }} changes {{ {node} }} }}
        runs(filter: {{ commands: ["apply"] }}) {{ nodes {{ timing {{ {node} }} }} }} }}
        node(address: "aws_subnet.workers") {{ history(newestFirst: true) {{ {node} }} }} }}"""
    result = query_data(estate, query)
    stack = result["stack"]
    for page in (*stack["firstRun"].values(), stack["runs"]["nodes"][-1]["timing"], result["node"]["history"]):
        node_addresses = {
            row["node"]["address"] for row in page["nodes"] if row["address"].startswith("aws_subnet.private")
        }
        assert node_addresses == {"aws_subnet.workers"}


def test_cross_stack_rows_resolve_the_node_at_each_end(estate):
    fields, prod_filter = "{ stack address }", 'filter: { stacks: ["network-prod"] }'
    edge_rows = f"nodes {{ dependent dependency dependencyStack dependentNode {fields} dependencyNode {fields} }}"
    query = f"""{{ why(dependent: "aws_ssm_parameter.rule", dependency: "aws_vpc.eks", {prod_filter}) {{ {edge_rows} }}
        graph(address: "aws_vpc.eks", {prod_filter}) {{ {edge_rows} }}
        links {{ nodes {{ consumer producer consumerNode {fields} producerStack {{ name }} }} }}
        dependents(address: "aws_vpc.eks", {prod_filter}) {{
            nodes {{ stack address runCount node {fields} runs {{ totalCount }} }} }} }}"""
    result = query_data(estate, query)
    for row in result["why"]["nodes"] + result["graph"]["nodes"]:
        assert row["dependentNode"]["address"] == row["dependent"]
        assert row["dependencyNode"] == {"stack": row["dependencyStack"], "address": row["dependency"]}
    for row in result["links"]["nodes"]:
        assert (row["consumerNode"]["stack"], row["producerStack"]["name"]) == (row["consumer"], row["producer"])
    assert len(set(get_field_values(result["dependents"], "stack"))) == 4
    for row in result["dependents"]["nodes"]:
        assert (*row["node"].values(), row["runs"]["totalCount"]) == (row["stack"], row["address"], row["runCount"])


def test_example_clients_print_their_reports(store):
    def run_example(name, *arguments):
        command = [sys.executable, REPOSITORY_ROOT / "examples" / name, url, *arguments]
        process = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return process.stdout + process.stderr

    with run_server(store) as url:
        page, report = run_example("service_page.py", "cluster"), run_example("weekly_report.py", "2020-01-01")
        assert run_example("service_page.py", "clustr") == "there is no stack named clustr; did you mean cluster?\n"
    assert "Reads: `network-prod`.\n\nRead by: `app`." in page
    assert "  - needed by `aws_ssm_parameter.rule` in `app`" in page
    assert (
        "- replace `aws_ecr_repository.app` in `cluster`, forced by `name`, commit `3f2a9c1`, actor `deploy-bot`"
        in report
    )
