"""Print the benchmark table, each row as soon as it is measured. Progress goes to standard error."""

import argparse
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator

from benchmarks import (
    comparison,
    growth,
    interfaces,
    linked_stacks,
    memory,
    parallel_ingest,
    parsing,
    worst_cases,
    writes,
)
from benchmarks.environment import BenchmarkEnvironment, create_environment
from benchmarks.timing import TABLE_HEADER, BenchmarkRow, compare_times, log_progress

DEFAULT_SEED = 7  # Tune on any other seed.
PARSING_TARGETS = {"TRACE": 2, "TRACE, mostly provider output": 2, "DEBUG": 1}


def _measure_parsing(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    for result in parsing.measure_throughput():
        speeds = f"{result.parser_speed:.0f} MB/s / {result.baseline_speed:.0f} MB/s"
        title = f"Parsing, {result.name}: ours / regex loop"
        yield BenchmarkRow(title, speeds, result.ratio, PARSING_TARGETS.get(result.name))


def _measure_parallel_ingest(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    timings = parallel_ingest.measure_speedup(environment.scale_count(40))
    title = f"Ingesting {timings.file_count} logs, {timings.megabytes:,.0f} MB: one core / two"
    yield compare_times(title, timings.one_core_seconds, timings.two_core_seconds, at_least=1.7)


def _measure_documents(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    """Print a separate table from a subprocess, so that its children do not inherit the memory of this process."""
    print(flush=True)
    sizes = [str(environment.scale_count(megabytes)) for megabytes in (20, 200)]
    subprocess.run([sys.executable, "-m", "benchmarks.documents", *sizes], check=True)
    return iter(())


# Parts run in this order, so that those which add runs to an archive come after those which compare its results.
PARTS: dict[str, Callable[[BenchmarkEnvironment], Iterator[BenchmarkRow]]] = {
    "parsing": _measure_parsing,
    "directory": _measure_parallel_ingest,
    "estate": linked_stacks.measure_links,
    "baselines": comparison.measure_baselines,
    "refresh": writes.measure_refresh,
    "writer": writes.measure_writer,
    "growth": growth.measure_growth,
    "memory-runs": memory.measure_many_runs,
    "memory-stacks": memory.measure_many_stacks,
    "queries": interfaces.measure_interfaces,
    "worst-cases": worst_cases.measure_worst_cases,
    "documents": _measure_documents,
}
SURVEYS = ("directory", "queries", "worst-cases", "documents")


def run_part(part: str, environment: BenchmarkEnvironment) -> bool:
    """Print the rows of `part` and return whether it succeeded. Print a failure row if it raises."""
    start_time = time.monotonic()
    try:
        for row in PARTS[part](environment):
            print(row, flush=True)
    except Exception as error:
        traceback.print_exc()
        print(f"| The part `{part}` | {type(error).__name__} | | | **failed** |", flush=True)
        return False
    finally:
        log_progress(f"{part} took {time.monotonic() - start_time:.0f} s")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--all", action="store_true", help=f"add the slower surveys: {', '.join(SURVEYS)}")
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of runs and stacks")
    arguments = parser.parse_args()
    if unknown_parts := set(arguments.parts).difference(PARTS):
        parser.error(f"there is no part named {min(unknown_parts)}")
    if arguments.all:
        selected_parts = set(PARTS)
    elif arguments.parts:
        selected_parts = set(arguments.parts)
    else:
        selected_parts = PARTS.keys() - SURVEYS
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped too.
    print(TABLE_HEADER, flush=True)
    with create_environment(arguments.seed, arguments.scale) as environment:
        successes = [run_part(part, environment) for part in PARTS if part in selected_parts]
    return 0 if all(successes) else 1


if __name__ == "__main__":
    sys.exit(main())
