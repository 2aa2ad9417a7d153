"""The latency of every query through GraphQL, REST and the command line."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.client import run_command, start_server
from benchmarks.environment import STORES, BenchmarkEnvironment, LoadedArchive
from benchmarks.timing import BenchmarkRow, compare_times, format_duration, log_progress, time_call, time_median
from benchmarks.workload import START
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.registry import QUERY_REGISTRY, load_query_class
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import Outcome
from rungraph_schema.fields import to_camel_case
from tests.support.processes import RUNGRAPH, select_all_fields


def measure_interfaces(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    for store in STORES:
        for factor, loaded in (
            (1, environment.get_base_archive(store)),
            (10, environment.get_large_archives(store)["shapes"]),
        ):
            for interface, times in _time_queries(loaded, environment.targets["medium"]).items():
                context = f"{interface}, {store}, {factor * environment.run_count:,} runs"
                log_progress(
                    f"{context}: " + ", ".join(f"{name} {format_duration(time)}" for name, time in times.items())
                )
                slowest = max(times, key=times.__getitem__)
                yield compare_times(
                    f"Slowest query (`{slowest}`) / `dependents`: {context}", times[slowest], times["dependents"]
                )


def _time_queries(loaded: LoadedArchive, candidates: list[str]) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {"GraphQL": {}, "REST": {}, "command line": {}}
    with start_server(RUNGRAPH, loaded.location) as client:
        for name, arguments in _choose_arguments(loaded, candidates).items():
            graphql_arguments = ", ".join(f"{key}: {json.dumps(value)}" for key, value in arguments.items())
            field = to_camel_case(name.replace("-", "_"))
            if graphql_arguments:
                field += f"({graphql_arguments})"
            selection = select_all_fields(load_query_class(name).get_result_type(), runs_by_id=True)
            query = f"{{ {field} {selection} }}"
            client.reconnect()
            times["GraphQL"][name] = time_median(partial(client.query_graphql, query), repeats=5)
            times["REST"][name] = time_median(partial(client.query_rest, name, **arguments), repeats=5)
            cli_arguments = [value if isinstance(value, str) else value[0] for value in arguments.values()]
            times["command line"][name] = time_call(
                partial(run_command, *RUNGRAPH, name, *cli_arguments, "--store", loaded.location)
            )
    return times


def _choose_arguments(loaded: LoadedArchive, candidates: list[str]) -> dict[str, dict[str, Any]]:
    """Return arguments by query name: the median-sized candidate, and a failed run of the largest stack with one."""
    results = {address: loaded.archive.execute_query(DependentsQuery(address=address)) for address in candidates}
    address = sorted(results, key=lambda candidate: results[candidate].total_count)[len(results) // 2]
    dependent = results[address].nodes[-1].address
    failed_runs = loaded.archive.execute_query(RunsQuery(filter=RunFilter(outcomes=[Outcome.FAILED]), first=1000)).nodes
    # A stack's first run has no `diff`, so prefer any later one.
    run = max(failed_runs, key=lambda row: (row.started_at > START, row.stack)).id
    return (
        {name: {} for name in QUERY_REGISTRY}
        | {name: {"address": address} for name in ("dependents", "dependencies", "graph", "history", "durations")}
        | {name: {"run": run} for name in ("diff", "explain", "timing", "resources", "references", "providers")}
        | {name: {"run": run} for name in ("changes", "drift", "failures")}
        | {"run": {"id": run}, "impact": {"addresses": [address]}, "search": {"pattern": "aws_subnet.*"}}
        | {
            "why": {"dependent": dependent, "dependency": address},
            "dependency-runs": {"address": address, "other": dependent},
        }
    )
