"""The indexes that a process keeps between requests, and how they are refreshed from the store.

No read takes a lock or needs a snapshot. A reader fetches the rows that are newer than those it has, and compares their
checksum with the stored one. They differ after a deletion, after a restore from a backup, and when Neo4j shows half of
a commit. The reader then reloads all rows.
"""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import batched
from math import inf
from zlib import crc32

from cachetools import Cache, LRUCache

from rungraph_archive.index.catalog import Catalog
from rungraph_archive.index.merged_graph import EMPTY_GRAPH, MergedGraph
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.codec import decode_row
from rungraph_archive.model.rows import PackedGraph, RunRow, StackRow, compute_checksum
from rungraph_archive.stores.interface import StackReply, StackRequest, StoreReader
from rungraph_schema.errors import StoreUnavailable

MAX_ATTEMPTS = 20
STACK_BATCH_SIZE = 200


class IndexCache:
    def __init__(self, max_bytes: int) -> None:
        self._checked_catalog = Catalog(0, {}), -inf
        """The newest catalog, and the time at which the freshness check that confirmed it was sent."""
        self._indexes: LRUCache[str, StackIndex] = LRUCache(max_bytes, StackIndex.estimate_size)
        self._lock = threading.Lock()

    def get_catalog(self, reader: StoreReader, lease_seconds: float) -> Catalog:
        """Return the catalog, after a freshness check unless one was sent within the last `lease_seconds`.

        With a lease of 0 the check grants no lease either, since a writer's `reader` also works during a reindex.
        """
        catalog, checked_at = self._checked_catalog
        now = time.monotonic()
        if now - checked_at >= lease_seconds:
            catalog = _refresh_catalog(catalog, reader)
            self._checked_catalog = catalog, now if lease_seconds else -inf
        return catalog

    def expire_lease(self) -> None:
        self._checked_catalog = self._checked_catalog[0], -inf

    def find_stacks_containing(self, catalog: Catalog, address: str, *, is_prefix: bool) -> list[str] | None:
        """Return the stacks that may contain `address`, or None if the store must be asked since one is not loaded."""
        names = []
        with self._lock:
            for name, row in catalog.stacks.items():
                try:
                    # This lookup is no use of the index, and must not protect it from eviction.
                    index = Cache.__getitem__(self._indexes, name)
                except KeyError:
                    return None
                if not index.has_graph:
                    return None
                graph = index.merged_graph
                is_stale = index.row.graph_revision != row.graph_revision or index.row.uid != row.uid
                if is_stale or (graph.find_by_prefix(address) if is_prefix else address in graph.node_ids):
                    names.append(name)
        return names

    def load_indexes(
        self, reader: StoreReader, rows: Collection[StackRow], *, with_graphs: bool
    ) -> dict[str, StackIndex]:
        """Return each stack at the revision of its row or a newer one. A stack that has been deleted is omitted."""
        indexes: dict[str, StackIndex] = {}
        stale: dict[str, StackIndex | None] = {}
        with self._lock:
            for row in rows:
                index = self._indexes.get(row.name)
                if index is None or index.row.uid != row.uid:
                    stale[row.name] = None
                elif index.row.revision == row.revision and (index.has_graph or not with_graphs):
                    indexes[row.name] = index
                else:
                    stale[row.name] = index
        for batch in batched(stale.items(), STACK_BATCH_SIZE, strict=False):
            indexes |= self._refresh_indexes(reader, dict(batch), with_graphs)
        return indexes

    def store_index(self, index: StackIndex) -> None:
        """Add `index`, or update its size after it has grown. One that exceeds the whole budget is not kept."""
        with self._lock, suppress(ValueError):
            self._indexes.pop(index.name, None)
            self._indexes[index.name] = index

    def _refresh_indexes(
        self, reader: StoreReader, stale: dict[str, StackIndex | None], with_graphs: bool
    ) -> dict[str, StackIndex]:
        refreshed = {}
        for full_reload in iterate_attempts():
            requests = [_make_request(name, old, with_graphs, full_reload) for name, old in stale.items()]
            inconsistent: dict[str, StackIndex | None] = {}
            for reply in reader.read_stacks(requests):
                row, old = decode_row(reply.row, StackRow), stale[reply.name]
                if old and old.row.uid != row.uid:  # Another stack has taken the name since the catalog was read.
                    inconsistent[row.name] = None
                    continue
                index = _apply_reply(old, row, reply, full_reload)
                checksums = compute_checksum(index.runs), crc32(reply.links or b"")
                if checksums == (row.checksum, row.links_checksum) and (index.has_graph or not with_graphs):
                    self.store_index(index)
                    refreshed[row.name] = index
                else:
                    inconsistent[row.name] = index
            if not (stale := inconsistent):
                break
        return refreshed


def iterate_attempts() -> Iterator[bool]:
    """Yield for each attempt whether to reload everything, and raise `StoreUnavailable` after the last.

    Most attempts are incremental, because those are quick enough to succeed during a stream of writes.
    """
    for attempt in range(MAX_ATTEMPTS):
        if attempt > 1:
            time.sleep(0.002 * attempt)
        yield attempt % 3 == 1
    raise StoreUnavailable("the archive keeps changing while it is read; if nothing is writing, run `rungraph reindex`")


def _refresh_catalog(catalog: Catalog, reader: StoreReader) -> Catalog:
    """Return the present catalog. That takes one call to the store unless stacks have been removed."""
    for full_reload in iterate_attempts():
        if full_reload:
            catalog = Catalog(0, {})
        delta = reader.read_catalog_delta(catalog.revision)
        if delta.revision == catalog.revision and not delta.stack_rows and not full_reload:
            break
        rows = (decode_row(packed, StackRow) for packed in delta.stack_rows)
        catalog = Catalog(delta.revision, catalog.stacks | {row.name: row for row in rows})
        if compute_checksum(catalog.stacks.values()) == delta.checksum:
            break
    return catalog


def _make_request(name: str, old: StackIndex | None, with_graphs: bool, full_reload: bool) -> StackRequest:
    runs_since = old.row.revision if old and not full_reload else 0
    graph_revision = old.merged_graph.packed.revision if old else 0
    return StackRequest(name, runs_since, graph_revision if with_graphs or graph_revision else None)


def _apply_reply(old: StackIndex | None, row: StackRow, reply: StackReply, full_reload: bool) -> StackIndex:
    runs = {run.id: run for run in old.runs} if old and not full_reload else {}
    for packed in reply.runs:
        run = decode_row(packed, RunRow)
        runs[run.id] = run
    if reply.graph:
        graph = MergedGraph(decode_row(reply.graph, PackedGraph))
    else:
        graph = old.merged_graph if old and row.graph_revision else EMPTY_GRAPH
    details = {
        run_id: run_details
        for run_id, run_details in (old.details.copy() if old else {}).items()
        if run_id in runs and runs[run_id].revision == run_details.revision
    }
    return StackIndex(row, list(runs.values()), graph, details, reply.links)
