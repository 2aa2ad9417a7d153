"""Memory use of the index cache."""

import gc
import tracemalloc
import weakref

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_schema.ingest_results import IngestRequest
from tests.archive.builders import CHAIN_GRAPH, make_wide_run
from tests.support.builders import add_runs, make_run


def test_stale_index_is_freed_without_garbage_collection(archive):
    add_runs(archive, make_run(1, CHAIN_GRAPH))
    archive.execute_query(ImpactQuery(addresses=["r.net"]))
    old_index = weakref.ref(archive.open_session().load_stacks(["prod"])["prod"])
    add_runs(archive, make_run(2, CHAIN_GRAPH))
    gc.collect()
    gc.disable()
    try:
        assert old_index() is not None
        archive.open_session().load_stacks(["prod"])
        assert old_index() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("max_index_bytes", [1, 1 << 20])
def test_index_cache_respects_memory_limit_with_equal_results(tmp_path, max_index_bytes):
    def hash_results(archive):
        queries = [DependentsQuery(address="r.hub", first=1000), SearchQuery(pattern="n7_"), RunsQuery()]
        return hash(repr([archive.execute_query(query) for query in queries]))

    def measure_retained_bytes(archive):
        hash_results(archive)  # Fills the caches that all archives share.
        with open_archive(path, index_bytes=max_index_bytes) as bounded:
            tracemalloc.start()
            try:
                assert hash_results(bounded) == hash_results(archive)
                gc.collect()
                return tracemalloc.get_traced_memory()[0]
            finally:
                tracemalloc.stop()

    path = str(tmp_path / "archive.db")
    with open_archive(path) as unbounded:
        unbounded.add_batch([IngestRequest(make_wide_run(number, 400), f"stack-{number}") for number in range(40)])
        assert measure_retained_bytes(unbounded) < max_index_bytes + 300_000
