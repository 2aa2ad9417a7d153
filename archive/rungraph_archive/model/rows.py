"""The rows that a store keeps: observations, and what is derived from them in the form that an index loads.

Each derived row has the revision of the write that made it. A reader that has some rows can therefore request only the
newer ones, and verify with a checksum that it then has them all.

A `PackedRow` is encoded as an array, so a field with a default can be appended to it without a new store format.
"""

from collections.abc import Iterable
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from rungraph_schema.enums import (
    MUTATING_ACTIONS,
    Action,
    ChangeStatus,
    FileKind,
    GraphCoverage,
    LinkMechanism,
    Mode,
    Outcome,
    Tool,
)

NO_GRAPH = 0
"""The shape number of runs without a graph."""

type Spans = tuple[int, ...]
"""The shape numbers at which a node or edge was added and removed in turn: (1, 4, 7) is shapes 1 to 3, and 7 on."""

type KeyOwners = dict[str, list[tuple[str, str]]]
"""For each key, the stacks that provide it, each with the node that has it or else ""."""


class ObservationRecord(NamedTuple):
    """A stored observation. A deleted one has the stack "", and keeps only the hashes that identify it."""

    id: str
    stack: str
    grouped: bool
    """False if `stack` was generated from the file's name."""
    digest: str
    """The digest of its shape, which the stack stores once. Empty if it has no graph."""
    key: str
    """Its run key."""
    fingerprint_prefix: str
    fingerprint_leaf: str
    packed: bytes


class PackedRow(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    pass


class StackRow(PackedRow, frozen=True):
    name: str
    uid: int
    """A random number that tells this stack from any other that has had, or later takes, its name."""
    revision: int = 0
    checksum: int = 0
    """The checksum of its run rows."""
    graph_revision: int = 0
    grouped: bool = False
    has_complete_graph: bool = False
    has_graphless_changes: bool = False
    """Whether what is deployed includes changes by a run that has no graph."""
    links_checksum: int = 0
    producers: dict[str, list[str]] = {}
    """The stacks that any of its runs read, each with those of its nodes that are known to be used."""
    unresolved_count: int = 0
    """How many of its present reads have no known producer."""


class ReadRow(PackedRow, frozen=True):
    """One distinct `ExternalRead` of a stack."""

    via: LinkMechanism
    node: str | None
    keys: tuple[str, ...] = ()
    output_reads: tuple[tuple[str, str, bool], ...] = ()
    """The node, the output's name and whether an expression names it, for each `OutputRead`."""
    hint: str | None = None


class DeclaredLinkRow(PackedRow, frozen=True):
    node: str | None
    producer: str
    target: str | None
    producer_exists: bool


class PackedLinks(PackedRow, frozen=True):
    """The input from which a stack's links are resolved."""

    reads: dict[int, ReadRow] = {}
    owners: KeyOwners = {}
    declared: list[DeclaredLinkRow] = []


class EdgeKind(IntEnum):
    REFERENCE = 0
    ATTACHMENT = 1


class EdgeLabel(PackedRow, frozen=True):
    """What is known of an edge besides its ends. Labels are not part of a shape's digest."""

    kind: EdgeKind


class PackedGraph(PackedRow, frozen=True):
    """A stack's merged graph. Nodes, spans and labels are identified by their indexes in these lists."""

    revision: int = 0
    newest_shape: int = NO_GRAPH
    """The highest shape number assigned so far. Numbers are never reused."""
    nodes: list[str] = []
    """In topological order, dependencies first. Addresses that only events name are included, with empty spans."""
    resource_flags: bytes = b""
    """For each node, 1 if it is a resource, and otherwise 0."""
    spans: list[Spans] = []
    node_spans: list[int] = []
    orphan_spans: dict[str, int] = {}
    labels: list[EdgeLabel] = []
    edges: bytes = b""
    """An `EdgeTable` of each edge's dependency, dependent, spans and label."""


class ErrorSummary(PackedRow, frozen=True):
    """A run's crash, or those of its root-cause failures that share a signature."""

    signature: str
    is_crash: bool
    message: str
    addresses: list[str]
    providers: list[str]


class CorrelationKeys(PackedRow, frozen=True):
    """The values by which observations are matched. A *sketch* is the few lowest hashes of a set of addresses."""

    command: str | None
    started_at: datetime | None
    ended_at: datetime | None
    workspace: str | None
    version: str | None
    saved_plan: bool
    lineage: str | None
    serial: int | None
    changes_digest: str
    """Empty unless the file shows all changes."""
    changed_sketch: list[int]
    """The instances that the file shows changed."""
    present_sketch: list[int]
    """Resources that the state after the run must have."""
    absent_sketch: list[int]
    """Resources that the state after the run cannot have."""
    moves_digest: str
    resources_digest: str | None
    """The digest of the configuration's resources, for a saved plan or its apply with a complete graph."""
    has_complete_graph: bool

    @property
    def state_version(self) -> tuple[str, int] | None:
        """The lineage and serial of the state that the run left, if the file shows both."""
        return (self.lineage, self.serial) if self.lineage and self.serial is not None else None


class FileRow(PackedRow, frozen=True):
    """One observation of a run."""

    id: str
    key: str
    kind: FileKind
    source: str
    copies: list[str]
    position: int
    directory_hashes: list[str]
    digest: str
    exposures: list[tuple[str, int, list[int]]]
    correlation: CorrelationKeys
    provided_keys: list[str]
    """The keys that it provides for the whole stack, and only the kind of each other key."""


class RunRow(PackedRow, frozen=True):
    """The part of a run that is needed to list, filter and count it."""

    id: str
    revision: int
    key: str
    shape: int
    digest: str
    files: list[FileRow]
    """The best source first."""
    plan_file_ids: list[str]
    """The observations of the plan that it applied, or that a state follows. The first has that run's id."""
    tool: Tool
    version: str | None
    command: str | None
    mode: Mode
    targeted: bool
    maybe_targeted: bool
    """Whether it applied a saved plan whose options are not known."""
    outcome: Outcome
    graph: GraphCoverage
    graph_reason: str | None
    started_at: datetime | None
    ended_at: datetime | None
    unit: str | None
    workspace: str | None
    labels: dict[str, str]
    providers: dict[str, str | None]
    changes_known: bool
    change_count: int
    attempted_count: int
    failure_count: int
    errors: list[ErrorSummary]
    moves: list[tuple[str, str, bool]]
    """The old and new address of each applied move, and whether it is known to have moved all instances."""
    read_ids: tuple[int, ...]
    """Keys of the stack's `PackedLinks.reads`."""
    untraced_outputs: list[str]

    @property
    def has_state(self) -> bool:
        return self.files[-1].kind is FileKind.STATE

    @property
    def is_state_only(self) -> bool:
        return self.files[0].kind is FileKind.STATE

    @property
    def is_complete(self) -> bool:
        return self.graph is GraphCoverage.COMPLETE

    @property
    def is_successful(self) -> bool:
        return self.outcome is Outcome.SUCCEEDED

    @property
    def is_deploying(self) -> bool:
        """Whether the run changes or shows the state, as opposed to a plan."""
        return self.command in ("apply", "destroy", "state") and self.mode is not Mode.REFRESH_ONLY

    @property
    def is_destroy(self) -> bool:
        return self.command == "destroy" or self.mode is Mode.DESTROY


class InstanceEvent(PackedRow, frozen=True):
    """A change to an instance or, with no action, its failure."""

    address: str
    instance: str
    action: Action | None
    status: ChangeStatus
    line: int | None = None
    seconds: float | None = None
    message: str | None = None
    collateral: bool = False
    moved_from: str | None = None
    moved_to: str | None = None
    deposed: str | None = None
    attributes: tuple[str, ...] = ()
    forced_by: tuple[str, ...] = ()
    reason: str | None = None
    source: str | None = None
    """The file that `line` refers to, if that is not the run's first."""

    @property
    def is_attempted_change(self) -> bool:
        return self.action in MUTATING_ACTIONS and self.status is not ChangeStatus.PLANNED

    @property
    def is_failure(self) -> bool:
        return self.action is None


class RunDetails(PackedRow, frozen=True):
    """What a run did to each resource. An index loads it only for the runs that a query needs."""

    revision: int
    events: list[InstanceEvent]
    drift: list[InstanceEvent]
    walked: list[str] | None
    """For a targeted run, the resources that it walked."""
    instance_counts: dict[str, int | None]
    """How many instances the run left, or a plan found. None where the run has invalidated an earlier count."""
    deleted_counts: dict[str, tuple[int, bool]]
    """Where that is not known: how many instances the run removed, and whether it was meant to remove all."""
    planned_resources: list[str]
    """Resources that a plan would create and that have no instance yet."""


def compute_checksum(rows: Iterable[RunRow | StackRow]) -> int:
    return sum([row.revision for row in rows]) % 2**62
