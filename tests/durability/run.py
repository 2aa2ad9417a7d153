"""Inject faults into real processes and check that the archive's export is unchanged. Too slow for the test suite.

python -m tests.durability.run [--stores sqlite neo4j] [--only NAME] [--kills 50] [--seed 1]
"""

import argparse
import json
import os
import random
import resource
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

from benchmarks.parallel_ingest import RUNGRAPH, write_copies
from rungraph_archive.archive import open_archive
from tests.ingest.samples import wait_until
from tests.neo4j_server import Neo4jServer, find_free_port

QUERY = """{
  runs(first: 5) { totalCount nodes { id outcome } }
  dependents(address: "aws_vpc.eks") { nodes { address runCount current path lastSeen { id } } }
}"""


class SqliteArchiveFactory:
    def __init__(self, temporary_directory):
        self.temporary_directory = temporary_directory

    def create_empty_archive(self):
        return tempfile.mkdtemp(dir=self.temporary_directory) + "/archive.db"


class Neo4jArchiveFactory:
    def __init__(self, server):
        self.server = server

    def create_empty_archive(self):
        self.server.clear()
        return self.server.url


@contextmanager
def start_rungraph(*arguments, **popen_options):
    with subprocess.Popen([RUNGRAPH, *arguments], stdout=subprocess.DEVNULL, **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


def build_ingest_arguments(location, logs):
    return ["ingest", "--store", location, "--stack", "eks", *logs]


def ingest_logs(location, logs):
    """Run `rungraph ingest` on `logs` and return the number of new runs."""
    output = subprocess.check_output([RUNGRAPH, *build_ingest_arguments(location, logs), "--format", "json"])
    return json.loads(output)["stored"]


def export_archive(location):
    return subprocess.check_output([RUNGRAPH, "export", "--store", location])


def write_logs(directory):
    """Write complete logs to `directory`, plus a truncated copy of every fifth, and return all paths."""
    logs = write_copies(directory, 12, "history-*-debug") + write_copies(directory, 1, "history-*-trace")
    for log in logs[::5]:
        content = log.read_bytes()
        log.with_suffix(".early").write_bytes(content[: len(content) // 2])
    return sorted(directory.iterdir())


def kill_after_delay(arguments, delay_seconds):
    """Run rungraph and send SIGKILL after `delay_seconds`. Return False if it had already exited."""
    with start_rungraph(*arguments, stderr=subprocess.PIPE) as process:
        with suppress(subprocess.TimeoutExpired):
            process.wait(delay_seconds)
        process.kill()
        errors = process.communicate(timeout=30)[1]  # Returns only when its children have exited too.
    assert process.returncode in (0, -signal.SIGKILL), errors
    return process.returncode != 0


def check_kill_during_ingest(factory, logs, expected_export, options):
    """Kill `ingest` up to five times per round, shuffling the files each time, then rerun it and compare exports."""
    generator = random.Random(options.seed)
    kill_count = round_count = partial_count = 0
    while kill_count < options.kills:
        # Timed in each round, because Neo4j gets several times faster as it warms up.
        location = factory.create_empty_archive()
        start_time = time.monotonic()
        run_count = ingest_logs(location, logs)
        duration = time.monotonic() - start_time
        location = factory.create_empty_archive()
        for _ in range(min(5, options.kills - kill_count)):
            arguments = build_ingest_arguments(location, generator.sample(logs, len(logs)))
            arguments += ["--jobs", generator.choice("12")]
            if not kill_after_delay(arguments, generator.uniform(0.1, 0.7) * duration):
                break
            kill_count += 1
        if 0 < ingest_logs(location, logs) < run_count:
            partial_count += 1
        round_count += 1
        assert export_archive(location) == expected_export, f"the export differs after round {round_count}"
    summary = f"{kill_count} kills in {round_count} rounds, {partial_count} partially ingested"
    return f"{summary}; every rerun gave an equal export"


def check_kill_during_reindex(factory, logs, expected_export, options):
    """Kill `reindex` and check that the next command to open the archive completes it."""

    def query_dependents():
        return subprocess.check_output([RUNGRAPH, "dependents", "aws_vpc.eks", "--format", "json", "--store", location])

    generator = random.Random(options.seed)
    location = factory.create_empty_archive()
    ingest_logs(location, logs)
    expected_result = query_dependents()
    start_time = time.monotonic()
    subprocess.check_output([RUNGRAPH, "reindex", "--store", location])
    duration = time.monotonic() - start_time
    kill_count = 0
    for _ in range(max(1, options.kills // 2)):
        if kill_after_delay(["reindex", "--store", location], generator.uniform(0.5, 1) * duration):
            kill_count += 1
        assert query_dependents() == expected_result, "the query result differs"
    assert export_archive(location) == expected_export, "the export differs"
    return f"{kill_count} kills; equal results after each, and an equal export"


def check_four_writers_under_queries(factory, logs, expected_export, options):
    generator = random.Random(options.seed)
    location = factory.create_empty_archive()
    port = find_free_port()
    stop_event = threading.Event()
    ingest_logs(location, logs[-1:])  # So that the address is known from the first query.
    logs_by_writer = [[log for index, log in enumerate(logs) if index % 4 != writer] for writer in range(4)]
    logs_by_writer = [generator.sample(writer_logs, len(writer_logs)) for writer_logs in logs_by_writer]

    def query_run_count():
        response = client.post("/graphql", json={"query": QUERY}).raise_for_status().json()
        assert not response.get("errors"), response["errors"]
        return response["data"]["runs"]["totalCount"]

    def is_server_ready():
        with suppress(httpx.ConnectError):
            return query_run_count()

    def query_until_stopped():
        counts = []
        while not stop_event.is_set():
            counts.append(query_run_count())
        assert counts == sorted(counts), "a later query saw fewer runs"
        return counts

    with (
        start_rungraph("serve", "--store", location, "--port", str(port), stderr=subprocess.DEVNULL),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
        ThreadPoolExecutor(6) as threads,
    ):
        wait_until(is_server_ready)
        readers = [threads.submit(query_until_stopped) for _ in range(2)]
        try:
            list(threads.map(partial(ingest_logs, location), logs_by_writer))
        finally:
            stop_event.set()
        counts = [count for reader in readers for count in reader.result()]
    assert export_archive(location) == expected_export, "the export differs"
    return f"{len(counts)} queries over {len(set(counts))} states of the archive, none failed; equal export"


def check_full_disk(factory, logs, expected_export, options):
    """Check recovery from a full disk, simulated with `RLIMIT_FSIZE` because that needs no privileges."""
    location = factory.create_empty_archive()
    ingest_logs(location, logs[:2])
    limit = Path(location).stat().st_size + 8192
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    command = [RUNGRAPH, *build_ingest_arguments(location, logs)]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert process.returncode == 1, "the limit was never reached"
    (message,) = process.stderr.splitlines()
    assert "disk" in message, message
    assert export_archive(location) != expected_export
    ingest_logs(location, logs)
    assert export_archive(location) == expected_export, "the export differs"
    return f"{message!r}; without the limit, a rerun gave an equal export"


def check_kill_neo4j_under_a_worker(factory, logs, expected_export, options):
    """Kill Neo4j while a worker ingests. It writes in batches, so most logs appear only just before the kill."""
    location = factory.create_empty_archive()
    directory = logs[0].parent
    with (
        tempfile.NamedTemporaryFile() as worker_log,
        tempfile.TemporaryDirectory(dir=directory.parent) as staging_directory,
    ):
        deferred_logs = [log.rename(Path(staging_directory, log.name)) for log in logs[5:]]

        def count_events(name):
            return Path(worker_log.name).read_text().count(f'"event": "{name}"')

        with start_rungraph("worker", "--store", location, "--stack", "eks", directory, stderr=worker_log) as worker:
            wait_until(lambda: count_events("read") >= 5)
            for log in deferred_logs:
                log.rename(directory / log.name)
            factory.server.kill()
            read_count_before_kill = count_events("read")
            assert read_count_before_kill < len(logs), "the worker had finished"
            wait_until(lambda: count_events("store unavailable"))
            factory.server.start()
            wait_until(lambda: count_events("read") == len(logs))
            worker.terminate()
            assert worker.wait(30) == 0
        retry_count = count_events("store unavailable")
    with open_archive(location) as archive:
        assert [file.error for file in archive.read_file_records().values()] == [None] * len(logs)
    assert export_archive(location) == expected_export, "the export differs"
    return f"killed after {read_count_before_kill} of {len(logs)} files, {retry_count} retries; equal export"


CHECKS = {
    "sqlite": [check_kill_during_ingest, check_kill_during_reindex, check_four_writers_under_queries, check_full_disk],
    "neo4j": [
        check_kill_during_ingest,
        check_kill_during_reindex,
        check_four_writers_under_queries,
        check_kill_neo4j_under_a_worker,
    ],
}


@contextmanager
def open_archive_factory(name, temporary_directory):
    if name == "sqlite":
        yield SqliteArchiveFactory(temporary_directory)
        return
    server = Neo4jServer(temporary_directory / "neo4j").start()
    os.environ.update(server.environment)
    try:
        yield Neo4jArchiveFactory(server)
    finally:
        server.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stores", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--only", default="", help="run the checks whose name contains this")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("RUNGRAPH_", "NEO4J_"))]:
        del os.environ[name]

    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        logs = write_logs(temporary_directory / "logs")
        reference_location = SqliteArchiveFactory(temporary_directory).create_empty_archive()
        print(f"{ingest_logs(reference_location, logs)} runs in {len(logs)} files", flush=True)
        expected_export = export_archive(reference_location)
        for name in options.stores:
            with open_archive_factory(name, temporary_directory) as factory:
                for check in [check for check in CHECKS[name] if options.only in check.__name__]:
                    print(f"{name} {check.__name__}: {check(factory, logs, expected_export, options)}", flush=True)


if __name__ == "__main__":
    main()
