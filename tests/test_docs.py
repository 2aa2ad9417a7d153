import re
import shlex
import shutil
import subprocess

import httpx
import pytest

from rungraph_api.settings import Settings
from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.selection.filters import RunFilter
from tests.examples import (
    PAGES_WITH_OUTPUT,
    TERRAFORM,
    TUTORIAL,
    ingest_estate,
    ingest_examples,
    read_code_blocks,
    regenerate_page,
)
from tests.support.builders import REPOSITORY_ROOT
from tests.support.processes import run_server

DOCS = REPOSITORY_ROOT / "docs"


@pytest.mark.parametrize("page", PAGES_WITH_OUTPUT, ids=lambda page: page.name)
def test_example_output_matches_docs(page, location):
    assert page.read_text() == regenerate_page(page, location), "run `python -m tests.examples`"


@pytest.mark.skipif(not TERRAFORM, reason="the tutorial needs terraform 1.4 or later, or tofu, on PATH")
def test_tutorial_output_matches_docs(tmp_path):
    assert TUTORIAL.read_text() == regenerate_page(TUTORIAL, str(tmp_path / "unused.db"))


def test_api_examples_return_results(tmp_path):
    ingest_examples(tmp_path / "archive.db")
    with run_server(tmp_path / "archive.db") as url, httpx.Client(timeout=60) as http:
        for query in read_code_blocks(DOCS / "api.md", "graphql"):
            response = http.post(f"{url}/graphql", json={"query": query}).json()
            (result,) = response["data"].values()
            assert "errors" not in response
            assert result.get("resources", result)["nodes"]
        for line in "".join(read_code_blocks(DOCS / "api.md", "sh")).splitlines():
            _, *options, target = shlex.split(line.replace("http://127.0.0.1:8000", url))
            body = (REPOSITORY_ROOT / options[1].removeprefix("@")).read_bytes() if options else None
            assert http.request("POST" if body else "GET", target, content=body).status_code == 200


def test_cypher_examples_match_query_results(neo4j_server):
    neo4j_server.clear()
    ingest_examples(neo4j_server.url)
    ingest_estate(neo4j_server.url)
    with neo4j_server.driver() as driver, open_archive(neo4j_server.url) as archive:
        direct_rows, latest_rows, failed_rows, stack_rows, cross_stack_rows = (
            driver.execute_query(query).records for query in read_code_blocks(DOCS / "neo4j.md", "cypher")
        )
        dependents, cross_stack_dependents = (
            archive.execute_query(DependentsQuery(address="aws_vpc.eks", filter=run_filter)).nodes
            for run_filter in (RunFilter(stacks=["eks-prod"], latest=True), RunFilter(stacks=["network-prod"]))
        )
    assert {"aws_subnet.db", "local.vpc_id"} < {row["address"] for row in direct_rows}
    assert [row["address"] for row in latest_rows] == sorted(row.address for row in dependents)
    assert [row["address"] for row in failed_rows] == ["aws_subnet.db"]
    assert [row["stack"] for row in stack_rows] == ["app", "cluster", "monitoring"]
    assert [(row["stack"], row["address"]) for row in cross_stack_rows] == sorted(
        (row.stack, row.address)
        for row in cross_stack_dependents
        if row.stack != "network-prod" and row.kind == "resource"
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_github_workflows_pass_actionlint():
    workflows = [block for block in read_code_blocks(DOCS / "feeding.md", "yaml") if "runs-on:" in block]
    assert len(workflows) == 2
    for workflow in workflows:
        result = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if name.upper() not in (DOCS / "operations.md").read_text()] == []


@pytest.mark.parametrize(
    "page",
    [*REPOSITORY_ROOT.glob("*.md"), REPOSITORY_ROOT / "examples/README.md", *sorted(DOCS.glob("*.md"))],
    ids=lambda page: page.name,
)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
