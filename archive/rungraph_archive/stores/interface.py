"""What a store must do. It keeps rows and finds them, and executes no query of the archive."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple, Protocol

from rungraph_archive.deadline import Deadline
from rungraph_archive.model.rows import EdgeKind, ObservationRecord, RunDetails, RunRow, Spans, StackRow
from rungraph_schema.errors import StoreError, StoreUnavailable

STORE_FORMAT = 3

MIGRATE_TASK, CLEAR_TASK, DERIVE_TASK_PREFIX = "migrate", "clear", "derive "
"""The stages of a reindex: converting format 1, deleting what is derived, and deriving the named stack again."""

type MetadataKind = Literal["file", "renamed", "counter", "deleted", "link"]
type ShapeKey = tuple[str, str]
"""A stack's name and a shape's digest."""


def check_store_format(store_format: int, location: str) -> None:
    if store_format > STORE_FORMAT:
        raise StoreError(
            f"the archive at {location} has format {store_format}, and this release reads up to {STORE_FORMAT}; "
            "upgrade rungraph"
        )


def check_no_reindex(reindex_task: str) -> None:
    if reindex_task:
        raise StoreUnavailable("the archive is being reindexed; if that was stopped, `rungraph reindex` finishes it")


class ArchiveHeader(NamedTuple):
    revision: int
    """The time of the last write in nanoseconds, so that no revision is reused, even after a restore."""
    checksum: int
    """The checksum of the stack rows."""
    reindex_task: str
    """The stage that a migration or a reindex has reached, or "" if none is pending."""


class CatalogDelta(NamedTuple):
    revision: int
    checksum: int
    stack_rows: list[bytes]


class StackRequest(NamedTuple):
    name: str
    runs_since: int
    known_graph_revision: int | None
    """The revision of the graph that the reader has, which is not sent again. None requests no graph."""


class StackReply(NamedTuple):
    name: str
    row: bytes
    runs: list[bytes]
    graph: bytes | None
    links: bytes | None


class EdgeChange(NamedTuple):
    dependent: str
    dependency: str
    kind: EdgeKind
    old_spans: Spans
    new_spans: Spans


class GraphPatch(NamedTuple):
    packed: bytes
    added_nodes: dict[str, Spans]
    changed_nodes: dict[str, Spans]
    removed_nodes: list[str]
    edges: list[EdgeChange]


class StackPatch(NamedTuple):
    row: StackRow
    graph: GraphPatch | None = None
    added_shapes: Mapping[int, str] = frozendict()
    removed_shapes: Collection[int] = ()
    added_runs: Collection[tuple[RunRow, RunDetails]] = ()
    removed_run_ids: Collection[str] = ()


class KeyRow(NamedTuple):
    key: str
    stack: str
    node: str
    """Empty if the key is the whole stack's, or if no file shows which node read it."""
    is_used: bool
    """False if the stack provides the key."""


class StoredLink(NamedTuple):
    node: str | None
    target: str | None
    producer: str
    via: str
    evidence: str
    certain: bool


class LinkPatch(NamedTuple):
    """All links of one consumer."""

    stack: str
    packed: bytes
    links: list[StoredLink]


class Format1Runs(NamedTuple):
    """Some runs of one stack in store format 1."""

    stack: str
    stack_json: str
    runs: list[tuple[str, int, bytes]]
    """The id, shape number and record of each."""
    nodes: list[tuple[str, list[int], str]]
    """The address, spans and dependencies of each node of the merged graph."""


class StoreReader(Protocol):
    """Each call sees what has been committed by then. What does not exist is omitted from a result."""

    def read_header(self) -> ArchiveHeader: ...

    def read_catalog_delta(self, since_revision: int) -> CatalogDelta:
        """Return the rows of the stacks that were written after `since_revision`."""

    def read_stacks(self, requests: list[StackRequest]) -> list[StackReply]: ...

    def find_stacks_containing(self, addresses: Collection[str], prefixes: Collection[str]) -> list[str]:
        """Return the stacks with a node that has one of `addresses`, or starts with one of `prefixes`."""

    def read_observation_stacks(self, ids: Collection[str]) -> dict[str, str]:
        """Return the name of the stack of each observation in `ids`."""

    def find_ids_by_prefix(self, prefixes: Collection[str]) -> dict[str, str]:
        """Return the name of the stack of each observation whose id starts with one of `prefixes`."""

    def read_details(self, run_ids: Collection[str]) -> dict[str, bytes]: ...

    def read_records(self, ids: Collection[str]) -> list[ObservationRecord]: ...

    def read_record_ids(self, stack: str) -> list[str]:
        """Return the ids of the observations of `stack`, oldest first."""

    def read_shapes(self, keys: Collection[ShapeKey]) -> dict[ShapeKey, bytes]: ...

    def read_keys(self, keys: Collection[str]) -> list[KeyRow]: ...

    def read_metadata(self, kind: MetadataKind, key: str | None = None) -> dict[str, str]: ...


class StoreWriter(StoreReader, Protocol):
    """One transaction, which begins with `read_header`. Writers are serialized, across processes too."""

    def write_header(self, header: ArchiveHeader) -> None: ...

    def find_candidates(self, prefixes: Collection[str], leaves: Collection[str]) -> list[ObservationRecord]:
        """Return the records whose fingerprint prefix extends one of `prefixes`, or whose leaf is one of `leaves`."""

    def write_records(self, records: list[ObservationRecord]) -> None: ...

    def delete_records(self, ids: Collection[str]) -> None: ...

    def write_shapes(self, shapes: Mapping[ShapeKey, bytes]) -> None: ...

    def delete_shapes(self, keys: Collection[ShapeKey]) -> None: ...

    def apply_patches(self, patches: list[StackPatch]) -> None:
        """Write `patches`. A run may be removed by one and added by another."""

    def update_keys(self, added: Collection[KeyRow], removed: Collection[KeyRow]) -> None: ...

    def write_links(self, patches: list[LinkPatch]) -> None: ...

    def delete_stack(self, stack: str) -> None:
        """Delete what is derived for `stack`."""

    def rename_stack(self, old: str, new: str) -> None: ...

    def write_metadata(self, kind: MetadataKind, values: Mapping[str, str | None]) -> None:
        """Store `values` by key. None deletes an entry."""

    def find_next_stack(self, name: str) -> str | None:
        """Return the first stack after `name` that has records."""

    def clear_derived(self, max_items: int) -> bool:
        """Delete a part of what is derived or is left of format 1, and return whether nothing is left."""

    def take_format_1_runs(self, max_runs: int) -> Format1Runs | None:
        """Delete up to `max_runs` runs of format 1, and return them."""


class Store(Protocol):
    lease_seconds: float
    """How long a reader may reuse a freshness check. A writer waits as long before it acknowledges a commit."""

    def open_reader(self, deadline: Deadline) -> StoreReader: ...

    def write[Result](self, transact: Callable[[StoreWriter], Result]) -> Result:
        """Call `transact` in a transaction, and commit. It may be called again, and must then start from scratch."""

    def close(self) -> None: ...
