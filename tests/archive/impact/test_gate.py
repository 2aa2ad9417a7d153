"""The gate fails closed, on plans that real Terraform makes."""

import json
import random
import shlex

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.impact import ImpactQuery
from rungraph_schema.errors import RungraphError
from tests.ingest.samples import runs_in
from tests.support.commands import ingest_paths, invoke_cli
from tests.support.processes import run_rungraph, run_server
from tests.support.terraform import RootModule

PASSED, ERROR, BLOCKED, UNDECIDED = 0, 1, 3, 4
TOKEN = "ghp_" + "a1B2c3" * 6
CELL_TEMPLATE = """
variable "rev" {}
resource "terraform_data" "%s" {
  count            = 2
  triggers_replace = count.index == 0 ? var.rev : "0"
}
"""
REVISION_VARIABLE = 'variable "rev" {\n type = map(string)\n default = {}\n}\n'
ROOT_CONFIGURATION = (
    REVISION_VARIABLE
    + """
variable "tenant" { default = "acme" }
variable "zones" { default = 3 }
resource "terraform_data" "vpc" { triggers_replace = lookup(var.rev, "vpc", "0") }
resource "terraform_data" "route" { depends_on = [terraform_data.vpc] }
resource "terraform_data" "nat" {
  count = 0
  input = terraform_data.vpc.id
}
resource "terraform_data" "dns" { input = lookup(var.rev, "dns", "0") }
resource "terraform_data" "zone" { count = var.zones }
resource "terraform_data" "db" {
  for_each         = toset([var.tenant, "b, c", "TOKEN"])
  triggers_replace = lookup(var.rev, substr(each.key, 0, 3), "0")
}
module "cell" {
  source   = "./cell"
  for_each = toset(["eu.west", "us"])
  rev      = lookup(var.rev, substr(each.key, 0, 2), "0")
}
output "note" { value = lookup(var.rev, "note", "0") }
output "steady" { value = "0" }
""".replace("TOKEN", TOKEN)
)
RESOURCES_BEFORE_MOVE = """
resource "terraform_data" "cache" { triggers_replace = "0" }
resource "terraform_data" "queue" {
  count            = 2
  triggers_replace = "0"
}
resource "terraform_data" "key" {}
resource "terraform_data" "bucket" { depends_on = [terraform_data.key] }
"""
RESOURCES_AFTER_MOVE = """
resource "terraform_data" "redis" { triggers_replace = lookup(var.rev, "redis", "0") }
resource "terraform_data" "queue" {
  for_each         = toset(["in", "out"])
  triggers_replace = lookup(var.rev, each.key, "0")
}
resource "terraform_data" "key" {}
resource "terraform_data" "bucket" { depends_on = [terraform_data.key] }
"""


def format_moved_blocks(*pairs):
    return "".join(
        f"moved {{\n from = terraform_data.{source}\n to = terraform_data.{target}\n}}\n" for source, target in pairs
    )


def format_revision_option(*names):
    return "-var=rev=" + json.dumps(dict.fromkeys(names, "1"))


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    root = RootModule(tmp_path_factory.mktemp("gate"))
    root.write(ROOT_CONFIGURATION + RESOURCES_BEFORE_MOVE)
    root.write(CELL_TEMPLATE % "disk", "cell/main.tf")
    root.run("init")
    root.job("first")
    for name in ("vpc", "dns", "note", "ghp", "eu"):
        root.plan(name, format_revision_option(name))
    root.plan("tenant", format_revision_option("acm"), "-var", "tenant=acme")
    root.plan("shrink", "-var=zones=2")
    root.plan("nothing")
    root.plan("destroy", "-destroy")
    for name, order in (("two", ["vpc", "nothing"]), ("owt", ["nothing", "vpc"])):
        root.keep(f"{name}/plan.log", b"".join((root.kept / item / "plan.log").read_bytes() for item in order))
    root.write(
        ROOT_CONFIGURATION
        + RESOURCES_AFTER_MOVE
        + format_moved_blocks(("cache", "redis"), ("queue[0]", 'queue["in"]'), ("queue[1]", 'queue["out"]'))
    )
    root.write(CELL_TEMPLATE % "volume" + format_moved_blocks(("disk", "volume")), "cell/main.tf")
    root.plan("moving", format_revision_option("redis", "in", "eu"))
    root.job("second")
    root.write(ROOT_CONFIGURATION + RESOURCES_AFTER_MOVE)
    root.write(CELL_TEMPLATE % "volume", "cell/main.tf")
    root.plan("moved", format_revision_option("redis", "in", "eu"))
    root.write(
        ROOT_CONFIGURATION
        + RESOURCES_AFTER_MOVE.partition('resource "terraform_data" "key"')[0]
        + 'resource "terraform_data" "bucket" {}'
    )
    root.plan("orphan")
    for store, jobs in (("first.db", ["first"]), ("second.db", ["first", "second"])):
        ingest_paths(root.kept / store, *(root.kept / job for job in jobs))
    return root.kept


def run_gate(output_directory, plan, options, file="plan.log"):
    store = output_directory / ("second.db" if plan in ("moved", "orphan") else "first.db")
    arguments = shlex.split(options.replace("T.", "terraform_data."))
    return invoke_cli(
        "impact", "--store", store, "--stack", "prod", "--log", output_directory / plan / file, *arguments
    )


GUARD_CASES = [
    ("vpc", "T.vpc", BLOCKED),
    ("vpc", "T.route", BLOCKED),
    ("vpc", "T.*", BLOCKED),
    ("vpc", "T.dns", PASSED),
    ("vpc", "T.nat", PASSED),
    ("nothing", "*", PASSED),
    ("destroy", "T.dns", BLOCKED),
    ("two", "T.vpc", BLOCKED),
    ("owt", "T.vpc", BLOCKED),
    ("two", "T.dns", PASSED),
    ("orphan", "T.bucket", BLOCKED),
    # Keys
    ("tenant", 'T.db["acme"]', BLOCKED),
    ("tenant", "T.db[acme]", BLOCKED),
    ("tenant", "T.db[*]", BLOCKED),
    ("tenant", 'T.db["ac*"]', BLOCKED),
    ("tenant", 'T.db["b, c"]', PASSED),
    ("tenant", 'T.db["acne"]', ERROR),
    ("ghp", f'T.db["{TOKEN}"]', BLOCKED),
    ("shrink", "T.zone[2]", BLOCKED),
    ("shrink", "T.zone.2", BLOCKED),
    ("shrink", "T.zone[0]", PASSED),
    # Modules
    ("eu", "module.cell", BLOCKED),
    ("eu", "module.cell.*", BLOCKED),
    ("eu", "T.disk", BLOCKED),
    ("eu", "module.cell.T.disk[0]", BLOCKED),
    ("eu", 'module.cell["eu.west"]', BLOCKED),
    ("eu", "module.cell[eu.west]", BLOCKED),
    ("eu", 'module.cell["eu.west"].T.disk', BLOCKED),
    ("eu", 'module.cell["us"]', PASSED),
    ("eu", 'module.cell["eu.west"].T.disk[1]', PASSED),
    ("eu", 'module.cell["eu-west"]', ERROR),
    ("vpc", "module.cell", PASSED),
    # Outputs
    ("note", "output.note", BLOCKED),
    ("note", "output.*", BLOCKED),
    ("note", "output.steady", PASSED),
    # Guards that guard nothing
    ("vpc", "T.vcp", ERROR),
    ("vpc", "T.vpc.id", ERROR),
    ("vpc", "aws_vpc.*", ERROR),
    ("vpc", "terraform_data", ERROR),
    ("vpc", "T.dns,T.vpc", ERROR),
    ("vpc", "T.dns T.vpc", ERROR),
    ("vpc", "", ERROR),
    # Moves that the plan makes, and moves that were made before it
    *(
        (plan, guard, status)
        for plan in ("moving", "moved")
        for guard, status in [
            ("T.cache", BLOCKED),
            ("T.redis", BLOCKED),
            ("T.ca*", BLOCKED),
            ("T.queue[0]", BLOCKED),
            ('T.queue["in"]', BLOCKED),
            ("T.queue[1]", PASSED),
            ("module.cell.T.disk", BLOCKED),
            ('module.cell["eu.west"].T.disk[0]', BLOCKED),
            ('module.cell["us"].T.disk[0]', PASSED),
        ]
    ),
    ("second", "T.cache", PASSED),
]


@pytest.mark.parametrize(("plan", "guard", "status"), GUARD_CASES)
def test_guard_exit_status_for_trace_log(output_directory, plan, guard, status):
    exit_status, output = run_gate(output_directory, plan, f"--fail-on {shlex.quote(guard)}")
    assert exit_status == status, output


@pytest.mark.parametrize("file", ["console.txt", "plan.json"])
@pytest.mark.parametrize(
    ("plan", "guard", "status"), [item for item in GUARD_CASES if item[2] != ERROR and item[0] not in ("two", "owt")]
)
def test_file_with_incomplete_graph_is_blocked_or_undecided(output_directory, plan, guard, status, file):
    exit_status, output = run_gate(output_directory, plan, f"--fail-on {shlex.quote(guard)}", file)
    assert exit_status == (BLOCKED if status == BLOCKED else UNDECIDED), output


@pytest.mark.parametrize(
    ("plan", "options", "status"),
    [
        ("dns", "--fail-on T.dns", BLOCKED),
        ("dns", "--fail-on T.dns --fail-on-action delete,replace", PASSED),
        ("dns", "--fail-on-action delete --fail-on-action UPDATE", BLOCKED),
        ("vpc", "--fail-on T.route --fail-on-action delete,replace", BLOCKED),
        ("shrink", "--fail-on-action delete,replace", BLOCKED),
        ("shrink", "--fail-on-action destroy", ERROR),
        ("shrink", "--fail-on-action ''", ERROR),
        ("vpc", "--fail-on T.dns --fail-on T.vcp", ERROR),
        ("vpc", "--fail-on T.vpc --fail-on T.vcp", BLOCKED),
        ("vpc", "--fail-on T.dns --fail-on aws_db_instance.* --allow-unmatched", PASSED),
        ("vpc", "--fail-on T.vpc --fail-on aws_db_instance.* --allow-unmatched", BLOCKED),
        ("vpc", "--fail-on T.dns,T.vpc --allow-unmatched", ERROR),
        ("shrink", "--fail-on T.zone[0],T.zone[2] --allow-unmatched", ERROR),
        ("vpc", "--fail-on terraform_data --allow-unmatched", ERROR),
        ("vpc", "--fail-on T.route --max-depth 1 --kind output --first 0", BLOCKED),
        ("moved", "--fail-on T.cache --since 2999-01-01", BLOCKED),
    ],
)
def test_gate_options_determine_exit_status(output_directory, plan, options, status):
    exit_status, output = run_gate(output_directory, plan, options)
    assert exit_status == status, output


def test_unmatched_guard_error_has_suggestions(output_directory):
    assert "did you mean terraform_data.vpc" in run_gate(output_directory, "vpc", "--fail-on T.vcp")[1]
    assert 'did you mean terraform_data.db["acme"]' in run_gate(output_directory, "tenant", "--fail-on T.db[acne]")[1]


def test_instances_are_listed_when_only_some_are_deleted(output_directory):
    def get_selected_instances(plan):
        return [
            target["only"] for target in json.loads(run_gate(output_directory, plan, "--format json")[1])["targets"]
        ]

    assert (get_selected_instances("shrink"), get_selected_instances("vpc")) == ([["terraform_data.zone[2]"]], [[]])
    assert not any(get_selected_instances("destroy"))
    assert "terraform_data.zone[2]" in run_gate(output_directory, "shrink", "--format markdown")[1]


@pytest.mark.parametrize(("name", "status"), [("route", BLOCKED), ("dns", PASSED), ("vcp", ERROR)])
def test_exit_status_is_equal_without_archive_and_through_server(output_directory, tmp_path, name, status):
    arguments = ("impact", "--log", output_directory / "vpc/plan.log", "--fail-on", f"terraform_data.{name}")
    assert run_rungraph(*arguments, "--store", tmp_path / "none.db").returncode == status
    assert not (tmp_path / "none.db").exists()
    with run_server(output_directory / "first.db") as url:
        assert run_rungraph(*arguments, "--stack", "prod", "--server", url).returncode == status


def test_help_documents_exit_statuses():
    text = " ".join(invoke_cli("impact", "--help")[1].split())
    assert all(
        arguments in text for arguments in ("0 if it passed", "3 if the plan touches", "4 if the file", "1 for an")
    )


def generate_random_plans(root, rng):
    """A random graph through locals and `depends_on`, and plans that each change one or two of its resources."""
    dependencies = {n: rng.sample(range(n), min(n, rng.choice([0, 1, 1, 2]))) for n in range(10)}
    text = REVISION_VARIABLE
    for n, dependency_numbers in dependencies.items():
        references = ", ".join(f"terraform_data.r{other}" for other in dependency_numbers)
        edge = rng.choice([f"depends_on = [{references}]", f"input = length(local.l{n})"])
        value = f'triggers_replace = lookup(var.rev, "r{n}", "0")'
        text += f'locals {{ l{n} = [{references}] }}\nresource "terraform_data" "r{n}" {{\n{edge}\n{value}\n}}\n'
    root.write(text)
    root.run("apply", "-auto-approve")
    for number in range(3):
        impacted = set(changed := rng.sample(range(10), rng.choice([1, 2])))
        for n, dependency_numbers in dependencies.items():
            impacted |= {n} if impacted.intersection(dependency_numbers) else set()
        arguments = ["apply", "-auto-approve"] if number == 2 else ["plan"]
        root.run(*arguments, format_revision_option(*(f"r{n}" for n in changed)), log=f"{number}.log")
        yield (root.kept / f"{number}.log").read_bytes(), impacted


def corrupt_log(log, rng):
    """As CI systems and disks do: either end or the middle is lost, a block is zeroed, or long lines are cut."""
    start, end = sorted(rng.sample(range(len(log)), 2))
    block = start // 4096 * 4096
    return rng.choice(
        [
            ("end lost", log[:end]),
            ("start lost", log[start:]),
            ("both ends lost", log[start:end]),
            ("middle lost", log[:start] + log[end:]),
            ("middle lost, with a note", log[:start] + b"\n... [output truncated] ...\n" + log[end:]),
            ("block lost", log[:block] + log[block + 4096 :]),
            ("block zeroed", log[:block] + bytes(4096) + log[block + 4096 :]),
            ("lines cut", b"\n".join(line[: 60 + start % 140] for line in log.split(b"\n"))),
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_log_corruption_never_turns_block_into_pass(tmp_path, seed):
    def find_passing_resources(log, resources):
        try:
            plan = "\n".join(run.model_dump_json() for run in runs_in(log))
            gates = {
                n: ImpactQuery(plan=plan, fail_on=[f"terraform_data.r{n}"], allow_unmatched=True) for n in resources
            }
            return {n for n, query in gates.items() if archive.execute_query(query).gate.verdict == "passed"}
        except RungraphError:
            return set()

    rng, false_passes = random.Random(seed), []
    with open_archive(str(tmp_path / "empty.db")) as archive:
        for log, impacted in generate_random_plans(RootModule(tmp_path), rng):
            assert find_passing_resources(log, range(10)) == set(range(10)) - impacted
            for corruption, text in (corrupt_log(log, rng) for _ in range(60)):
                if find_passing_resources(text, impacted):
                    (tmp_path / f"passed-{len(false_passes)}.log").write_bytes(text)
                    false_passes.append(corruption)
    assert false_passes == []
