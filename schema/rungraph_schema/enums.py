"""The enums that several packages share."""

from enum import StrEnum

from rungraph_schema.fields import public_name


class NodeKind(StrEnum):
    """What a node of the graph is."""

    RESOURCE = "resource"
    DATA = "data"
    EPHEMERAL = "ephemeral"
    VARIABLE = "variable"
    LOCAL = "local"
    OUTPUT = "output"
    MODULE = "module"
    PROVIDER = "provider"
    CHECK = "check"
    ACTION = "action"


RESOURCE_KINDS = (NodeKind.RESOURCE, NodeKind.DATA, NodeKind.EPHEMERAL)


class Tool(StrEnum):
    """The program that wrote the log."""

    TERRAFORM = "terraform"
    OPENTOFU = "opentofu"


class FileKind(StrEnum):
    """What kind of file shows a run: a TF_LOG file, console or `-json` output, plan JSON, or a state."""

    LOG = "log"
    CONSOLE = "console"
    PLAN = "plan"
    STATE = "state"


class Outcome(StrEnum):
    """How a run ended. Crashed means a panic in core or a plugin."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CRASHED = "crashed"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"


class GraphCoverage(StrEnum):
    """How much of a run's graph its log shows."""

    COMPLETE = "complete"
    PARTIAL = "partial"
    NONE = "none"


COVERAGES_WITH_GRAPH = [GraphCoverage.COMPLETE, GraphCoverage.PARTIAL]


class Mode(StrEnum):
    """What a plan or apply set out to do, whichever command or flag asked for it."""

    NORMAL = "normal"
    DESTROY = "destroy"
    REFRESH_ONLY = "refresh-only"


class Action(StrEnum):
    """What a change does to an instance."""

    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    READ = "read"
    IMPORT = "import"
    MOVE = "move"
    FORGET = "forget"


MUTATING_ACTIONS = (Action.CREATE, Action.UPDATE, Action.REPLACE, Action.DELETE)


class ChangeStatus(StrEnum):
    """How far a change got. Unknown means that it was or may have been begun, and the log shows no result."""

    PLANNED = "planned"
    APPLIED = "applied"
    FAILED = "failed"
    UNKNOWN = "unknown"


class TimeSource(StrEnum):
    """Where a run's start time or zone came from, least trusted first."""

    NONE = "none"
    ASSUMED = "assumed"
    GIVEN = "given"
    LOGGED = "logged"


@public_name("Via")
class LinkMechanism(StrEnum):
    """How one stack comes to use another. A lookup is a data source that finds the other's resource in the cloud."""

    REMOTE_STATE = "remote-state"
    LOOKUP = "lookup"
    TERRAGRUNT = "terragrunt"
    DECLARED = "declared"


class Direction(StrEnum):
    """Which way to follow edges."""

    DEPENDENTS = "dependents"
    DEPENDENCIES = "dependencies"


class DeploymentStatus(StrEnum):
    """Whether a node or dependency is deployed. Planned: only a plan has it. No instances: as with `count = 0`."""

    DEPLOYED = "deployed"
    PLANNED = "planned"
    REMOVED = "removed"
    NO_INSTANCES = "no-instances"
    UNKNOWN = "unknown"
