import gzip
import hashlib
import json
import subprocess

import pytest

from rungraph_archive.archive import open_archive
from rungraph_ingest.api import read_path, store_runs
from rungraph_ingest.pipeline.batch import IngestOptions
from rungraph_ingest.pipeline.stack_names import StackNameResolver
from rungraph_ingest.pipeline.worker import IngestWorker, hash_settings
from rungraph_ingest.readers.revision import PARSER_REVISION
from rungraph_schema.errors import InvalidInput, StoreUnavailable
from rungraph_schema.parse_output import encode_observation
from tests.ingest.samples import (
    PARSE_OPTIONS,
    RUNGRAPH,
    load_example_log,
    make_observation,
    parse_bytes,
    wait_until,
    write_file,
)

INGEST_OPTIONS = IngestOptions(PARSE_OPTIONS, StackNameResolver(pattern="logs/{stack}/*"))


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def scan_with_new_worker(archive, logs, options=INGEST_OPTIONS):
    """Scan `logs` once with a new worker."""
    return IngestWorker(archive, [str(logs)], options).scan_once()


def count_runs_by_stack(archive):
    """Map each stack in `archive` to its number of runs."""
    counts = {}
    for entry in map(json.loads, archive.export()):
        if "stack" in entry:
            counts[stack := entry["stack"]] = 0
        elif "run" in entry:
            counts[stack] += 1
    return counts


def export_from_new_archive(tmp_path, runs):
    with open_archive(str(tmp_path / "reference.db")) as archive:
        store_runs(archive, runs, "eks", {})
        return list(archive.export())


def test_file_records_persist_across_restarts(archive, logs):
    write_file(logs / "eks/a.log", load_example_log(2))
    write_file(logs / "eks/cut.gz", gzip.compress(b"hello")[:-4])
    write_file(logs / "eks/notes.txt", b"hello")
    write_file(logs / "stray.log", load_example_log(4))
    assert not scan_with_new_worker(archive, logs)
    files = archive.read_file_records()
    assert {path.removeprefix(str(logs)): (file.runs, file.error) for path, file in files.items()} == {
        "/eks/a.log": (1, None),
        "/eks/cut.gz": (0, "the compressed data is truncated; copy the file again"),
        "/eks/notes.txt": (0, None),
        "/stray.log": (0, "its path does not match --stack-pattern 'logs/{stack}/*'"),
    }
    scan_with_new_worker(archive, logs)
    assert archive.read_file_records() == files

    scan_with_new_worker(archive, logs, IngestOptions(PARSE_OPTIONS, StackNameResolver("other")))
    assert count_runs_by_stack(archive) == {"eks": 1, "other": 1}


def test_incremental_reads_of_a_growing_log_equal_a_single_read(archive, logs, tmp_path):
    full_log = load_example_log(2) + load_example_log(4)
    for size in (0, 70, 400, 100_000, len(load_example_log(2)) + 300, len(full_log)):
        path = write_file(logs / "eks/a.log", full_log[:size])
        assert scan_with_new_worker(archive, logs)
    assert list(archive.export()) == export_from_new_archive(tmp_path, read_path(str(path), PARSE_OPTIONS))


@pytest.mark.parametrize("lengths", [(1, 2), (2, 1)])
def test_second_workspace_splits_a_log_in_either_read_order(archive, logs, tmp_path, lengths):
    runs = [make_observation(1, workspace="dev"), make_observation(2, workspace="prod")]
    for length in lengths:
        write_file(logs / "eks/a.jsonl", b"\n".join(map(encode_observation, runs[:length])))
        scan_with_new_worker(archive, logs)
    assert count_runs_by_stack(archive) == {"eks@dev": 1, "eks@prod": 1}
    assert list(archive.export()) == export_from_new_archive(tmp_path, runs)


def test_deletions_and_renames_are_not_reverted(archive, logs):
    write_file(logs / "eks/a.log", load_example_log(2) + load_example_log(4))
    scan_with_new_worker(archive, logs)
    archive.delete_runs([parse_bytes(load_example_log(2))[0].id])
    archive.rename_stack("eks", "eks-prod")
    write_file(logs / "eks/a.log", load_example_log(2) + load_example_log(4) + load_example_log(7))
    scan_with_new_worker(archive, logs)
    assert count_runs_by_stack(archive) == {"eks-prod": 2}


def test_writes_are_retried_during_a_store_outage(logs, tmp_path, monkeypatch):
    write_file(logs / "eks/a.log", load_example_log(2))
    with open_archive(str(tmp_path / "archive.db")) as archive:
        outages, real_write = [False, True, False, True], archive.store.write

        def write_or_fail(transaction):
            if outages.pop():
                raise StoreUnavailable("down")
            return real_write(transaction)

        monkeypatch.setattr(archive.store, "write", write_or_fail)
        assert scan_with_new_worker(archive, logs)
        assert (outages, count_runs_by_stack(archive), len(archive.read_file_records())) == ([], {"eks": 1}, 1)


def test_worker_requires_a_stack_option(logs):
    with pytest.raises(InvalidInput, match="--stack"):
        scan_with_new_worker(None, logs, IngestOptions(PARSE_OPTIONS, StackNameResolver()))


def test_command_detects_a_new_file_without_polling_and_exits_on_sigterm(logs):
    first, store = write_file(logs / "a.log", load_example_log(2)), str(logs / "archive.db")
    command = [RUNGRAPH, "worker", "--store", store, "--stack", "eks", "--interval", "3600", logs]
    with open_archive(store) as archive, subprocess.Popen(command, stderr=subprocess.PIPE) as worker:
        try:
            wait_until(archive.read_file_records)
            second = write_file(logs / "new/b.log", load_example_log(4))
            wait_until(lambda: getattr(archive.read_file_records().get(str(second)), "runs", 0))
        finally:
            worker.terminate()
        events = [json.loads(line)["event"] for line in worker.stderr]
        assert set(archive.read_file_records()) == {str(first), str(second)}
    assert (worker.returncode, events[0], events[-1]) == (0, "watching", "stopped")
    assert first.read_bytes() == load_example_log(2)


def test_paths_that_differ_only_in_a_token_get_distinct_redacted_records(archive, logs):
    for number in (2, 4):
        write_file(logs / f"eks/ghp_CANARY{number}0123456789abcdefgh.log", load_example_log(number))
    assert scan_with_new_worker(archive, logs)
    files = archive.read_file_records()
    assert [file.runs for file in files.values()] == [1, 1]
    assert "CANARY" not in str(files)
    scan_with_new_worker(archive, logs)
    assert archive.read_file_records() == files


def test_settings_hash_matches_the_file_records_of_earlier_releases():
    settings = f"{PARSER_REVISION} Naming(stack=None, pattern='logs/{{stack}}/*') None"
    assert hash_settings(INGEST_OPTIONS) == hashlib.sha256(ascii(settings).encode()).hexdigest()[:8]
