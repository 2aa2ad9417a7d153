"""Writes to the loaded archive on Neo4j: a refresh, single runs, and a writer concurrent with a reader."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from statistics import geometric_mean, mean, median

from benchmarks.environment import WARMUP_QUERY_COUNT, BenchmarkEnvironment, build_queries
from benchmarks.timing import (
    BenchmarkRow,
    compare_times,
    load_indexes,
    log_progress,
    time_batch_load,
    time_call,
    time_single_adds,
)
from benchmarks.workload import PickledRuns
from rungraph_archive.archive import Archive, open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_schema.ingest_results import IngestStatus

RUNS_PER_SECOND = 5
MEASUREMENT_SECONDS = 8


def measure_refresh(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    loaded = environment.get_base_archive("Neo4j")

    def time_refresh(revision: int, count: int) -> float:
        runs = ((stack, run.model_copy(update={"parser": revision})) for stack, run in islice(environment.runs, count))
        with open_archive(loaded.location) as archive:  # Like a new `ingest`, it has no index yet.
            return time_batch_load(archive, runs, IngestStatus.UPDATED)

    log_progress("refreshing")
    time_refresh(2, len(environment.warmup_runs))
    title = "Refreshing every run after a parser revision / loading them, Neo4j"
    yield compare_times(title, time_refresh(3, environment.run_count), loaded.load_seconds, at_most=2)


def measure_writer(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    """Time queries while a writer adds half of the extra runs, then time adding the rest one at a time."""
    loaded = environment.get_base_archive("Neo4j")
    half = len(loaded.extra_runs) // 2
    yield from _measure_concurrent_queries(environment, PickledRuns(islice(loaded.extra_runs, half)))
    single_run_count = len(loaded.extra_runs) - half
    seconds_per_run = time_single_adds(loaded.archive.add, islice(loaded.extra_runs, half, None)) / single_run_count
    for title, seconds in (environment.baseline_seconds | {"ours in batches": loaded.load_seconds}).items():
        yield compare_times(
            f"Storing a run in Neo4j: {title} / ours one at a time", seconds / environment.run_count, seconds_per_run
        )


def _measure_concurrent_queries(environment: BenchmarkEnvironment, runs: PickledRuns) -> Iterator[BenchmarkRow]:
    loaded = environment.get_base_archive("Neo4j")
    queries = build_queries(environment.all_targets)
    seconds = min(MEASUREMENT_SECONDS, len(runs) / RUNS_PER_SECOND / 2)
    log_progress("timing `dependents` with a concurrent writer")
    load_indexes(loaded.archive)
    for query in islice(cycle(queries), environment.scale_count(WARMUP_QUERY_COUNT)):
        loaded.archive.execute_query(query)
    times_before = _sample_query_times(loaded.archive, queries, seconds / 2)
    context = get_context("spawn")
    started_event, stop_event, added_count = context.Event(), context.Event(), context.Value("i", 0)
    writer = context.Process(
        target=_write_at_fixed_rate, args=(loaded.location, runs, started_event, stop_event, added_count), daemon=True
    )
    writer.start()
    try:
        if not started_event.wait(60):
            raise RuntimeError("the writer did not start")
        concurrent_times = _sample_query_times(loaded.archive, queries, seconds)
        rate = added_count.value / seconds
    finally:
        stop_event.set()
        writer.join(60)
    if writer.exitcode != 0:
        raise RuntimeError("the writer failed")
    # Idle times are sampled both before and after the writer, since Neo4j keeps warming up.
    times_after = _sample_query_times(loaded.archive, queries, seconds / 2)
    idle_times = [before + after for before, after in zip(times_before, times_after, strict=False)]
    for name, average, max_ratio in (("medians", median, 1.5), ("means", mean, None)):
        title = f"`dependents` on Neo4j while a writer adds {rate:.1f} runs a second / with none, {name}"
        concurrent_seconds = geometric_mean(map(average, concurrent_times))
        idle_seconds = geometric_mean(map(average, idle_times))
        yield compare_times(title, concurrent_seconds, idle_seconds, at_most=max_ratio)


def _sample_query_times(archive: Archive, queries: list[DependentsQuery], seconds: float) -> list[list[float]]:
    """Execute `queries` round-robin without pause for `seconds`, and return the timings of each query."""
    rounds = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        rounds.append([time_call(partial(archive.execute_query, query)) for query in queries])
    return [list(times) for times in zip(*rounds, strict=True)]


def _write_at_fixed_rate(
    location: str, runs: PickledRuns, started_event: Event, stop_event: Event, added_count: Synchronized[int]
) -> None:
    with open_archive(location) as archive:
        load_indexes(archive)
        start_time = time.monotonic()
        started_event.set()
        for stack, run in runs:
            archive.add(run, stack)
            added_count.value += 1
            if stop_event.wait(start_time + added_count.value / RUNS_PER_SECOND - time.monotonic()):
                break
