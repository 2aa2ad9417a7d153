"""A write correlates only a window of the newest runs, and must give the result of correlating all of them."""

import random
from collections import Counter

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.write import correlation_window, stack_update
from rungraph_schema.ingest_results import IngestRequest
from rungraph_schema.keys import KeyKind, hash_key
from tests.support.builders import make_change, make_run, make_timestamp

SEED_COUNTS = {"sqlite": 25, "neo4j": 2}
ARRIVAL_ORDERS = ["chronological", "delayed", "shuffled"]
RESOURCES = ["r.a", "r.b", "r.c"]
SHAPE = "r.a>r.b r.c"


def generate_observations(rng):
    """Return a random subset of the files of a sequence of jobs, in the order in which they were written."""
    observations, seconds, serials = [], 0, Counter()
    undated_rate, loss_rate = rng.choice([0, 0, 0.1, 0.5]), rng.choice([0.1, 0.3, 0.6])
    workspaces = rng.choice([[None], ["default"], ["blue", "green"], [None, "blue"]])
    directory_count = rng.choice([0, 1, 3, 1000, 1000])

    def add_file(kind, start, duration, **fields):
        if rng.random() < loss_rate:
            return
        is_dated = kind != "state" and rng.random() >= (0.5 if kind == "console" and undated_rate else undated_rate)
        if is_dated:
            fields |= {"started_at": make_timestamp(start), "ended_at": make_timestamp(start + duration)}
        shape = "" if kind == "console" else SHAPE
        source = f"{rng.randrange(1000):03}.{kind}"
        observations.append(
            make_run(len(observations), shape, kind=kind, source=source, **{"started_at": None} | fields)
        )

    for _ in range(rng.randint(4, 9)):
        workspace, address = rng.choice(workspaces), rng.choice(RESOURCES)
        directories = [f"{rng.randrange(directory_count):016x}"] if directory_count else []
        job = {"workspace": workspace, "directory_hashes": directories}
        is_saved, duration = rng.random() < 0.7, rng.choice([1, 30, 30, 5000])
        if is_saved or rng.random() < 0.3:
            changes = [make_change(address, status="planned")]
            for kind in ("log", "console", "plan"):
                add_file(kind, seconds, 1, command="plan", saved_plan=is_saved, changes=changes, **job)
            seconds += rng.choice([1, 10, 600])
        if rng.random() < 0.75:
            serials[workspace] += 1
            version = {"lineage": hash_key(KeyKind.LINEAGE, str(workspace)), "serial": serials[workspace]}
            fields = job | {"saved_plan": is_saved, "changes": [make_change(address)]}
            add_file("log", seconds, duration, **fields, **(version if rng.random() < 0.7 else {}))
            add_file("console", seconds + rng.choice([0, 1]), duration, **fields)
            if rng.random() < 0.6:
                instances = dict.fromkeys(RESOURCES, 1)
                add_file("state", 0, 0, command="state", changes_known=False, instances=instances, **job, **version)
        seconds += rng.choice([0, 3, duration + 1, duration + 60, duration + 3600, 200_000])
    return observations


def order_by_arrival(observations, arrival_order, rng):
    max_delay = {"chronological": 0, "delayed": 6, "shuffled": 1000}[arrival_order]
    arrival_times = {each.id: index + rng.uniform(0, max_delay) for index, each in enumerate(observations)}
    return sorted(observations, key=lambda observation: arrival_times[observation.id])


def query_runs(archive):
    return archive.execute_query(RunsQuery(first=1000)).nodes


def summarize_runs(runs):
    return [(run.id, [file.id for file in run.files], run.plan_id, run.started_at) for run in runs]


@pytest.fixture
def window_starts(monkeypatch):
    """For each write, how many runs were outside its window."""
    starts = []

    def record_window_start(*arguments):
        start, groups = correlation_window.correlate_window(*arguments)
        starts.append(start)
        return start, groups

    monkeypatch.setattr(stack_update, "correlate_window", record_window_start)
    return starts


@pytest.mark.parametrize("arrival_order", ARRIVAL_ORDERS)
def test_single_writes_equal_one_batch_and_a_reindex(empty_store, arrival_order, window_starts, tmp_path, request):
    file_counts, plan_count = set(), 0
    for seed in range(SEED_COUNTS[request.node.callspec.params["empty_store"]]):
        rng = random.Random(f"{arrival_order} {seed}")
        observations = generate_observations(rng)
        with open_archive(str(tmp_path / f"{seed}.db")) as batch_archive:
            batch_archive.add_batch([IngestRequest(observation, "prod") for observation in observations])
            expected = query_runs(batch_archive)
        assert sorted(file.id for run in expected for file in run.files) == sorted(each.id for each in observations)
        with open_archive(empty_store()) as archive:
            for observation in order_by_arrival(observations, arrival_order, rng):
                archive.add(observation, "prod")
            assert summarize_runs(query_runs(archive)) == summarize_runs(expected), f"seed {seed}"
            assert query_runs(archive) == expected, f"seed {seed}"
            archive.reindex()
            assert query_runs(archive) == expected, f"seed {seed}"
        file_counts.update(len(run.files) for run in expected)
        plan_count += sum(run.plan_id is not None for run in expected)
    # The inputs must exercise grouping, plan matching and a window smaller than the history.
    assert max(file_counts) > 1
    assert plan_count > 0
    assert max(window_starts) > 0
