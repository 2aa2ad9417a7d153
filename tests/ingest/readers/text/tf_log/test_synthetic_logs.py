"""Synthetic logs for cases that the recorded logs lack."""

import json

import pytest

from tests.ingest.readers.text.support import (
    LOGS,
    build_legacy_log,
    build_modern_log,
    get_statuses,
    parse_recorded_run,
    parse_runs,
    parse_single_run,
    read_recorded_log,
)

PLUGIN = "[DEBUG] plugin.terraform-provider-acme_v1.2.0_x4:"
PLANNED = """
    [INFO]  backend/local: starting Apply operation
    [DEBUG] Building and walking plan graph for NormalMode
    [DEBUG] ProviderTransformer: "acme_disk.a (expand)" (*terraform.node) needs provider["r.io/acme/acme"]
    [DEBUG] ReferenceTransformer: "provider[\\"r.io/acme/acme\\"]" references: []
    [DEBUG] ReferenceTransformer: "acme_disk.a (expand)" references: []
    [DEBUG] Starting graph walk: walkPlan
"""
APPLYING = f"""{PLANNED}
    [DEBUG] Starting graph walk: walkApply
    [DEBUG] provider: starting plugin: path=/p/terraform-provider-acme_v1.2.0 args=[]
    [DEBUG] acme_disk.a: applying the planned Create change
"""
EXITED = "[INFO]  provider: plugin process exited: plugin=/p/terraform-provider-acme_v1.2.0 id=7"


def build_panic_lines(call, function):
    return f"""
        {PLUGIN} panic: index out of range
        {PLUGIN} goroutine 9 [running]:
        {PLUGIN} runtime.panicindex()
        {PLUGIN}    /go/src/runtime/panic.go:28 +0x5
        {PLUGIN} example.com/acme/acme.{function}(0xc4, 0x1)
        [TRACE] root: eval: *terraform.EvalIf
        {PLUGIN}    /src/acme/volumes.go:88 +0x1f
        {PLUGIN} example.com/terraform/plugin.(*ResourceProviderServer).{call}(0xc4)
    """


def test_stack_trace_separates_cause_from_collateral_failures():
    run = parse_single_run(
        build_legacy_log(f"""
        [TRACE] Graph after step *terraform.TransitiveReductionTransformer:
        [DEBUG] Starting graph walk: walkRefresh
        {build_panic_lines("ReadDataDiff", "lookUp")}
        [ERROR] root.net: eval: *terraform.EvalRefresh, err: acme_disk.a.1: unexpected EOF
        [ERROR] root: eval: *terraform.EvalReadDataDiff, err: unexpected EOF
        [ERROR] root: eval: *terraform.EvalSequence, err: unexpected EOF
        [TRACE] [walkRefresh] Exiting eval tree: acme_disk.bystander
        [TRACE] [walkRefresh] Exiting eval tree: data.acme_image.base
        [TRACE] dag/walk: upstream errored, not walking "acme_host.web"
        [TRACE] dag/walk: upstream errored, not walking "output.id"
        """)
    )
    assert {failure.address: failure.collateral for failure in run.failures} == {
        "module.net.acme_disk.a[1]": True,
        "data.acme_image.base": False,
    }
    assert (run.outcome, run.skipped) == ("crashed", ["acme_host.web"])
    crash = run.crash
    assert (crash.plugin, crash.version, crash.message) == ("acme", "1.2.0", "index out of range")
    assert (crash.function, crash.location) == ("acme.lookUp", "volumes.go:88")


@pytest.mark.parametrize(("function", "collateral"), [("resourceAcmeDiskCreate", ["acme_host.b"]), ("helper", [])])
def test_failure_is_collateral_only_if_stack_trace_excludes_it(function, collateral):
    errors = [f'[ERROR] vertex "{name}" error: Plugin did not respond' for name in ("acme_host.b", "acme_disk.a")]
    run = parse_single_run(build_modern_log("\n".join([build_panic_lines("ApplyResourceChange", function), *errors])))
    assert [failure.address for failure in run.failures if failure.collateral] == collateral


def test_replacement_with_applied_delete_and_failed_create():
    run = parse_single_run(
        build_legacy_log("""
        [TRACE] Graph after step *terraform.DiffTransformer:
        module.m.acme_disk.a - *terraform.NodeApplyableResource
        module.m.acme_disk.a (destroy) - *terraform.NodeDestroyResource
        [TRACE] Graph after step *terraform.TransitiveReductionTransformer:
        [DEBUG] Starting graph walk: walkApply
        [TRACE] [walkApply] Entering eval tree: module.m.acme_disk.a (destroy)
        [DEBUG] apply: acme_disk.a: executing Apply
        [TRACE] [walkApply] Exiting eval tree: module.m.acme_disk.a (destroy)
        [TRACE] [walkApply] Entering eval tree: module.m.acme_disk.a
        [DEBUG] apply: acme_disk.a: executing Apply
        [ERROR] root.m: eval: *terraform.EvalApplyPost, err: 1 error(s) occurred:

        * acme_disk.a: quota exceeded
        """)
    )
    assert get_statuses(run) == {"module.m.acme_disk.a": ("replace", "failed")}
    assert [(step.action, step.status) for step in run.changes[0].steps] == [
        ("delete", "applied"),
        ("create", "failed"),
    ]
    assert run.failures[0].message == "quota exceeded"


def test_panic_in_core():
    stack = "panic: nil map\n\ngoroutine 1 [running]:\nmain.walk(0x1)\n/src/walk.go:12 +0x4"
    run = parse_single_run(build_modern_log(stack))
    assert (run.outcome, run.crash.plugin, run.crash.location) == ("crashed", None, "walk.go:12")
    assert parse_single_run(build_modern_log("panic: only a word in some output")).crash is None


def test_graph_before_0_9_comes_from_walk():
    text = """
        [DEBUG] Starting graph walk: walkPlan
        [DEBUG] vertex acme_host.web, got dep: acme_disk.a
        [DEBU2019/05/06 10:00:00 [DEBUG] vertex acme_host.web, got dep: provider.acme
        [DEBUG] vertex acme_disk.a, got dep: provider.acme
        [DEBUG] vertex acme_disk.a (destroy), got dep: acme_host.web (destroy)
        [DEBUG] vertex root, got dep: acme_host.web
    """
    run = parse_single_run(build_legacy_log(text, "0.6.16"))
    assert (run.graph, run.shape.references) == ("partial", [("acme_host.web", "acme_disk.a")])
    assert [resource for resource, _ in run.shape.attachments] == ["acme_disk.a", "acme_host.web"]


def test_providers_before_0_11_come_from_unindented_dump():
    text = """
        [TRACE] Graph after step *terraform.ProviderTransformer:
        module.m.acme_disk.a - *terraform.NodeAbstractResource
        module.m.provider.acme - *terraform.NodeApplyableProvider
        module.m.provider.acme - *terraform.NodeApplyableProvider
        provider.acme - *terraform.NodeApplyableProvider
        [DEBUG] ReferenceTransformer: "module.m.acme_disk.a" references: []
        [DEBUG] ReferenceTransformer: "module.m.provider.acme" references: []
        [DEBUG] ReferenceTransformer: "provider.acme" references: []
        [TRACE] Graph after step *terraform.TransitiveReductionTransformer:
        [DEBUG] Starting graph walk: walkPlan
    """
    shape = parse_single_run(build_legacy_log(text, "0.10.8")).shape
    assert shape.attachments == [("module.m.acme_disk.a", "module.m.provider.acme")]
    assert shape.references == [("module.m.provider.acme", "provider.acme")]


def test_builtin_plugin_banner_starts_no_run():
    child = build_legacy_log("", "0.14.8", "internal-plugin")
    runs = parse_runs(build_legacy_log("", "0.14.8", "plan") + child + child + build_legacy_log("", "0.14.8", "apply"))
    assert [run.command for run in runs] == ["plan", "apply"]


def test_terraform_in_provisioner_output_starts_no_run():
    nested = "".join(
        f"acme_disk.a (local-exec): {line}\n" for line in build_modern_log("a.b: Creating...").splitlines()
    )
    assert list(get_statuses(parse_single_run(build_modern_log(APPLYING) + nested))) == ["acme_disk.a"]


@pytest.mark.parametrize(
    ("ending", "outcome", "status"),
    [
        ("", "unknown", "unknown"),
        (EXITED, "succeeded", "applied"),
        (f"{EXITED}\n[DEBUG] terraform_data.b: applying the planned Create change", "unknown", "unknown"),
        ("[WARN]  terraform: Stop called, initiating interrupt sequence", "interrupted", "unknown"),
        (f'[ERROR] vertex "acme_disk.a" error: no room\n{EXITED}', "failed", "failed"),
        (f"{EXITED}\nError: Failed to save state", "failed", "applied"),
        ("Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\nError: tests failed", "succeeded", "applied"),
    ],
)
def test_outcome_of_apply_at_debug_level(ending, outcome, status):
    run = parse_single_run(build_modern_log(APPLYING + ending))
    assert (run.outcome, get_statuses(run)["acme_disk.a"][1]) == (outcome, status)


def test_error_in_provider_output_is_not_failure():
    assert (
        parse_single_run(
            build_modern_log(f"[DEBUG] provider.acme: reply:\nError: slow down\n{APPLYING}{EXITED}")
        ).outcome
        == "succeeded"
    )


def test_declined_apply_leaves_changes_planned():
    text = """
        Terraform will perform the following actions:
          # acme_disk.a must be replaced
          # (moved from acme_disk.old)
          # acme_disk.b (deposed object 0a1b2c3d) will be destroyed
        Plan: 1 to add, 0 to change, 2 to destroy.
        Do you want to perform these actions?
    """
    run = parse_single_run(text)
    assert (run.command, run.outcome, run.changes_known) == ("apply", "unknown", True)
    assert [(change.action, change.status, change.moved_from, change.deposed) for change in run.changes] == [
        ("move", "planned", "acme_disk.old", None),
        ("replace", "planned", None, None),
        ("delete", "planned", None, "0a1b2c3d"),
    ]
    assert not parse_single_run(text.replace("# acme_disk.b", "#")).changes_known


def test_boxed_error_keeps_detail_and_drops_source():
    run = parse_single_run("""╷
│ Error: Invalid value
│
│   with module.m["a b"].acme_disk.a[0],
│   on main.tf line 3, in resource "acme_disk" "a":
│    3:   pin = "4321"
│     ├────────────────
│     │ var.pin is "4321"
│
│ The pin is
│ too short.
╵
""")
    [failure] = run.failures
    assert (failure.address, failure.message) == (
        'module.m["a b"].acme_disk.a[0]',
        "Invalid value: The pin is too short.",
    )


def test_error_in_json_stream():
    diagnostic = {"address": "acme_disk.a", "detail": "No room."}
    record = {"@level": "error", "@message": "Error: Failed", "@module": "tofu.ui", "diagnostic": diagnostic}
    [failure] = parse_single_run(json.dumps(record) + "\n").failures
    assert (failure.address, failure.message) == ("acme_disk.a", "Failed: No room.")


def test_consecutive_console_runs_are_split():
    log = read_recorded_log("lattice/tf1.5.7-destroy-console")
    assert [run.outcome for run in parse_runs(b"Error: lint\n" + log + log)] == ["succeeded", "succeeded"]


@pytest.mark.parametrize(
    ("arguments", "mode", "targeted"),
    [
        ('"apply", "-destroy"', "destroy", False),
        ('"apply", "-destroy=false", "-target", "a.b"', "normal", True),
        ('"plan", "-refresh-only", "--exclude=a.b"', "refresh-only", True),
    ],
)
def test_mode_and_targeting(arguments, mode, targeted):
    run = parse_single_run(build_modern_log("", arguments=arguments))
    assert (run.mode, run.targeted) == (mode, targeted)


def test_directory_and_workspace_in_future_release():
    text = """
        [INFO]  CLI args: []string{"terraform", "-chdir=envs/prod", "plan", "-var", "env=prod"}
        [TRACE] backend/local: requesting state manager for workspace "prod"
        [DEBUG] Starting graph walk: walkPlan
    """
    run = parse_single_run(build_modern_log(text, "2.3.0 beta1"))
    assert (run.version, run.command, run.directory, run.workspace) == ("2.3.0-beta1", "plan", "envs/prod", "prod")
    assert run.graph == "none"
    assert "words them in a new way" in run.graph_reason


def test_two_sources_of_one_provider_type_are_distinct():
    other = "\n".join(PLANNED.splitlines()[3:6]).replace("acme_disk.a", "acme_disk.b").replace("/acme/a", "/fork/a")
    assert parse_single_run(build_modern_log(other + PLANNED)).shape.attachments == [
        ("acme_disk.a", 'provider["acme/acme"]'),
        ("acme_disk.b", 'provider["fork/acme"]'),
    ]


def test_very_long_instance_key_keeps_its_change():
    text = "".join(f'acme_disk.a["{letter * 5000}"]: Creating...\n' for letter in "xy")
    assert len(parse_single_run(text).changes) == 2


def test_overlapping_runs_give_no_graph():
    logs = [read_recorded_log(name).splitlines(keepends=True) for name in ("history-02", "lattice/tf1.5.7-plan")]
    runs = parse_runs(b"".join(line for pair in zip(*logs, strict=False) for line in pair))
    assert {(run.graph, run.outcome) for run in runs} == {("none", "unknown")}
    assert parse_recorded_run("history-02").graph == "complete"


@pytest.mark.parametrize(
    "text",
    [
        "",
        (LOGS / "lattice/main.tf").read_text(),
        '{"format_version":"1.2","terraform_version":"1.9.8","resource_changes":[]}',
        '{"version": 4, "terraform_version": "1.9.8", "resources": []}\n',
        "Run it.\n```\na.b: Creating...\nApply complete! Resources: 1 added, 0 changed, 0 destroyed.\n```\n",
        "You should see No changes. Your infrastructure matches the configuration.\n",
        "# No changes. Your infrastructure matches the configuration.\n",
        "npm test\nError: cannot find module\npanic: runtime error\n",
        "2026-01-05T10:00:00.000Z [INFO]  core: vault is unsealed\n",
    ],
)
def test_other_text_contains_no_run(text):
    assert parse_runs(text) == []


def test_failed_command_output_is_not_parsed_as_events():
    run = parse_single_run("""
        acme_disk.a: Creating...
        Error: local-exec provisioner error

          with acme_disk.a,

        Error running command 'deploy': exit status 1. Output: starting
        x.y: Creating...
        Error: CANARY

          on main.tf line 1
        Error: No room

          with acme_disk.b,
    """)
    assert list(get_statuses(run)) == ["acme_disk.a"]
    assert [failure.address for failure in run.failures] == ["acme_disk.a", "acme_disk.b"]


def test_data_source_read_during_legacy_apply_starts_no_run():
    text = "a.b: Creating...\ndata.a.c: Refreshing state...\na.d: Creating...\n"
    assert list(get_statuses(parse_single_run(text))) == ["a.b", "a.d"]


def test_deposed_object_does_not_share_failure_of_current_object():
    run = parse_single_run("""
        # acme_disk.a will be updated in-place
        # acme_disk.a (deposed object 0a1b2c3d) will be destroyed
        acme_disk.a: Modifying... [id=1]
        Error: No room

          with acme_disk.a,
    """)
    assert [(change.deposed, change.status) for change in run.changes] == [("0a1b2c3d", "unknown"), (None, "failed")]
