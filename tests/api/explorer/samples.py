"""Sample stacks for the explorer: recorded ones, and synthetic ones with many runs, many nodes or missing data."""

from rungraph_archive.archive import open_archive
from rungraph_schema.changes import ChangeStep, Crash
from rungraph_schema.keys import KeyKind, hash_key
from rungraph_schema.observation import ExternalRead, ProvidedKey
from rungraph_schema.shape import Shape
from tests.support.builders import (
    HISTORY_LOGS,
    MARKUP_LOG,
    REPOSITORY_ROOT,
    add_runs,
    make_change,
    make_failure,
    make_run,
    make_step,
    make_timestamp,
)
from tests.support.processes import run_rungraph

MARKUP_STACK = "../a/\"b\" <i>&'c'#?"
MARKUP_NODE = 't."><img/src=x/onerror=alert(1)>'
REFERENCES_TO_A = [(node, "t.a") for node in (MARKUP_NODE, "t.b", "t.c")]
MODULE_RESOURCES = [f"module.m{module}.t.r{number}" for module in range(10) for number in range(110)]

REMOTE_STATE = "data.terraform_remote_state.up"
FLEET_STACK_COUNT = 60
LONG_HISTORY_RUNS = [make_run(number, "t.b>t.a t.c>t.a" if number < 5 else "t.b>t.a") for number in range(55)]
LARGE_RUN = make_run(
    100,
    " ".join(f"{node}>t.hub" for node in MODULE_RESOURCES),
    changes=[make_change(node, "create", between=(number, number + 5)) for number, node in enumerate(MODULE_RESOURCES)],
)
INCOMPLETE_RUNS = [
    make_run(200, Shape(nodes=[MARKUP_NODE, "t.a", "t.b", "t.c"], references=REFERENCES_TO_A)),
    make_run(201, "t.b>t.a", command="plan", graph="partial", graph_reason="the log was cut off", outcome="unknown"),
    make_run(
        202,
        outcome="crashed",
        graph_reason="the level was INFO",
        started_at=None,
        changes_known=False,
        crash=Crash(plugin="aws", version="5.1.0", message="nil map", function="aws.expand", location="a.go:7"),
        failures=[make_failure(None, "<b>plugin</b> did not respond"), make_failure("t.b", "", collateral=True)],
        changes=[
            make_change(
                "t.a",
                "replace",
                "unknown",
                steps=[make_step("delete", "applied", 0, 90), make_step("create", "unknown", 91)],
            ),
            make_change("t.b", "update", "failed"),
            make_change("t.c", "move", moved_from="t.old"),
        ],
    ),
]
# The second failure has the graph of the first, and both differ from the last good run.
REPEATED_FAILURE_RUNS = [
    make_run(400, "t.b>t.a"),
    *(
        make_run(number, "t.b>t.a t.new>t.a", outcome="failed", failures=[make_failure("t.new")], skips_known=True)
        for number in (401, 402)
    ),
]
FAILED_DESTROY_RUN = make_run(
    500,
    "t.address>t.network",
    command="destroy",
    outcome="failed",
    failures=[make_failure("t.address")],
    changes=[make_change("t.address", "delete", "failed"), make_change("t.network", "delete", "planned")],
    skipped=["t.network"],
    skips_known=True,
)
# t.dropped stays deployed and drops its reference, t.back drops and regains it, and t.next is only planned.
CHANGING_REFERENCE_RUNS = [
    make_run(600, "t.dropped>t.a t.back>t.a t.steady>t.a"),
    make_run(624, "t.dropped>t.a t.back t.steady>t.a", changes_known=False),
    make_run(
        648,
        "t.dropped t.back>t.a t.steady>t.a data.t.d",
        changes=[make_change("t.dropped"), make_change("t.back"), make_change("data.t.d", "read")],
    ),
    make_run(672, "t.dropped t.back>t.a t.steady>t.a t.next>t.a", command="plan"),
]
NESTED_MODULE_RUN = make_run(
    700,
    "module.subnet.t.own>module.subnet~(start) module.net.module.subnet.t.other>module.net.module.subnet~(start)",
)
UNKNOWN_OUTCOME_RUN = make_run(
    800,
    "t.a t.b",
    outcome="unknown",
    changes=[make_change(node, "create", "unknown", between=(0, None)) for node in ("t.a", "t.b")],
)
CONSOLE_RUN = make_run(
    900,
    kind="console",
    started_at=None,
    changes=[
        make_change(node, steps=[ChangeStep(action="update", status="applied", seconds=seconds)])
        for node, seconds in {"t.quick": 0, "t.slow": 3}.items()
    ],
)
QUEUED_CALL_RUN = make_run(
    1000,
    "t.b>t.a",
    started_at=make_timestamp(0),
    ended_at=make_timestamp(50),
    changes=[make_change("t.a", between=(1, 2.5)), make_change("t.b", between=(45, 49))],
)
# t.old becomes t.new, and later another resource takes the first address of t.kept.
RENAME_RUNS = [
    make_run(1100, "t.user>t.old t.reused"),
    make_run(
        1101,
        "t.user>t.new t.kept",
        changes=[
            make_change("t.new", "move", moved_from="t.old"),
            make_change("t.kept", "move", moved_from="t.reused"),
        ],
    ),
    make_run(1102, "t.user>t.new t.kept t.reused", changes=[make_change("t.reused", "create")]),
]
UNGROUPED_RUN = make_run(300, "t.y>t.x", graph="partial", graph_reason="targeted", targeted=True)


def make_fleet_run(number):
    """Return a run that reads the state of stack `number // 2`, by location alone. That of stack 0 is unresolved."""
    own_location = f"s3://fleet/{number}"
    read_location = f"s3://fleet/{number // 2}" if number else "s3://fleet/lost"
    return make_run(
        2000 + number,
        f"output.id>t.part>{REMOTE_STATE}",
        outcome="failed" if number % 20 == 7 else "succeeded",
        provides=[ProvidedKey(key=hash_key(KeyKind.LOCATION, own_location))],
        uses=[
            ExternalRead(
                via="remote-state",
                node=REMOTE_STATE,
                keys=[hash_key(KeyKind.LOCATION, read_location)],
                hint=read_location,
            )
        ],
    )


def populate_store(store):
    estate = run_rungraph(
        "ingest", "--store", store, "--stack-pattern", "examples/estate/{stack}/**", REPOSITORY_ROOT / "examples/estate"
    )
    assert estate.returncode == 0, estate.stderr
    for stack, logs in (("eks-prod", HISTORY_LOGS), (MARKUP_STACK, [MARKUP_LOG])):
        ingested = run_rungraph("ingest", "--store", store, "--stack", stack, *logs)
        assert ingested.returncode == 0, ingested.stderr
    with open_archive(store) as archive:
        runs_by_stack = {
            "long": LONG_HISTORY_RUNS,
            "wide": [LARGE_RUN],
            "broken": INCOMPLETE_RUNS,
            "relapse": REPEATED_FAILURE_RUNS,
            "shifting": CHANGING_REFERENCE_RUNS,
        }
        runs_by_stack |= {
            "renamed": RENAME_RUNS,
            "teardown": [FAILED_DESTROY_RUN],
            "nested": [NESTED_MODULE_RUN],
            "timed": [UNKNOWN_OUTCOME_RUN, CONSOLE_RUN, QUEUED_CALL_RUN],
        }
        for stack, runs in runs_by_stack.items():
            add_runs(archive, *runs, stack=stack)
        for number in range(FLEET_STACK_COUNT):
            add_runs(archive, make_fleet_run(number), stack=f"fleet-{number:02}")
        archive.add(UNGROUPED_RUN, "lone.log", grouped=False)
