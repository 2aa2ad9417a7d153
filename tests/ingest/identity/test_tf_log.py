"""Copies of a logged run have one identity, and different runs have different identities."""

import random
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.ingest.readers.text.support import (
    WRAPPERS,
    build_legacy_log,
    build_modern_log,
    parse_recorded_run,
    parse_runs,
    parse_single_run,
    read_recorded_log,
)

PLAN = "lattice/tf1.14.9-plan"
CONSOLE = "lattice/tf1.14.9-destroy-console"


def is_same_run(first, second):
    return all(a == b for a, b in zip(first.fingerprints, second.fingerprints, strict=False))


def test_truncated_copy_is_same_run_from_first_line():
    log, complete = read_recorded_log(PLAN), parse_recorded_run(PLAN)
    for size in range(log.index(b"\n") + 1, 6000, 97):
        assert is_same_run(parse_single_run(log[:size]), complete)
    truncated = parse_single_run(log[:6000])
    assert (truncated.id, truncated.outcome) == (complete.id, "unknown")
    assert truncated.extent < complete.extent


def test_console_output_does_not_affect_id():
    logged_only = b"".join(re.findall(rb"(?m)^\d{4}-.*\n", read_recorded_log(PLAN)))
    assert parse_single_run(b"Initializing...\n" + logged_only).id == parse_recorded_run(PLAN).id


def test_run_without_banner_has_different_id():
    run = parse_single_run(read_recorded_log(PLAN).split(b"\n", 40)[-1])
    assert not is_same_run(run, parse_recorded_run(PLAN))
    assert (run.graph, run.version) == ("partial", None)


def test_runs_starting_in_same_second_are_different():
    common = "[TRACE] the same in both\n" * 300
    first, second = (
        parse_single_run(build_legacy_log(f"{common}[TRACE] attaching null_resource.{name}")) for name in "ab"
    )
    assert not is_same_run(first, second)


def test_run_that_exits_immediately_differs_from_its_retry():
    assert not is_same_run(
        *parse_runs(build_legacy_log("") + build_legacy_log("[DEBUG] Starting graph walk: walkValidate"))
    )


def test_fingerprints_cannot_confirm_guessed_secret():
    first, second = (
        parse_single_run(build_modern_log("", arguments=f'"plan", "-var", "pin={pin}"')) for pin in ("1234", "4321")
    )
    assert first.fingerprints == second.fingerprints


def test_console_runs_differ_by_text_or_time():
    log = read_recorded_log(CONSOLE)
    others = [
        parse_single_run(read_recorded_log("lattice/tf1.5.7-destroy-console")),
        parse_single_run(WRAPPERS["azure"](log)),
        parse_single_run(log, started_at=datetime(2026, 1, 1, tzinfo=UTC)),
    ]
    assert not any(is_same_run(other, parse_recorded_run(CONSOLE)) for other in others)
    assert is_same_run(parse_single_run(log[: len(log) // 2]), parse_recorded_run(CONSOLE))


PLUGIN_LINE = "2019-05-06T10:00:00.500+0200 [DEBUG] plugin: starting plugin: path=/p/terraform-provider-null_v2.1.2_x4"


@pytest.mark.parametrize(
    ("text", "zone", "hour", "clock"),
    [
        ("", None, 10, "assumed"),
        ("", ZoneInfo("America/New_York"), 14, "given"),
        (PLUGIN_LINE, ZoneInfo("America/New_York"), 8, "logged"),
    ],
)
def test_time_zone_of_legacy_log(text, zone, hour, clock):
    run = parse_single_run(build_legacy_log(text), timezone=zone)
    assert (run.started_at, run.clock) == (datetime(2019, 5, 6, hour, tzinfo=UTC), clock)
    assert run.id == parse_single_run(build_legacy_log(text)).id


def test_given_start_applies_only_to_undated_runs():
    given_start = datetime(2020, 2, 2, tzinfo=UTC)
    run = parse_single_run(read_recorded_log(CONSOLE), started_at=given_start)
    assert (run.started_at, run.clock) == (given_start, "given")
    assert parse_single_run(read_recorded_log(PLAN), started_at=given_start) == parse_recorded_run(PLAN)


@pytest.mark.parametrize(
    ("name", "stored_id"),
    [
        ("lattice/tf1.14.9-plan-debug", "2934769a23d78202ce53821f"),
        ("tf0.11.14-features-change-apply-trace", "945db90c069e0813bca992bc"),
        ("tf1.11.4-secrets-and-markup-trace", "70a8325258f47043579366b7"),
        ("tf1.9.8-features-apply-json", "0e3eee013ded775c975e1827"),
        ("lattice/tf1.14.9-destroy-console", "eb123fdb2ea03f2e64acda7f"),
        ("runs/tf1.15.5-rm-trace", "72c543528f1f95753672c4d2"),
    ],
)
def test_ids_match_stored_ids(name, stored_id):
    assert parse_recorded_run(name).id == stored_id


def test_checkpoints_match_stored_checkpoints():
    assert parse_recorded_run("runs/same-moment-east").checkpoints == [
        "819540580fc9",
        "89e4735f7e8c",
        "5d4ad995bfe6",
        "8b14dae8a3d1",
        "2eeb92cb2ea5",
    ]


def test_checkpoints_distinguish_runs_starting_in_same_millisecond():
    east, west = parse_recorded_run("runs/same-moment-east"), parse_recorded_run("runs/same-moment-west")
    assert east.id == west.id
    assert east.checkpoints[:3] != west.checkpoints[:3]


def test_checkpoints_cover_addresses_but_not_keys():
    def compute_checkpoints(name):
        return parse_single_run(build_modern_log(f'[DEBUG] ReferenceTransformer: "{name}" references: []')).checkpoints

    assert compute_checkpoints("a.east") != compute_checkpoints("a.west")
    assert compute_checkpoints('a.b[\\"1234\\"]') == compute_checkpoints('a.b[\\"4321\\"]')


@pytest.mark.parametrize("name", ["runs/tf1.15.5-moved", "runs/tf1.15.5-zero-debug", "tf0.12.31-features-fail"])
def test_checkpoints_of_any_copy_are_prefix_of_complete_log(name):
    log, complete, rng = read_recorded_log(name), parse_recorded_run(name).checkpoints, random.Random(name)
    assert 4 < len(complete) < 25
    for wrap in rng.sample(sorted(WRAPPERS), 4):
        assert parse_single_run(WRAPPERS[wrap](log)).checkpoints == complete
    for size in rng.sample(range(2000, len(log)), 15):
        truncated = parse_single_run(log[:size]).checkpoints
        assert truncated == complete[: len(truncated)]


def test_run_without_zone_uses_nearest_zone_in_file():
    def build_log_for_date(day, text=""):
        return build_legacy_log(text).replace("2019/05/06", day).replace("2019-05-06", day.replace("/", "-"))

    winter, summer = (
        build_log_for_date("2019/01/10", PLUGIN_LINE.replace("+0200", "+0100")),
        build_log_for_date("2019/07/10", PLUGIN_LINE),
    )
    log = (
        build_log_for_date("2019/01/09")
        + winter
        + build_log_for_date("2019/01/11")
        + build_log_for_date("2019/07/09")
        + summer
        + build_log_for_date("2019/07/11")
    )
    runs = parse_runs(log, timezone=ZoneInfo("America/New_York"))
    assert [(run.started_at.day, run.started_at.hour) for run in runs] == [
        *((9, 9), (10, 9), (11, 9)),
        *((9, 8), (10, 8), (11, 8)),
    ]
    assert {run.clock for run in runs} == {"logged"}
