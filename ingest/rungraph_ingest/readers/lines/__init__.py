"""Extracts Terraform's lines from a file in which other programs have wrapped or prefixed them.

keyword_scan  finds the few lines that contain a keyword, without processing the others in Python
envelopes     removes log envelopes and decodes JSON records
prefixes      infers the prefix that a CI system adds to each line
terragrunt    has the patterns of Terragrunt's log formats
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

TRUNCATION_MARKER = "\u2026"
"""Appended to a last line that has no newline, so that no pattern matches a truncated name as a complete one."""
BOX_BORDER = r"(?:[^\x00-\x7f]{1,9}+|\?{1,3}+)"
"""The left border of an error box, `│`, or the result of decoding its bytes in another encoding."""
TRAILING_CHARACTERS = " \t\r\n|"  # Includes the column separators of a table that a log was pasted from.


@dataclass(slots=True)
class LogLine:
    """One line of input, without its prefix and envelope."""

    number: int
    text: str
    timestamp_text: str = ""
    """The timestamp as Terraform wrote it or, on a line with no envelope, as a wrapper wrote it."""
    level: str = ""
    """Empty for console output and for the continuation lines of a message."""
    label: str = ""
    """Distinguishes the lines of one process from those of others that wrote to the file concurrently."""
    indent: int = 0
    has_keyword: bool = False
    """The line contains one of the console's keywords, and so may match a pattern."""
    unit: str | None = None
    unit_is_prefix: bool = False
    """The unit is read from a plain `[path]` prefix, and not from one of Terragrunt's own formats."""
    arguments: list[str] | None = None
    """The arguments of the command that printed the line, if its wrapper records them."""
    record: dict[str, Any] | None = None
    """The complete record, for a line of the `-json` stream."""


MultilineParser = Generator[None, LogLine]
"""A generator that parses a multi-line message. It is sent each following line until it returns."""


def feed_line(parser: MultilineParser, line: LogLine | None) -> bool:
    """Send `line` to `parser`, or start `parser` if `line` is None. Return False if it has finished."""
    try:
        if line is None:
            next(parser)
        else:
            parser.send(line)
    except StopIteration:
        return False
    return True
