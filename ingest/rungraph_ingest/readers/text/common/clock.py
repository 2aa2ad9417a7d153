"""Converts a log's timestamp strings to time-zone-aware datetimes."""

from datetime import UTC, datetime, timedelta, tzinfo

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.options import ParseOptions
from rungraph_schema.enums import TimeSource

_DAY = timedelta(days=1)


class RunClock:
    """The time zone and reference date with which one run's timestamps are resolved."""

    def __init__(self, first_line: LogLine, options: ParseOptions) -> None:
        self._first_timestamp = first_line.timestamp_text
        self._options = options
        self._logged_zone: tzinfo | None = None
        self._reference_time: tuple[str, datetime] | None = None
        """A time of day and its full datetime, which dates the other lines. Terragrunt writes only the time of day."""

    def record_zone(self, line: LogLine) -> None:
        """Take the run's time zone from `line`. Up to 0.14 only the messages about plugins have one."""
        if not self._logged_zone and (parsed := _parse_timestamp(line.timestamp_text)):
            self._logged_zone = parsed.tzinfo

    def record_plugin_time(self, line: LogLine, time: str) -> None:
        """Use the plugin's full timestamp `time` to date the time of day on `line`."""
        if not self._reference_time and (parsed := _parse_timestamp(time)) and parsed.tzinfo:
            self._reference_time = (line.timestamp_text, parsed)

    @property
    def source(self) -> TimeSource:
        parsed = _parse_timestamp(self._first_timestamp)
        if parsed is None:
            if self._reference_time and self.resolve_timestamp(self._first_timestamp):
                return TimeSource.LOGGED
            return TimeSource.GIVEN if self._options.started_at else TimeSource.NONE
        if parsed.tzinfo or self._logged_zone:
            return TimeSource.LOGGED
        return TimeSource.GIVEN if self._options.timezone else TimeSource.ASSUMED

    @property
    def logged_zone(self) -> tzinfo | None:
        parsed = _parse_timestamp(self._first_timestamp)
        return (parsed.tzinfo or self._logged_zone) if parsed else None

    @property
    def assumed_zone(self) -> tzinfo | None:
        """The time zone that is applied to dated lines if none of the run's lines has one."""
        if self.logged_zone or not _parse_timestamp(self._first_timestamp):
            return None
        return self._options.timezone or UTC

    @property
    def started_at(self) -> datetime | None:
        return self.resolve_timestamp(self._first_timestamp) or self._given_start

    @property
    def _given_start(self) -> datetime | None:
        return self._add_zone(self._options.started_at) if self._options.started_at else None

    def resolve_run_interval(self, last_timestamp: str) -> tuple[datetime | None, datetime | None]:
        """Return the run's start and end, given the timestamp of its last line."""
        return _drop_inverted_end(self.started_at, self.resolve_timestamp(last_timestamp) if self.started_at else None)

    def resolve_interval(self, started: str, ended: str) -> tuple[datetime | None, datetime | None]:
        """Resolve both timestamps. The end is None if it precedes the start."""
        return _drop_inverted_end(self.resolve_timestamp(started), self.resolve_timestamp(ended))

    def resolve_timestamp(self, timestamp_text: str) -> datetime | None:
        """Return the datetime for a full timestamp or a time of day, or None if its date is unknown."""
        if not timestamp_text:
            return None
        if parsed := _parse_timestamp(timestamp_text):
            return self._add_zone(parsed)
        reference_text, reference = self._reference_time or (self._first_timestamp, self._given_start)
        time_of_day = _parse_timestamp(f"2000-01-01T{timestamp_text}")
        reference_time_of_day = _parse_timestamp(f"2000-01-01T{reference_text}")
        if (
            not (reference and time_of_day and reference_time_of_day)
            or time_of_day.tzinfo
            or reference_time_of_day.tzinfo
        ):
            return None
        # Midnight may lie between the two, so use the offset that is within half a day.
        offset = (time_of_day - reference_time_of_day + _DAY / 2) % _DAY - _DAY / 2
        return reference + offset

    def _add_zone(self, timestamp: datetime) -> datetime:
        return timestamp.replace(tzinfo=timestamp.tzinfo or self._logged_zone or self._options.timezone or UTC)


def _drop_inverted_end(started: datetime | None, ended: datetime | None) -> tuple[datetime | None, datetime | None]:
    return started, None if started and ended and ended < started else ended


def _parse_timestamp(timestamp_text: str) -> datetime | None:
    try:
        timestamp = datetime.fromisoformat(timestamp_text.replace("/", "-"))
    except ValueError:
        return None
    return timestamp if 1971 <= timestamp.year < 9000 else None
