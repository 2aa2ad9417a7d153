"""Resource identity across `moved` blocks and `state mv`, in logs from real Terraform."""

import pytest

from tests.support.commands import ingest_paths, invoke_cli, query_rows
from tests.support.terraform import RootModule

MAIN_TEMPLATE = """
variable "rev" { default = "0" }
resource "terraform_data" "VPC" { triggers_replace = var.rev }
resource "terraform_data" "SUBNET" {
  count = 2
  input = terraform_data.VPC.id
}
module "MODULE" {
  source = "./m"
  id     = terraform_data.SUBNET[0].id
}
"""
REUSED_ADDRESS_RESOURCES = (
    'resource "terraform_data" "net" {}\nresource "terraform_data" "guest" { input = terraform_data.net.id }\n'
)


def format_configuration(vpc, subnet, module, *moves):
    text = MAIN_TEMPLATE.replace("VPC", vpc).replace("SUBNET", subnet).replace("MODULE", module)
    return text + "".join(f"moved {{\n from = {old}\n to = {new}\n}}\n" for old, new in moves)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Run jobs that rename net to vpc to core, sub to subnet and module.a to module.b, then reuse net."""
    root = RootModule(tmp_path_factory.mktemp("renames"))
    root.write_file('variable "id" {}\nresource "terraform_data" "app" { input = var.id }', "m/main.tf")
    root.write_file(format_configuration("net", "sub", "a"))
    root.run_command("init")
    root.run_job("1")
    root.write_file(
        format_configuration("vpc", "sub", "b", ("terraform_data.net", "terraform_data.vpc"), ("module.a", "module.b"))
    )
    root.run_command("init")
    root.run_job("2")
    for old, new in (("vpc", "core"), ("sub", "subnet")):
        root.run_command("state", "mv", f"terraform_data.{old}", f"terraform_data.{new}", log="3/mv.log")
    root.write_file(format_configuration("core", "subnet", "b"))
    root.run_job("4", "-var=rev=1")
    root.write_file(format_configuration("core", "subnet", "b") + REUSED_ADDRESS_RESOURCES)
    root.run_job("5", "-var=rev=1")
    root.run_plan("gate", "-var=rev=2")
    root.run_command("state", "rm", "terraform_data.guest", "terraform_data.subnet[1]", log="6/rm.log")
    root.run_command("state", "rm", "module.b", log="7/rm.log")
    return root.output_directory


@pytest.fixture(params=["*", "*.log"])
def ingest_through_job(output_directory, location, request):
    def ingest_jobs(last):
        ingest_paths(
            location, *(path for job in range(1, last + 1) for path in output_directory.glob(f"{job}/{request.param}"))
        )
        return location

    return ingest_jobs


def shorten_address(address):
    return address.replace("terraform_data.", "")


def query_fields(store, *arguments, field_names=("current", "formerAddresses")):
    def shorten_value(field_value):
        return list(map(shorten_address, field_value)) if isinstance(field_value, list) else field_value

    return {
        shorten_address(row["address"]): tuple(shorten_value(row[name]) for name in field_names)
        for row in query_rows(store, *arguments)
    }


def test_planned_move_does_not_rename(output_directory, location):
    ingest_paths(location, output_directory / "1", output_directory / "2/plan.log", output_directory / "2/plan.json")
    assert query_fields(location, "dependents", "terraform_data.net") == {"sub": (True, []), "module.a.app": (True, [])}
    assert query_fields(location, "dependents", "terraform_data.vpc") == {
        "sub": (False, []),
        "module.b.app": (False, []),
    }


@pytest.mark.parametrize("last", [3, 4])
def test_previous_addresses_resolve_to_one_row_with_latest_address(ingest_through_job, last):
    store = ingest_through_job(last)
    expected = {"subnet": (True, ["sub"]), "module.b.app": (True, ["module.a.app"])}
    for name in ("net", "vpc", "core"):
        address = f"terraform_data.{name}"
        assert query_fields(store, "dependents", address) == query_fields(store, "impact", address) == expected
        assert query_fields(store, "search", address) == {"core": (True, ["vpc", "net"])}
    for address in ("module.a.terraform_data.app", "module.a", "module.b"):
        assert query_fields(store, "dependencies", address) == {
            "subnet": (True, ["sub"]),
            "core": (True, ["vpc", "net"]),
        }
    counts = query_fields(store, "dependents", "terraform_data.net", field_names=["runCount", "instances"])
    assert counts["subnet"] == (2 * last - 2, 2)


def test_history_and_durations_include_previous_addresses(ingest_through_job):
    store = ingest_through_job(4)
    for name in ("net", "vpc", "core"):
        history = query_rows(store, "history", f"terraform_data.{name}")
        assert [(row["event"], shorten_address(row["address"]), row["action"]) for row in history] == [
            ("appeared", "core", None),
            ("changed", "net", "create"),
            ("moved-from", "vpc", "move"),
            ("moved-from", "core", "move"),
            ("changed", "core", "replace"),
        ]
        assert query_fields(store, "durations", f"terraform_data.{name}", field_names=["action"]) == {
            "net": ("create",),
            "core": ("replace",),
        }
    events = [row["event"] for row in query_rows(store, "history", "terraform_data.sub")]
    assert (events.count("dependency-gained"), events.count("dependency-lost")) == (1, 0)


def test_diff_reports_moves_only_as_renames(ingest_through_job):
    store = ingest_through_job(4)
    last, *_, first = query_rows(store, "runs", "--command", "apply")
    differences = [
        row for row in query_rows(store, "diff", last["id"], "--base", first["id"]) if "module." not in str(row)
    ]
    assert [(row["change"], shorten_address(row["before"]), shorten_address(row["after"])) for row in differences] == [
        ("renamed", "net", "core"),
        ("renamed", "sub", "subnet"),
    ]


def test_reused_address_is_distinct_resource(ingest_through_job, output_directory):
    store = ingest_through_job(5)
    assert query_fields(store, "dependents", "terraform_data.net") == {"guest": (True, [])}
    assert list(query_fields(store, "dependents", "terraform_data.core")) == ["subnet", "module.b.app"]
    assert [row["event"] for row in query_rows(store, "history", "terraform_data.net")] == ["appeared", "changed"]
    gate_arguments = (
        "impact",
        "--store",
        store,
        "--stack",
        "prod",
        "--log",
        output_directory / "gate/plan.log",
        "--fail-on",
    )
    guards = ["terraform_data.vpc", "terraform_data.sub[1]", "module.a", "terraform_data.guest"]
    assert [invoke_cli(*gate_arguments, guard)[0] for guard in guards] == [3, 3, 3, 0]


def test_state_rm_marks_resource_not_current(ingest_through_job):
    def query_deployed_resources(store):
        return query_fields(store, "search", "--kind", "resource", field_names=["current", "instances"])

    expected = {
        "core": (True, 1),
        "net": (True, 1),
        "subnet": (True, 1),
        "guest": (False, 0),
        "module.b.app": (True, 1),
    }
    assert query_deployed_resources(ingest_through_job(6)) == expected
    assert query_deployed_resources(ingest_through_job(7)) == expected | {"module.b.app": (False, 0)}
