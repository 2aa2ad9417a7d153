"""Every query returns the same result through GraphQL, REST, the command line and `--server`, on real logs."""

import json

import httpx
import pytest
from typer.testing import CliRunner

from rungraph_archive.queries.registry import QUERY_REGISTRY, load_query_class
from rungraph_cli.main import app
from rungraph_schema.fields import to_camel_case
from tests.support.processes import run_server, select_all_fields

VPC = {"address": "aws_vpc.eks"}
QUERY_ARGUMENTS = {
    "dependents": VPC,
    "dependencies": {"address": "aws_eks_cluster.this"},
    "dependency-runs": VPC | {"other": "aws_subnet.db"},
    "impact": {"addresses": ["aws_vpc.eks"]},
    "why": {"dependent": "aws_ecr_repository.app", "dependency": "aws_vpc.eks"},
    "graph": VPC,
    "history": {"address": "aws_subnet.db"},
    "diff": {"run": 4},
    "explain": {"run": 6},
    "search": {"pattern": "aws_subnet.*"},
    "timing": {"run": 1},
    "durations": {"address": "aws_subnet.db"},
    "run": {"id": 6},
    **{name: {"run": 6} for name in ("resources", "references", "providers", "changes", "failures", "drift")},
}


@pytest.fixture(scope="module")
def http(examples):
    with run_server(examples) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield client


def normalize_result(result):
    """Return `result` with uniform enum values and times: GraphQL uses upper case, and an offset for UTC."""
    return json.loads(json.dumps(result).lower().replace("+00:00", "z").replace("-", "_"))


def post_graphql(http, query):
    response = http.post("/graphql", json={"query": query}).json()
    assert "errors" not in response, response["errors"]
    return next(iter(response["data"].values()))


@pytest.mark.parametrize("name", QUERY_REGISTRY)
def test_all_interfaces_return_the_same_result(name, http, examples, example_runs):
    arguments = {
        key: example_runs[value - 1].id if isinstance(value, int) else value
        for key, value in QUERY_ARGUMENTS.get(name, {}).items()
    }
    rest_result = http.get(f"/v1/{name}", params=arguments).raise_for_status().json()
    assert name in ("run", "files", "drift", "links") or rest_result["nodes"]

    graphql_arguments = ", ".join(f"{key}: {json.dumps(value)}" for key, value in arguments.items())
    field = to_camel_case(name.replace("-", "_"))
    if graphql_arguments:
        field += f"({graphql_arguments})"
    graphql_result = post_graphql(http, f"{{ {field} {select_all_fields(load_query_class(name).get_result_type())} }}")
    assert normalize_result(graphql_result) == normalize_result(rest_result)

    command = [name, *(value if isinstance(value, str) else value[0] for value in arguments.values())]
    for archive_options in (["--store", examples], ["--server", str(http.base_url)]):
        assert (
            json.loads(
                CliRunner().invoke(app, [*command, *archive_options, "--format", "json"], catch_exceptions=False).stdout
            )
            == rest_result
        )
    for output_format in ("table", "csv", "markdown"):
        assert (
            CliRunner()
            .invoke(app, [*command, "--store", examples, "--format", output_format], catch_exceptions=False)
            .stdout
        )


def test_diff_impact_and_history_of_the_example_stack(http, example_runs):
    three, four, six, seven = (example_runs[number - 1].id for number in (3, 4, 6, 7))
    assert post_graphql(
        http, f'{{ diff(base: "{three}", run: "{four}") {{ nodes {{ subject change address before }} }} }}'
    )["nodes"] == [
        {
            "subject": "REFERENCE",
            "change": "REMOVED",
            "address": "aws_iam_policy.ci_reader",
            "before": "aws_ssm_parameter.network",
        }
    ]
    impacted = {
        row["address"]
        for row in post_graphql(http, '{ impact(addresses: ["aws_vpc.eks"]) { nodes { address } } }')["nodes"]
    }
    assert "aws_ssm_parameter.network" in impacted
    assert "aws_iam_policy.ci_reader" not in impacted
    history = post_graphql(http, '{ history(address: "aws_subnet.db") { nodes { status run { id } } } }')["nodes"]
    assert [(row["run"]["id"], row["status"]) for row in history if row["status"]] == [
        (six, "FAILED"),
        (seven, "APPLIED"),
    ]


def test_graphql_resolves_from_a_dependency_to_runs_failures_and_blocked_resources(http):
    query = """{ dependents(address: "aws_subnet.db", first: 1) { nodes { runs { nodes {
        failures { nodes { address blocked { nodes { address } } } } } } } } }"""
    runs = post_graphql(http, query)["nodes"][0]["runs"]["nodes"]
    blocked = [{"address": "aws_route_table_association.db"}, {"address": "aws_ssm_parameter.db_subnet"}]
    assert [run["failures"]["nodes"] for run in runs] == [
        [],
        [],
        [{"address": "aws_subnet.db", "blocked": {"nodes": blocked}}],
    ]


def test_errors_have_the_same_code_in_rest_and_graphql(http):
    rest_result = http.get("/v1/dependents", params={"address": "aws_vpc.ekss"})
    assert (rest_result.status_code, rest_result.headers["content-type"]) == (404, "application/problem+json")
    (error,) = http.post("/graphql", json={"query": '{ dependents(address: "aws_vpc.ekss") { totalCount } }'}).json()[
        "errors"
    ]
    assert error["extensions"]["code"] == rest_result.json()["code"] == "UNKNOWN_ADDRESS"
    assert error["extensions"]["suggestions"][0] == rest_result.json()["suggestions"][0] == "aws_vpc.eks"
    for query in ("{ nope }", "{", "{ runs(first: -1) { totalCount } }"):
        assert http.post("/graphql", json={"query": query}).json()["errors"][0]["extensions"]["code"] == "INVALID_INPUT"
    assert post_graphql(http, '{ run(id: "none") { id } }') is None


def test_misspelled_filter_parameter_is_rejected(http):
    response = http.get("/v1/runs", params={"stack": "hostile"})
    assert (response.status_code, response.json()["detail"]) == (400, "stack: is not a parameter of this route")
    assert http.get("/v1/runs", params={"stacks": "hostile", "outcomes": "failed"}).json()["totalCount"] == 1


def test_a_browser_gets_graphiql(http):
    assert "graphiql" in http.get("/graphql", headers={"accept": "text/html"}).text.lower()
