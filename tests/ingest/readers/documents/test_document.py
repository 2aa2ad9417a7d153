"""Encodings and layouts of a plan or state, unreadable files, and secrets."""

import gzip
import json
import re

import pytest

from rungraph_ingest.api import InputLimits
from rungraph_ingest.readers.documents.common import fingerprint
from rungraph_schema.errors import LimitExceeded, NotALog, UnreadableLog
from rungraph_schema.parse_output import encode_observation
from tests.ingest.readers.documents.support import (
    REMOTE_STATE,
    S3,
    load_recording,
    make_change,
    make_plan,
    make_remote_state,
    make_state,
    parse_document,
)
from tests.ingest.samples import load_example_log, make_zip, parse_bytes

FILES = ["platform/second-plan", "platform/state", "platform/shown"]


def load_with_reversed_keys(text):
    return json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs)))


CONVERTERS = {
    "sorted": lambda text: json.dumps(json.loads(text), sort_keys=True, indent=8).encode(),
    "reversed": lambda text: json.dumps(load_with_reversed_keys(text), indent="\t").replace("\n", "\r\n").encode(),
    "escaped": lambda text: text.replace(b"/", b"\\/"),
    "bom": lambda text: b"\xef\xbb\xbf\n" + text,
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "gzip": gzip.compress,
    "wrapper": lambda text: b"[command]/bin/terraform-bin show -json plan\n" + text + b"\n::debug::stdout: {}\n",
}


@pytest.mark.parametrize("form", CONVERTERS)
@pytest.mark.parametrize("file", FILES)
def test_every_format_yields_the_same_observation(file, form):
    assert (
        parse_document(CONVERTERS[form](load_recording(file))).model_dump()
        == parse_document(load_recording(file)).model_dump()
    )


@pytest.mark.parametrize("file", FILES)
def test_any_key_can_come_first_with_a_long_value(file):
    expected, parts = parse_document(load_recording(file)), json.loads(load_recording(file))
    for key, value in parts.items():
        text = json.dumps({key: value} | parts)
        assert parse_document(text.replace(": {", ": {" + " " * 9000, 1).encode()).id == expected.id


def test_chunked_and_single_pass_fingerprints_are_equal(monkeypatch):
    expected = parse_document(load_recording(FILES[0])).id
    monkeypatch.setattr(fingerprint, "MAX_DECODED_BYTES", 10)
    assert parse_document(CONVERTERS["reversed"](load_recording(FILES[0]))).id == expected


def test_files_that_differ_only_in_a_value_are_different_runs():
    plans = [
        make_plan({"aws_x.a": {}}, [make_change("aws_x.a", "create", after={"name": name})]) for name in ("a", "b")
    ]
    states = [make_state({}, lineage=f"{digit}c1f3a52-7d0e-4b9a-a6c4-2e5f90d1b7e3") for digit in "12"]
    assert len({parse_document(item).id for item in plans + states}) == 4


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("order", [lambda text: dict(sorted(json.loads(text).items())), load_with_reversed_keys])
def test_parse_output_is_read_in_any_key_order(order, indent):
    runs = [*parse_bytes(load_example_log(2)), *map(parse_document, map(load_recording, FILES))]
    for first in range(len(runs)):
        text = "".join(json.dumps(order(encode_observation(run)), indent=indent) + "\n" for run in runs[first:])
        assert [run.model_dump() for run in parse_bytes(text.encode())] == [run.model_dump() for run in runs[first:]]


ENCRYPTED = {"meta": {"key_provider.pbkdf2.a": "e30="}, "encrypted_data": "x" * 9000, "encryption_version": "v0"}
STATE = json.dumps(make_state({})).encode()


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        ({"serial": 1, "lineage": "a"} | ENCRYPTED, UnreadableLog, "encrypted state.*tofu state pull"),
        (ENCRYPTED, NotALog, "encrypted saved plan"),
        (make_state({}) | {"version": "ENC[AES256_GCM]", "sops": {}}, UnreadableLog, "SOPS"),
        ({"version": 3, "serial": 1, "lineage": "a", "modules": []}, UnreadableLog, "version 3.*0.12 or later"),
        (make_state({}) | {"version": 5}, UnreadableLog, "version 5.*upgrade rungraph"),
        (make_plan({}) | {"format_version": "2.0"}, UnreadableLog, "upgrade rungraph"),
        ({"version": 3, "terraform_version": "1.15.5", "backend": {"type": "s3"}}, NotALog, "backend's settings"),
        ({"version": 3, "serial": 1, "lineage": "a", "backend": {}, "modules": []}, NotALog, "backend's settings"),
        (make_zip({"tfplan": b"\x08\x03", "tfstate": STATE}), NotALog, "saved plan in binary form.*show -json"),
        ({"format_version": "1.0"}, NotALog, "finds no state"),
        ({"format_version": "1.0", "provider_schemas": {}}, NotALog, "JSON of another kind"),
        (b"Acquiring state lock\n" + STATE, NotALog, "other text before it"),
        (STATE.replace(b"[]", b'[], "note": "hunter2\xe9"'), UnreadableLog, "not valid UTF-8"),
        (STATE.replace(b"[]", b'[], "hunter2\xe9": 1'), UnreadableLog, "not valid UTF-8"),
        (STATE.replace(b"[]", rb'[], "note": "hunter2\udc00"'), UnreadableLog, "surrogate"),
        (STATE[:-9], UnreadableLog, "truncated"),
        (STATE + b"\n" + STATE, UnreadableLog, "trailing text"),
        (STATE.replace(b"[]", b"[hunter2]"), UnreadableLog, "invalid JSON"),
        (make_state({}) | {"resources": [{"type": "a", "name": ["hunter2"]}]}, UnreadableLog, "plan or state schema"),
        (make_state({"aws_x." + "a" * 3000: [{}]}), UnreadableLog, "cannot be stored"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_error_names_the_cause(content, error, message):
    with pytest.raises(UnreadableLog, match=message) as caught:
        parse_document(content)
    assert type(caught.value) is error
    assert "hunter2" not in str(caught.value)


def test_oversized_document_is_rejected():
    with pytest.raises(LimitExceeded, match="exceeds the limit of 100 bytes"):
        parse_bytes(load_recording(FILES[0]), limits=InputLimits(document_bytes=100))


def make_secret(field):
    return f"Zq7-{field}-4f9c2ab1e"


def test_no_value_and_no_map_key_is_stored():
    def make_values(field):
        return {"id": make_secret(field), "tags": {make_secret(f"{field}-key"): make_secret(field)}}

    settings = S3 | {
        "secret_key": make_secret("backend"),
        "endpoints": {"s3": f"https://a:{make_secret('endpoint')}@s3"},
    }
    http = {
        "address": f"https://bob:{make_secret('url')}@host/state?key={make_secret('query')}",
        "password": make_secret("http"),
    }
    prior = {
        REMOTE_STATE: [
            make_remote_state({"unused": make_secret("remote"), "db_password": make_secret("password")}, settings)
        ],
        "data.terraform_remote_state.web": [
            make_remote_state({}, http, backend="http", defaults={"a": make_secret("defaults")})
        ],
        "data.terraform_remote_state.db": [
            make_remote_state({}, {"conn_str": f"postgres://u:{make_secret('pg')}@h/d"}, backend="pg")
        ],
        "aws_x.a": [make_values("prior") | {"copy": make_secret("remote")}, REMOTE_STATE],
    }
    replaced = make_change("aws_x.a", "delete", "create", before=make_values("before"), after=make_values("after"))
    replaced["change"] |= {"replace_paths": [["tags", make_secret("path")]], "importing": {"id": make_secret("import")}}
    keyed_changes = [
        make_change("aws_x.a", "create") | {"address": f'aws_x.a["{make_secret(field)}"]'}
        for field in ("variable", "password")
    ]
    plan = make_plan(
        {node: {"password": {"constant_value": make_secret("constant")}} for node in prior},
        [replaced, *keyed_changes],
        prior,
        {"o": {"constant_value": make_secret("output-constant")}},
        variables={"pin": {"value": make_secret("variable")}},
        planned_values={"outputs": {"o": {"value": make_secret("planned")}}},
        resource_drift=[make_change("aws_x.a", "update", before=make_values("drift"), after=make_values("drifted"))],
        output_changes={"o": {"actions": ["update"], "before": make_secret("was"), "after": make_secret("is")}},
        checks=[{"instances": [{"problems": [{"message": make_secret("check")}]}]}],
    )
    plan["configuration"]["root_module"]["variables"] = {"pin": {"default": make_secret("default"), "sensitive": True}}
    plan["configuration"]["provider_config"] = {
        "aws": {"name": "aws", "expressions": {"token": {"constant_value": make_secret("provider")}}}
    }
    state_file = make_state(prior, {"o": make_secret("output")})
    state_file["resources"][-1]["instances"][0]["private"] = make_secret("private")
    state_json = plan["prior_state"] | {"format_version": "1.0"}

    run = parse_document(plan)
    assert [(change.action, change.attributes, change.forced_by) for change in run.changes[:2]] == [
        ("import", [], []),
        ("replace", ["id", "tags"], ["tags"]),
    ]
    assert [use.hint for use in run.uses] == [
        "pg://d/terraform_remote_state/default",
        "s3://states/prod/net.tfstate",
        "https://host/state",
    ]
    for item in (run, parse_document(state_file), parse_document(state_json)):
        assert re.findall(r"Zq7[\w-]*", encode_observation(item).decode()) == []
