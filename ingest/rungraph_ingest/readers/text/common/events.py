"""The events that console output and the `-json` stream are parsed into."""

from dataclasses import dataclass, field
from enum import Enum, auto

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import ChangeCounts
from rungraph_schema.enums import Action, Tool

UNKNOWN_DEPOSED_KEY = "deposed"
"""The placeholder for a deposed object's key where the output gives none."""


class MarkerType(Enum):
    """The fixed phrases that show a run's phase, mode or outcome."""

    STREAM_START = auto()
    INITIALIZING = auto()
    LOCKING = auto()
    PLAN_HEADER = auto()
    PLAN_FAILED = auto()
    PLAN_SAVED = auto()
    PLAN_NOT_SAVED = auto()
    ONLY_OUTPUTS = auto()
    REFRESH_ONLY = auto()
    NOTHING_TO_DESTROY = auto()
    PROMPT = auto()
    DESTROY_PROMPT = auto()
    DECLINED = auto()
    TARGETED = auto()
    INTERRUPTED = auto()
    SUCCESS = auto()
    """The success of a command that prints no summary, such as `init`."""
    PANIC = auto()
    CRASH_BANNER = auto()
    PLUGIN_STACK = auto()


class CallStage(Enum):
    """The progress of a provider call."""

    STARTED = auto()
    COMPLETE = auto()
    ERRORED = auto()


@dataclass(slots=True)
class ConsoleEvent:
    """The base class of events. `line` is the event's first line."""

    line: LogLine


@dataclass(slots=True)
class MarkerEvent(ConsoleEvent):
    """A line that contains one of the `MarkerType` phrases."""

    marker: MarkerType
    text: str = ""
    """A version, a workspace, a panic message or a plugin's file name."""
    tool: Tool | None = None


@dataclass(slots=True)
class EchoedCommand:
    """A Terraform command line that a shell, CI system or wrapper printed."""

    line: LogLine
    words: list[str]
    """The arguments after the program name."""
    name: str
    program: str = "terraform"
    plan_file: str | None = None
    """The plan file that the command writes or applies."""
    workspace: str | None = None

    @property
    def directory(self) -> str | None:
        return self.words[0].removeprefix("-chdir=") if self.words[0] != self.name else None


@dataclass(slots=True)
class CommandLineEvent(ConsoleEvent):
    """A line that echoes one or more commands."""

    commands: list[EchoedCommand]
    is_listing: bool = False
    """The line may belong to a script that is printed in full before any of it runs."""


@dataclass(slots=True)
class RefreshEvent(ConsoleEvent):
    """The refresh of one instance."""

    address: str
    id: str | None = None


@dataclass(slots=True)
class PlanEntryEvent(ConsoleEvent):
    """One object in a plan. Its fields are set as the lines under its heading are parsed."""

    address: str
    action: Action | None
    """None for an object that is only moved or imported."""
    deposed: str | None = None
    moved_from: str | None = None
    is_import: bool = False
    is_drift: bool = False
    reason: str | None = None
    attributes: frozenset[str] = frozenset()
    forced_by: frozenset[str] = frozenset()


@dataclass(slots=True)
class OutputChangesEvent(ConsoleEvent):
    """The names of the root outputs that a plan changes."""

    names: set[str] = field(default_factory=set)


@dataclass(slots=True)
class PlanSummaryEvent(ConsoleEvent):
    """The change counts at the end of a plan."""

    counts: ChangeCounts
    markers: tuple[MarkerType, ...] = ()
    """The plan modes that the summary's text implies."""


@dataclass(slots=True)
class ProgressEvent(ConsoleEvent):
    """The start or end of a provider call."""

    address: str
    action: Action
    stage: CallStage
    deposed: str | None = None
    seconds: float | None = None
    id: str | None = None


@dataclass(slots=True)
class ApplySummaryEvent(ConsoleEvent):
    """The change counts at the end of a successful apply or destroy."""

    command: str
    counts: ChangeCounts


@dataclass(slots=True)
class StateEditEvent(ConsoleEvent):
    """An address that `state mv` or `state rm` reports."""

    address: str
    moved_from: str | None = None


@dataclass(slots=True)
class DiagnosticEvent(ConsoleEvent):
    """An error that the console or the `-json` stream reports."""

    text: str
    address: str | None = None
    location: str = ""
    """The file and line in the configuration."""
    is_certain: bool = True
    """The format or text is specific to Terraform. Any program may print a bare `Error: ...`."""
    is_boxed: bool = False
    is_spaced: bool = False
    """Blank lines surround the heading, as in Terraform's errors under `-no-color`."""

    @property
    def key(self) -> tuple[str, str | None, str]:
        """Equal for a copy of the error, and different for the same message at another location."""
        return self.text[:2000], self.address, self.location
