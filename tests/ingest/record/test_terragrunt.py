import shutil
import subprocess

import pytest

from rungraph_schema.keys import hash_path_suffixes
from tests.ingest.record.support import query_rows, record_to_spool_file
from tests.ingest.samples import run_cli, write_file


@pytest.fixture
def applied_units(terragrunt):
    subprocess.run([terragrunt, "run", "--all", "apply"], check=True, capture_output=True)


@pytest.mark.parametrize(
    "script",
    [
        "exec terragrunt run --all=true -- apply",
        "TG_FILTER='./*' terragrunt run -- apply",
        # With the report written to another path, only the log shows how many units there were.
        None,
    ],
)
def test_multiple_units_are_not_stored_in_one_stack(terragrunt, tmp_path, script):
    direct = [terragrunt, "run", "--filter", "./dns", "--filter", "./vpc", "--report-file", "own.json", "--", "apply"]
    process = run_cli("record", "--stack", "prod", "--", *(["sh", "-c", script] if script else direct))
    assert process.returncode == 0
    assert f"not archived: Terragrunt ran {3 if script else 2} units" in process.stderr
    assert not (tmp_path / "archive.db").exists()


def test_single_unit_is_stored_without_the_runs_of_its_dependencies(terragrunt, applied_units):
    process = run_cli("record", "--stack", "prod", "--", terragrunt, "apply", "-auto-approve", "--working-dir", "app")
    assert process.returncode == 0
    assert {(run["stack"], run["command"]) for run in query_rows("runs")} - {("prod", "state")} == {("prod", "apply")}


def test_unit_selected_by_a_filter_gets_its_own_stack(terragrunt):
    for unit in ("dns", "vpc"):
        run_cli("record", "--stack", "prod", "--", terragrunt, "run", "--filter", f"./{unit}", "--", "apply")
    assert sorted(run["stack"] for run in query_rows("runs")) == ["prod/dns", "prod/vpc"]


@pytest.mark.parametrize("template", [("{}", "--working-dir", "app"), ("run", "--working-dir=app", "--", "{}")])
def test_plan_state_and_location_belong_to_the_unit(terragrunt, applied_units, tmp_path, template):
    def record_subcommand(*arguments):
        index = template.index("{}")
        return record_to_spool_file("--", terragrunt, *template[:index], *arguments, *template[index + 1 :])[0]

    state = tmp_path / "states/app.tfstate"
    write_file(tmp_path / "app/backend.tf", f'terraform {{\nbackend "local" {{ path = "{state}" }}\n}}'.encode())
    shutil.rmtree(tmp_path / "app/.terragrunt-cache")
    assert [observation.kind for observation in record_subcommand("plan", "-out", "saved")] == ["log", "plan"]
    log, plan, pulled = record_subcommand("apply", "saved")
    assert [change.address for change in plan.changes] == ["terraform_data.app"]
    assert "terraform_data.app" in pulled.shape.nodes
    assert hash_path_suffixes("states/app.tfstate")[0] in {provided.key for provided in log.provides}
