"""Worst-case graphs for traversal. Each is also measured at a tenth of its size, to show how the time grows."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.environment import STORES, BenchmarkEnvironment
from benchmarks.timing import BenchmarkRow, compare_times, format_duration, log_progress, time_batch_load, time_median
from benchmarks.workload import StackRun, build_run, build_shape
from rungraph_archive.queries.dependencies import DependentsQuery


def generate_chain(name: str, size: int) -> Iterator[StackRun]:
    nodes = [f"{name}.target", *(f"r.index{index}" for index in range(size))]
    yield name, build_run(name, 0, build_shape(zip(nodes[1:], nodes, strict=False)))


def generate_hub(name: str, size: int) -> Iterator[StackRun]:
    yield name, build_run(name, 0, build_shape((f"r.index{index}", f"{name}.target") for index in range(size)))


def generate_modules(name: str, size: int) -> Iterator[StackRun]:
    edges = [(f"module.a.r.index{index}", f"{name}.target") for index in range(size)]
    edges += [(f"module.b.r.index{index}", "module.b.local.tags") for index in range(size)]
    yield name, build_run(name, 0, build_shape([*edges, ("module.b (start)", "module.a (end)")]))


def generate_shapes(name: str, size: int) -> Iterator[StackRun]:
    """Yield `size` runs with distinct shapes: the bits of a Gray code select which of 13 optional edges exist."""
    for number in range(size):
        edges = [(f"r.index{index}", f"r.index{index // 2}") for index in range(1, 60)] + [("r.n0", f"{name}.target")]
        gray_code = number ^ (number >> 1)
        for bit in range(13):
            if gray_code & (1 << bit):
                edges.append((f"r.index{4 * bit + 3}", f"{name}.target"))
        yield name, build_run(name, number, build_shape(edges))


def generate_stacks(name: str, size: int) -> Iterator[StackRun]:
    shape = build_shape((f"r.index{index}", f"{name}.target") for index in range(10))
    return ((f"{name}-{index}", build_run(f"{name}-{index}", 0, shape)) for index in range(size))


WORST_CASES: list[tuple[str, Callable[[str, int], Iterator[StackRun]], int]] = [
    ("a chain {:,} deep", generate_chain, 5000),
    ("{:,} direct dependents", generate_hub, 10_000),
    ("two modules of {:,} joined by `depends_on`", generate_modules, 2000),
    ("{:,} shapes of one stack", generate_shapes, 5000),
    ("{:,} stacks with the address", generate_stacks, 2000),
]


def measure_worst_cases(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    for store in STORES:
        archive = environment.open_archive(environment.create_location(store, "worst-cases"))
        for title, generate_runs, size in WORST_CASES:
            times = []
            counts = (environment.scale_count(size, 10), environment.scale_count(size // 10))
            for count in counts:
                name = f"{generate_runs.__name__.removeprefix('generate_')}{count}"
                load_seconds = time_batch_load(archive, generate_runs(name, count))
                log_progress(f"{store}, {name}: loaded in {format_duration(load_seconds)}")
                query = DependentsQuery(address=f"{name}.target")
                times.append(time_median(partial(archive.execute_query, query)))
            yield compare_times(f"`dependents`, {title.format(counts[0])} / a tenth of that, {store}", *times)
