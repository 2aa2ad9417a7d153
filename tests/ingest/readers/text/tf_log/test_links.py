"""The keys that a log provides and uses. The S3 and HTTP logs were recorded against a local mock server."""

import json
import os
import shutil
import subprocess

import pytest

from rungraph_schema.keys import KeyKind, hash_key
from tests.ingest.readers.text.support import (
    WRAPPERS,
    build_modern_log,
    parse_recorded_run,
    parse_runs,
    parse_single_run,
    read_recorded_log,
)

TERRAFORM = shutil.which("terraform") or shutil.which("tofu")
RELEASES = ["tf0.11.14", "tf0.12.31", "tf0.13.7", "tf1.5.7", "tf1.15.5", "tofu1.11.5"]
NETWORK = "s3://bkt/env:/green/net/my state.tfstate"


def get_provided_keys(run):
    return {provided.key for provided in run.provides}


def hash_location(text):
    return hash_key(KeyKind.LOCATION, text)


@pytest.mark.parametrize("release", RELEASES)
def test_s3_producer_and_consumer_share_key(release):
    producer, consumer = (
        parse_recorded_run(f"links/{release}-s3-producer"),
        parse_recorded_run(f"links/{release}-s3-consumer"),
    )
    assert get_provided_keys(producer) == {hash_location(NETWORK), producer.lineage}
    assert (producer.workspace, producer.uses) == ("green", [])
    assert producer.serial == (1 if release in ("tf0.12.31", "tf0.13.7") else 2)
    assert hash_location("s3://bkt/app.tfstate") in get_provided_keys(consumer)
    assert [(use.via, use.keys, use.hint) for use in consumer.uses] == [
        ("remote-state", [hash_location(NETWORK)], NETWORK)
    ]


@pytest.mark.parametrize("wrapper", ["crlf", "azure", "docker-json"])
@pytest.mark.parametrize("release", ["tf1.5.7", "tofu1.11.5"])
def test_wrapped_logs_give_same_keys(release, wrapper):
    name = f"links/{release}-s3-consumer"
    wrapped, plain = parse_single_run(WRAPPERS[wrapper](read_recorded_log(name))), parse_recorded_run(name)
    assert (wrapped.provides, wrapped.uses, wrapped.serial) == (plain.provides, plain.uses, plain.serial)


@pytest.mark.parametrize("release", ["tf1.5.7", "tf1.15.5", "tofu1.11.5"])
def test_truncated_line_gives_no_key(release):
    log, complete = (
        read_recorded_log(f"links/{release}-s3-consumer"),
        parse_recorded_run(f"links/{release}-s3-consumer"),
    )
    for word in (b"app.tf", b"/green/n"):
        run = parse_single_run(log[: log.index(word) + len(word)])
        assert get_provided_keys(run) <= get_provided_keys(complete)
        assert run.uses == []


@pytest.mark.parametrize("release", ["tf0.12.31", "tf1.15.5"])
def test_http_backend_password_is_dropped(release):
    producer, consumer = (
        parse_recorded_run(f"links/{release}-http-producer"),
        parse_recorded_run(f"links/{release}-http-consumer"),
    )
    [use] = consumer.uses
    assert (use.hint, set(use.keys)) == ("http://127.0.0.1:9000/st/net", get_provided_keys(producer))
    assert use.keys == [hash_location(use.hint)]
    assert "hunter2x" not in consumer.model_dump_json()


def build_s3_dump(target, host):
    return f"[DEBUG] [aws-sdk-go] DEBUG: Request s3/GetObject Details:\nGET {target} HTTP/1.1\nHost: {host}"


def build_azure_dump(name):
    return f"[DEBUG] Azure Backend Request:\nGET /states/{name}?sig=secret HTTP/1.1\nHost: acct.blob.core.windows.net"


def build_azure_requests(name):
    return f"""[DEBUG] GET https://sign-in.example/token
        [DEBUG] GET https://acct.blob.core.windows.net/states?comp=list&restype=container
        [DEBUG] GET https://acct.blob.core.windows.net/states/{name}?sig=secret"""


@pytest.mark.parametrize(
    ("build_request", "expected"),
    [
        (lambda name: build_s3_dump(f"/{name}", "my.bucket.s3.eu-west-1.amazonaws.com"), "s3://my.bucket/{}"),
        (lambda name: build_s3_dump(f"/my.bucket/{name}", "s3.eu-west-1.amazonaws.com"), "s3://my.bucket/{}"),
        (
            lambda name: build_s3_dump("/?prefix=e", "b.store.test") + "\n" + build_s3_dump(f"/{name}", "b.store.test"),
            "s3://b/{}",
        ),
        (build_azure_dump, "azurerm://acct/states/{}"),
        (build_azure_requests, "azurerm://acct/states/{}"),
        (lambda name: f"[TRACE] cloud: looking up workspace for acme/{name}", "cloud://acme/{}"),
        (lambda name: f"[TRACE] backend/remote: looking up workspace for acme/{name}", "cloud://acme/{}"),
    ],
)
def test_other_backends_give_location_keys(build_request, expected):
    log = "\n".join(
        [
            build_request("own"),
            "[DEBUG] Initializing remote state backend: x",
            build_request("other"),
            build_request("own"),
        ]
    )
    run = parse_single_run(build_modern_log(log, arguments='"plan"'))
    assert get_provided_keys(run) == {hash_location(expected.format("own"))}
    assert [(use.hint, use.node) for use in run.uses] == [(expected.format("other"), None)]


def test_s3_location_in_json_log():
    record = {
        "@level": "info",
        "@message": "Downloading remote state",
        "@module": "backend-s3",
        "@timestamp": "2026-01-05T10:00:01.000000Z",
        "tf_backend.s3.bucket": "bkt",
        "tf_backend.s3.path": "a b.tfstate",
    }
    assert get_provided_keys(parse_single_run(build_modern_log(json.dumps(record)))) == {
        hash_location("s3://bkt/a b.tfstate")
    }


@pytest.mark.parametrize(
    ("events", "nodes"),
    [("a 1 b 2", ["a", "b"]), ("a b 1 2", [None, None]), ("a 1 b 1 c 2", [None, None]), ("a 1 b 2 c 1", [None, None])],
)
def test_read_is_attributed_only_to_unambiguous_data_source(events, nodes):
    lines = [
        f"[TRACE] cloud: looking up workspace for acme/w{event}"
        if event.isdigit()
        else f"[TRACE] readDataSource: data.terraform_remote_state.{event} configuration is complete, so reading from x"
        for event in events.split()
    ]
    run = parse_single_run(build_modern_log("\n".join(["[DEBUG] Initializing remote state backend: remote", *lines])))
    assert [use.node and use.node.rpartition(".")[2] for use in run.uses] == nodes


def test_first_apply_distinguishes_own_state_from_remote_states():
    run = parse_recorded_run("links/tf1.15.5-local-consumer")
    assert {use.hint for use in run.uses} == {"../n/terraform.tfstate", "../n/inner/terraform.tfstate"}
    assert get_provided_keys(run) == {run.lineage}
    assert run.lineage not in {use.keys[0] for use in run.uses}


@pytest.mark.skipif(not TERRAFORM, reason="needs terraform 1.4 or later, or tofu, on PATH")
def test_local_states_agree_with_real_terraform(tmp_path):
    def run_apply(name, source):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        (directory / "main.tf").write_text(source)
        log = directory / "run.log"
        settings = {"TF_LOG": "TRACE", "TF_LOG_PATH": str(log), "CHECKPOINT_DISABLE": "1"}
        command = [TERRAFORM, "apply", "-auto-approve"]
        subprocess.run(command, cwd=directory, env=os.environ | settings, check=True, capture_output=True)
        return parse_runs(log.read_bytes())[-1], json.loads((directory / "terraform.tfstate").read_text())

    run_apply("network", 'resource "terraform_data" "vpc" { count = 1 }')
    producer, state = run_apply("network", 'resource "terraform_data" "vpc" { count = 3 }')
    assert (producer.lineage, producer.serial) == (hash_key(KeyKind.LINEAGE, state["lineage"]), state["serial"])
    assert producer.instances == {"terraform_data.vpc": 3}
    consumer, _ = run_apply(
        "app",
        'data "terraform_remote_state" "n" {\nbackend = "local"\nconfig = { path = "../network/terraform.tfstate" }\n}',
    )
    assert [(use.node, use.keys[0]) for use in consumer.uses] == [("data.terraform_remote_state.n", producer.lineage)]


def test_terragrunt_units_link_whether_run_together_or_alone():
    def parse_stateful_runs(name):
        return [run for run in parse_runs(read_recorded_log(f"links/terragrunt1.0.6-{name}")) if run.provides]

    producers = {run.unit: run for run in parse_stateful_runs("all")}
    [app], [vpc] = parse_stateful_runs("app"), parse_stateful_runs("vpc")

    def find_producer_units(consumer):
        return [
            [unit for unit, run in producers.items() if use.keys[0] in get_provided_keys(run)] for use in consumer.uses
        ]

    assert {unit: find_producer_units(run) for unit, run in producers.items()} == {
        "net/vpc": [],
        "db": [["net/vpc"]],
        "app": [["db"], ["net/vpc"]],
    }
    assert find_producer_units(app) == [["db"]]
    assert producers["db"].uses[0].keys[0] in get_provided_keys(vpc)


def test_unit_does_not_provide_state_of_its_dependencies():
    runs = parse_runs(read_recorded_log("links/terragrunt1.0.6-logpath"))
    assert len(runs) == 7
    assert [(run.command, len(run.provides)) for run in runs if run.provides or run.lineage] == [("plan", 1)]
