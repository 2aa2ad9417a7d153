"""Timing functions and the rows of the benchmark table."""

import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.workload import StackRun
from rungraph_archive.archive import Archive
from rungraph_schema.errors import RungraphError
from rungraph_schema.ingest_results import IngestRequest, IngestStatus, iterate_batches

TABLE_HEADER = "| What | Measured | Ratio | Target | |\n|---|---|---|---|---|"

TimedCall = Callable[[], object]


class BenchmarkRow(NamedTuple):
    """One row of the benchmark table, with an optional lower or upper bound on `ratio`."""

    title: str
    measured: str
    ratio: float
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        if self.at_least:
            target = f"≥ {self.at_least:g}"
            status = "met" if self.ratio >= self.at_least else "**missed**"
        elif self.at_most:
            target = f"≤ {self.at_most:g}"
            status = "met" if self.ratio <= self.at_most else "**missed**"
        else:
            target = status = ""
        decimals = 1 if self.ratio >= 10 else 2
        return f"| {self.title} | {self.measured} | {self.ratio:.{decimals}f} | {target} | {status} |"


def compare_times(
    title: str, seconds: float, reference_seconds: float, at_least: float | None = None, at_most: float | None = None
) -> BenchmarkRow:
    """Return a row for the ratio of `seconds` to `reference_seconds`."""
    measured = f"{format_duration(seconds)} / {format_duration(reference_seconds)}"
    return BenchmarkRow(title, measured, seconds / reference_seconds, at_least, at_most)


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        value, unit = seconds, "s"
    elif seconds >= 1e-4:
        value, unit = seconds / 1e-3, "ms"
    else:
        value, unit = seconds / 1e-6, "µs"
    if value >= 100:
        return f"{value:.0f} {unit}"
    if value >= 10:
        return f"{value:.1f} {unit}"
    return f"{value:.2f} {unit}"


def log_progress(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def time_call(call: TimedCall) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_median(call: TimedCall, repeats: int = 31, time_limit_seconds: float = 0.5) -> float:
    """Return the median seconds of `call`. Stop at `repeats` calls or `time_limit_seconds`, but make at least 3."""
    times: list[float] = []
    while len(times) < 3 or (len(times) < repeats and sum(times) < time_limit_seconds):
        times.append(time_call(call))
    return statistics.median(times)


def time_interleaved(calls: Sequence[TimedCall], rounds: int) -> list[float]:
    """Return the median seconds of each of `calls`, run round-robin so that system noise affects all equally."""
    times = [[time_call(call) for call in calls] for _ in range(rounds)]
    return [statistics.median(call_times) for call_times in zip(*times, strict=True)]


def compute_geometric_means(times: Iterable[Sequence[float]]) -> list[float]:
    """Return the geometric mean of each column of `times`."""
    return [statistics.geometric_mean(column) for column in zip(*times, strict=True)]


def load_indexes(archive: Archive) -> None:
    archive.open_session().load_stacks(None, with_graphs=True)
    gc.collect()


def time_batch_load(archive: Archive, runs: Iterable[StackRun], expected: IngestStatus = IngestStatus.STORED) -> float:
    """Add `runs` in batches, as `rungraph ingest` does. Return the seconds taken, excluding run generation."""

    def add_batch(batch: list[IngestRequest]) -> None:
        for result in archive.add_batch(batch):
            if isinstance(result, RungraphError) or result.verdict is not expected:
                raise RuntimeError(f"expected ingest status {expected}, got {result}")

    requests = (IngestRequest(run, stack) for stack, run in runs)
    return sum(time_call(partial(add_batch, batch)) for batch in iterate_batches(requests, IngestRequest.estimate_size))


def time_single_adds(add_run: Callable[..., object], runs: Iterable[StackRun]) -> float:
    """Call `add_run` for each of `runs` and return the total seconds, excluding run generation."""
    return sum(time_call(partial(add_run, run, stack)) for stack, run in runs)
