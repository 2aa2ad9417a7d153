import os
import shutil

import pytest

from rungraph_ingest.record.annotation import ACTOR_VARIABLES
from tests.ingest.samples import write_file

TERRAFORM = shutil.which("terraform") or shutil.which("tofu")
CONFIGURATION = b"""
variable "password" { default = "" }
resource "terraform_data" "network" { input = "10.0.0.0/16" }
resource "terraform_data" "cluster" { input = terraform_data.network.output }
"""
DEPENDENCIES = b"""
dependency "dns" { config_path = "../dns" }
dependency "vpc" { config_path = "../vpc" }
inputs = { x = [dependency.dns.outputs.x, dependency.vpc.outputs.x] }
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Isolate the environment, and return the only directory in which the recorder may create files."""
    directory = tmp_path / "scratch"
    directory.mkdir()
    for name in [name for name in os.environ if name.startswith(("TF_", "TG_")) or name in ACTOR_VARIABLES]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setenv("RUNGRAPH_STORE", str(tmp_path / "archive.db"))
    monkeypatch.chdir(tmp_path)
    return directory


@pytest.fixture
def terraform(tmp_path, monkeypatch):
    if not TERRAFORM:
        pytest.skip("recording needs terraform 1.4 or later, or tofu, on PATH")
    monkeypatch.setenv("CHECKPOINT_DISABLE", "1")
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(write_file(tmp_path / "empty.tfrc", b"")))
    write_file(tmp_path / "main.tf", CONFIGURATION)
    return TERRAFORM


@pytest.fixture
def terragrunt(terraform, tmp_path, monkeypatch):
    """Create three units, of which `app` reads the outputs of the other two, and return Terragrunt's path."""
    if not (program := shutil.which("terragrunt")):
        pytest.skip("this needs terragrunt on PATH")
    monkeypatch.setenv("TG_TF_PATH", terraform)
    monkeypatch.setenv("TG_NON_INTERACTIVE", "true")
    for name in ("app", "dns", "vpc"):
        write_file(
            tmp_path / name / "main.tf", f'resource "terraform_data" "{name}" {{}}\noutput "x" {{ value = 1 }}'.encode()
        )
        write_file(tmp_path / name / "terragrunt.hcl", b"")
    write_file(tmp_path / "app/terragrunt.hcl", DEPENDENCIES)
    return program
