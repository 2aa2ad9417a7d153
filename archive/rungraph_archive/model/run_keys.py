"""Text that sorts as runs do, within a stack and across stacks."""

import re
from datetime import UTC, datetime, timedelta

UNDATED_TIME_KEY = "0" * 15
_EPOCH = datetime(1900, 1, 1, tzinfo=UTC)


def make_time_key(timestamp: datetime | None) -> str:
    """Return fixed-width text that sorts as `timestamp` does. None sorts first, and a naive timestamp is in UTC."""
    if timestamp is None:
        return UNDATED_TIME_KEY
    aware = timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    return f"{max(1, (aware - _EPOCH) // timedelta(microseconds=1)):015x}"


def make_run_key(started_at: datetime | None, source: str, position: int, run_id: str) -> str:
    """Return text that sorts by `started_at` or else naturally by `source`, then by `position`, then by `run_id`."""
    name = "" if started_at else re.sub(r"\d+", lambda digits: digits[0].zfill(20), source)[-1000:] + " "
    return f"{make_time_key(started_at)}{name}{position:010x}{run_id}"


def get_time_key(run_key: str) -> str:
    return run_key[: len(UNDATED_TIME_KEY)]
