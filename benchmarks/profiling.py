"""Time and profile queries or loading on SQLite: `python -m benchmarks.profiling [small medium large load]`."""

import argparse
import cProfile
import pstats
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.environment import RESULT_SIZES, BenchmarkEnvironment, build_queries, create_environment
from benchmarks.timing import format_duration, load_indexes, time_batch_load, time_median

PROFILE_LINE_COUNT = 22


@contextmanager
def print_profile(sort_key: str) -> Iterator[None]:
    with cProfile.Profile() as profile:
        yield
    pstats.Stats(profile).strip_dirs().sort_stats(sort_key).print_stats(PROFILE_LINE_COUNT)


def profile_loading(environment: BenchmarkEnvironment, sort_key: str) -> None:
    seconds = environment.get_base_archive("SQLite").load_seconds
    print(f"Loading {environment.run_count:,} runs: {format_duration(seconds)}")
    archive = environment.open_archive(environment.create_location("SQLite", "profile"))
    runs = list(environment.runs)
    with print_profile(sort_key):
        time_batch_load(archive, runs)


def profile_dependents(environment: BenchmarkEnvironment, size: str, sort_key: str, *, paths: bool) -> None:
    archive = environment.get_base_archive("SQLite").archive
    queries = build_queries(environment.targets[size], paths=paths)
    load_indexes(archive)
    for query in queries:
        row_count = archive.execute_query(query).total_count
        seconds = time_median(partial(archive.execute_query, query))
        print(f"{size}, {query.address}, {row_count:,} rows: {format_duration(seconds)}")
    with print_profile(sort_key):
        for query in queries * 20:
            archive.execute_query(query)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="+", choices=[*RESULT_SIZES, "load"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--sort", default="tottime", help="a pstats sort key, such as cumtime")
    parser.add_argument("--paths", action="store_true", help="compute each row's path too")
    arguments = parser.parse_args()
    with create_environment(arguments.seed, arguments.scale) as environment:
        for operation in arguments.operations:
            if operation == "load":
                profile_loading(environment, arguments.sort)
            else:
                profile_dependents(environment, operation, arguments.sort, paths=arguments.paths)
