"""What one file shows of one run: what `rungraph parse` prints and what the archive keeps."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rungraph_schema.base import Count, Digest, FrozenModel, Key, Message, Name, NodeAddress, UtcDatetime
from rungraph_schema.changes import Change, Crash, Drift, Failure
from rungraph_schema.enums import FileKind, GraphCoverage, LinkMechanism, Mode, Outcome, TimeSource, Tool
from rungraph_schema.shape import Shape

MAX_COPIES = 20


class ProviderVersion(FrozenModel):
    name: Name
    """The provider's type, such as `aws`."""
    source: Name | None = None
    version: Name | None = None


class Exposure(FrozenModel):
    """A kind of credential that the log contains. The value is never kept."""

    kind: Name
    lines: list[Count] = Field(max_length=100)
    """The first lines that contain one."""
    count: Count
    """How many lines contain one."""


class ProvidedKey(FrozenModel):
    """A key by which other stacks may refer to this one."""

    key: Key
    node: NodeAddress | None = None
    """The managed resource or root output that has the cloud id. Null for a key of the whole state."""


class OutputRead(FrozenModel):
    """A node that is known to use one output of another stack."""

    node: NodeAddress
    output: Name
    named: bool = False
    """The node's own expressions name the output, and use that data source through named outputs only.
    Otherwise the output's value was found in the node's attributes, which rules out no other output."""


class ExternalRead(FrozenModel):
    """One read of something that another stack may provide."""

    via: LinkMechanism
    node: NodeAddress | None = None
    """The data source that read it. Null where the file does not say which one did."""
    keys: list[Key] = Field(default=[], max_length=10_000)
    reads: list[OutputRead] = []
    hint: Message | None = None
    """What was read, for people: a state's location without credentials, or a Terragrunt unit's path."""
    line: Count | None = None


class Observation(FrozenModel):
    """What one file shows of one invocation of `terraform` or `tofu`."""

    format: Literal[1] = 1
    parser: Count = 1
    """The revision of the parser. A newer one refreshes a stored run."""
    id: str = Field(pattern=r"^[0-9a-f]{16,64}$")
    fingerprints: list[Digest] = Field(min_length=1, max_length=4096)
    """Hashes of the run's first messages, in order; the id is the hash of this list. Two observations are the
    same if one list is a prefix of the other, which identifies a log that was read while it was still short."""
    checkpoints: list[Digest] = Field(default=[], max_length=4096)
    """Hashes of the messages after the fingerprints, which are not part of the id. Two observations whose lists
    diverge are different runs, even if they started with equal messages in the same millisecond."""
    kind: FileKind = FileKind.LOG
    extent: Count = 0
    """How many lines lie between the run's first and last, both included. The more complete form of a run is kept."""
    source: Message = ""
    """The file that the line numbers refer to."""
    copies: list[Message] = Field(default=[], max_length=MAX_COPIES)
    """Other files that were found to contain the run. The archive records them if the run exposes credentials."""
    position: Count = 0
    """The run's first line."""
    directory_hashes: list[Digest] = Field(default=[], max_length=1000, alias="folders")
    """A hash of the directory or archive that contained the file, and one for each copy. Files of one job share it."""

    tool: Tool = Tool.TERRAFORM
    version: Name | None = None
    command: Name | None = None
    arguments: list[Message] = Field(default=[], max_length=1000)
    mode: Mode = Mode.NORMAL
    targeted: bool = False
    """`-target` or `-exclude` kept the run to a part of the stack."""
    walked: list[NodeAddress] | None = None
    """For a targeted run, the resources that it walked. Null where the file does not show them."""
    saved_plan: bool = False
    """A plan that was saved to a file, or an apply of such a file, whose own options the apply does not show."""
    lineage: Key | None = None
    """The lineage of the stack's own state, as a key."""
    serial: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """A state's serial, or that of the last state that the run wrote."""
    unit: Message | None = None
    workspace: Name | None = None
    directory: Message | None = None
    """The value of `-chdir`."""
    labels: dict[Annotated[str, Field(pattern=r"^[\w.\-/]{1,100}$")], Message] = Field(default={}, max_length=100)

    started_at: UtcDatetime | None = None
    ended_at: UtcDatetime | None = None
    clock: TimeSource = TimeSource.NONE
    outcome: Outcome = Outcome.UNKNOWN

    graph: GraphCoverage = GraphCoverage.NONE
    graph_reason: Message | None = None
    """Why the graph is not complete, and how to get one that is."""
    shape: Shape = Shape()
    evidence: list[Count] = []
    """For each reference and then each attachment of the shape, a line that shows it, or 0."""
    instances: dict[NodeAddress, Count] = {}
    """How many instances each resource has once the run's changes are all made, for those where the file shows it."""
    providers: list[ProviderVersion] = []

    provides: list[ProvidedKey] = []
    uses: list[ExternalRead] = []
    untraced: list[NodeAddress] = []
    """In a partial graph, the root outputs that may depend on resources to which the graph shows no path."""

    changes_known: bool = False
    """The log shows every planned change, so that an empty list means that there were none."""
    changes: list[Change] = []
    changed_outputs: list[NodeAddress] = []
    """The root outputs that the plan creates, updates or deletes, such as `output.vpc_id`."""
    drift: list[Drift] = []
    failures: list[Failure] = []
    skipped: list[NodeAddress] = []
    """Resources not walked because something upstream failed."""
    skips_known: bool = False
    """The file shows every skip, as a TRACE log does, so that an empty list means that there were none."""
    cycles: list[list[NodeAddress]] = []
    """The nodes of each cycle that Terraform rejected."""
    crash: Crash | None = None
    exposures: list[Exposure] = []

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.evidence and len(self.evidence) != len(self.shape.references) + len(self.shape.attachments):
            raise ValueError("evidence must have one line for each reference and attachment")
        if self.graph is GraphCoverage.NONE and self.shape.nodes:
            raise ValueError("a run whose graph is none cannot have nodes")
        return self
