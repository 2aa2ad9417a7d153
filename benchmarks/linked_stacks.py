"""Queries over stacks linked by remote state, compared with one merged stack and with unlinked stacks."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, NamedTuple

from benchmarks.environment import PAGE_SIZE, BenchmarkEnvironment
from benchmarks.timing import (
    BenchmarkRow,
    compare_times,
    compute_geometric_means,
    load_indexes,
    log_progress,
    time_batch_load,
    time_interleaved,
)
from benchmarks.workload import PROVIDER, ROOT_RESOURCE, StackRun, SyntheticConfiguration, build_run, build_shape
from rungraph_archive.archive import Archive
from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.enums import LinkMechanism
from rungraph_schema.keys import KeyKind, hash_key
from rungraph_schema.observation import ExternalRead, OutputRead, ProvidedKey
from rungraph_schema.shape import Edge

STACK_COUNT = 200
MAX_HOPS = 5
RUNS_PER_STACK = 5
REMOTE_STATE_NODE = "data.terraform_remote_state.upstream"
OUTPUT_NODE = "output.id"
EXPORTED_RESOURCE_INDEX = 10
"""The resource that the output references. References point only backwards, so no later one reaches the output."""


class SyntheticStack(NamedTuple):
    name: str
    hops: int
    upstream: str | None
    resources: list[str]
    references: list[Edge]


def generate_stacks(count: int, random: Random) -> list[SyntheticStack]:
    """Return `count` stacks: a root and five layers, in which each stack reads one of the previous layer."""
    stacks: list[SyntheticStack] = []
    for number in range(count):
        hops = math.ceil(number * MAX_HOPS / (count - 1))
        upstream = None
        if hops:
            upstream = random.choice([stack.name for stack in stacks if stack.hops == hops - 1])
        resources = SyntheticConfiguration(random.randint(30, 100), random).resources
        references = [edge for edges in resources.values() for edge in edges]
        references.append((OUTPUT_NODE, list(resources)[EXPORTED_RESOURCE_INDEX]))
        if upstream:
            references.append((ROOT_RESOURCE, REMOTE_STATE_NODE))
        stacks.append(SyntheticStack(f"stack{number:03}", hops, upstream, list(resources), references))
    return stacks


def generate_separate_runs(stacks: list[SyntheticStack], *, linked: bool) -> Iterator[StackRun]:
    for stack in stacks:
        shape = build_shape(stack.references)
        link_fields = _build_link_fields(stack) if linked else {}
        for run_index in range(RUNS_PER_STACK):
            yield stack.name, build_run(stack.name, run_index * (MAX_HOPS + 1) + stack.hops, shape, **link_fields)


def _build_link_fields(stack: SyntheticStack) -> dict[str, Any]:
    def hash_location(name: str) -> str:
        return hash_key(KeyKind.LOCATION, f"s3://states/{name}.tfstate")

    reads = [OutputRead(node=ROOT_RESOURCE, output="id", named=True)]
    uses = []
    if stack.upstream:
        keys = [hash_location(stack.upstream)]
        uses.append(ExternalRead(via=LinkMechanism.REMOTE_STATE, node=REMOTE_STATE_NODE, keys=keys, reads=reads))
    return {"provides": [ProvidedKey(key=hash_location(stack.name))], "uses": uses}


def generate_merged_runs(stacks: list[SyntheticStack]) -> Iterator[StackRun]:
    """Return the runs of one stack that merges `stacks`, with a reference in place of each link."""

    def qualify_node(node: str, stack: str) -> str:
        return node if node == PROVIDER else f"{node}_{stack}"

    references = []
    for stack in stacks:
        for source, target in stack.references:
            references.append((qualify_node(source, stack.name), qualify_node(target, stack.name)))
    references += [
        (qualify_node(REMOTE_STATE_NODE, stack.name), qualify_node(OUTPUT_NODE, stack.upstream))
        for stack in stacks
        if stack.upstream
    ]
    shape = build_shape(references)
    return (("all", build_run("all", run_index, shape)) for run_index in range(RUNS_PER_STACK))


def measure_links(environment: BenchmarkEnvironment) -> Iterator[BenchmarkRow]:
    """Measure the query cost of links on SQLite, where no network round trip masks it."""
    stacks = generate_stacks(environment.scale_count(STACK_COUNT, MAX_HOPS + 1), Random(environment.seed))
    log_progress(f"loading {len(stacks)} linked stacks")
    linked = _load_archive(environment, generate_separate_runs(stacks, linked=True))
    unlinked = _load_archive(environment, generate_separate_runs(stacks, linked=False))
    yield from _measure_cross_stack_rows(stacks, linked, _load_archive(environment, generate_merged_runs(stacks)))
    yield from _measure_link_overhead(stacks, linked, unlinked)


def _load_archive(environment: BenchmarkEnvironment, runs: Iterator[StackRun]) -> Archive:
    archive = environment.open_archive(environment.create_location("SQLite", "estate"))
    time_batch_load(archive, runs)
    load_indexes(archive)
    return archive


def _build_query(address: str, stack: str, first: int = PAGE_SIZE) -> DependentsQuery:
    return DependentsQuery(address=address, filter=RunFilter(stacks=[stack]), first=first, paths=False)


def _measure_cross_stack_rows(stacks: list[SyntheticStack], linked: Archive, single: Archive) -> Iterator[BenchmarkRow]:
    root_stack = stacks[0].name
    resource_count = sum(len(stack.resources) for stack in stacks)
    for first in (PAGE_SIZE, 1000):
        calls = [
            partial(linked.execute_query, _build_query(ROOT_RESOURCE, root_stack, first)),
            partial(single.execute_query, _build_query(f"{ROOT_RESOURCE}_{root_stack}", "all", first)),
        ]
        row_counts = [call().total_count for call in calls]
        if min(row_counts) < resource_count - 1:
            raise RuntimeError(f"{resource_count - 1} dependents expected, but the results have {row_counts} rows")
        title = f"A row of `dependents` on SQLite, {row_counts[0]:,} with {first:,} listed"
        title += f": over {len(stacks)} linked stacks, {MAX_HOPS} hops deep / in one stack"
        linked_seconds, single_seconds = time_interleaved(calls, 15)
        yield compare_times(title, linked_seconds / row_counts[0], single_seconds / row_counts[1], at_most=2)


def _measure_link_overhead(stacks: list[SyntheticStack], linked: Archive, unlinked: Archive) -> Iterator[BenchmarkRow]:
    times = []
    for stack in stacks[:: max(1, len(stacks) // 20)]:
        query = _build_query(stack.resources[EXPORTED_RESOURCE_INDEX + 1], stack.name)
        calls = [partial(linked.execute_query, query), partial(unlinked.execute_query, query)]
        calls.append(partial(linked.execute_query, replace(query, within_stack=True)))
        if len({call().total_count for call in calls}) > 1:
            raise RuntimeError(f"links change the result for {query.address} in {stack.name}")
        times.append(time_interleaved(calls, 51))
    with_links, without_links, within_stack = compute_geometric_means(times)
    title = "`dependents` that reaches no output, on SQLite: with links"
    # The target is no extra cost. Two timings of the same query can differ by about 10%.
    yield compare_times(f"{title} / in an archive without any", with_links, without_links, at_most=1.1)
    yield compare_times(f"{title} / kept within its stack", with_links, within_stack, at_most=1.1)
