"""The Gantt chart of a run's provider calls."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from rungraph_archive.queries.timing import RunTiming


class CallSelection(StrEnum):
    """The calls that the chart lists."""

    CRITICAL = "critical"
    SLOWEST = "slowest"
    ALL = "all"


class GanttChart(NamedTuple):
    all_calls: RunTiming
    listed_calls: RunTiming
    selection: CallSelection
    has_overview: bool
    """Whether there are too many calls for one page, so that all are also drawn as thin bars."""
    start: datetime | None
    """None if the calls have no timestamps. Bars then start at the left, and show only durations."""
    seconds: float

    def to_percent(self, seconds: float) -> float:
        """Return `seconds` as a percentage of the chart's width."""
        return round(100 * seconds / self.seconds, 2) if self.seconds else 0


def build_gantt_chart(
    all_calls: RunTiming, listed_calls: RunTiming, selection: CallSelection, *, has_overview: bool
) -> GanttChart:
    steps = all_calls.nodes + listed_calls.nodes
    timestamps = [timestamp for step in steps for timestamp in (step.started_at, step.ended_at) if timestamp]
    if timestamps:
        start, seconds = min(timestamps), (max(timestamps) - min(timestamps)).total_seconds()
    else:
        start, seconds = None, max((step.seconds or 0 for step in steps), default=0)
    return GanttChart(all_calls, listed_calls, selection, has_overview, start, seconds)
