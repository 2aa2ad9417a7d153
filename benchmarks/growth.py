"""The cost of queries and writes at ten times the runs, and at ten times the shapes."""

from collections.abc import Iterator
from functools import partial
from statistics import mean

from benchmarks.environment import BenchmarkEnvironment, build_queries
from benchmarks.timing import (
    BenchmarkRow,
    compare_times,
    compute_geometric_means,
    load_indexes,
    time_call,
    time_interleaved,
)

GROWTH_CASES = {"runs": ("10x the runs", 1.3), "shapes": ("10x the runs and shapes", 3)}


def measure_growth(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    """Compare archive sizes on SQLite, where no round trip masks growth. Interleave calls for equal warm-up."""
    large_archives = environment.get_large_archives("SQLite")
    loaded_archives = [environment.get_base_archive("SQLite"), *(large_archives[name] for name in GROWTH_CASES)]
    archives = [environment.open_archive(loaded.location) for loaded in loaded_archives]
    for archive in archives:
        load_indexes(archive)
    calls_by_query = []
    for query in build_queries(environment.all_targets):
        calls_by_query.append([partial(archive.execute_query, query) for archive in archives])
    for calls in calls_by_query:
        time_interleaved(calls, 3)  # Warm-up.
    query_times = compute_geometric_means(time_interleaved(calls, 15) for calls in calls_by_query)
    yield from _build_rows(environment, "`dependents`", query_times)

    times_by_archive: list[list[float]] = [[] for _ in archives]
    for runs in zip(*(loaded.extra_runs for loaded in loaded_archives), strict=True):
        for archive, (stack, run), times in zip(archives, runs, times_by_archive, strict=True):
            times.append(time_call(partial(archive.add, run, stack)))
    # The first quarter of the writes is warm-up.
    write_times = [mean(times[len(times) // 4 :]) for times in times_by_archive]
    yield from _build_rows(environment, "Storing one more run", write_times)


def _build_rows(environment: BenchmarkEnvironment, operation: str, times: list[float]) -> Iterator[BenchmarkRow]:
    base_seconds, *large_times = times
    for (case_title, max_ratio), seconds in zip(GROWTH_CASES.values(), large_times, strict=True):
        title = f"{operation} on SQLite: {case_title} / {environment.run_count:,} runs"
        yield compare_times(title, seconds, base_seconds, at_most=max_ratio)
