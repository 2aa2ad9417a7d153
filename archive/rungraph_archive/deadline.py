"""The time limit of one request."""

import time

from rungraph_schema.errors import LimitExceeded


class Deadline:
    def __init__(self, timeout_seconds: float | None = None) -> None:
        self._timeout_seconds = timeout_seconds
        self._start_time = time.monotonic()

    def has_passed(self) -> bool:
        return self._timeout_seconds is not None and time.monotonic() - self._start_time >= self._timeout_seconds

    def raise_if_passed(self) -> None:
        if self._timeout_seconds is not None and self.has_passed():
            raise self.make_error()

    def get_remaining_seconds(self) -> float | None:
        """Return the seconds left, or None if there is no limit. Raise `LimitExceeded` if none are left."""
        self.raise_if_passed()
        return None if self._timeout_seconds is None else self._start_time + self._timeout_seconds - time.monotonic()

    def make_error(self) -> LimitExceeded:
        return LimitExceeded(
            f"the query exceeded the time limit of {self._timeout_seconds:g} s; narrow it with a filter"
        )


NO_DEADLINE = Deadline()
