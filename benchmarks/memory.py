"""A server's peak memory on large archives, with its default settings."""

from collections.abc import Iterator
from itertools import count, islice

from benchmarks.client import BenchmarkClient, start_server
from benchmarks.environment import BenchmarkEnvironment
from benchmarks.timing import BenchmarkRow, log_progress, time_batch_load
from benchmarks.workload import ROOT_RESOURCE, STACK_COUNT, StackRun, build_run
from rungraph_archive.archive import open_archive
from rungraph_schema.shape import Shape
from tests.support.processes import RUNGRAPH

MEMORY_LIMIT_MEGABYTES = 512
LARGE_STACK_COUNT = 2000


def measure_many_runs(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    with start_server(RUNGRAPH, environment.get_large_archives("SQLite")["shapes"].location) as client:
        for address in [ROOT_RESOURCE, *environment.addresses[: environment.scale_count(100)]]:
            client.query_rest("dependents", address=address)
        client.query_rest("history", address=ROOT_RESOURCE)
        for query_name in ("runs", "stacks", "troubles", "flaky", "versions"):
            client.query_rest(query_name)
        scenario = f"{10 * environment.run_count:,} runs with 10x the shapes, after queries of all runs"
        yield _build_memory_row(scenario, client)


def measure_many_stacks(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    stack_count = environment.scale_count(LARGE_STACK_COUNT, STACK_COUNT)
    location = environment.create_location("SQLite", "stacks")
    log_progress(f"loading {stack_count:,} stacks")
    with open_archive(location) as archive:
        time_batch_load(archive, islice(_generate_stack_copies(environment), stack_count))
        stack_names = list(archive.open_session().catalog.stacks)
    log_progress("querying each stack")
    with start_server(RUNGRAPH, location) as client:
        for name in stack_names:
            client.query_rest("dependents", address=ROOT_RESOURCE, stacks=name, first=10)
        yield _build_memory_row(f"{stack_count:,} stacks, after a query of each", client)
        try:
            client.query_rest("dependents", address=ROOT_RESOURCE)
        finally:  # A query that times out has still allocated its memory.
            yield _build_memory_row(
                f"{stack_count:,} stacks, after one query that reaches every resource of all", client
            )


def _generate_stack_copies(environment: BenchmarkEnvironment) -> Iterator[StackRun]:
    """Yield the workload's stacks endlessly under new stack_names, with one run each."""
    shapes: dict[str, Shape] = {}
    for stack, run in islice(environment.runs, 11 * STACK_COUNT):
        shapes[stack] = max(shapes.get(stack, run.shape), run.shape, key=lambda shape: len(shape.nodes))
    for copy in count():
        for stack, shape in shapes.items():
            yield f"{stack}-{copy}", build_run(f"{stack}-{copy}", 0, shape)


def _build_memory_row(scenario: str, client: BenchmarkClient) -> BenchmarkRow:
    peak = client.read_peak_megabytes()
    title = f"A server's peak memory on SQLite, {scenario} / {MEMORY_LIMIT_MEGABYTES} MB"
    return BenchmarkRow(title, f"{peak:.0f} MB", peak / MEMORY_LIMIT_MEGABYTES, at_most=1)
