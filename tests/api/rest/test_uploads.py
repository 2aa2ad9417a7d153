import gzip
import lzma

import httpx
import pytest

from rungraph_schema.parse_output import encode_observation
from tests.support.builders import HISTORY_LOGS, make_failure, make_run
from tests.support.processes import run_rungraph, run_server

LIMITS = {
    "RUNGRAPH_MAX_UPLOAD_BYTES": "3000000",
    "RUNGRAPH_MAX_BODY_BYTES": "500000",
    "RUNGRAPH_MAX_RESULT_VALUES": "2000",
}


@pytest.fixture(scope="module")
def store(empty_store):
    return empty_store()


@pytest.fixture(scope="module")
def http(store):
    with run_server(store, **LIMITS) as url, httpx.Client(base_url=url, timeout=120) as client:
        yield client


def test_log_gives_the_same_run_in_every_encoding(http, store):
    assert run_rungraph("ingest", "--store", store, "--stack", "eks", HISTORY_LOGS[1]).returncode == 0
    (run,) = http.get("/v1/runs?stacks=eks").json()["nodes"]
    log_bytes = lzma.decompress(HISTORY_LOGS[1].read_bytes())
    for body in (log_bytes, gzip.compress(log_bytes), iter([log_bytes[:100], log_bytes[100:]])):
        assert http.post("/v1/logs?stack=eks", content=body).json()["runs"] == [
            {"id": run["id"], "stack": "eks", "verdict": "known"}
        ]
    assert (
        run_rungraph(
            "ingest", "--server", http.base_url, "--stack", "eks", "--label", "a=b", HISTORY_LOGS[1]
        ).returncode
        == 0
    )
    assert http.get("/v1/runs?labels=a=b").json()["totalCount"] == 1


def test_parsed_runs_are_redacted_again(http):
    run = make_run(
        1,
        "r.a",
        arguments=["-var", "password=hunter2hunter2"],
        failures=[make_failure("r.a", "at https://me:s3cr3tpw@db/")],
    )
    http.post("/v1/runs?stack=leaky", content=encode_observation(run)).raise_for_status()
    (stored,) = http.get(f"/v1/failures?run={run.id}").json()["nodes"]
    assert stored["message"].startswith("at https://")
    assert "s3cr3tpw" not in stored["message"]


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("/v1/runs?stack=bad", encode_observation(make_run(2)) + b'\n{"id": "hunter2"}', "INVALID_INPUT"),
        ("/v1/runs?stack=bad", b"", "INVALID_INPUT"),
        ("/v1/runs", encode_observation(make_run(2)), "INVALID_INPUT"),
        ("/v1/runs?stack=bad&labels=hunter2", encode_observation(make_run(2)), "INVALID_INPUT"),
        ("/v1/runs?stack=bad&labels=a=b&labels=a=hunter2", encode_observation(make_run(2)), "INVALID_INPUT"),
        ("/v1/logs?stack=bad", b"hunter2\n", "NOT_A_LOG"),
        ("/v1/logs?stack=bad", HISTORY_LOGS[3].read_bytes()[:-500], "UNREADABLE_LOG"),
        ("/v1/logs?stack=bad&timezone=../../etc", b"", "INVALID_INPUT"),
        ("/v1/logs?stack=bad", gzip.compress((b"x" * 99 + b"\n") * 1_000_000), "LIMIT_EXCEEDED"),
        ("/v1/logs?stack=bad", b"\n" * 3_000_001, "LIMIT_EXCEEDED"),
        ("/v1/logs?stack=bad", [b"text\n" * 10_000] * 61, "LIMIT_EXCEEDED"),
        ("/v1/runs?stack=bad", [b" " * 10_000] * 51, "LIMIT_EXCEEDED"),
        ("/v1/impact", [b" " * 10_000] * 51, "LIMIT_EXCEEDED"),
        ("/graphql", [b" " * 10_000] * 51, "LIMIT_EXCEEDED"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_upload_is_rejected_and_stores_nothing(http, path, body, code):
    response = http.post(path, content=body, headers={"content-type": "application/json"})
    assert (response.json()["code"], "hunter2" in response.text) == (code, False)
    assert http.get("/v1/runs?stacks=bad").json()["code"] == "UNKNOWN_STACK"


@pytest.mark.parametrize(
    ("query", "limit"),
    [
        ("{ runs { nodes {" + " explain { run {" * 6 + " id " + "}}" * 6 + "}}}", "depth limit of 12"),
        ("{" + " ".join(f"a{n}: __typename" for n in range(51)) + "}", "alias limit of 50"),
        (
            "{ ...f0 } fragment f40 on Query { a: __typename }"
            + "".join(f"fragment f{n} on Query {{ ...f{n + 1} ...f{n + 1} }}" for n in range(40)),
            "alias limit of 50",
        ),
        ('{ run(id: "' + "x" * 100_000 + '") { id } }', "100,000 characters"),
        ("{" + " __typename" * 3000 + "}", "2000 tokens"),
        ("{" + "a{" * 600 + "a" + "}" * 601, "nested too deeply"),
        ('{ dependents(address: "r.hub") { nodes { lastSeen { resources { nodes { address } } } } } }', "2,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_query_that_exceeds_a_limit_is_rejected_with_its_name(http, query, limit):
    large_run = make_run(3, " ".join(f"r.n{n}>r.hub" for n in range(100)))
    http.post("/v1/runs?stack=wide", content=encode_observation(large_run)).raise_for_status()
    (error,) = http.post("/graphql", json={"query": query}).json()["errors"]
    assert (error["extensions"]["code"], limit in error["message"]) == ("LIMIT_EXCEEDED", True)
    assert http.get("/readyz").status_code == 200


def test_an_upload_stops_at_its_time_limit(tmp_path):
    with run_server(tmp_path / "archive.db", RUNGRAPH_MAX_UPLOAD_SECONDS="0.001") as url:
        response = httpx.post(f"{url}/v1/logs?stack=slow", content=HISTORY_LOGS[1].read_bytes(), timeout=60)
    assert "time limit of 0.001 s" in response.json()["detail"]
