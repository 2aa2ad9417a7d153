import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rungraph_ingest.record.backend import compute_location_keys
from rungraph_ingest.record.launcher import TerraformLauncher
from rungraph_schema.keys import KeyKind, hash_key, hash_path_suffixes
from tests.ingest.record.support import query_rows, record_to_spool_file
from tests.ingest.samples import RUNGRAPH, run_cli, wait_until, write_file

BEFORE = b"""
resource "terraform_data" "old" { input = "CANARY" }
resource "terraform_data" "database" { triggers_replace = "CANARY 1" }
"""
AFTER = b"""
resource "terraform_data" "new" { input = "CANARY" }
resource "terraform_data" "database" { triggers_replace = "CANARY 2" }
moved {
  from = terraform_data.old
  to   = terraform_data.new
}
"""


def get_provided_keys(observation):
    return {provided.key for provided in observation.provides}


def test_apply_of_a_saved_plan_includes_its_move_and_forcing_attributes(terraform, tmp_path):
    command = (terraform, "-chdir=stacks/db")
    write_file(tmp_path / "stacks/db/main.tf", BEFORE)
    subprocess.run([*command, "apply", "-auto-approve"], check=True, capture_output=True)
    write_file(tmp_path / "stacks/db/main.tf", AFTER)
    (plan_log, saved_plan), _ = record_to_spool_file("--", *command, "plan", "-out", "saved")
    (log, plan, state), _ = record_to_spool_file("--", *command, "apply", "saved")

    assert plan.id == saved_plan.id
    assert {(change.address, change.moved_from, *change.forced_by) for change in plan.changes} == {
        ("terraform_data.new", "terraform_data.old"),
        ("terraform_data.database", None, "triggers_replace"),
    }
    written = json.loads((tmp_path / "stacks/db/terraform.tfstate").read_text())
    assert (state.lineage, state.serial) == (hash_key(KeyKind.LINEAGE, written["lineage"]), written["serial"])
    assert (
        log.directory_hashes
        == plan.directory_hashes
        == state.directory_hashes
        != plan_log.directory_hashes
        == saved_plan.directory_hashes
    )
    assert hash_path_suffixes("../db/terraform.tfstate")[0] in get_provided_keys(log)
    assert not any("CANARY" in observation.model_dump_json() for observation in (log, plan, state))


def test_failed_plan_does_not_read_an_earlier_plan_file(terraform, tmp_path):
    subprocess.run([terraform, "plan", "-out=saved"], check=True, capture_output=True)
    write_file(tmp_path / "main.tf", b'resource "terraform_data" "a" { input = file("missing") }')
    assert [observation.kind for observation in record_to_spool_file("--", terraform, "plan", "-out=saved")[0]] == [
        "log"
    ]


@pytest.mark.parametrize(
    ("options", "arguments", "kinds"),
    [
        ([], ["apply", "-auto-approve"], ["log", "state"]),
        (["--no-inspect"], ["apply", "-auto-approve"], ["log"]),
        ([], ["apply", "-auto-approve", "-state=other.tfstate"], ["log"]),
        ([], ["plan"], ["log"]),
        ([], ["validate"], ["log"]),
    ],
)
def test_state_is_read_only_if_the_run_used_the_backend(terraform, monkeypatch, options, arguments, kinds):
    monkeypatch.setenv("TF_CLI_ARGS", "-no-color")
    observations, process = record_to_spool_file(*options, "--", terraform, *arguments)
    assert [observation.kind for observation in observations] == kinds
    assert "not read" not in process.stderr


def write_wrapper_script(tmp_path, terraform, replacement, commands="state|show"):
    script = f'#!/bin/sh\ncase "$1" in {commands}) {replacement};; *) exec {terraform} "$@";; esac'
    path = write_file(tmp_path / "bin/terraform", script.encode())
    path.chmod(0o700)
    return path


@pytest.mark.parametrize("fault", ["exit 1", "echo CANARY", """echo '{"version": 4, "lineage": "CANARY", '"""])
def test_inspection_failure_loses_only_the_state(terraform, tmp_path, fault):
    process = run_cli(
        "record", "--stack", "a", "--", write_wrapper_script(tmp_path, terraform, fault), "apply", "-auto-approve"
    )
    assert (process.returncode, "the state was not read" in process.stderr, "CANARY" in process.stderr) == (
        0,
        True,
        False,
    )
    assert [run["command"] for run in query_rows("runs")] == ["apply"]


def test_show_is_the_fallback_if_state_pull_fails(terraform, tmp_path):
    (_, state), _ = record_to_spool_file(
        "--", write_wrapper_script(tmp_path, terraform, "exit 1", "state"), "apply", "-auto-approve"
    )
    assert ("terraform_data.cluster" in state.shape.nodes, state.lineage) == (True, None)


def test_signal_aborts_a_hung_inspection_and_the_run_is_archived(terraform, tmp_path):
    program = write_wrapper_script(tmp_path, terraform, "touch started; exec sleep 600")
    with subprocess.Popen([RUNGRAPH, "record", "--stack", "a", "--", program, "apply", "-auto-approve"]) as process:
        wait_until((tmp_path / "started").exists)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert [run["command"] for run in query_rows("runs")] == ["apply"]


def test_run_started_by_a_provisioner_is_excluded(terraform, tmp_path):
    write_file(tmp_path / "inner/main.tf", b'resource "terraform_data" "inner" {}')
    provisioner = f'provisioner "local-exec" {{\ncommand = "cd inner && {terraform} apply -auto-approve"\n}}'
    write_file(tmp_path / "main.tf", f'resource "terraform_data" "outer" {{\n{provisioner}\n}}'.encode())
    (log, _), _ = record_to_spool_file("--", terraform, "apply", "-auto-approve")
    assert (log.outcome, [change.address for change in log.changes]) == ("succeeded", ["terraform_data.outer"])


def test_workspace_state_lacks_the_keys_of_the_default_workspace(terraform, tmp_path):
    subprocess.run([terraform, "workspace", "new", "green"], check=True, capture_output=True)
    (log, state), _ = record_to_spool_file("--", terraform, "apply", "-auto-approve")
    assert state.workspace == "green"
    assert hash_path_suffixes(f"{tmp_path.name}/terraform.tfstate.d/green/terraform.tfstate")[0] in get_provided_keys(
        log
    )
    assert hash_path_suffixes("terraform.tfstate")[0] not in get_provided_keys(log)


class EmptyBackendHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)


def test_location_comes_from_the_backend_settings_without_the_password(terraform, tmp_path):
    write_file(tmp_path / "backend.tf", b'terraform {\nbackend "http" {}\n}')
    with HTTPServer(("127.0.0.1", 0), EmptyBackendHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            address = f"http://127.0.0.1:{server.server_port}/states/db"
            settings = [f"-backend-config={pair}" for pair in (f"address={address}", "username=a", "password=CANARY")]
            subprocess.run([terraform, "init", *settings], check=True, capture_output=True)
            observations, _ = record_to_spool_file("--", terraform, "plan")
        finally:
            server.shutdown()
    assert get_provided_keys(observations[0]) == {hash_key(KeyKind.LOCATION, address)}
    assert "CANARY" not in str(observations)


@pytest.mark.parametrize(
    ("text", "location"),
    [
        (
            '{"backend": {"type": "s3", "config": {"bucket": "b", "key": "k", "secret_key": "x"}}}',
            "s3://b/env:/green/k",
        ),
        ('{"backend": {"type": "gcs", "config": {"bucket": "b", "prefix": "p"}}}', "gs://b/p/green.tfstate"),
        ('{"backend": {"type": "unheard-of", "config": {"path": "p"}}}', None),
        ('{"backend": {"type": "s3", "con', None),
    ],
)
def test_location_keys_of_other_backends(tmp_path, monkeypatch, text, location):
    monkeypatch.setenv("TF_DATA_DIR", "data")
    write_file(tmp_path / "db/data/terraform.tfstate", text.encode())
    expected = [hash_key(KeyKind.LOCATION, location)] if location else []
    assert compute_location_keys(TerraformLauncher(["terraform", "-chdir=db"]), "green") == expected


def test_changes_lists_the_move_and_the_forced_replacement_of_the_apply(terraform, tmp_path):
    def run_record(*arguments):
        assert run_cli("record", "--stack", "db", "--", terraform, *arguments).returncode == 0

    write_file(tmp_path / "main.tf", BEFORE)
    run_record("apply", "-auto-approve")
    write_file(tmp_path / "main.tf", AFTER)
    run_record("plan", "-out", "saved")
    run_record("apply", "saved")

    runs = sorted(query_rows("runs"), key=lambda run: run["startedAt"] or "")
    assert [run["command"] for run in runs] == ["apply", "plan", "apply"]
    rows = {row["address"]: row for row in query_rows("changes", runs[-1]["id"])}
    assert rows["terraform_data.new"]["movedFrom"] == "terraform_data.old"
    assert rows["terraform_data.database"]["forcedBy"] == ["triggers_replace"]
    assert {row["status"].lower() for row in rows.values()} == {"applied"}
