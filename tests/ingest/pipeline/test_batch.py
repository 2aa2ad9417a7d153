import gzip
import multiprocessing
import os
import signal
import subprocess
import sys

from rungraph_ingest.pipeline.batch import IngestOptions, ingest_files, parse_files
from rungraph_ingest.pipeline.processes import map_in_processes
from rungraph_ingest.pipeline.stack_names import StackNameResolver
from rungraph_ingest.pipeline.summary import IngestSummary
from rungraph_ingest.sources.files import find_files
from rungraph_schema.parse_output import encode_observation
from tests.ingest.samples import PARSE_OPTIONS, RecordingSink, load_example_log, make_observation, make_zip, write_file


def ingest_path(sink, path, jobs=None, **stack_options):
    summary = IngestSummary()
    for file_result in ingest_files(
        sink, list(find_files([str(path)])), IngestOptions(PARSE_OPTIONS, StackNameResolver(**stack_options), jobs=jobs)
    ):
        summary.add(file_result)
    return summary


def test_parallel_and_serial_parsing_give_equal_results(tmp_path):
    for number in (2, 4, 7):
        write_file(tmp_path / f"{number}.log", load_example_log(number))
    write_file(tmp_path / "cut.gz", gzip.compress(b"hello")[:-4])
    write_file(tmp_path / "notes.txt", b"hello")
    serial_sink, parallel_sink = RecordingSink(), RecordingSink()
    summaries = [ingest_path(serial_sink, tmp_path, 1, stack="a"), ingest_path(parallel_sink, tmp_path, 2, stack="a")]
    assert summaries[0].to_json_object() == summaries[1].to_json_object()
    assert (len(serial_sink.runs), len(summaries[0].problems), summaries[0].skipped_count) == (3, 1, 1)
    assert sorted(parallel_sink.runs, key=lambda run: run.source) == serial_sink.runs
    assert not multiprocessing.active_children()


def test_small_input_starts_no_child_process(tmp_path):
    for number in (2, 4):
        write_file(tmp_path / f"{number}.log", load_example_log(number))
    parsed_files = parse_files(list(find_files([str(tmp_path)])), IngestOptions(PARSE_OPTIONS, StackNameResolver()))
    assert [multiprocessing.active_children() for _ in parsed_files] == [[], []]


def test_only_the_member_with_a_checksum_error_is_discarded(tmp_path):
    corrupt_data = bytearray(gzip.compress(load_example_log(2), 0))
    corrupt_data[corrupt_data.rindex(b"aws_vpc.eks")] = ord("b")
    path = write_file(tmp_path / "a.zip", make_zip({"a.gz": bytes(corrupt_data), "a.gz.log": load_example_log(4)}))
    summary = ingest_path(RecordingSink(), path, stack="a")
    assert [entry.source for entry in summary.runs] == [f"{path}/a.gz.log"]
    assert [problem.name for problem in summary.problems] == [f"{path}/a.gz"]


def test_invalid_line_of_parse_output_does_not_affect_the_others(tmp_path):
    lines = [
        encode_observation(make_observation(1)),
        b'{"format": 1, "id": "hunter2"}',
        encode_observation(make_observation(2)),
    ]
    summary = ingest_path(RecordingSink(), write_file(tmp_path / "runs.jsonl", b"\n".join(lines)), stack="a")
    (problem,) = summary.problems
    assert len(summary.runs) == 2
    assert problem.reason.startswith("line 2: ")
    assert "hunter2" not in problem.reason


def test_pattern_matches_member_paths_archive_paths_and_parse_output_sources(tmp_path, monkeypatch):
    write_file(tmp_path / "all.zip", make_zip({"logs/inner/a.log": load_example_log(2)}))
    write_file(tmp_path / "logs/outer/job.zip", make_zip({"steps/apply.txt": load_example_log(4)}))
    write_file(tmp_path / "runs.jsonl", encode_observation(make_observation(1, source="logs/parsed/a.log")))
    write_file(tmp_path / "stray.log", load_example_log(7))
    summary = ingest_path(RecordingSink(), tmp_path, pattern="logs/{stack}/*")
    assert list(summary.status_counts_by_stack) == ["inner", "outer", "parsed"]
    assert [problem.name for problem in summary.problems] == [f"{tmp_path}/stray.log"]

    monkeypatch.chdir(tmp_path / "logs/outer")
    assert list(ingest_path(RecordingSink(), ".", pattern="logs/{stack}/*").status_counts_by_stack) == ["outer"]


def test_killed_child_fails_only_its_own_item():
    items = [signal.SIGCONT, signal.SIGKILL, signal.SIGCONT]
    results = map_in_processes(signal.raise_signal, items, 1, on_killed=lambda item: "killed")
    assert list(results) == [None, "killed", None]


def test_active_children_exit_when_the_parent_is_killed(tmp_path):
    script = """
import time
from rungraph_ingest.pipeline.processes import map_in_processes

def work(item):
    print("busy", flush=True)
    time.sleep(600)

if __name__ == "__main__":
    list(map_in_processes(work, [1], 1, print))
"""
    path = write_file(tmp_path / "parent.py", script.encode())
    with subprocess.Popen([sys.executable, path], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"busy\n"
        os.kill(parent.pid, signal.SIGKILL)
        # The pipe reaches its end only when every process that inherited it has exited.
        assert parent.communicate(timeout=60)[0] == b""
