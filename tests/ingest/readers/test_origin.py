"""What is derived from a file's path: its directory hash, a state's location, and its stack."""

import gzip
import io
import json

import pytest

from rungraph_ingest.api import InputLimits, read_path, scan_paths
from rungraph_ingest.pipeline.stack_names import StackNameResolver
from rungraph_ingest.readers.dispatch import ParsedObservation, scan_stream
from rungraph_ingest.sources.problems import FileProblem
from rungraph_schema.errors import InvalidInput
from rungraph_schema.keys import KeyKind, hash_key, hash_path_suffixes
from rungraph_schema.parse_output import encode_observation
from tests.ingest.readers.documents.support import load_recording
from tests.ingest.samples import PARSE_OPTIONS, load_example_log, make_tar, make_zip, parse_bytes, write_file

STATE = load_recording("network/state")


def parse_at_path(path, content=STATE):
    (result,) = scan_stream(io.BytesIO(content), path, PARSE_OPTIONS, InputLimits(), path=path)
    return result.run


def get_location_keys(run):
    return {provided_key.key for provided_key in run.provides if not provided_key.node} - {run.lineage}


def test_files_of_one_directory_share_its_hash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [
        write_file(tmp_path / "job/a.log", load_example_log(2)),
        "job/../job/state.json",
        write_file(tmp_path / "b/s.json", STATE),
    ]
    write_file(tmp_path / "job/state.json", STATE)
    log, sibling, unrelated = (next(read_path(str(path), PARSE_OPTIONS)) for path in paths)
    assert len(log.directory_hashes) == 1
    assert log.directory_hashes == sibling.directory_hashes != unrelated.directory_hashes
    assert parse_at_path("/elsewhere/runs.jsonl", encode_observation(log)).directory_hashes == log.directory_hashes


def test_upload_has_directories_only_within_an_archive():
    assert (parse_bytes(STATE)[0].directory_hashes, get_location_keys(parse_bytes(STATE)[0])) == ([], set())
    one, two, three = parse_bytes(make_tar({"a/1": STATE, "a/2": load_example_log(2), "b/3": STATE}), "upload")
    (other,) = parse_bytes(make_tar({"a/1": load_recording("green/state")}), "upload")
    assert one.directory_hashes == two.directory_hashes
    assert len({one.directory_hashes[0], three.directory_hashes[0], other.directory_hashes[0]}) == 3


def test_state_path_is_its_location():
    assert get_location_keys(parse_at_path("/srv/net/terraform.tfstate.gz", gzip.compress(STATE))) == set(
        hash_path_suffixes("srv/net/terraform.tfstate")
    )
    assert get_location_keys(parse_at_path("s3://b/net.tfstate")) >= {
        hash_key(KeyKind.LOCATION, "s3://b/net.tfstate"),
        hash_path_suffixes("net.tfstate")[0],
    }


@pytest.mark.parametrize(
    ("path", "own_suffix", "default_suffix"),
    [
        ("s3://b/env:/green/prod/net.tfstate", "env:/green/prod/net.tfstate", "prod/net.tfstate"),
        ("/a/terraform.tfstate.d/green/t.tfstate", "terraform.tfstate.d/green/t.tfstate", "t.tfstate"),
        ("/blobs/net.tfstateenv:green", "net.tfstateenv:green", "net.tfstate"),
    ],
)
def test_workspace_state_lacks_the_keys_of_the_default_workspace(path, own_suffix, default_suffix):
    run = parse_at_path(path)
    assert run.workspace == "green"
    assert hash_path_suffixes(own_suffix)[0] in get_location_keys(run)
    assert hash_path_suffixes(default_suffix)[0] not in get_location_keys(run)


def test_directory_scan_skips_internal_states_and_reports_unreadable_ones(tmp_path):
    files = {
        "net/terraform.tfstate": STATE,
        "net/terraform.tfstate.backup": STATE,
        "net/terraform.tfstate.1767225600.backup": STATE,
        "net/.terraform/modules/vpc/test/terraform.tfstate": STATE,
        "net/.terraform.tfstate.lock.info": b'{"ID": "1", "Operation": "OperationTypeApply"}',
        "net/saved": make_zip({"tfplan": b"", "tfstate": STATE}),
        "old/terraform.tfstate": json.dumps({"version": 3, "serial": 1, "modules": []}).encode(),
    }
    for name, content in files.items():
        write_file(tmp_path / "states" / name, content)
    for path in (tmp_path / "states", write_file(tmp_path / "states.tar", make_tar(files))):
        results = list(scan_paths([str(path)], PARSE_OPTIONS))
        assert [result.member for result in results if isinstance(result, ParsedObservation)] == [
            f"{path}/net/terraform.tfstate"
        ]
        assert [result.name for result in results if isinstance(result, FileProblem)] == [
            f"{path}/old/terraform.tfstate"
        ]
    assert next(read_path(str(tmp_path / "states/net/terraform.tfstate.backup"), PARSE_OPTIONS)).kind == "state"


@pytest.mark.parametrize(
    ("pattern", "path", "stack"),
    [
        ("states/{stack}/{stack}.tfstate", "/srv/states/prod/network.tfstate", "prod/network"),
        ("states/{stack**}.tfstate", "/srv/states/prod/eu/network.tfstate.gz", "prod/eu/network"),
        ("{stack}/terraform.tfstate", "s3://b/app/terraform.tfstate", "app"),
        ("{stack}/terraform.tfstate", "s3://b/env:/green/app/terraform.tfstate", "app@green"),
        ("b/{stack**}/terraform.tfstate", "s3://b/env:/green/eu/app/terraform.tfstate", "eu/app@green"),
        ("{stack}/terraform.tfstate", r"C:\app\terraform.tfstate.d\green\terraform.tfstate", "app@green"),
        ("{stack}.tfstate", "/blobs/app.tfstateenv:green", "app@green"),
        ("env:/{stack}/{stack}/*", "s3://b/env:/green/app/terraform.tfstate", "green/app"),
        ("{stack}/{workspace}.tfstate", "/gcs/app/green.tfstate", "app@green"),
        ("{stack}/{workspace}.tfstate", "/gcs/app/default.tfstate", "app"),
        ("ws/{workspace}/{stack}/*", "s3://b/ws/green/app/t.tfstate", "app@green"),
    ],
)
def test_pattern_resolves_the_stack_of_a_state(pattern, path, stack):
    assert StackNameResolver(pattern=pattern).resolve_name(path) == stack


@pytest.mark.parametrize("pattern", ["", "{workspace}/*", "{stack}/{workspace}/{workspace}"])
def test_pattern_requires_a_stack_and_at_most_one_workspace(pattern):
    with pytest.raises(InvalidInput, match="needs"):
        StackNameResolver(pattern=pattern)
