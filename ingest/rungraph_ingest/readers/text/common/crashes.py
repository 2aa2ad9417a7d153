"""Parses Go panics, and separates the failure that caused one from its collateral failures."""

import re

from rungraph_ingest.readers.lines import LogLine, MultilineParser
from rungraph_ingest.readers.text.common.errors import ParsedError
from rungraph_ingest.readers.text.common.events import MarkerEvent, MarkerType
from rungraph_ingest.readers.text.common.providers import parse_plugin_path
from rungraph_schema.addresses import parse_address, strip_instance_keys
from rungraph_schema.base import MAX_MESSAGE_LENGTH
from rungraph_schema.changes import Crash

_MAX_LINES = 2000
_MAX_FRAMES = 100
_GOROUTINE = re.compile(r"goroutine \d++ .*\[running")
_CALL = re.compile(r"(\S+)\([^()]*+\)$")
_LOCATION = re.compile(r"([\w.-]{1,200}\.(?:go|s):\d{1,9})(?: \+0x\w++)?(?: fp=.*)?$")
_RUNTIME = re.compile(r"panic$|runtime[./]|internal/runtime/|.*logging\.PanicHandler")
_PLUGIN_DISCONNECTED = re.compile(
    r"unexpected EOF|connection is shut down|transport is closing|Plugin did not respond|Request cancelled"
    r"|code = (?:Unavailable|Canceled)|plugin exited|Plugin error"
)
# Maps the RPC that a plugin was serving, as its stack trace names it, to the evaluation steps that make that call.
_STEPS_BY_RPC = {
    "ReadDataDiff": ("ReadDataDiff",),
    "ReadDataApply": ("ReadDataApply",),
    "ReadDataSource": ("ReadData",),
    "Refresh": ("Refresh",),
    "ReadResource": ("Refresh",),
    "Diff": ("Diff",),
    "PlanResourceChange": ("Diff",),
    "Apply": ("Apply",),
    "ApplyResourceChange": ("Apply",),
    "Configure": ("ConfigProvider",),
}


class CrashCollector:
    """The first panic of a run, with the frames of its stack trace."""

    def __init__(self) -> None:
        self.crash: Crash | None = None
        self.plugin_binary: str | None = None
        """The file name of the plugin whose stack trace the console prints next."""
        self._frames: list[str] = []

    def record_plugin_panic(self, line: LogLine, text: str, binary: str, logger: str) -> MultilineParser | None:
        """Record a panic that `logger` relayed from `binary`, and return the parser of its stack trace."""
        if self._frames or (self.crash and self.crash.message):
            return None
        self.crash = _build_crash(line, text, binary)
        return self._parse_stack(self.crash, logger)

    def record_console_panic(self, line: LogLine, text: str) -> MultilineParser | None:
        """Return a parser that records the panic only if a stack trace follows, since any output may say `panic`."""
        return None if self._frames else self._parse_stack(_build_crash(line, text, self.plugin_binary), "")

    def record_banner(self, line: LogLine) -> MultilineParser | None:
        """Record the crash banner on `line`, and return the parser of its stack trace if none has been parsed."""
        self.record_crash(line)
        return None if self._frames else self._parse_stack(self.crash or Crash(), "")

    def record_crash(self, line: LogLine) -> None:
        """Record a crash with no details at `line`, unless one is already recorded."""
        self.crash = self.crash or Crash(line=line.number)

    def _parse_stack(self, crash: Crash, logger: str) -> MultilineParser:
        """Parse the stack trace of the panicking goroutine from the lines of `logger`, skipping all others."""
        frames: list[str] | None = None
        for _ in range(_MAX_LINES):
            line = yield
            if bool(line.level) != bool(logger) or not line.text.startswith(logger):
                continue
            text = line.text[len(logger) :].rpartition("(internal) ")[2].strip()[:MAX_MESSAGE_LENGTH]
            if frames is None:
                if _GOROUTINE.match(text):
                    if self._frames:
                        return
                    frames = self._frames
                    if crash.message or not self.crash:
                        self.crash = crash
            elif text.startswith(("created by ", "goroutine ")) or len(frames) > _MAX_FRAMES:
                return
            elif call := _CALL.match(text):
                frames.append(call[1])
            elif frames and (location := _LOCATION.search(text)):
                self._record_location(frames[-1], location[1])

    def _record_location(self, function: str, location: str) -> None:
        if self.crash and not self.crash.function and not _RUNTIME.match(function):
            fields = {"function": function.rpartition("/")[2], "location": location}
            self.crash = self.crash.model_copy(update=fields)

    def find_collateral_errors(self, errors: list[ParsedError]) -> set[ParsedError]:
        """Return the `errors` caused only by the plugin's exit. An error that the stack may explain is excluded."""
        if not (self.crash and self.crash.plugin):
            return set()
        disconnected = candidates = [error for error in errors if _PLUGIN_DISCONNECTED.search(error.text)]
        steps = tuple(step for frame in self._frames for step in _STEPS_BY_RPC.get(frame.rpartition(".")[2], ()))
        candidates = [error for error in candidates if error.step.startswith(steps)] or candidates
        stack = " ".join(frame.rpartition("/")[2] for frame in self._frames).lower().replace("_", "")
        candidates = [
            error for error in candidates if (fragment := _get_type_fragment(error)) and fragment in stack
        ] or candidates
        return set(disconnected) - set(candidates)


def _build_crash(line: LogLine, text: str, binary: str | None) -> Crash:
    provider = parse_plugin_path(binary) if binary else None
    return Crash(
        plugin=provider.name if provider else (binary and binary[:200]),
        version=provider.version if provider else None,
        message=text if len(text) <= MAX_MESSAGE_LENGTH else text[:MAX_MESSAGE_LENGTH].rpartition(" ")[0],
        line=line.number,
    )


def _get_type_fragment(error: ParsedError) -> str:
    """Return the resource type of `error` as a provider's function names contain it.

    For example, `resourceAwsRouteTableRead` serves `aws_route_table`, which gives `routetable`.
    """
    resource_type = parse_address(strip_instance_keys(error.address)).type if error.address else None
    return (resource_type or "").partition("_")[2].replace("_", "")


def record_crash_marker(crashes: CrashCollector, event: MarkerEvent) -> MultilineParser | None:
    """Pass a crash-related `event` to `crashes`, and return the parser of the stack trace that may follow."""
    match event.marker:
        case MarkerType.PANIC:
            return crashes.record_console_panic(event.line, event.text)
        case MarkerType.CRASH_BANNER:
            return crashes.record_banner(event.line)
        case MarkerType.PLUGIN_STACK:
            crashes.plugin_binary = event.text
    return None
