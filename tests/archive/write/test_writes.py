"""Upserts, rollback and isolation."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.queries.stacks import StacksQuery
from rungraph_archive.write import transaction
from tests.support.builders import add_runs, export_bytes, make_run


def query_run_counts(archive):
    return {stack.name: stack.run_count for stack in archive.execute_query(StacksQuery()).nodes}


def list_stored_addresses(archive):
    nodes = [
        node
        for stack in archive.open_session().load_stacks(None, with_graphs=True).values()
        for node in stack.graph.nodes
    ]
    for address in ("r.a", "r.b", "r.c", "r.torn", "r.secret", "r.unseen"):
        assert bool(archive.open_session().reader.find_stacks_containing([address], [])) == (address in nodes)
    return sorted(nodes)


def test_most_complete_observation_is_stored_in_any_order(empty_store):
    versions = [
        make_run(1, id="a" * 16, fingerprints=["aaaa"], extent=1, outcome="unknown", labels={"branch": "main"}),
        make_run(
            1, "r.torn", id="b" * 16, fingerprints=["aaaa", "bbbb"], extent=5, graph="partial", parser=2, source="x"
        ),
        make_run(1, "r.a>r.b", id="b" * 16, fingerprints=["aaaa", "bbbb"], extent=9, source="copy.log"),
    ]
    exports = set()
    for order in permutations(versions):
        with open_archive(empty_store()) as archive:
            add_runs(archive, *order, versions[-1].model_copy(update={"source": "second copy.log"}))
            (run,) = archive.execute_query(RunsQuery()).nodes
            assert (run.id, run.graph, run.source, len(run.labels)) == ("b" * 16, "complete", "copy.log", 1)
            assert list_stored_addresses(archive) == ["r.a", "r.b"]
            exports.add(export_bytes(archive))
    assert len(exports) == 1


def test_ingest_status_of_repeated_observation(archive):
    run = make_run(1, "r.a")
    requests = [
        (run, "1.log-x", False),
        (run, "1.log-x", False),
        (run, "prod", True),
        (run, "test", True),
        (run, "1.log-x", False),
    ]
    requests.append((run.model_copy(update={"parser": 2}), "prod", True))
    results = [archive.add(observation, stack, grouped=grouped) for observation, stack, grouped in requests]
    assert [result.verdict for result in results] == ["stored", "known", "updated", "elsewhere", "known", "updated"]
    assert query_run_counts(archive) == {"prod": 1}


def test_runs_with_common_fingerprint_prefix_are_distinct(archive):
    add_runs(archive, make_run(1, fingerprints=["aaaa", "1111"]), make_run(2, fingerprints=["aaaa", "2222"]))
    assert query_run_counts(archive) == {"prod": 2}


def test_failed_write_is_rolled_back(archive, monkeypatch):
    add_runs(archive, make_run(1, "r.a>r.b"))
    before = export_bytes(archive)
    with monkeypatch.context() as patched:
        patched.setattr(transaction, "compute_checksum", lambda rows: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            archive.add(make_run(2, "r.c>r.b"), "prod")
    assert (export_bytes(archive), list_stored_addresses(archive)) == (before, ["r.a", "r.b"])
    add_runs(archive, make_run(3, "r.d>r.b"))
    assert [row.address for row in archive.execute_query(DependentsQuery(address="r.b")).nodes] == ["r.a", "r.d"]


def test_concurrent_readers_see_only_complete_runs(location):
    """Each run has a distinct graph with the same 150 dependents, so a non-atomic read gives unequal run counts."""

    def write_runs(numbers):
        with open_archive(location) as archive:
            for number in numbers:
                archive.add(make_run(number, " ".join(f"r.n{n}>local.v{number}>r.hub" for n in range(150))), "prod")

    write_runs([0])
    with open_archive(location) as archive, ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_runs, range(first, 30, 2)) for first in (1, 2)]
        while True:
            is_last = all(writer.done() for writer in writers)
            result = archive.execute_query(DependentsQuery(address="r.hub", first=200))
            assert [row.run_count for row in result.nodes] == [result.coverage.complete] * 150
            if is_last:
                break
        assert ([writer.result() for writer in writers], result.coverage.complete) == ([None, None], 30)
