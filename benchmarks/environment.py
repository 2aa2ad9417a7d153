"""The servers and loaded archives that the parts of the benchmark share. All use one temporary directory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.timing import log_progress, time_batch_load
from benchmarks.workload import STACK_COUNT, PickledRuns, generate_workload
from rungraph_archive.archive import Archive, open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_schema.addresses import is_resource, parse_address
from tests.neo4j_server import Neo4jServer

RUN_COUNT = 2000
WARMUP_RUN_COUNT = 200
EXTRA_RUN_COUNT = 400
WARMUP_QUERY_COUNT = 1500
PAGE_SIZE = 100
MIN_RUN_COUNT = 40
"""Enough runs for each stack to have at minimum one."""
STORES = ("Neo4j", "SQLite")
RESULT_SIZES = {"small": range(1, 21), "medium": range(21, 1001), "large": range(1001, 10**9)}
TARGETS_PER_SIZE = 5
SAMPLE_PER_SIZE = 40


class LoadedArchive(NamedTuple):
    location: str
    archive: Archive
    load_seconds: float = 0
    extra_runs: PickledRuns = PickledRuns([])
    """The workload's next runs, which are not in the archive yet."""


class BenchmarkEnvironment:
    def __init__(self, directory: Path, seed: int, scale: float, cleanup: ExitStack) -> None:
        self.directory = directory
        self.seed = seed
        self.scale = scale
        self.cleanup = cleanup
        self.run_count = self.scale_count(RUN_COUNT, MIN_RUN_COUNT)
        self.servers: dict[str, Neo4jServer] = {}
        self.baseline_seconds: dict[str, float] = {}
        """The load time of each loaded baseline, by title."""
        self._archives: dict[tuple[str, str], LoadedArchive] = {}
        self._password = os.environ["NEO4J_PASSWORD"] = os.urandom(12).hex()
        ignored_prefixes = ("RUNGRAPH_", "NEO4J_DATABASE", "NEO4J_USERNAME", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
        for name in [name for name in os.environ if name.startswith(ignored_prefixes)]:
            del os.environ[name]

    def scale_count(self, count: int, minimum: int = 1) -> int:
        return max(minimum, round(count * self.scale))

    def start_neo4j(self, name: str) -> Neo4jServer:
        """Start a Neo4j server for one archive, since Community Edition has one database. All use equal settings."""
        log_progress(f"starting Neo4j: {name}")
        home = tempfile.mkdtemp(prefix="neo4j-", dir=self.directory)
        server = Neo4jServer(home, password=self._password, memory="2g", short_lived=False)
        self.servers[name] = server.start()
        self.cleanup.callback(server.kill)
        return server

    def create_location(self, store: str, name: str) -> str:
        """Return the location of a new, empty archive on `store`."""
        if store == "Neo4j":
            return self.start_neo4j(name).url
        return f"{tempfile.mkdtemp(dir=self.directory)}/{name}.db"

    def open_archive(self, location: str) -> Archive:
        return self.cleanup.enter_context(open_archive(location))

    @cached_property
    def _pickled_runs(self) -> list[PickledRuns]:
        log_progress("generating the runs")
        runs = generate_workload(self.seed)
        return [
            PickledRuns(islice(runs, count))
            for count in (self.run_count, self.scale_count(EXTRA_RUN_COUNT, MIN_RUN_COUNT))
        ]

    @property
    def runs(self) -> PickledRuns:
        return self._pickled_runs[0]

    @cached_property
    def warmup_runs(self) -> PickledRuns:
        """Return the runs that warm up a Neo4j server, which is then cleared before its load is timed."""
        return PickledRuns(islice(generate_workload(self.seed + 1), self.scale_count(WARMUP_RUN_COUNT)))

    def get_base_archive(self, store: str) -> LoadedArchive:
        """Return the archive of `run_count` runs on `store`, loading it on first use."""
        if (store, "base") not in self._archives:
            runs, extra_runs = self._pickled_runs
            location = self.create_location(store, "base")
            log_progress(f"loading {len(runs):,} runs into {store}")
            if store == "Neo4j":
                with open_archive(location) as archive:
                    # In several writes, so that the statements which add to a stored stack get planned too.
                    warmup_runs = iter(self.warmup_runs)
                    while batch := list(islice(warmup_runs, STACK_COUNT)):
                        time_batch_load(archive, batch)
                self.servers["base"].clear()
            archive = self.open_archive(location)
            parse_address.cache_clear()
            self._archives[store, "base"] = LoadedArchive(location, archive, time_batch_load(archive, runs), extra_runs)
        return self._archives[store, "base"]

    def restart_neo4j(self) -> None:
        """Restart the stopped Neo4j server of the base archive and reopen that archive."""
        self.servers["base"].start()
        previous = self.get_base_archive("Neo4j")
        self._archives["Neo4j", "base"] = previous._replace(archive=self.open_archive(previous.location))

    def get_large_archives(self, store: str) -> dict[str, LoadedArchive]:
        """Return archives with 10x the runs (`runs`) and 10x the shapes too (`shapes`). Loading is not timed."""
        repeats = {"runs": 10, "shapes": 1}
        if (store, "shapes") not in self._archives:
            locations = {name: self.create_location(store, name) for name in repeats}
            log_progress(f"loading two archives of {10 * self.run_count:,} runs into {store}")
            counts = 10 * self.run_count, self.scale_count(EXTRA_RUN_COUNT, MIN_RUN_COUNT)
            with ProcessPoolExecutor(len(repeats), get_context("spawn")) as pool:
                futures = {
                    name: pool.submit(_populate_archive, locations[name], self.seed, repeats[name], *counts)
                    for name in repeats
                }
                for name, location in locations.items():
                    extra_runs = futures[name].result()
                    self._archives[store, name] = LoadedArchive(
                        location, self.open_archive(location), extra_runs=extra_runs
                    )
        return {name: self._archives[store, name] for name in repeats}

    @cached_property
    def resources_by_stack(self) -> dict[str, list[str]]:
        """Return the resource addresses in the last-arriving run of each stack, smallest stack first."""
        nodes = {stack: run.shape.nodes for stack, run in self.runs}
        return {stack: list(filter(is_resource, nodes[stack])) for stack in sorted(nodes)}

    @cached_property
    def addresses(self) -> list[str]:
        """Return the distinct resource addresses, shuffled. Those in more stacks tend to come earlier."""
        addresses = [address for resources in self.resources_by_stack.values() for address in resources]
        Random(self.seed).shuffle(addresses)
        return list(dict.fromkeys(addresses))

    @cached_property
    def sample(self) -> dict[str, list[str]]:
        """Return the first addresses whose `dependents` row count is in each range of `RESULT_SIZES`."""
        archive = self.get_base_archive("SQLite").archive
        sample_size = self.scale_count(SAMPLE_PER_SIZE, TARGETS_PER_SIZE)
        sample: dict[str, list[str]] = {size: [] for size in RESULT_SIZES}
        for address in self.addresses:
            row_count = archive.execute_query(DependentsQuery(address=address, first=0)).total_count
            for size, counts in RESULT_SIZES.items():
                if row_count in counts and len(sample[size]) < sample_size:
                    sample[size].append(address)
            if all(len(addresses) == sample_size for addresses in sample.values()):
                break
        return sample

    @property
    def all_targets(self) -> list[str]:
        return [address for addresses in self.targets.values() for address in addresses]

    @property
    def targets(self) -> dict[str, list[str]]:
        """Return the addresses whose queries are timed repeatedly, by result size."""
        return {size: addresses[:TARGETS_PER_SIZE] for size, addresses in self.sample.items()}


@contextmanager
def create_environment(seed: int, scale: float) -> Iterator[BenchmarkEnvironment]:
    with tempfile.TemporaryDirectory(prefix="rungraph-bench-") as directory, ExitStack() as cleanup:
        yield BenchmarkEnvironment(Path(directory), seed, scale, cleanup)


def build_queries(addresses: Iterable[str], *, paths: bool = False) -> list[DependentsQuery]:
    """Return a `dependents` query per address, for the first page and total count over all stacks and runs."""
    return [DependentsQuery(address=address, first=PAGE_SIZE, paths=paths) for address in addresses]


def _populate_archive(location: str, seed: int, repeats: int, run_count: int, extra_count: int) -> PickledRuns:
    """Store `run_count` workload runs at `location` and return the next `extra_count` runs."""
    runs = generate_workload(seed, repeats)
    with open_archive(location) as archive:
        time_batch_load(archive, islice(runs, run_count))
    return PickledRuns(islice(runs, extra_count))
