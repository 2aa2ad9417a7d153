"""Repeated or truncated inputs are deduplicated, and distinct runs are never merged."""

import lzma
import random
import re
from itertools import permutations

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.write import upsert
from rungraph_schema.ingest_results import IngestRequest
from tests.ingest.samples import load_example_log, parse_bytes, write_file
from tests.support.builders import MARKUP_LOG, REPOSITORY_ROOT, export_bytes
from tests.support.commands import ingest_paths, query_rows

SIDES = ("east", "west")
LOGS = {
    side: lzma.decompress((REPOSITORY_ROOT / f"tests/logs/runs/same-moment-{side}.log.xz").read_bytes())
    for side in SIDES
}


def parse_log(side, lines=None):
    (run,) = parse_bytes(b"".join(LOGS[side].splitlines(keepends=True)[:lines]), f"{side}.log")
    return run


def downgrade_to_parser_1(run):
    return run.model_copy(update={"parser": 1, "checkpoints": []})


def list_stored_runs(archive):
    return sorted((run.stack, run.source, run.shape, run.outcome) for run in archive.execute_query(RunsQuery()).nodes)


def build_expected_runs(stacks=SIDES):
    return [
        (stack, f"{side}.log", parse_log(side).shape.compute_digest(), "succeeded")
        for stack, side in zip(stacks, SIDES, strict=True)
    ]


@pytest.mark.parametrize("stacks", [SIDES, ("both", "both")])
@pytest.mark.parametrize("order", [1, -1])
def test_runs_started_in_same_millisecond_are_distinct(archive, stacks, order):
    assert parse_log("east").id == parse_log("west").id
    requests = [IngestRequest(parse_log(side), stack) for side, stack in zip(SIDES, stacks, strict=True)][::order]
    first, repeated = archive.add_batch(requests), archive.add_batch(requests[::-1])[::-1]
    assert list_stored_runs(archive) == build_expected_runs(stacks)
    assert len({parse_log("east").id, first[0].id, first[1].id}) == 3
    assert [(item.id, item.verdict) for item in repeated] == [(item.id, "known") for item in first]


@pytest.mark.parametrize("stacks", [SIDES, ("both", "both")])
def test_colliding_run_ids_do_not_depend_on_ingest_order(empty_store, stacks):
    exports = []
    for order in permutations(zip(SIDES, stacks, strict=True)):
        with open_archive(empty_store()) as archive:
            for side, stack in order:
                archive.add(parse_log(side), stack)
            exports.append(export_bytes(archive))
    assert exports[0] == exports[1]


def test_colliding_runs_are_distinct_at_any_truncation(tmp_path):
    rng, lengths = random.Random(1), [3, 12, 19, 20, 21, 24, 30, 45, 80, 200]
    truncated_runs = {side: [parse_log(side, lines) for lines in lengths] for side in SIDES}
    for attempt in range(60):
        partial_runs = [(side, run) for side in SIDES for run in rng.sample(truncated_runs[side], 2)]
        requests = rng.sample(partial_runs, 4) + rng.sample([(side, parse_log(side)) for side in SIDES], 2)
        with open_archive(str(tmp_path / f"{attempt}.db")) as archive:
            for side, run in requests:
                archive.add(run, side)
            assert list_stored_runs(archive) == build_expected_runs(), [(side, run.extent) for side, run in requests]


@pytest.mark.parametrize("order", list(permutations(SIDES)))
def test_colliding_run_from_parser_1_is_not_overwritten(archive, order):
    archive.add(downgrade_to_parser_1(parse_log("east")), "east")
    results = {side: archive.add(parse_log(side), side) for side in order}
    assert (results["east"].verdict, results["west"].verdict) == ("updated", "stored")
    assert list_stored_runs(archive) == build_expected_runs()


def test_deleting_run_does_not_block_ingest_of_colliding_run(archive):
    archive.delete_runs([archive.add(parse_log("east"), "east").id])
    assert [archive.add(parse_log(side), side, unattended=True).verdict for side in SIDES] == ["deleted", "stored"]


def test_console_logs_with_common_prefix_are_not_compared_pairwise(archive, monkeypatch):
    def make_console_request(number):
        lines = ["r.hub: Refreshing state... [id=1]", f"r.n{number}: Creating...", f"r.n{number}: Creation complete"]
        (run,) = parse_bytes(
            "\n".join([*lines, "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"]).encode()
        )
        return IngestRequest(run, "prod")

    comparisons = []
    is_same_observation = upsert.is_same_observation

    def count_comparison(*runs, **options):
        comparisons.append(1)
        return is_same_observation(*runs, **options)

    monkeypatch.setattr(upsert, "is_same_observation", count_comparison)
    requests = list(map(make_console_request, range(300)))
    assert len({request.observation.fingerprints[0] for request in requests}) == 1
    archive.add_batch(requests[:150])
    archive.add_batch(requests)
    assert (archive.execute_query(RunsQuery()).total_count, len(comparisons)) == (300, 150)


def test_undated_logs_are_in_natural_name_order(location, tmp_path):
    for number in (10, 9, 100, 1):
        text = f"r.n{number}: Creating...\nApply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"
        ingest_paths(location, write_file(tmp_path / f"build-{number}.txt", text.encode()))
    ingest_paths(location, write_file(tmp_path / "build-0.txt", load_example_log(2)))
    assert [run["source"].rpartition("-")[2] for run in query_rows(location, "runs")] == [
        f"{number}.txt" for number in (0, 100, 10, 9, 1)
    ]


def test_exposures_name_rotated_log_file(location, tmp_path):
    def query_exposure_sources():
        (run,) = query_rows(location, "exposures")
        return {run["source"], *(source for item in run["exposures"] for source in item["sources"])}

    logs = tmp_path / "logs"
    ingest_paths(location, write_file(logs / "run.log", lzma.decompress(MARKUP_LOG.read_bytes())).parent)
    assert query_exposure_sources() == {str(logs / "run.log")}
    (logs / "run.log").rename(logs / "run.log.1")
    write_file(logs / "run.log", re.sub(rb".*CLI .*\n", b"", LOGS["east"]).replace(b"2027-", b"2028-"))
    ingest_paths(location, logs)
    assert query_exposure_sources() == {str(logs / "run.log.1")}
