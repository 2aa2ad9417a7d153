import gzip
import json
import os
import pty
import subprocess

import pytest

from tests.ingest.samples import EXAMPLES, RUNGRAPH, load_example_log, run_cli, wait_until, write_file
from tests.neo4j_server import find_free_port


@pytest.fixture
def store(tmp_path):
    return tmp_path / "archive.db"


def run_ingest(store, *arguments, **kwargs):
    process = run_cli("ingest", "--store", store, "--format", "json", *arguments, **kwargs)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_ungrouped_log_moves_to_its_first_named_stack_only(location, tmp_path):
    log = write_file(tmp_path / "apply.log", load_example_log(2))
    first = run_ingest(location, log)
    assert first["runs"][0]["stack"].startswith("apply.log-")
    assert "--stack NAME" in first["hints"][0]
    later = [run_ingest(location, log, *name) for name in (["--stack", "eks"], [], ["--stack", "other"])]
    assert [(summary["runs"][0]["stack"], summary["hints"]) for summary in later] == [("eks", [])] * 3
    assert [summary["runs"][0]["verdict"] for summary in later] == ["updated", "known", "elsewhere"]


def test_unreadable_file_is_reported_and_the_others_are_stored(store, tmp_path):
    write_file(tmp_path / "good.log", load_example_log(2))
    write_file(tmp_path / "[red]\x1b[2Jbad.gz", gzip.compress(b"hello")[:-4])
    write_file(tmp_path / "main.tf", b"terraform {}")
    process = run_cli("ingest", "--store", store, "--stack", "[b]eks", tmp_path)
    assert process.returncode == 1
    (error_line,) = process.stderr.splitlines()
    assert "[red]" in error_line
    assert "bad.gz: the compressed data is truncated" in error_line
    assert "\x1b" not in error_line
    assert "[b]eks" in process.stdout
    assert "Runs: 1 stored, 0 updated, 0 already known. Files: 1 refused, 1 passed over" in process.stdout


def test_parse_output_on_stdin_yields_the_same_run_as_the_log(store, tmp_path):
    parsed = run_cli("parse", "-", stdin=gzip.compress(load_example_log(2)))
    assert json.loads(parsed.stdout)["resources"]
    assert run_ingest(store, "--stack", "eks", "-", stdin=parsed.stdout.encode())["stored"] == 1
    assert run_ingest(store, "--stack", "eks", "-", stdin=load_example_log(2))["known"] == 1


def test_parse_continues_after_an_unsupported_file(tmp_path):
    process = run_cli("parse", write_file(tmp_path / "empty", b""), write_file(tmp_path / "a.log", load_example_log(2)))
    assert (process.returncode, len(process.stdout.splitlines())) == (1, 1)
    assert "empty: not a log, plan or state: it seems to be empty" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --stack"),
        (["--stack", "a", "--label", "team"], "KEY=VALUE"),
        (["--stack", "a", "--timezone", "Mars/Olympus"], "such as Europe/Berlin"),
        (["--stack", "a", "--started-at", "01/02/2024"], "ISO 8601"),
    ],
)
def test_invalid_option_prints_one_line_and_creates_no_store(store, arguments, message):
    process = run_cli("ingest", "--store", store, *arguments, "-")
    (line,) = process.stderr.splitlines()
    assert message in line
    assert (process.returncode, store.exists()) == (1, False)


def test_unreachable_neo4j_prints_one_line(tmp_path):
    log, stopped_url = write_file(tmp_path / "a.log", load_example_log(2)), f"bolt://127.0.0.1:{find_free_port()}"
    process = run_cli("ingest", "--store", stopped_url, log, env={"NEO4J_USERNAME": "a", "NEO4J_PASSWORD": "b"})
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "Neo4j" in line) == (1, True)


def test_ingest_and_record_can_write_to_a_server(store, tmp_path):
    port = find_free_port()
    server = ["--server", f"http://127.0.0.1:{port}"]
    log = write_file(tmp_path / "a.log", load_example_log(2))
    with subprocess.Popen([RUNGRAPH, "serve", "--store", store, "--port", str(port)]) as server_process:
        try:
            wait_until(lambda: run_cli("runs", *server).returncode == 0)
            first = run_cli("ingest", *server, "--stack", "eks", log)
            again = run_cli("record", *server, "--stack", "eks", "sh", "-c", f'cat {log} > "$TF_LOG_PATH"')
        finally:
            server_process.terminate()
    assert "Runs: 1 stored" in first.stdout
    assert "in the stack eks" in again.stderr
    assert run_ingest(store, "--stack", "eks", log)["known"] == 1


def test_progress_is_displayed_on_a_terminal(store, tmp_path):
    controller, terminal = pty.openpty()
    command = [RUNGRAPH, "ingest", "--store", store, write_file(tmp_path / "a.log", load_example_log(2))]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env={"TERM": "xterm"}, check=True)
    assert b"Reading files" in os.read(controller, 10_000)
    os.close(controller)
    os.close(terminal)


def test_console_output_gets_no_graph_hint_if_its_log_has_the_graph(tmp_path):
    job = EXAMPLES / "estate/cluster/01-create"
    process = run_cli("ingest", "--store", tmp_path / "a.db", "--stack", "cluster", "--format", "json", job)
    assert json.loads(process.stdout)["hints"] == ["Several files can show one run: these 5 are 2 runs in the archive."]
