"""Compares plans and states from the Terraform or OpenTofu on PATH with the log of the same run."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.ingest.readers.documents.support import compute_closure, parse_document
from tests.ingest.samples import parse_bytes

TERRAFORM = shutil.which("terraform") or shutil.which("tofu")
LATTICE = Path(__file__).parents[3] / "logs" / "lattice"

BEFORE = """
resource "terraform_data" "old" { triggers_replace = 1 }
resource "terraform_data" "kept" {}
"""
AFTER = """
resource "terraform_data" "new" { triggers_replace = 2 }
resource "terraform_data" "adopted" {}
moved {
  from = terraform_data.old
  to   = terraform_data.new
}
removed {
  from = terraform_data.kept
  lifecycle { destroy = false }
}
import {
  to = terraform_data.adopted
  id = "elsewhere"
}
output "id" { value = terraform_data.new.id }
"""
FAILING = """
resource "terraform_data" "broken" {
  lifecycle {
    precondition {
      condition     = terraform_data.kept.id == ""
      error_message = "Never."
    }
  }
}
"""


@pytest.fixture
def terraform(tmp_path):
    if not TERRAFORM:
        pytest.skip("needs terraform or tofu on PATH")
    (tmp_path / "empty.tfrc").touch()
    offline_environment = {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": str(tmp_path / "empty.tfrc")}

    def run_terraform(*arguments, check=True, **environment):
        settings = os.environ | offline_environment | environment
        return subprocess.run([TERRAFORM, *arguments], cwd=tmp_path, env=settings, capture_output=True, check=check)

    return run_terraform


def run_plan(terraform, *arguments, check=True):
    """Run a plan, and return the observations of its JSON and of its log."""
    log = terraform("plan", "-out=saved", *arguments, check=check, TF_LOG="trace").stderr
    return parse_document(terraform("show", "-json", "saved").stdout), parse_bytes(log)[0]


def test_plans_and_states_agree_with_the_log_graph(terraform, tmp_path):
    shutil.copytree(LATTICE, tmp_path, dirs_exist_ok=True)
    terraform("init")
    first, log = run_plan(terraform)
    assert (first.shape.nodes, first.shape.attachments) == (log.shape.nodes, log.shape.attachments)
    assert set(first.shape.references) < set(log.shape.references)
    assert [(change.address, change.action) for change in first.changes] == sorted(
        (change.address, change.action) for change in log.changes
    )

    terraform("apply", "saved")
    second, _ = run_plan(terraform)
    state = parse_document((tmp_path / "terraform.tfstate").read_bytes())
    assert (
        compute_closure(first.shape.edges)
        < compute_closure(second.shape.edges)
        == compute_closure(state.shape.edges)
        == compute_closure(log.shape.edges)
    )
    assert first.instances == second.instances == state.instances
    assert state.shape.attachments == log.shape.attachments


def test_plan_shows_moves_imports_forgets_and_replace_reasons(terraform, tmp_path):
    (tmp_path / "main.tf").write_text(BEFORE)
    terraform("apply", "-auto-approve")
    assert run_plan(terraform, "-refresh-only")[0].mode == "refresh-only"
    (tmp_path / "main.tf").write_text(BEFORE + FAILING)
    failed, _ = run_plan(terraform, check=False)
    assert (failed.outcome, failed.changes_known) == ("failed", False)

    (tmp_path / "main.tf").write_text(AFTER)
    run, log = run_plan(terraform)
    assert [(change.address[15:], change.action, change.moved_from, change.forced_by) for change in run.changes] == [
        ("adopted", "import", None, []),
        ("kept", "forget", None, []),
        ("new", "move", "terraform_data.old", []),
        ("new", "replace", None, ["triggers_replace"]),
    ]
    assert run.changes[-1].reason == "replace_because_cannot_update"
    assert run.instances == {"terraform_data.adopted": 1, "terraform_data.kept": 0, "terraform_data.new": 1}
    assert (run.shape.orphans, run.changed_outputs, run.targeted) == (["terraform_data.kept"], ["output.id"], False)
    assert log.started_at.replace(microsecond=0) <= run.started_at <= log.ended_at
