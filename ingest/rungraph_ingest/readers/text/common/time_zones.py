"""Gives a run whose timestamps have no time zone the zone of the nearest run in its file."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from rungraph_schema.changes import ChangeStep
from rungraph_schema.enums import TimeSource
from rungraph_schema.observation import Observation

MAX_PENDING_RUNS = 256


class ZonedObservation(NamedTuple):
    """An observation with the time zone in which its timestamps were parsed."""

    run: Observation
    logged_zone: tzinfo | None = None
    """The zone that the run's own lines contain."""
    assumed_zone: tzinfo | None = None
    """The zone that was applied because the run's lines contain none."""


def resolve_time_zones(runs: Iterable[ZonedObservation]) -> Iterator[Observation]:
    """Yield `runs` in order, buffering each run without a zone until the next run that has one, which may be nearer."""
    pending: list[ZonedObservation] = []
    zone_sources: list[ZonedObservation] = []
    try:
        for zoned in runs:
            pending.append(zoned)
            if zoned.logged_zone:
                zone_sources = [*zone_sources[-1:], zoned]
            if zoned.logged_zone or not pending[0].assumed_zone or len(pending) >= MAX_PENDING_RUNS:
                ready, pending = pending, []
                yield from (_apply_nearest_zone(run, zone_sources) for run in ready)
    except Exception:  # Yield the buffered runs before propagating the error.
        yield from (_apply_nearest_zone(run, zone_sources) for run in pending)
        raise
    yield from (_apply_nearest_zone(run, zone_sources) for run in pending)


def _apply_nearest_zone(zoned: ZonedObservation, zone_sources: list[ZonedObservation]) -> Observation:
    """Return the run of `zoned`, with an assumed zone replaced by that of the nearest of `zone_sources`."""
    run, _, assumed_zone = zoned
    if not (assumed_zone and run.started_at):
        return run
    local_start = run.started_at.astimezone(assumed_zone)
    zone_by_distance = {
        abs(local_start.replace(tzinfo=other.logged_zone) - other.run.started_at): other.logged_zone
        for other in zone_sources
        if other.run.started_at
    }
    if not zone_by_distance:
        return run
    zone = zone_by_distance[min(zone_by_distance)]

    def convert_times(timed: Observation | ChangeStep) -> dict[str, datetime]:
        timestamps = {"started_at": timed.started_at, "ended_at": timed.ended_at}
        return {
            name: timestamp.astimezone(assumed_zone).replace(tzinfo=zone).astimezone(UTC)
            for name, timestamp in timestamps.items()
            if timestamp
        }

    changes = [
        change.model_copy(update={"steps": [step.model_copy(update=convert_times(step)) for step in change.steps]})
        for change in run.changes
    ]
    return run.model_copy(update={**convert_times(run), "changes": changes, "clock": TimeSource.LOGGED})
