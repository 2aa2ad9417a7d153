"""Defaults for the information that a file can lack."""

from dataclasses import dataclass
from datetime import datetime, tzinfo


@dataclass(frozen=True)
class ParseOptions:
    timezone: tzinfo | None = None
    """The time zone of timestamps that have none. None means UTC."""
    started_at: datetime | None = None
    """The start time of runs whose file has no dates."""
