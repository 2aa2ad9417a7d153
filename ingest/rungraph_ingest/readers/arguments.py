"""Parses a command's arguments as Go's `flag` package does, and drops their secret values."""

import re
from typing import NamedTuple

from rungraph_ingest.redaction.arguments import redact_arguments
from rungraph_schema.enums import Mode

FLAGS_WITH_VALUE = {
    *("var", "var-file", "target", "target-file", "exclude", "exclude-file", "replace", "invoke", "out"),
    *("backend-config", "state", "state-out", "backup", "backup-out", "lock-timeout", "parallelism"),
    *("generate-config-out", "deprecation", "json-into", "module-depth"),
}
_MAX_ARGUMENTS = 1000
_TARGETING_FLAGS = ("target", "exclude", "target-file", "exclude-file", "invoke")
_COMMAND = re.compile(r"[a-z][a-z0-9.-]{0,40}")
_FALSE_VALUES = ("false", "False", "FALSE", "f", "F", "0")


class ParsedFlags(NamedTuple):
    """The flags and operands of a command line."""

    flags: dict[str, list[str]]
    """The values of each flag, by its name without dashes."""
    operands: list[str]

    def get_value(self, flag: str) -> str:
        """Return the last value of `flag`, or "" if it was not given."""
        return self.flags.get(flag, [""])[-1]

    def is_enabled(self, flag: str) -> bool:
        """Return whether the boolean `flag` was given and is not false."""
        return self.get_value(flag) not in ("", *_FALSE_VALUES)


def split_command_line(arguments: list[str]) -> ParsedFlags:
    """Split `arguments`, the words after the subcommand, into flags and operands."""
    line = ParsedFlags({}, [])
    words = iter(arguments)
    for word in words:
        if word == "--":
            line.operands.extend(words)
        elif word.startswith("-"):
            name, separator, value = word.lstrip("-").partition("=")
            if not separator:
                value = next(words, "") if name in FLAGS_WITH_VALUE else "true"
            line.flags.setdefault(name, []).append(value)
        else:
            line.operands.append(word)
    return line


class RunArguments:
    """A run's arguments without their values, and the values that redaction must also remove elsewhere."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.line: int | None = None
        """The number of the line that shows the arguments."""
        self.values: set[str] = set()
        """The dropped values, which are also removed from errors."""
        self.secrets: set[str] = set()
        """The dropped values whose names are those of credentials."""
        self.lines_with_values: list[int] = []
        self.directory: str | None = None

    @property
    def command(self) -> str | None:
        return next((word for word in self.words[:1] if _COMMAND.fullmatch(word)), None)

    @property
    def mode(self) -> Mode | None:
        if self.command == "destroy" or self.parsed.is_enabled("destroy"):
            return Mode.DESTROY
        return Mode.REFRESH_ONLY if self.command == "refresh" or self.parsed.is_enabled("refresh-only") else None

    @property
    def targeted(self) -> bool:
        return not self.parsed.flags.keys().isdisjoint(_TARGETING_FLAGS)

    @property
    def parsed(self) -> ParsedFlags:
        return split_command_line(self.words[1:])

    def set_arguments(self, line: int, words: list[str]) -> None:
        """Store `words`, the arguments after the program name, as shown on line number `line`."""
        if words and words[0].startswith("-chdir="):
            self.directory, words = words[0].removeprefix("-chdir=")[:1000] or None, words[1:]
        self.words, self.line = self.redact_values(line, words)[:_MAX_ARGUMENTS], line

    def redact_values(self, line: int, words: list[str]) -> list[str]:
        """Return `words` without their values, and record those values as exposed on line number `line`."""
        arguments = redact_arguments(words)
        if arguments.values:
            self.values |= arguments.values
            self.secrets |= arguments.secrets
            self.lines_with_values.append(line)
        return [word[:1000] for word in arguments.redacted]
