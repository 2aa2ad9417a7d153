"""Run filters, shortened ids and shell completion."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.history import HistoryQuery
from rungraph_cli.main import app
from rungraph_schema.errors import InvalidInput, UnknownAddress, UnknownRun, UnknownStack
from tests.support.builders import add_runs, make_change, make_run

COMMIT = "3f2a9c1d5e7b8a90123456789abcdef012345678"
FIRST_ID, SECOND_ID, RECENT_ID = "abcd111111111111", "abcd222222222222", "ffff000000000000"
WILDCARD_KEY_ADDRESS = 'r.b["*.example.com"]'


@pytest.fixture(scope="module")
def store(empty_store):
    location = empty_store()
    with open_archive(location) as archive:
        add_runs(
            archive,
            make_run(1, "r.b>r.a s.c", id=FIRST_ID, labels={"commit": COMMIT}, changes=[make_change("r.a", "create")]),
            make_run(2, "r.b>r.a s.c", id=SECOND_ID, command="plan", labels={"commit": "3f2b000"}),
            stack="prod/eks",
        )
        recent_time = datetime.now(UTC) - timedelta(days=3)
        add_runs(
            archive,
            make_run(3, "r.b", id=RECENT_ID, started_at=recent_time, changes=[make_change(WILDCARD_KEY_ADDRESS)]),
            stack="prod/db",
        )
        add_runs(archive, make_run(4, "r.a", outcome="failed"), stack="staging")
    return location


@pytest.fixture(scope="module")
def run_query(store):
    def invoke_command(command_line, output_format="json"):
        result = CliRunner().invoke(
            app, [*command_line.split(), "--store", store, "--format", output_format], catch_exceptions=False
        )
        return json.loads(result.stdout) if output_format == "json" else result

    return invoke_command


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--id abcd1 --id ffff", [RECENT_ID, FIRST_ID]),
        ("--stack prod/*", [RECENT_ID, SECOND_ID, FIRST_ID]),
        ("--stack prod/e?s --stack prod/eks", [SECOND_ID, FIRST_ID]),
        ("--since 7d --stack prod/*", [RECENT_ID]),
        ("--since 1w --until 48h --stack prod/*", [RECENT_ID]),
        ("--label commit=3F2A9C1", [FIRST_ID]),
        ("--label commit=3f2b000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", [SECOND_ID]),
        ("--commit 3f2a9", [FIRST_ID]),
        ("--label commit=3f2", []),
    ],
)
def test_abbreviated_filters_match_the_expected_runs(run_query, options, ids):
    assert [run["id"] for run in run_query(f"runs {options}")["nodes"]] == ids


def test_id_prefix_must_match_exactly_one_run(run_query):
    assert run_query("run abcd2")["id"] == SECOND_ID
    assert [row["address"] for row in run_query("changes abcd1")["nodes"]] == ["r.a"]
    with pytest.raises(InvalidInput, match=f"2 runs .* {FIRST_ID} and {SECOND_ID}"):
        run_query("run abcd")
    with pytest.raises(UnknownRun, match="4 digits or more"):
        run_query("run ff")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--command aply", "no run has the command aply; found instead: apply, plan"),
        (
            "--stack prod/eks --command plan --outcome failed",
            "no run of prod/eks with the command plan has the outcome failed; found instead: succeeded",
        ),
        ("--version 1.10", "no run has the version 1.10; found instead: 1.9.8"),
        (
            "--stack staging --label commit=abcdef0",
            "no run of staging has the label commit=abcdef0; found instead: no commit",
        ),
        (
            "--stack prod/eks --until 2020-01-01",
            "no run of prod/eks has a start by 2020-01-01 23:59; "
            "found instead: starts from 2026-01-01 01:00 to 2026-01-01 02:00 UTC",
        ),
    ],
)
def test_filter_with_no_match_reports_the_failing_condition(run_query, options, reason):
    assert run_query(f"runs {options}")["noMatch"] == run_query(f"changes {options}")["noMatch"] == reason
    assert run_query(f"runs {options}", "table").stdout == f"N{reason[1:]}.\n"
    assert reason[1:] in run_query(f"runs {options}", "csv").stderr
    with pytest.raises(UnknownAddress, match=reason):
        run_query(f"dependents r.a {options}")


def test_a_glob_that_matches_no_stack_lists_the_stacks(run_query):
    with pytest.raises(UnknownStack, match="the archive has prod/db, prod/eks, staging"):
        run_query("runs --stack dev-*")


def test_history_accepts_a_glob(run_query):
    def get_events(address):
        return {(row["stack"], row["address"], row["event"]) for row in run_query(f"history {address}")["nodes"]}

    assert get_events("r.*") == get_events("r.a") | get_events("r.b")
    assert get_events(WILDCARD_KEY_ADDRESS) == get_events("r.b[*]") == get_events("r.b")
    with pytest.raises(UnknownAddress, match=r"x\.\*"):
        get_events("x.*")


def test_history_pages_newest_first(store):
    with open_archive(store) as archive:
        rows, after = [], None
        while (
            page := archive.execute_query(HistoryQuery(address="r.*", newest_first=True, first=2, after=after))
        ).nodes:
            rows, after = rows + page.nodes, page.page_info.end_cursor
            assert page.page_info.has_next_page == (len(rows) < page.total_count)
        assert rows[::-1] == archive.execute_query(HistoryQuery(address="r.*")).nodes


@pytest.mark.parametrize(
    ("option", "expected_hint"),
    [("--since yesterday", "an age (30m"), ("--until 99999999999d", "a date"), ("--outcome ok", "failed")],
)
def test_invalid_option_value_reports_the_expected_format(run_query, option, expected_hint):
    result = run_query(f"runs {option}", "table")
    assert (result.exit_code, expected_hint in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("dependen", ["dependents", "dependencies", "dependency-runs"]),
        ("runs --out", ["--outcome"]),
        ("runs --outcome f", ["failed"]),
        ("runs --stack pr", ["prod/db", "prod/eks"]),
        ("runs --stack dev", []),
        ("changes ab", [SECOND_ID, FIRST_ID]),
        ("dependents r.", ["r.a", "r.b"]),
        ("dependents --stack prod/db r.", ["r.b"]),
    ],
)
def test_shell_completion_lists_candidates(store, command_line, expected):
    environment = {
        "_RUNGRAPH_COMPLETE": "complete_bash",
        "COMP_WORDS": f"rungraph {command_line}",
        "COMP_CWORD": str(len(command_line.split())),
    }
    result = CliRunner().invoke(app, prog_name="rungraph", env=environment | {"RUNGRAPH_STORE": store})
    assert result.stdout.split() == expected
