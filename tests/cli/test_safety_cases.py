"""Command sequences over recorded Terraform runs, in which a wrong result would hide a risk.

Each JSON file in `tests/cases/safety` has the steps of one case. The expected results are model-labelled.
"""

import json
import shlex

import pytest
from typer.testing import CliRunner

from rungraph_cli.main import app
from rungraph_schema.errors import RungraphError
from tests.support.builders import REPOSITORY_ROOT

CASE_DIRECTORY = REPOSITORY_ROOT / "tests/cases/safety"


def has_row(result, expected):
    return any(expected.items() <= row.items() for row in json.loads(result.stdout)["nodes"])


@pytest.mark.parametrize("path", sorted(CASE_DIRECTORY.glob("*.json")), ids=lambda path: path.stem)
def test_recorded_case_gives_the_expected_results(path, location, monkeypatch):
    monkeypatch.chdir(CASE_DIRECTORY)
    for step in json.loads(path.read_text())["steps"]:
        result = CliRunner().invoke(app, [*shlex.split(step["run"]), "--store", location])
        assert isinstance(result.exception, RungraphError | SystemExit | None), step["run"]
        assert result.exit_code in step.get("exit", [0]), (step["run"], result.output)
        assert all(has_row(result, row) for row in step.get("rows", ())), (step["run"], result.output)
        assert not any(has_row(result, row) for row in step.get("no_rows", ())), (step["run"], result.output)
        if "total" in step:
            assert json.loads(result.stdout)["totalCount"] == step["total"]


@pytest.mark.parametrize(
    "options",
    [
        "--stack network --fail-on terraform_data.subnet",
        "--stack network --fail-on-action forget",
        "--fail-on orders:terraform_data.db_orders --allow-unmatched",
    ],
)
def test_a_gate_that_names_a_stack_requires_an_archive(options, tmp_path):
    plan, store = CASE_DIRECTORY / "producer-plan-delete.log.xz", tmp_path / "mistyped.db"
    result = CliRunner().invoke(app, ["impact", "--log", str(plan), "--store", str(store), *options.split()])
    assert "there is no archive" in str(result.exception)


@pytest.mark.parametrize(("actions", "exit_code"), [("delete,replace", 3), ("replace", 0)])
def test_a_removed_output_counts_as_a_delete(actions, exit_code, location, monkeypatch):
    monkeypatch.chdir(CASE_DIRECTORY)
    commands = [
        "ingest --stack up output-1-create.log.xz output-2-unchanged.log.xz",
        "ingest --stack down output-3-consumer.log.xz",
        f"impact --stack up --log output-4-rename.log.xz --fail-on down:terraform_data.* --fail-on-action {actions}",
    ]
    results = [CliRunner().invoke(app, [*command.split(), "--store", location]) for command in commands]
    assert [result.exit_code for result in results] == [0, 0, exit_code]
