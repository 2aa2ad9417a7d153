import contextlib
import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rungraph_ingest.record.annotation import annotate_runs, resolve_outcome
from rungraph_ingest.record.command import record_command
from rungraph_ingest.record.signals import defer_signals
from rungraph_schema.enums import Outcome
from tests.ingest.record.support import query_rows
from tests.ingest.samples import (
    PARSE_OPTIONS,
    RUNGRAPH,
    load_example_log,
    make_observation,
    run_cli,
    wait_until,
    write_file,
)

SIGNAL_COUNTER_SCRIPT = """
import signal, sys, time
received = []
signal.signal(signal.SIGINT, lambda *_: received.append(1))
print("ready", flush=True)
while not received:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(received))
"""


def record_in_process(*command):
    with defer_signals() as signals:
        return record_command(command, PARSE_OPTIONS, signals)


def record_single_run(*command):
    recording = record_in_process(*command)
    (run,) = annotate_runs(recording, {})
    return recording.status, run


def test_interactive_apply_on_a_terminal_is_archived(terraform, scratch):
    controller, terminal = pty.openpty()
    command = [RUNGRAPH, "record", "--stack", "eks", "--", terraform, "apply", "-var", "password=hunter2pass"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        output = b""
        while b"Enter a value" not in output:
            output += os.read(controller, 10_000)
        os.write(controller, b"yes\n")
        with contextlib.suppress(OSError):  # A pseudo-terminal reports its end as an error.
            while chunk := os.read(controller, 10_000):
                output += chunk
    os.close(controller)
    assert process.returncode == 0
    assert b"Apply complete! Resources: 2 added" in output
    assert b"[TRACE]" not in output
    assert list(scratch.iterdir()) == []
    assert "terraform_data.cluster" in run_cli("dependents", "terraform_data.network").stdout
    assert "hunter2pass" not in run_cli("export").stdout


def test_run_is_labelled_with_its_environment(terraform, tmp_path, monkeypatch):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "release"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "--no-verify", "-m", "Start"], check=True)
    subprocess.run(["git", "config", "user.name", "Test"], check=True)
    monkeypatch.setenv("TF_WORKSPACE", "prod")
    status, run = record_single_run(terraform, "plan", "-detailed-exitcode")
    assert (status, run.outcome, len(run.changes)) == (2, Outcome.SUCCEEDED, 2)
    assert run.labels == {
        "exit-status": "2",
        "workspace": "prod",
        "directory": str(tmp_path),
        "actor": "Test",
        "branch": "release",
        "commit": subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip(),
    }
    monkeypatch.setenv("GITLAB_USER_LOGIN", "deployer")
    assert record_single_run(terraform, "plan")[1].labels["actor"] == "deployer"


def test_unlogged_syntax_error_is_a_failure(terraform, tmp_path):
    write_file(tmp_path / "main.tf", b"resource {")
    status, run = record_single_run(terraform, "plan")
    assert (status, run.outcome) == (1, Outcome.FAILED)


def test_destroy_help_is_not_a_successful_destroy(terraform):
    status, run = record_single_run(terraform, "destroy", "-help")
    assert (status, run.outcome) == (0, Outcome.UNKNOWN)


@pytest.mark.parametrize(
    ("logged", "status", "outcome"),
    [
        ("unknown", 0, "succeeded"),
        ("unknown", 2, "failed"),
        ("unknown", 11, "crashed"),
        ("unknown", -9, "interrupted"),
        ("succeeded", 1, "failed"),
        ("interrupted", 1, "interrupted"),
    ],
)
def test_exit_status_resolves_the_outcome(logged, status, outcome):
    assert resolve_outcome(make_observation(1, outcome=logged), status) == outcome


def test_wrapper_exit_status_does_not_resolve_the_outcome(tmp_path):
    write_file(tmp_path / "a.log", load_example_log(2)[:5000])
    status, run = record_single_run("sh", "-c", 'cat a.log > "$TF_LOG_PATH"')
    assert (status, run.outcome) == (0, Outcome.UNKNOWN)


def test_archive_failure_preserves_the_exit_status_and_the_run(tmp_path, scratch):
    not_a_store = write_file(tmp_path / "a.log", load_example_log(2))
    process = run_cli("record", "--store", not_a_store, "--", "sh", "-c", 'cat a.log > "$TF_LOG_PATH"; echo hi')
    (spool_path,) = scratch.iterdir()
    assert (process.returncode, process.stdout) == (0, "hi\n")
    assert "not archived" in process.stderr
    assert str(spool_path) in process.stderr
    assert json.loads(run_cli("ingest", "--stack", "a", "--format", "json", spool_path).stdout)["stored"] == 1


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill $$"], -signal.SIGTERM), (["./missing"], 127)],
)
def test_recorder_exits_with_the_status_of_the_command(command, status, scratch):
    assert run_cli("record", "--", *command).returncode == status
    assert list(scratch.iterdir()) == []


@contextlib.contextmanager
def start_recorder(*command):
    with subprocess.Popen([RUNGRAPH, "record", "--", *command], stdout=subprocess.PIPE, process_group=0) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_command_receives_an_interrupt_exactly_once(send):
    with start_recorder(sys.executable, "-c", SIGNAL_COUNTER_SCRIPT) as process:
        send(process.pid, signal.SIGINT)
        assert process.wait(60) == 41


def test_command_completes_after_the_recorder_is_killed(scratch):
    # Like Terraform, it opens the pipe for reading too, so that a full pipe blocks it instead of raising SIGPIPE.
    script = 'exec 3<>"$TF_LOG_PATH"; echo ready; head -c 99000000 /dev/zero >&3; echo done'
    with start_recorder("sh", "-c", script) as process:
        process.kill()
        assert process.communicate(timeout=60)[0] == b"done\n"
    wait_until(lambda: not list(scratch.iterdir()))


def test_unparsable_log_does_not_block_the_command():
    script = '(printf "\\037\\213\\010"; yes | head -c 3000000) > "$TF_LOG_PATH"'
    recording = record_in_process("sh", "-c", script)
    assert (recording.status, recording.runs) == (0, [])
    assert "corrupt" in recording.problem


@pytest.mark.parametrize(("target", "outcome"), [("terraform", "crashed"), ("group", "interrupted")])
def test_plan_killed_with_exit_status_2_is_not_a_success(terraform, tmp_path, target, outcome):
    # Reading a pipe with no writer blocks the plan in the middle of its graph walk.
    os.mkfifo(tmp_path / "slow.tfstate")
    reader = 'data "terraform_remote_state" "slow" {\nbackend = "local"\nconfig = { path = "slow.tfstate" }\n}'
    write_file(tmp_path / "slow.tf", reader.encode())
    launcher = write_file(tmp_path / "bin/terraform", f'#!/bin/sh\necho $$ > pid\nexec {terraform} "$@"'.encode())
    launcher.chmod(0o700)
    command = [RUNGRAPH, "record", "--stack", "a", "--", launcher, "plan", "-detailed-exitcode"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, process_group=0) as process:
        assert any(b"Reading..." in line for line in process.stdout)
        os.kill(int((tmp_path / "pid").read_text()) if target == "terraform" else -process.pid, signal.SIGQUIT)
        assert process.wait(60) == 2
    assert [run["outcome"].lower() for run in query_rows("runs")] == [outcome]


def test_failed_provisioner_keeps_its_exit_status_and_not_its_command(terraform, tmp_path):
    provisioner = 'provisioner "local-exec" {\ncommand = "echo CANARY\\necho more\\nexit 3"\n}'
    write_file(tmp_path / "main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}'.encode())
    status, run = record_single_run(terraform, "apply", "-auto-approve")
    assert (status, run.outcome, run.labels["exit-status"]) == (1, Outcome.FAILED, "1")
    assert run.failures[0].message.endswith("exit status 3")
    assert "CANARY" not in run.model_dump_json()


@pytest.mark.parametrize("number", [None, signal.SIGTERM, signal.SIGKILL])
def test_hung_server_loses_no_run_and_does_not_block_the_job(tmp_path, scratch, number):
    write_file(tmp_path / "a.log", load_example_log(2))
    script = 'cat a.log > "$TF_LOG_PATH"; exit 4'
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        command = [RUNGRAPH, "record", "--server", url, "--stack", "a", "--", "sh", "-c", script]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, server.accept()[0]:
            if number:
                process.send_signal(number)
            stderr = process.communicate(timeout=60)[1]
    (spool_path,) = scratch.glob("*.jsonl")
    if number != signal.SIGKILL:
        assert process.returncode == 4
        assert ("stopped by SIGTERM" if number else "timed out after 25 s") in stderr
        assert f"rungraph ingest --stack a {spool_path}" in stderr
    assert json.loads(run_cli("ingest", "--stack", "a", "--format", "json", spool_path).stdout)["stored"] == 1


def test_unlogged_error_reaches_stderr_and_the_archive(terraform, tmp_path):
    write_file(tmp_path / "main.tf", b"resource {")
    unrecorded = subprocess.run([terraform, "plan"], capture_output=True, text=True)
    process = run_cli("record", "--stack", "a", "--", terraform, "plan")
    assert process.stderr.startswith(unrecorded.stderr)
    (run,) = query_rows("runs")
    assert any(row["message"].startswith("Unclosed configuration block: ") for row in query_rows("failures", run["id"]))


def test_terraform_can_write_to_stderr_after_the_recorder_is_killed(terraform, tmp_path):
    provisioner = 'provisioner "local-exec" {\ncommand = "until [ -e go ]; do sleep 0.05; done; exit 3"\n}'
    write_file(tmp_path / "main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}'.encode())
    command = [RUNGRAPH, "record", "--", terraform, "apply", "-auto-approve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert any(b"Executing" in line for line in process.stdout)
        process.kill()
        write_file(tmp_path / "go", b"")
        assert b"provisioner error" in process.communicate(timeout=60)[1]
    assert "tainted" in (tmp_path / "terraform.tfstate").read_text()


@pytest.mark.parametrize(
    ("options", "status"), [([], "applied"), (["-dry-run"], "planned"), (["-state=copy.tfstate"], "unknown")]
)
def test_exit_status_determines_the_status_of_a_state_command(terraform, tmp_path, options, status):
    subprocess.run([terraform, "apply", "-auto-approve"], check=True, capture_output=True)
    write_file(tmp_path / "copy.tfstate", (tmp_path / "terraform.tfstate").read_bytes())
    _, run = record_single_run(terraform, "state", "rm", *options, "terraform_data.cluster")
    assert [(change.action, change.status) for change in run.changes] == [("forget", status)]


def test_closed_stderr_leaves_no_process_running(terraform, tmp_path, scratch):
    write_file(tmp_path / "main.tf", b"resource {")
    assert subprocess.run(["sh", "-c", '"$@" 2>&-', "sh", RUNGRAPH, "record", "--", terraform, "plan"]).returncode == 1
    assert list(scratch.iterdir()) == []
    assert not any(os.fsencode(scratch) in read_command_line(path) for path in Path("/proc").glob("[0-9]*/cmdline"))


def read_command_line(path):
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return b""
