"""Links in recorded stacks: the Terraform examples, and OpenTofu workspaces with equal addresses."""

import json
import lzma
import re
from pathlib import Path

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependenciesQuery, DependentsQuery
from rungraph_archive.queries.graph import GraphQuery
from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_archive.queries.why import WhyQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import Direction
from rungraph_schema.errors import UnknownAddress
from tests.archive.links.builders import query_dependents, query_links
from tests.ingest.samples import write_file
from tests.ingest.sources.test_buckets import bucket  # noqa: F401
from tests.support.builders import REPOSITORY_ROOT
from tests.support.commands import invoke_cli, query_rows

JOBS = Path(__file__).parent / "workspaces/jobs"
EXPECTED_DEPENDENTS = json.loads((JOBS.parent / "dependents.json").read_text())
STATES = {
    "base": "base.tfstate",
    "base-blue": "env:/blue/base.tfstate",
    "base-green": "env:/green/base.tfstate",
    "edge": "edge/terraform.tfstate",
    "edge-decoy": "edge/terraform.tfstate.d/decoy/terraform.tfstate",
    "svc": "svc.tfstate",
    "tool": "tool/terraform.tfstate",
}
STACKS_BY_PATH_NAME = {
    "base@blue": "base-blue",
    "base@green": "base-green",
    "edge/terraform": "edge",
    "edge/terraform@decoy": "edge-decoy",
    "tool/terraform": "tool",
}
EXPECTED_LINKS = {
    ("edge", "base-blue"),
    ("edge-decoy", "base-green"),
    ("svc", "edge"),
    ("svc", "base"),
    ("tool", "base"),
    ("tool", "edge-decoy"),
}
RULE = "aws_vpc_security_group_ingress_rule.http"
PROD = RunFilter(stacks=["network-prod"])


def ingest_with_pattern(location, pattern, *paths):
    status, output = invoke_cli("ingest", "--store", location, "--stack-pattern", pattern, *paths)
    assert status == 0, output


def read_last_state(stack):
    return lzma.decompress(max(JOBS.glob(f"{stack}/*/state.json.xz")).read_bytes())


def assert_dependents(archive, *, all_certain=False):
    for target, expected_rows in EXPECTED_DEPENDENTS.items():
        current_rows = {row for row in query_dependents(archive, *target.split(":")) if not row.endswith("-")}
        certain, expected = {row for row in current_rows if not row.endswith("?")}, set(expected_rows)
        assert certain <= expected <= {row.removesuffix("?") for row in current_rows}, target
        assert certain == expected or not all_certain, target


@pytest.mark.parametrize("files", ["*.xz", "*.log.xz", "*.json.xz", "state.json.xz"])
def test_dependents_have_no_false_negatives_or_certain_false_positives(archive, location, files):
    ingest_with_pattern(location, "workspaces/jobs/{stack}/**", *sorted(JOBS.glob(f"*/*/{files}")))
    assert_dependents(archive, all_certain=files == "*.xz")
    current = {link[:2] for link in query_links(archive, current=True, unresolved=False)}
    assert current == EXPECTED_LINKS


def test_apply_log_of_saved_plan_has_only_unresolved_links(archive, location):
    ingest_with_pattern(location, "workspaces/jobs/{stack}/**", *sorted(JOBS.glob("*/*/apply.log.xz")))
    assert {link[:2] for link in query_links(archive)} == {(consumer, None) for consumer, _ in EXPECTED_LINKS}


@pytest.mark.parametrize("source", ["directory", "bucket"])
def test_links_resolve_from_states_only(archive, location, tmp_path, request, source):
    if source == "directory":
        for stack, path in STATES.items():
            write_file(tmp_path / "states" / path, read_last_state(stack))
    else:
        client = request.getfixturevalue("bucket").meta.client
        client.create_bucket(Bucket="states")
        for stack, path in STATES.items():
            client.put_object(Bucket="states", Key=path, Body=read_last_state(stack))
    ingest_with_pattern(
        location, "states/{stack**}.tfstate", tmp_path / "states" if source == "directory" else "s3://states/"
    )
    for name, stack in STACKS_BY_PATH_NAME.items():
        archive.rename_stack(name, stack)
    assert query_links(archive, unresolved=False) == query_links(archive) == {(*pair, True) for pair in EXPECTED_LINKS}
    assert_dependents(archive)


@pytest.fixture
def example_archive(archive, location):
    ingest_with_pattern(location, "examples/estate/{stack}/**", REPOSITORY_ROOT / "examples/estate")
    return archive


def test_both_stores_return_equal_results(neo4j_server, tmp_path):
    neo4j_server.clear()
    results = []
    for location in (neo4j_server.url, str(tmp_path / "archive.db")):
        ingest_with_pattern(location, "examples/estate/{stack}/**", REPOSITORY_ROOT / "examples/estate")
        with open_archive(location) as archive:
            queries = [LinksQuery(), WhyQuery(dependent=RULE, dependency="aws_vpc.eks", filter=PROD)]
            for row in archive.execute_query(SearchQuery(first=1000)).nodes:
                run_filter = RunFilter(stacks=[row.stack])
                queries += [
                    query_class(address=row.address, filter=run_filter)
                    for query_class in (DependentsQuery, DependenciesQuery, GraphQuery)
                ]
                queries.append(ImpactQuery(addresses=[row.address], filter=run_filter))
            results.append(list(map(archive.execute_query, queries)))
    assert len(results[0]) > 80
    assert results[0] == results[1]


def test_cloud_id_resolves_to_its_resource(example_archive, location):
    console = lzma.decompress(
        (REPOSITORY_ROOT / "examples/estate/network-prod/01-create/console.txt.xz").read_bytes()
    ).decode()
    vpc = re.search(r"aws_vpc.eks: Creation complete.*id=(vpc-\w+)", console)[1]
    for arguments in (["dependents"], ["dependencies"], ["impact"], ["graph"], ["history"], ["why", RULE]):
        by_address = query_rows(location, *arguments, "aws_vpc.eks", "--stack", "network-prod")
        assert query_rows(location, *arguments, vpc) == by_address, arguments
        assert by_address or arguments == ["dependencies"]
    with pytest.raises(UnknownAddress, match="cloud id"):
        example_archive.execute_query(DependentsQuery(address="vpc-00000000000000000"))


def test_why_returns_evidence_for_each_cross_stack_edge(example_archive):
    for run_filter in (PROD, RunFilter(stacks=["app"]), None):
        result = example_archive.execute_query(WhyQuery(dependent=RULE, dependency="aws_vpc.eks", filter=run_filter))
        first, second = (step for step in result.nodes if step.via == "stack")
        assert (result.current, result.certain) == (True, True)
        assert (first.dependency_stack, first.dependency) == ("cluster", "output.node_security_group_id")
        assert (second.dependency_stack, second.dependency) == ("network-prod", "output.vpc_id")
        assert "lineage" in first.evidence
        assert "s3://acme-tfstate/prod/network.tfstate" in second.evidence
    staging = RunFilter(stacks=["network-staging"])
    assert not example_archive.execute_query(WhyQuery(dependent=RULE, dependency="aws_vpc.eks", filter=staging)).holds
    assert not example_archive.execute_query(
        WhyQuery(dependent=RULE, dependency="aws_vpc.eks", within_stack=True)
    ).holds


def test_graph_crosses_stacks_unless_within_stack_is_set(example_archive):
    def query_stack_pairs(**options):
        edges = example_archive.execute_query(GraphQuery(first=1000, **options)).nodes
        return {(edge.stack, edge.dependency_stack) for edge in edges if edge.stack != edge.dependency_stack}

    consumer_pairs = {(stack, "network-prod") for stack in ("app", "cluster", "monitoring")}
    assert query_stack_pairs(address="aws_vpc.eks", filter=PROD) == consumer_pairs | {("app", "cluster")}
    assert query_stack_pairs(address=RULE, direction=Direction.DEPENDENCIES) == {
        ("app", "cluster"),
        ("cluster", "network-prod"),
    }
    assert query_stack_pairs(address="aws_vpc.eks", within_stack=True) == set()
