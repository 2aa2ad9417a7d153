"""What each format shows of links between stacks."""

import pytest
from typer.testing import CliRunner

from rungraph_cli.main import app
from tests.support.builders import REPOSITORY_ROOT
from tests.support.processes import run_rungraph

ESTATE = REPOSITORY_ROOT / "examples/estate"
VPC = "aws_vpc.eks --stack network-prod"


def build_command_runner(tmp_path_factory, *paths):
    """Ingest `paths` into a new store, and return a function that runs a command line on it."""
    store = str(tmp_path_factory.mktemp("estate") / "archive.db")
    run_rungraph("ingest", "--store", store, "--stack-pattern", "examples/estate/{stack}/**", *paths).check_returncode()

    def run_command(command_line, *arguments):
        return CliRunner().invoke(app, [*command_line.split(), *arguments, "--store", store], catch_exceptions=False)

    return run_command


@pytest.fixture(scope="module")
def run_on_estate(tmp_path_factory):
    return build_command_runner(tmp_path_factory, ESTATE)


@pytest.fixture(scope="module")
def run_on_logs(tmp_path_factory):
    """Without plans, few links are certain. Without network-staging, one is unresolved."""
    return build_command_runner(
        tmp_path_factory, *(ESTATE / stack / "*/*.log.xz" for stack in ("app", "cluster", "network-prod"))
    )


def get_header_row(result):
    return result.stdout.split("\n\n")[1].splitlines()[0]


def test_table_shows_certain_and_target_stack_columns_only_if_they_vary(run_on_estate, run_on_logs):
    result = run_on_estate(f"dependents {VPC}")
    assert "dependents of aws_vpc.eks in network-prod" in result.stdout
    assert ("certain" in get_header_row(result), "target's stack" in get_header_row(result)) == (False, False)
    for command in ("dependents", "impact"):
        assert "target's stack" in get_header_row(run_on_estate(f"{command} aws_vpc.eks"))
        assert "certain" in get_header_row(run_on_logs(f"{command} {VPC}"))


def test_current_and_certain_have_negative_forms(run_on_logs):
    def get_rows(option):
        return set(run_on_logs(f"dependents {VPC} --format csv {option}").stdout.splitlines()[1:])

    for name in ("current", "certain"):
        matching, non_matching = get_rows(f"--{name}"), get_rows(f"--not-{name}")
        assert (bool(matching), bool(non_matching), matching & non_matching, matching | non_matching) == (
            True,
            True,
            set(),
            get_rows(""),
        )


@pytest.mark.parametrize("output_format", ["table", "markdown", "csv", "dot", "mermaid"])
def test_every_format_warns_of_unresolved_links(run_on_logs, output_format):
    assert "no known producer" in run_on_logs(f"dependents {VPC} --format {output_format}").output


def test_why_shows_evidence_for_each_cross_stack_edge(run_on_estate):
    rows = run_on_estate("why aws_route_table.pods aws_vpc.eks").stdout.splitlines()
    (cross_stack_row,) = (row for row in rows if "it reads the state at s3://" in row)
    assert cross_stack_row.split()[:5] == [
        "cluster",
        "data.terraform_remote_state.network",
        "output.vpc_id",
        "network-prod",
        "stack",
    ]


def test_markdown_groups_matches_and_rows_by_stack(run_on_estate):
    plan = ESTATE / "cluster/02-replace/plan.log.xz"
    gate = run_on_estate("impact --stack cluster --fail-on aws_ssm* --format markdown --log", str(plan)).stdout
    assert (
        "In cluster:\n\n- `aws_ssm_parameter.log_group`: planned update\n\nIn app:\n\n- `aws_ssm_parameter.image`"
        in gate
    )
    blocks = run_on_estate(f"impact {VPC} --format markdown").stdout.split("\n\n")
    assert "`aws_route_table.pods`" in blocks[blocks.index("Downstream in cluster:") + 1]


def test_links_are_listed_and_drawn(run_on_estate, run_on_logs):
    assert (
        "Apply in this order: network-prod, network-staging, cluster, monitoring, app" in run_on_estate("links").stdout
    )
    assert "rungraph link CONSUMER PRODUCER" in run_on_logs("links --unresolved").stdout
    lines = run_on_estate("links --format mermaid").stdout.splitlines()
    name = {line.split('"')[1]: line.split("[")[0].strip() for line in lines if '"' in line}
    assert {f"  {name['app']} --> {name['cluster']}", f"  {name['app']} -.-> {name['network-prod']}"} < set(lines)


@pytest.mark.parametrize(
    "command_line", [f"dependents {VPC}", f"impact {VPC}", "why aws_ssm_parameter.rule aws_vpc.eks"]
)
def test_a_diagram_puts_each_node_in_its_own_stack(run_on_estate, command_line):
    stacks = run_on_estate(f"{command_line} --format dot").stdout.split("subgraph")
    assert [
        'label="network-prod"' in stack for stack in stacks if "aws_vpc.eks" in stack or "output.vpc_id" in stack
    ] == [True]
    assert len(stacks) > 3


def test_diagram_marks_uncertain_edges_and_supports_within_stack(run_on_logs):
    assert '[label="not certain"' in run_on_logs(f"dependents {VPC} --format dot").stdout
    assert run_on_logs(f"dependents {VPC} --within-stack --format dot").stdout.count("subgraph") == 1
