"""rungraph against the two baselines on Neo4j: loading, `dependents` and size on disk."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from benchmarks.baseline import DependentSummary, GraphPerRun, GraphPerShape, Neo4jBaseline
from benchmarks.environment import PAGE_SIZE, WARMUP_QUERY_COUNT, BenchmarkEnvironment, build_queries
from benchmarks.timing import (
    BenchmarkRow,
    compare_times,
    compute_geometric_means,
    load_indexes,
    log_progress,
    time_median,
    time_single_adds,
)
from rungraph_archive.archive import Archive
from rungraph_archive.queries.dependencies import DependentsQuery
from tests.neo4j_server import Neo4jServer


def measure_baselines(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    loaded = environment.get_base_archive("Neo4j")
    baselines = []
    try:
        for baseline_class, target in ((GraphPerRun, 12), (GraphPerShape, None)):
            baseline, seconds = _load_baseline(environment, baseline_class)
            baselines.append(baseline)
            environment.baseline_seconds[baseline_class.title] = seconds
            yield compare_times(
                f"Loading {environment.run_count:,} runs into Neo4j: {baseline_class.title} / ours",
                seconds,
                loaded.load_seconds,
                target,
            )
        errors = list(_validate_baselines(environment, baselines))
        yield from _measure_dependents(environment, baselines)
        yield from _measure_disk_sizes(environment)
    finally:
        for name in environment.servers.keys() & {GraphPerRun.title, GraphPerShape.title}:
            environment.servers[name].kill()
    if errors:
        raise RuntimeError("; ".join(errors))


def _load_baseline(
    environment: BenchmarkEnvironment, baseline_class: type[Neo4jBaseline]
) -> tuple[Neo4jBaseline, float]:
    server = environment.start_neo4j(baseline_class.title)
    baseline = baseline_class(environment.cleanup.enter_context(server.driver()))
    log_progress(f"warming up {baseline_class.title}")
    time_single_adds(baseline.add_run, environment.warmup_runs)
    server.clear()
    log_progress(f"loading {baseline_class.title}")
    return baseline, time_single_adds(baseline.add_run, environment.runs)


def _validate_baselines(environment: BenchmarkEnvironment, baselines: list[Neo4jBaseline]) -> Iterator[str]:
    """Yield a message for each result mismatch or unpruned query plan. The queries also warm the page caches."""
    log_progress("comparing results")
    for address in environment.all_targets:
        expected_rows = _fetch_all_rows(environment.get_base_archive("Neo4j").archive, address)
        results = {baseline.title: sorted(baseline.query_dependents(address, 10**9)) for baseline in baselines}
        results["SQLite"] = _fetch_all_rows(environment.get_base_archive("SQLite").archive, address)
        for name, rows in results.items():
            if rows != expected_rows:
                yield f"{name} returns different rows for {address}"
    for baseline in baselines:
        if not baseline.uses_pruning_expand():
            yield f"the query plan of {baseline.title} does not use the pruning expand"


def _fetch_all_rows(archive: Archive, address: str) -> list[DependentSummary]:
    query = DependentsQuery(address=address, first=1000, paths=False)
    rows: list[DependentSummary] = []
    while (page := archive.execute_query(query)).nodes:
        rows += [(row.stack, row.address, row.run_count, row.first_seen.id, row.last_seen.id) for row in page.nodes]
        query = replace(query, after=page.page_info.end_cursor)
    return sorted(rows)


def _measure_dependents(environment: BenchmarkEnvironment, baselines: list[Neo4jBaseline]) -> Iterator[BenchmarkRow]:
    archive = environment.get_base_archive("Neo4j").archive
    load_indexes(archive)
    log_progress("warming up, and timing `dependents`")
    for query in islice(
        cycle(build_queries(environment.targets["small"])), environment.scale_count(WARMUP_QUERY_COUNT)
    ):
        archive.execute_query(query)
        for baseline in baselines:
            baseline.query_dependents(query.address, PAGE_SIZE)

    def time_query(query: DependentsQuery) -> list[float]:
        calls = [partial(baseline.query_dependents, query.address, PAGE_SIZE) for baseline in baselines]
        calls += [partial(archive.execute_query, variant) for variant in (query, replace(query, paths=True))]
        calls.append(lambda: archive.open_session(use_lease=False).execute_query(query))
        return [time_median(call) for call in calls]

    def build_rows(label: str, times: list[list[float]], target: float) -> Iterator[BenchmarkRow]:
        per_run, per_shape, ours, *_ = compute_geometric_means(times)
        yield compare_times(f"`dependents` on Neo4j, {label}: {GraphPerRun.title} / ours", per_run, ours, target)
        yield compare_times(f"`dependents` on Neo4j, {label}: {GraphPerShape.title} / ours", per_shape, ours)

    all_times = []
    for size, addresses in environment.targets.items():
        times = list(map(time_query, build_queries(addresses)))
        all_times += times
        yield from build_rows(f"{size} results", times, 8)
    yield from build_rows("geometric mean of all", all_times, 50)
    per_run, _, _, with_paths, with_check = compute_geometric_means(all_times)
    yield compare_times(f"The same: {GraphPerRun.title} / ours with each row's path", per_run, with_paths, 35)
    yield compare_times(
        f"The same: {GraphPerRun.title} / ours with a freshness check each time", per_run, with_check, 25
    )


def _measure_disk_sizes(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    log_progress("stopping the servers, to measure their files")
    servers = [environment.servers[name] for name in ("base", GraphPerRun.title, GraphPerShape.title)]
    with ThreadPoolExecutor() as pool:
        ours, *baseline_sizes = pool.map(_stop_and_measure_megabytes, servers)
    for baseline_class, size, target in zip((GraphPerRun, GraphPerShape), baseline_sizes, (20, None), strict=True):
        yield BenchmarkRow(
            f"Size on disk in Neo4j: {baseline_class.title} / ours",
            f"{size:.0f} MB / {ours:.0f} MB",
            size / ours,
            target,
        )
    environment.restart_neo4j()


def _stop_and_measure_megabytes(server: Neo4jServer) -> float:
    """Stop `server` to flush its data, and return the database size in MB, excluding transaction logs."""
    server.stop()
    files = (server.home / "data/databases/neo4j").rglob("*")
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6
