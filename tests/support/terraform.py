"""A temporary root module for running real Terraform."""

import os
import shutil
import subprocess

import pytest

TERRAFORM = shutil.which("terraform") or shutil.which("tofu")


class RootModule:
    """A root module with a local state. Logs, plans and state copies are written to `output_directory`."""

    def __init__(self, directory):
        if not TERRAFORM:
            pytest.skip("needs terraform or tofu on PATH")
        self.directory, self.output_directory = directory / "root", directory / "output"
        self.directory.mkdir()
        self.write_file("", "empty.tfrc")

    def write_file(self, text, name="main.tf"):
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_text(text)

    def run_command(self, *arguments, log=None, console=None, status=0):
        """Run Terraform, assert exit `status` and return its output. Append to the files `log` and `console`."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
        environment |= {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": str(self.directory / "empty.tfrc")}
        if log:
            environment |= {"TF_LOG": "trace", "TF_LOG_PATH": str(self.append_output(log, b""))}
        process = subprocess.run(
            [TERRAFORM, *arguments],
            cwd=self.directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.returncode == status, process.stdout.decode()
        if console:
            self.append_output(console, process.stdout)
        return process.stdout

    def append_output(self, name, content):
        """Append `content` to the output file `name` and return its path."""
        path = self.output_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)
        return path

    def run_plan(self, name, *arguments, status=0):
        self.run_command(
            "plan", "-out=saved", *arguments, log=f"{name}/plan.log", console=f"{name}/console.txt", status=status
        )
        self.run_command("show", "-json", "saved", console=f"{name}/plan.json")

    def run_job(self, name, *arguments, status=0):
        """Plan and apply, writing plan.log, plan.json, apply.log, console.txt and the state to directory `name`."""
        self.run_plan(name, *arguments)
        self.run_command("apply", "saved", log=f"{name}/apply.log", console=f"{name}/console.txt", status=status)
        self.append_output(f"{name}/terraform.tfstate", (self.directory / "terraform.tfstate").read_bytes())
