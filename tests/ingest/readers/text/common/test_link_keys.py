"""Console output shows that a remote state was read, but not which one."""

import json

import pytest

from rungraph_schema.enums import LinkMechanism
from rungraph_schema.observation import ExternalRead
from tests.ingest.readers.text.console.support import build_plan_output
from tests.ingest.readers.text.support import build_modern_log, parse_single_run

NETWORK = "data.terraform_remote_state.network"
NODE_BY_INSTANCE = {
    NETWORK: NETWORK,
    f'module.app["a"].{NETWORK}[0]': f"module.app.{NETWORK}",
    "data.tfe_outputs.network": "data.tfe_outputs.network",
}


def build_json_record(record_type, **fields):
    return json.dumps(
        {"@level": "info", "@message": record_type, "@module": "terraform.ui", "type": record_type, **fields}
    )


def build_unresolved_read(node, line):
    return ExternalRead(via=LinkMechanism.REMOTE_STATE, node=node, keys=[], line=line)


@pytest.mark.parametrize(("instance", "node"), NODE_BY_INSTANCE.items())
@pytest.mark.parametrize("progress", ["Reading...", "Refreshing state...", "Read complete after 0s"])
def test_console_read_gives_one_use_without_keys(instance, node, progress):
    run = parse_single_run(f"{instance}: {progress}\n" * 2 + build_plan_output("a.b"))
    assert run.uses == [build_unresolved_read(node, line=1)]


@pytest.mark.parametrize(("instance", "node"), NODE_BY_INSTANCE.items())
@pytest.mark.parametrize("record_type", ["apply_start", "refresh_start"])
def test_json_stream_read_gives_use_without_keys(instance, node, record_type):
    read = build_json_record(record_type, hook={"resource": {"addr": instance}, "action": "read"})
    summary = build_json_record("change_summary", changes={"operation": "plan"})
    assert parse_single_run(f"{read}\n{summary}\n").uses == [build_unresolved_read(node, line=1)]


@pytest.mark.parametrize("line", ["data.aws_region.current: Reading...", f"{NETWORK}: Destroying..."])
def test_other_progress_gives_no_use(line):
    assert parse_single_run(f"{line}\na.b: Destroying...\n").uses == []


def test_logged_run_without_backend_messages_uses_console_read():
    run = parse_single_run(build_modern_log(f"{NETWORK}: Reading..."))
    assert run.uses == [build_unresolved_read(NETWORK, line=3)]


@pytest.mark.parametrize("names_data_source", [True, False])
def test_logged_read_with_key_is_not_duplicated_as_unresolved(names_data_source):
    lines = [f"{NETWORK}: Reading...", "[DEBUG] Initializing remote state backend: remote"]
    if names_data_source:
        lines.append(f"[TRACE] readDataSource: {NETWORK} configuration is complete, so reading from provider")
    lines.append("[TRACE] cloud: looking up workspace for acme/network")
    [use] = parse_single_run(build_modern_log("\n".join(lines))).uses
    assert (use.hint, use.node) == ("cloud://acme/network", NETWORK if names_data_source else None)
