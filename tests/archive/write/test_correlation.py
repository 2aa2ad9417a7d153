"""Any subset of a job's files, in any order, is correlated into at most one plan and one apply."""

import os
import random
import shutil
from itertools import combinations

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.changes import ChangesQuery
from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.write import correlation
from rungraph_ingest.api import read_path
from rungraph_schema.ingest_results import IngestRequest
from tests.ingest.samples import PARSE_OPTIONS, write_file
from tests.support.builders import make_change, make_run, make_timestamp
from tests.support.commands import ingest_paths, invoke_cli, query_rows
from tests.support.terraform import RootModule

JOB_FILES = ["plan.log", "plan.json", "apply.log", "console.txt", "terraform.tfstate"]
MAIN_TEMPLATE = """
variable "rev" { default = "0" }
resource "terraform_data" "%s" { triggers_replace = var.rev }
resource "terraform_data" "app" { input = terraform_data.%s.id }
"""
MOVED_BLOCK = "moved {\n from = terraform_data.net\n to = terraform_data.vpc\n}\n"
FAILING_RESOURCE = 'resource "terraform_data" "bad" {\n provisioner "local-exec" { command = "exit 1" }\n}\n'


@pytest.fixture(scope="module")
def jobs_directory(tmp_path_factory):
    root = RootModule(tmp_path_factory.mktemp("jobs"))
    root.write_file(MAIN_TEMPLATE % ("net", "net"))
    root.run_job("1-create")
    root.write_file(MAIN_TEMPLATE % ("vpc", "vpc") + MOVED_BLOCK)
    root.run_job("2-move", "-var=rev=1")
    for name in ("3-alike", "4-alike"):
        root.run_job(name, f"-var=rev={name[0]}")
    root.append_output("backup/was.tfstate", (root.directory / "terraform.tfstate.backup").read_bytes())
    for name in ("5-nothing", "6-nothing"):
        root.run_job(name, "-var=rev=4")
    root.write_file(MAIN_TEMPLATE % ("vpc", "vpc") + FAILING_RESOURCE)
    root.run_job("7-failed", "-var=rev=7", status=1)
    return root.output_directory


def read_ingest_requests(*paths):
    return [IngestRequest(run, "prod") for path in paths for run in read_path(str(path), PARSE_OPTIONS)]


def list_runs(archive):
    return archive.execute_query(RunsQuery()).nodes[::-1]


def get_file_names(run):
    return sorted(file.source.rpartition("/")[2] for file in run.files)


@pytest.mark.parametrize("job", ["2-move", "5-nothing", "7-failed"])
def test_any_subset_of_job_files_is_correlated_in_any_order(jobs_directory, tmp_path, job):
    rng = random.Random(1)
    requests = {name: read_ingest_requests(jobs_directory / job / name) for name in JOB_FILES}
    subsets = [subset for size in range(1, 6) for subset in combinations(JOB_FILES, size)]
    for number, subset in enumerate(subsets):
        results = []
        for attempt in range(2):
            with open_archive(str(tmp_path / f"{number}-{attempt}.db")) as archive:
                for name in rng.sample(subset, len(subset)):
                    archive.add_batch(requests[name])
                results.append(list_runs(archive))
        runs = results[0]
        assert results[1] == runs, subset
        has_apply = {"apply.log", "console.txt"}.intersection(subset)
        # Without changes, the console output of a plan and its apply equals that of an apply alone.
        plan_files = {"plan.log", "plan.json"}
        if job != "5-nothing":
            plan_files.add("console.txt")
        commands = []
        if plan_files.intersection(subset):
            commands.append("plan")
        if has_apply:
            commands.append("apply")
        elif "terraform.tfstate" in subset:
            commands.append("state")
        assert [run.command for run in runs] == commands, subset
        if has_apply:
            assert runs[-1].plan_id == (runs[0].id if len(runs) == 2 else None), subset
            assert runs[-1].outcome == ("failed" if job == "7-failed" else "succeeded"), subset
        if {"plan.log", "plan.json", "apply.log"}.intersection(subset):
            assert all(run.started_at for run in runs), subset


def test_apply_inherits_move_and_replacement_cause_from_plan(jobs_directory, location):
    ingest_paths(location, jobs_directory / "1-create", jobs_directory / "2-move")
    applied_changes = query_rows(location, "changes", "--status", "applied", "--address", "terraform_data.net")
    assert [(row["address"], row["action"], row["movedFrom"], row["forcedBy"]) for row in applied_changes] == [
        ("terraform_data.vpc", "move", "terraform_data.net", []),
        ("terraform_data.vpc", "replace", None, ["triggers_replace"]),
        ("terraform_data.net", "create", None, []),
    ]


def assert_jobs_are_complete(runs, count=7):
    assert [run.command for run in runs] == ["plan", "apply"] * count
    for plan, apply in zip(runs[::2], runs[1::2], strict=True):
        assert apply.plan_id == plan.id
        # Identical files of jobs without changes are one observation, which belongs to only one run.
        assert get_file_names(plan) == ["console.txt", "plan.json", "plan.log"] or not plan.change_count
        assert get_file_names(apply) == sorted(JOB_FILES[2:]) or not apply.change_count


def test_jobs_with_equal_or_no_changes_are_not_merged(jobs_directory, archive):
    archive.add_batch(read_ingest_requests(*sorted(jobs_directory.glob("?-*"))))
    runs = list_runs(archive)
    assert_jobs_are_complete(runs)
    assert archive.execute_query(ChangesQuery(actions=["replace"], statuses=["applied"])).total_count == 4


def test_worker_correlates_files_ingested_days_apart(jobs_directory, location, tmp_path):
    for day, name in enumerate(["terraform.tfstate", "console.txt", "apply.log", "plan.json", "plan.log"]):
        for job in ("1-create", "2-move", "3-alike"):
            path = write_file(tmp_path / "logs" / job / name, (jobs_directory / job / name).read_bytes())
            os.utime(path, (make_timestamp(86_400 * day).timestamp(),) * 2)
        assert invoke_cli("worker", "--once", "--stack", "prod", tmp_path / "logs", "--store", location)[0] == 0
    with open_archive(location) as archive:
        assert_jobs_are_complete(list_runs(archive), 3)


@pytest.mark.parametrize("apply_file", ["apply.log", "console.txt"])
def test_state_backup_is_not_merged_with_apply(jobs_directory, archive, tmp_path, apply_file):
    for path in (
        jobs_directory / "4-alike" / apply_file,
        jobs_directory / "4-alike/terraform.tfstate",
        *jobs_directory.glob("backup/*"),
    ):
        write_file(tmp_path / "job" / path.name, path.read_bytes())
    archive.add_batch(read_ingest_requests(tmp_path / "job"))
    runs = [get_file_names(run) for run in list_runs(archive) if run.command != "plan"]
    assert runs == [["was.tfstate"], sorted([apply_file, "terraform.tfstate"])]


def test_console_log_matching_two_runs_is_merged_with_neither(jobs_directory, archive, tmp_path):
    for job in ("3-alike", "4-alike"):
        write_file(tmp_path / "flat" / f"{job}.log", (jobs_directory / job / "apply.log").read_bytes())
    shutil.copy(jobs_directory / "3-alike/console.txt", tmp_path / "flat")
    archive.add_batch(read_ingest_requests(tmp_path / "flat"))
    assert [len(run.files) for run in list_runs(archive)] == [1] * 4


def test_states_are_ordered_by_serial_not_by_name(jobs_directory, location, tmp_path):
    for name, job in zip("cab", ["1-create", "7-failed", "3-alike"], strict=True):
        write_file(tmp_path / "states" / f"{name}.tfstate", (jobs_directory / job / "terraform.tfstate").read_bytes())
    ingest_paths(location, tmp_path / "states")
    assert [run["source"][-9] for run in query_rows(location, "runs")] == ["a", "b", "c"]
    current = {row["address"]: row["current"] for row in query_rows(location, "search", "--kind", "resource")}
    assert current == {f"terraform_data.{name}": name != "net" for name in ("app", "bad", "net", "vpc")}


@pytest.mark.parametrize("is_dated", [True, False])
def test_correlation_of_many_jobs_takes_linear_time(tmp_path, monkeypatch, is_dated):
    def count_comparisons(count):
        requests = []
        for number in range(count):
            changes = [make_change("r.a" if is_dated else f"r.n{number}")]
            for offset, (name, kind) in enumerate([("plan", "log"), ("plan", "plan"), ("apply", "log")]):
                delay_seconds = 60 if name == "apply" else 0
                started_at = make_timestamp(3600 * number + delay_seconds) if is_dated else None
                fields = {
                    "command": name,
                    "kind": kind,
                    "saved_plan": True,
                    "directory_hashes": ["f01d"],
                    "changes": changes,
                }
                requests.append(IngestRequest(make_run(3 * number + offset, started_at=started_at, **fields), "prod"))
        comparisons.clear()
        with open_archive(str(tmp_path / f"{count}.db")) as archive:
            archive.add_batch(requests)
            assert sum(bool(run.plan_id) for run in archive.execute_query(RunsQuery(first=1000)).nodes) == count
        return len(comparisons)

    comparisons = []

    def add_call_counter(function):
        def count_call(*arguments):
            comparisons.append(1)
            return function(*arguments)

        return count_call

    for original in (correlation._coincides, correlation.may_have_same_changes):
        monkeypatch.setattr(correlation, original.__name__, add_call_counter(original))
    assert count_comparisons(200) <= 5 * count_comparisons(50)
