"""Query results predict the cross-stack changes of a replacement applied with real Terraform."""

import json
import os
import subprocess
import sys

import pytest

from rungraph_archive.archive import open_archive
from tests.support.commands import invoke_cli, query_rows
from tests.support.terraform import TERRAFORM, RootModule


def format_remote_state(name):
    return f"""data "terraform_remote_state" "{name}" {{
      backend = "local"
      config  = {{ path = "../../{name}/root/terraform.tfstate" }}
    }}\n"""


def format_resource(name, value):
    return f'resource "terraform_data" "{name}" {{ triggers_replace = {value} }}\n'


def format_output(name, value):
    return f'output "{name}" {{ value = {value} }}\n'


STACKS = {
    "network": format_resource("vpc", '"one"')
    + format_resource("subnet", "terraform_data.vpc.id")
    + format_resource("topic", '"alerts"')
    + "".join(format_output(name, f"terraform_data.{name}.id") for name in ("vpc", "subnet", "topic")),
    "cluster": format_remote_state("network")
    + "locals { network = data.terraform_remote_state.network.outputs }\n"
    + format_resource("nodes", "local.network.subnet")
    + format_resource("alarm", "data.terraform_remote_state.network.outputs.topic")
    + format_output("nodes", "terraform_data.nodes.id")
    + format_output("vpc", "local.network.vpc"),
    "app": format_remote_state("cluster")
    + format_remote_state("network")
    + format_resource("database", "data.terraform_remote_state.cluster.outputs.vpc")
    + format_resource("service", "data.terraform_remote_state.cluster.outputs.nodes")
    + format_resource("dns", "terraform_data.service.id")
    + format_resource("pager", "data.terraform_remote_state.network.outputs.topic"),
}
REPLACE_OPTION = "-replace=terraform_data.vpc"


def record_command(root, stack, store, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    environment |= {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": str(root.directory / "empty.tfrc")}
    program = [sys.executable, "-m", "rungraph_cli", "record", "--stack", stack, "--store", store, "--", TERRAFORM]
    subprocess.run([*program, *arguments], cwd=root.directory, env=environment, check=True, capture_output=True)


def read_resource_ids(roots):
    states = {name: json.loads((root.directory / "terraform.tfstate").read_text()) for name, root in roots.items()}
    return {
        (name, f"{resource['type']}.{resource['name']}"): resource["instances"][0]["attributes"]["id"]
        for name, state in states.items()
        for resource in state["resources"]
        if resource["mode"] == "managed"
    }


@pytest.fixture(scope="module", params=["recorded", "ingested"])
def replacement(request, tmp_path_factory):
    """Return the export before the replacement, the plan directory, the changed resources and `is_recorded`."""
    directory, roots = tmp_path_factory.mktemp("estate"), {}
    store = str(directory / "archive.db")
    for name, text in STACKS.items():
        (directory / name).mkdir()
        root = roots[name] = RootModule(directory / name)
        root.write_file(text)
        if request.param == "recorded":
            record_command(root, name, store, "apply", "-auto-approve")
        else:
            root.run_job("create")
            assert invoke_cli("ingest", "--store", store, "--stack", name, root.output_directory)[0] == 0
    with open_archive(store) as archive:
        export = list(archive.export())
    before = read_resource_ids(roots)
    roots["network"].run_plan("replace", REPLACE_OPTION)
    for name, root in roots.items():
        root.run_command("apply", "saved" if name == "network" else "-auto-approve")
    changed = {
        resource_key for resource_key, value in read_resource_ids(roots).items() if value != before[resource_key]
    }
    changed.remove(("network", "terraform_data.vpc"))
    return export, roots["network"].output_directory / "replace", changed, request.param == "recorded"


def index_managed_resources(rows):
    return {(row["stack"], row["address"]): row for row in rows if row["kind"].lower() == "resource"}


def test_results_predict_every_changed_resource(replacement, archive, location):
    export, plan, changed, is_recorded = replacement
    archive.restore(export)
    assert len(changed) == 5
    # Ingested files cannot pair concurrent reads with their states, and `app` may read both concurrently.
    expected_certain = {resource_key for resource_key in changed if is_recorded or resource_key[0] != "app"}

    def assert_predicted(rows):
        certain = {resource_key for resource_key, row in rows.items() if row["certain"]}
        assert expected_certain <= certain
        assert certain <= changed
        assert changed <= set(rows)

    assert_predicted(
        index_managed_resources(
            query_rows(location, "dependents", "terraform_data.vpc", "--stack", "network", "--current")
        )
    )

    for file in (plan / "plan.log", plan / "plan.json"):
        impact = ["impact", "--log", file, "--stack", "network"]
        assert_predicted(index_managed_resources(query_rows(location, *impact)))
        for stack, address in changed:
            assert invoke_cli(*impact, "--store", location, "--fail-on", f"{stack}:{address}")[0] == 3
