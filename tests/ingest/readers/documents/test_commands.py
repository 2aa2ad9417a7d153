"""Plans and states through `ingest`, `worker`, the upload endpoint and `impact`."""

import json

import httpx
import pytest

from tests.ingest.readers.documents.support import load_recording
from tests.ingest.samples import write_file
from tests.support.processes import run_rungraph, run_server


def run_with_store(store, *arguments):
    return run_rungraph(*map(str, arguments), "--store", str(store))


def query_dependents(store, stack):
    process = run_with_store(store, "dependents", "terraform_data.vpc", "--stack", stack, "--format", "json")
    return {(row["address"], row["current"]) for row in json.loads(process.stdout)["nodes"] if row["stack"] == stack}


EXPECTED_DEPENDENTS = {("terraform_data.gateway", True), ("terraform_data.subnet", True)}


@pytest.mark.parametrize("command", [["ingest"], ["worker", "--once"]])
def test_directory_of_states_yields_a_stack_for_each(tmp_path, command):
    write_file(tmp_path / "states/network/terraform.tfstate", load_recording("network/state"))
    write_file(tmp_path / "states/network/terraform.tfstate.backup", load_recording("app/state"))
    write_file(tmp_path / "states/env:/green/network/terraform.tfstate", load_recording("green/state"))
    store = tmp_path / "archive.db"
    process = run_with_store(
        store, *command, "--stack-pattern", "states/{stack**}/terraform.tfstate", tmp_path / "states"
    )
    assert process.returncode == 0, process.stderr
    assert query_dependents(store, "network") == query_dependents(store, "network@green") == EXPECTED_DEPENDENTS
    assert not any(b"fake-Heron" in file.read_bytes() for file in tmp_path.glob("archive.db*"))


def test_state_can_be_uploaded(tmp_path):
    with run_server(tmp_path / "archive.db") as url:
        httpx.post(
            f"{url}/v1/logs?stack=network", content=load_recording("network/state"), timeout=60
        ).raise_for_status()
    assert query_dependents(tmp_path / "archive.db", "network") == EXPECTED_DEPENDENTS


def test_impact_accepts_a_plan_and_rejects_a_state(tmp_path):
    state = write_file(tmp_path / "state.json", load_recording("terraform-1.15.5/state"))
    plan = write_file(tmp_path / "plan.json", load_recording("terraform-1.15.5/change"))
    store = tmp_path / "archive.db"
    run_with_store(store, "ingest", "--stack", "app", state)
    gate = ["impact", "--stack", "app", "--fail-on"]
    blocked = run_with_store(store, *gate, "null_resource.middle", "--log", plan)
    assert blocked.returncode == 3
    assert "null_resource.middle: planned replace" in blocked.stdout
    assert run_with_store(store, *gate, "null_resource.middle", "--log", state).returncode == 4
