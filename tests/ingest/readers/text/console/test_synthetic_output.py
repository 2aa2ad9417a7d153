"""Synthetic console output for cases that the recordings lack."""

import json

import pytest

from rungraph_schema.keys import hash_cloud_id
from tests.ingest.readers.text.console.support import (
    build_apply_output,
    build_boxed_error,
    build_plan_output,
    parse_console_runs,
    summarize_changes,
    summarize_runs,
)
from tests.ingest.readers.text.support import (
    WRAPPERS,
    build_modern_log,
    parse_recorded_run,
    parse_runs,
    read_recorded_log,
)

PLANNED = ("plan", "succeeded", "a.b create planned")
APPLIED = ("apply", "succeeded", "a.b create applied")


@pytest.mark.parametrize(
    "echo",
    [
        "+ terraform {}",
        "++ /usr/local/bin/terraform {} 2>&1 | tee out.txt",
        "$ cd infra && TF_VAR_a=b tofu {}",
        "ci@runner:~/infra$ terraform {}",
        "[ci@runner infra]$ terraform -chdir=prod {}",
        "PS C:\\infra> terraform.exe {}",
        '"C:\\Program Files\\tf\\terraform.exe" {}',
        "[command]/home/runner/work/_temp/1a/terraform-bin {}",
        "[Container] 2026/03/04 09:15:02.123 Running command terraform {}",
        "#9 [5/6] RUN terraform {}",
        'running "/usr/bin/terraform1.5.7 {}" in "/repo"',
        "+ terragrunt {} --terragrunt-non-interactive",
        "terraform {}",
    ],
)
def test_echoed_command_in_any_format_starts_run(echo):
    plan, apply = (f"{echo.format(words)}\n" for words in ("plan -out=tf.plan", "apply tf.plan"))
    assert summarize_runs(plan, build_plan_output("a.b"), apply, build_apply_output("a.b")) == [PLANNED, APPLIED]


def test_script_listed_before_execution_assigns_commands():
    script = "##[group]Run terraform init\nterraform init\nterraform plan -out p\nterraform apply p\n##[endgroup]\n"
    assert summarize_runs(
        script, "Terraform has been successfully initialized!\n", build_plan_output("a.b"), build_apply_output("a.b")
    ) == [
        PLANNED,
        APPLIED,
    ]


def test_listed_destroy_that_never_ran_is_ignored():
    script = "if $GONE; then terraform destroy; else terraform apply -auto-approve; fi\n"
    assert summarize_runs(script, build_plan_output("a.b"), build_apply_output("a.b")) == [APPLIED]


def test_suggested_command_is_not_an_echo():
    footer = 'Saved the plan to: p\n\nTo perform exactly these actions, run this:\n    terraform apply "p"\n'
    assert summarize_runs(build_plan_output("a.b"), footer, "\nError: policy check failed\n\n") == [PLANNED]


def test_show_of_saved_plan_is_not_a_new_run():
    assert summarize_runs(
        "+ terraform plan -out p\n", build_plan_output("a.b"), "+ terraform show p\n", build_plan_output("a.b")
    ) == [PLANNED]


def test_unquoted_var_values_in_echo_are_redacted():
    echo = "Running command terraform with args [plan -var pin=CANARY one -x CANARY -input=false -target a.b]\n"
    [run] = parse_console_runs(echo, build_plan_output("a.b"))
    assert (run.arguments, run.targeted) == (["plan", "-var", "pin=[redacted]", "-input=false", "-target", "a.b"], True)


@pytest.mark.parametrize(
    "error", [build_boxed_error("Saved plan is stale"), "\nError: Error acquiring the state lock\n\n"]
)
def test_startup_error_after_plan_without_footer_starts_run(error):
    assert summarize_runs(build_plan_output("a.b"), error) == [PLANNED, (None, "failed")]


def test_apply_of_different_plan_is_separate_run():
    assert summarize_runs(build_plan_output("a.b"), build_apply_output("c.d")) == [
        PLANNED,
        ("apply", "succeeded", "c.d create applied"),
    ]
    assert summarize_runs(build_plan_output("a.b"), build_apply_output()) == [PLANNED, ("apply", "succeeded")]


def test_two_plans_are_joined_with_their_applies():
    runs = parse_console_runs(
        build_plan_output("a.b", "a.c"),
        build_plan_output("c.d"),
        "a.b: Creating...\n",
        build_boxed_error("no", "a.b"),
        build_apply_output("c.d"),
    )
    assert [summarize_changes(run) for run in runs[2:]] == [
        ["a.b create failed", "a.c create planned"],
        ["c.d create applied"],
    ]


def test_count_mismatch_gives_unknown_statuses():
    assert summarize_runs(build_plan_output("a.b", "a.c"), build_apply_output("a.b")) == [
        (*APPLIED, "a.c create unknown")
    ]
    undercounted_output = build_apply_output("a.b", "a.c").replace("2 added", "1 added")
    assert summarize_runs(undercounted_output) == [("apply", "unknown", "a.b create unknown", "a.c create unknown")]


def test_concurrent_units_of_one_module_have_unknown_outcome():
    text = (
        build_plan_output("a.b") * 2 + "a.b: Creating...\n" + build_apply_output("a.b") + build_boxed_error("no", "a.b")
    )
    assert summarize_runs(text) == [("apply", "unknown")]
    assert summarize_runs(text, build_plan_output("a.b"), build_apply_output("a.b")) == [("apply", "unknown"), APPLIED]


def test_error_printed_before_last_completion_stays_in_run():
    completion = "a.c: Creation complete after 1m2s [id=1]\n"
    [run] = parse_console_runs(
        build_plan_output("a.b", "a.c"),
        "a.b: Creating...\na.c: Creating...\n",
        build_boxed_error("no", "a.b"),
        completion,
    )
    assert (summarize_changes(run), run.changes[1].steps[0].seconds) == (
        ["a.b create failed", "a.c create applied"],
        62,
    )


def test_foreign_error_adds_no_failure():
    lint = '\nError: "t9" is an invalid type (aws_instance_invalid_type)\n\n  on main.tf line 3:\n'
    assert summarize_runs(build_plan_output("a.b"), lint) == [PLANNED]
    [run] = parse_console_runs(
        "a.b: Creating...\n", build_boxed_error("no", "a.b"), "\nError: deploy failed\n\n❌ Error: stopped\ndone\n"
    )
    assert len(run.failures) == 1


def test_unboxed_delete_errors_are_separate_failures():
    [run] = parse_console_runs(
        "a.b: Destroying...\na.c: Destroying...\n\nError: b is in use\n\n\nError: c is in use\n\n"
    )
    assert (run.outcome, [failure.message for failure in run.failures]) == ("failed", ["b is in use", "c is in use"])


@pytest.mark.parametrize("codec", ["cp437", "cp850", "cp866", "cp1252", "ascii"])
def test_error_box_in_wrong_encoding_is_parsed(codec):
    text = build_boxed_error("first", "a.b") + build_boxed_error("second", "a.c")
    [run] = parse_console_runs(text.encode().decode(codec, errors="replace"))
    assert [(failure.address, failure.message) for failure in run.failures] == [("a.b", "first"), ("a.c", "second")]


UPDATE = """
    Note: Objects have changed outside of Terraform

      # a.b has changed
      ~ resource "a" "b" {
          ~ size = 1 -> 2
        }

    Terraform will perform the following actions:

      # a.b must be replaced
    -/+ resource "a" "b" {
          ~ arn     = "x" -> (known after apply)
          - default = "filled in" -> null
          ~ name    = "x" -> "y" # forces replacement
          ~ later   = {
              ~ CANARY = "x" -> (known after apply)
            }
          ~ list    = [
              - "x",
            ] -> (known after apply)
          ~ script  = <<-EOT
              - CANARY = {
              + CANARY = [
            EOT
          ~ tags    = {
              + "CANARY" = "v"
            }
            same    = "x"

          ~ disk {
              ~ kind = "x" -> "y" # forces replacement
            }
        }

      # a.c[1] will be destroyed
      # (because index [1] is out of range for count)
      - resource "a" "c" {
          - size = 1 -> null
        }

    Plan: 1 to add, 0 to change, 2 to destroy.

    Changes to Outputs:
      ~ ids = {
          + CANARY = 1
        }
      + url = (known after apply)
"""


@pytest.mark.parametrize("indented", [True, False])
def test_changed_attributes_and_reasons_are_parsed(indented):
    [run] = parse_console_runs(
        UPDATE if indented else "".join(line.lstrip(" ") for line in UPDATE.splitlines(keepends=True))
    )
    replace, delete = run.changes
    assert (replace.attributes, replace.forced_by) == (["disk", "name", "script", "tags"], ["disk", "name"])
    assert (delete.attributes, delete.reason) == ([], "delete_because_count_index")
    assert [(drift.address, drift.action, drift.attributes) for drift in run.drift] == [("a.b", "update", ["size"])]
    assert (run.changed_outputs, run.changes_known) == (["output.ids", "output.url"], True)


def test_legacy_plan_and_apply_are_parsed():
    [run] = parse_console_runs("""
        Terraform will perform the following actions:

        -/+ a.b (tainted) (new resource required)
              id:       "1" => <computed> (forces new resource)
              ami:      "x" => "y" (forces new resource)
              tags.Key: "x" => "y"
              zone:     "x" => "x"

          - data.a.c

        Plan: 1 to add, 0 to change, 1 to destroy.
        data.a.c: Destroying... (ID: 1)
        a.b: Destroying... (ID: 1)
        a.b: Destruction complete after 1s
        a.b: Creating...
        a.b: Creation complete after 2s (ID: 2)

        Apply complete! Resources: 1 added, 0 changed, 1 destroyed.
    """)
    [change] = run.changes
    assert (change.action, change.status, change.reason) == ("replace", "applied", "replace_because_tainted")
    assert (change.attributes, change.forced_by, run.changes_known) == (["ami", "tags"], ["ami"], True)


IDS = """
    data.aws_vpc.main: Reading...
    data.aws_vpc.main: Read complete after 0s [id=vpc-0123456789abcdef0]
    aws_subnet.a["x"]: Refreshing state... [id=subnet-0123456789abcdef0]
    random_string.pin: Refreshing state... [id=CANARY]
    No changes. Your infrastructure matches the configuration.
"""


@pytest.mark.parametrize("text", [IDS, build_modern_log(IDS, arguments='"plan"')])
def test_cloud_ids_become_keys(text):
    [run] = parse_console_runs(text)
    assert [(provided.node, provided.key) for provided in run.provides] == [
        ("aws_subnet.a", hash_cloud_id("subnet-0123456789abcdef0"))
    ]
    assert [(use.via, use.node, use.keys) for use in run.uses] == [
        ("lookup", "data.aws_vpc.main", [hash_cloud_id("vpc-0123456789abcdef0")])
    ]
    assert (run.changes, "0123456789abcdef0" in run.model_dump_json()) == ([], False)


def test_console_run_after_logged_run_is_separate():
    add_terratest_prefix = build_modern_log(
        "[INFO]  backend/local: starting Plan operation", arguments='"plan"'
    ) + build_plan_output("a.b")
    runs = parse_console_runs(add_terratest_prefix, build_boxed_error("Saved plan is stale"))
    assert [(run.kind, run.outcome) for run in runs] == [("log", "succeeded"), ("console", "failed")]


def test_logs_with_different_prefixes_keep_their_graphs():
    names = ["lattice/tf1.5.7-plan", "history-02"]
    logs = [
        [
            b"Test%d 2026-03-04T09:15:02Z logger.go:67: %s\n" % (number, line)
            for line in read_recorded_log(name).splitlines()
        ]
        for number, name in enumerate(names)
    ]
    lines = [log[index] for index in range(max(map(len, logs))) for log in logs if index < len(log)]
    assert [(run.id, run.graph, run.shape, run.outcome) for run in parse_runs(b"".join(lines))] == [
        (run.id, "complete", run.shape, run.outcome) for run in map(parse_recorded_run, names)
    ]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_variable_prefix_does_not_split_run(wrapper):
    text = "+ terraform plan -out p\n" + build_plan_output("a.b") + "+ terraform apply p\n" + build_apply_output("a.b")
    assert summarize_runs(WRAPPERS[wrapper](text.encode()).decode(errors="replace")) == [PLANNED, APPLIED]


def test_line_split_across_terragrunt_records_is_joined():
    text = build_plan_output(*(f"a.b{number}" for number in range(200)))
    cut = text.index("a.b150") + 3
    record = {"time": "2026-03-02CET10:00:00+01:00", "level": "stdout", "working-dir": "app", "tf-path": "tofu"}
    [run] = parse_console_runs(*(json.dumps(record | {"msg": part}) + "\n" for part in (text[:cut], text[cut:])))
    assert (run.unit, run.changes_known, run.started_at.hour) == ("app", True, 9)


def test_run_quoted_in_document_is_ignored():
    assert (
        summarize_runs(
            "Run it:\n\n```console\n$ terraform apply\n", build_plan_output("a.b"), build_apply_output("a.b"), "```\n"
        )
        == []
    )


def test_atlantis_comment_gives_one_run_per_project():
    project = "### {0}. dir: `envs/{0}` workspace: `blue`\n```diff\n" + build_apply_output("a.b") + "```\n"
    runs = parse_console_runs("Ran Apply for 2 projects:\n", project.format(1), project.format(2))
    assert [(run.directory, run.workspace, run.outcome) for run in runs] == [
        ("envs/1", "blue", "succeeded"),
        ("envs/2", "blue", "succeeded"),
    ]
    assert runs[0].checkpoints != runs[1].checkpoints


@pytest.mark.parametrize(
    ("start", "command"),
    [("Initializing the backend...", "init"), ("Acquiring state lock. This may take a few moments...", None)],
)
def test_unboxed_error_after_startup_marker_fails_run(start, command):
    assert summarize_runs(f"{start}\n\nError: the token has expired\n\n") == [(command, "failed")]


def test_second_lock_acquisition_starts_run():
    lock = "Acquiring state lock. This may take a few moments...\n"
    plan, apply = parse_console_runs(lock, build_plan_output("a.b"), lock, build_apply_output("a.b"))
    assert (plan.command, apply.saved_plan, summarize_changes(apply)) == ("plan", True, ["a.b create applied"])


def test_interleaved_plans_have_unknown_outcome():
    lines = zip(build_plan_output("a.b").splitlines(), build_plan_output("a.c").splitlines(), strict=True)
    assert summarize_runs("".join(f"{first}\n{second}\n" for first, second in lines)) == [("plan", "unknown")]


def test_cdktf_stacks_are_separate_runs():
    runs = parse_console_runs(
        """
        web  a.b (web/b): Creating...
        db   a.c (c): Creating...
             a.c (c): Creation complete after 1s [id=1]
        web  ╷
             │ Error: no
             │
             │   with a.b (web/b),
             ╵
        db
             Apply complete! Resources: 1 added, 0 changed, 0 destroyed.
    """.replace("db\n", "db   \n")
    )
    assert [(run.outcome, *summarize_changes(run)) for run in runs] == [
        ("failed", "a.b create failed"),
        ("succeeded", "a.c create applied"),
    ]


def test_terratest_lines_are_ignored():
    def add_terratest_prefix(test, file, text):
        return "".join(f"{test} 2026-03-04T09:15:02Z {file}: {line}\n" for line in text.splitlines())

    def build_command_line(test, words):
        retry = add_terratest_prefix(test, "retry.go:91", f"terraform [{words}]")
        return retry + add_terratest_prefix(test, "logger.go:66", f"Running command terraform with args [{words}]")

    actual = summarize_runs(
        build_command_line("TestA/one#01", "apply -input=false -auto-approve -var name=x"),
        build_command_line("TestB", "destroy -auto-approve"),
        add_terratest_prefix("TestA/one#01", "logger.go:66", build_plan_output("a.b") + build_apply_output("a.b")),
        add_terratest_prefix("TestB", "logger.go:66", "a.c: Destroying... [id=1]\n" + build_boxed_error("in use")),
        add_terratest_prefix(
            "TestB", "retry.go:99", "Returning due to fatal error: FatalError{Underlying: exit status 1; ╷"
        ),
        build_boxed_error("in use"),
        build_command_line("TestA/one#01", "output -no-color -json id"),
    )
    assert actual == [APPLIED, ("destroy", "failed", "a.c delete unknown")]


def test_credential_late_in_long_line_is_exposure():
    lines = f"{'x ' * 900}password=hunter22\nhttps://ci:{'t' * 1500}@example.com/a\n"
    [run] = parse_console_runs(lines, build_plan_output("a.b"))
    assert {exposure.kind: exposure.lines for exposure in run.exposures} == {
        "password or secret": [1],
        "URL password": [2],
    }


def test_suggested_command_among_log_lines_starts_no_run():
    warning = "Warning: Applied changes may be incomplete\n\nSome may be pending:\n    terraform apply\n\n"
    log = build_modern_log("[DEBUG] filler\n" * 20)
    assert summarize_runs(log, build_apply_output("a.b").replace("\nApply", f"{warning}Apply")) == [APPLIED]
