"""The options that `ingest`, `parse`, `record` and `worker` share, and their parsing."""

from datetime import UTC, datetime, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer

from rungraph_api.labels import parse_labels
from rungraph_ingest.readers.options import ParseOptions
from rungraph_schema.errors import InvalidInput

PathsArgument = Annotated[
    list[str],
    typer.Argument(metavar="PATH", help="Files, directories, globs or s3:// URLs; - for standard input."),
]
StackOption = Annotated[str | None, typer.Option("--stack", metavar="NAME", help="The stack that the runs belong to.")]
PatternOption = Annotated[
    str | None,
    typer.Option("--stack-pattern", metavar="PATTERN", help="Take the stack from each path, as in 'logs/{stack}/*'."),
]
LabelOption = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Label every run. May be repeated.")
]
TimezoneOption = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="The zone of logs that show none, such as Europe/Berlin or +02:00. UTC unless given.",
    ),
]
StartedAtOption = Annotated[
    str | None,
    typer.Option("--started-at", metavar="TIME", help="The start of runs that show none, such as 2024-05-01T09:30Z."),
]
JobsOption = Annotated[
    int | None,
    typer.Option("--jobs", metavar="N", min=1, help="How many files to parse at once. All cores unless given."),
]


def build_parse_options(timezone: str | None, started_at: str | None = None) -> ParseOptions:
    zone = None if timezone is None else _parse_timezone(timezone)
    return ParseOptions(timezone=zone, started_at=None if started_at is None else _parse_start_time(started_at, zone))


def parse_label_options(pairs: list[str] | None) -> dict[str, str]:
    return parse_labels(pairs or (), "--label")


def _parse_timezone(text: str) -> tzinfo | None:
    try:
        return datetime.strptime(text, "%z").tzinfo if text.startswith(("+", "-", "Z")) else ZoneInfo(text)
    except ValueError, OSError, ZoneInfoNotFoundError:
        raise InvalidInput(f"--timezone {text} is not a zone such as Europe/Berlin, UTC or +02:00") from None


def _parse_start_time(text: str, zone: tzinfo | None) -> datetime:
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"--started-at {text} is not an ISO 8601 time such as 2024-05-01T09:30Z") from None
    if not 1970 < timestamp.year < 9000:
        raise InvalidInput(f"--started-at {text} is not after 1970 and before 9000")
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone or UTC)
