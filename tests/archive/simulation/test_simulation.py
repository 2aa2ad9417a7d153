"""The archive against the simulated truth, through a second reader that stays open during all writes."""

import os
from random import Random

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependenciesQuery, DependentsQuery
from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.ingest_results import IngestRequest
from tests.archive.simulation.history import History

SEED_COUNT = int(os.environ.get("SIMULATION_SEEDS", "16"))
DELIVERY_RATES = [(1, 0), (0, 0.7), (0.6, 0.4), (0.8, 0.8)]
"""The shares of logs and of states that are archived."""


def deliver_files(history, archive):
    archive.add_batch([IngestRequest(observation, stack) for stack, observation in history.take_files()])


def query_current(reader, query_class, location):
    """Return `current` by stack and address for the rows of one query."""
    query = query_class(address=location.address, filter=RunFilter(stacks=[location.workspace.stack]))
    return {(row.stack, row.address): row.current for row in reader.execute_query(query).nodes}


def check_witnessed_dependencies_are_current(history, reader):
    locations = history.locate_objects()
    for dependency in sorted(history.witnessed):
        dependent, target = locations[dependency.dependent_id], locations[dependency.dependency_id]
        for query_class, start, row in (DependentsQuery, target, dependent), (DependenciesQuery, dependent, target):
            current = query_current(reader, query_class, start).get((row.workspace.stack, row.address), False)
            assert current is not False, (
                query_class.__name__,
                start.workspace.stack,
                start.address,
                row.workspace.stack,
                row.address,
            )


def find_harmed_ids(history, object_id):
    harmed_ids = [object_id]
    for each in harmed_ids:  # The list grows during the loop.
        dependent_ids = {dependent for dependent, target in history.witnessed if target == each}
        harmed_ids += sorted(dependent_ids.difference(harmed_ids))
    return harmed_ids[1:]


def check_gate_blocks_harmful_plans(history, reader):
    locations = history.locate_objects()
    for object_id in sorted({dependency.dependency_id for dependency in history.witnessed}):
        deleted = locations[object_id]
        plan = history.write_deleting_plan(deleted).model_dump_json()
        for harmed in (locations[each] for each in find_harmed_ids(history, object_id)):
            guard = f"{harmed.workspace.stack}:{harmed.address}"
            query = ImpactQuery(plan=plan, fail_on=[guard], filter=RunFilter(stacks=[deleted.workspace.stack]))
            assert reader.execute_query(query).gate.verdict != "passed", (
                deleted.workspace.stack,
                deleted.address,
                guard,
            )


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_what_is_deployed_is_current_and_guarded(location, seed):
    history = History(Random(seed), *DELIVERY_RATES[seed % len(DELIVERY_RATES)])
    witnessed_count = 0
    with open_archive(location) as writer, open_archive(location) as reader:
        history.apply_everything()
        for _ in range(8):
            for _ in range(4):
                history.run_random_operation()
            deliver_files(history, writer)
            check_witnessed_dependencies_are_current(history, reader)
            check_gate_blocks_harmful_plans(history, reader)
            witnessed_count += len(history.witnessed)
    assert witnessed_count


@pytest.mark.parametrize("seed", range(SEED_COUNT // 4))
def test_after_whole_applies_only_what_is_deployed_is_current(location, seed):
    """An archive that called everything current would pass the test above, and raise false alarms."""
    history = History(Random(seed), log_rate=1, state_rate=0)
    with open_archive(location) as writer, open_archive(location) as reader:
        for _ in range(20):
            history.run_random_operation()
        history.apply_everything()
        deliver_files(history, writer)
        for stack, configuration in history.estate.configurations.items():
            for address in configuration.blocks:
                query = DependentsQuery(
                    address=address, filter=RunFilter(stacks=[stack]), within_stack=True, current=True
                )
                expected = {each for each in configuration.blocks if address in configuration.find_dependencies(each)}
                assert {row.address for row in reader.execute_query(query).nodes} == expected - {address}
