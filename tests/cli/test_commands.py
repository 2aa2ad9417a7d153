"""The command as a process: exit statuses, pipes and imports."""

import gzip
import json
import lzma
import subprocess
import sys

import pytest

from tests.neo4j_server import find_free_port
from tests.support.builders import HISTORY_LOGS
from tests.support.processes import run_rungraph, run_server


def test_misspelled_address_fails_with_a_suggestion(examples):
    process = run_rungraph("dependents", "aws_vpc.ekss", "--store", examples)
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith(
        "rungraph: no matching run's graph contains aws_vpc.ekss; did you mean aws_vpc.eks,"
    )


def test_unreachable_store_or_server_prints_a_one_line_error():
    for archive_options in (
        ["--store", f"neo4j://127.0.0.1:{find_free_port()}"],
        ["--server", f"http://127.0.0.1:{find_free_port()}"],
    ):
        process = run_rungraph("runs", *archive_options)
        assert (process.returncode, process.stderr.count("\n"), "cannot reach" in process.stderr) == (1, 1, True)


@pytest.mark.parametrize(
    ("glob", "lines", "status"), [("aws_eks_cluster.*", None, 0), ("aws_security_group.*", None, 3), ("x.*", 300, 4)]
)
def test_the_gate_has_its_own_exit_statuses(examples, tmp_path, glob, lines, status):
    log = tmp_path / "plan.log"
    log.write_bytes(b"".join(lzma.decompress(HISTORY_LOGS[7].read_bytes()).splitlines(keepends=True)[:lines]))
    gate_command = ("impact", "--stack", "eks-prod", "--log", log, "--fail-on", glob, "--format", "markdown")
    process = run_rungraph(*gate_command, "--store", examples)
    assert process.returncode == status
    if status == 4:
        assert process.stdout.startswith("Gate undecided: no guarded address is known to be touched")
    if status == 3:
        assert "- delete `aws_security_group.bastion`" in process.stdout
        with run_server(examples) as url:
            assert run_rungraph(*gate_command, "--server", url).stdout == process.stdout


def test_export_import_and_maintenance_commands(examples, tmp_path):
    exported, copy_options = run_rungraph("export", "--store", examples).stdout, ("--store", tmp_path / "copy.db")
    (tmp_path / "backup.gz").write_bytes(gzip.compress(exported.replace("\n", "\r\n").encode("utf-16")))
    assert run_rungraph("import", tmp_path / "backup.gz", *copy_options).stdout == "Runs: 9 stored\n"
    assert run_rungraph("import", *copy_options, stdin=exported).stdout == "Runs: 9 known\n"
    assert run_rungraph("export", *copy_options).stdout == exported

    assert "--yes" in run_rungraph("delete-stack", "hostile", *copy_options, stdin="").stderr
    assert run_rungraph("delete-stack", "hostile", "--yes", *copy_options).stdout == "Deleted 1 run.\n"
    assert run_rungraph("rename-stack", "eks-prod", "eks", *copy_options).returncode == 0
    newest, second, *_ = json.loads(run_rungraph("runs", "--format", "json", *copy_options).stdout)["nodes"]
    assert run_rungraph("move-runs", newest["id"], "--to", "other", *copy_options).stdout == "Moved 1 run to other.\n"
    assert run_rungraph("delete-runs", second["id"], "--yes", *copy_options).stdout == "Deleted 1 run.\n"
    assert run_rungraph("prune", "--older-than", 36_500, *copy_options).stdout == "0 runs to delete.\n"
    stacks = json.loads(run_rungraph("stacks", "--format", "json", *copy_options).stdout)["nodes"]
    assert [(stack["name"], stack["runCount"]) for stack in stacks] == [("eks", 6), ("other", 1)]


def test_query_command_imports_no_slow_libraries(tmp_path):
    store = tmp_path / "archive.db"
    run_rungraph("ingest", "--store", store, "--stack", "eks", HISTORY_LOGS[1])
    command = [sys.executable, "-X", "importtime", "-m", "rungraph_cli", "dependents", "aws_vpc.eks", "--store", store]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert imported_modules & {"sqlite3", "neo4j", "strawberry", "httpx", "rich.console", "hyperscan"} == {"sqlite3"}


def test_command_list_imports_no_query():
    command = [sys.executable, "-X", "importtime", "-m", "rungraph_cli", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "What depends on an address." in process.stdout
    assert "rungraph_archive.queries.base" not in process.stderr
