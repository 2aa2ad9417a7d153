"""The examples in the docs. Run as a script, it rewrites their output.

A page runs from top to bottom in one shell, on an empty archive. A block marked `sh run` must succeed, and in one
marked `console` each command is followed by what it prints.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.builders import REPOSITORY_ROOT
from tests.support.processes import run_rungraph

TUTORIAL = REPOSITORY_ROOT / "docs/tutorial.md"
PAGES_WITH_OUTPUT = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "docs/recipes.md",
    REPOSITORY_ROOT / "docs/links.md",
]
TERRAFORM = shutil.which("terraform") or shutil.which("tofu")

BLOCK_PATTERN = re.compile(r"```(console|sh run)\n(.*?)```", re.DOTALL)
COMMAND_PATTERN = re.compile(r"^\$ (.*)", re.MULTILINE)
# A shell function that appends a command's exit status to its output and preserves it for a later `echo $?`.
END_OF_OUTPUT = r"""end_of_output() { local status=$?; printf '\0%s\0' $status; return $status; }"""


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def ingest_examples(store):
    with contextlib.chdir(REPOSITORY_ROOT):
        run_rungraph("ingest", "--stack", "eks-prod", "examples/history-*", "--store", store).check_returncode()


def ingest_estate(store):
    run_rungraph(
        "ingest", "--stack-pattern", "examples/estate/{stack}/**", REPOSITORY_ROOT / "examples/estate", "--store", store
    ).check_returncode()


def run_in_bash(script, store):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "empty.tfrc").touch()
        if TERRAFORM:
            Path(directory, "terraform").symlink_to(TERRAFORM)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")} | {
            "PATH": os.pathsep.join([directory, str(Path(sys.executable).parent), os.environ["PATH"]]),
            "TMPDIR": directory,
            "RUNGRAPH_STORE": store,
            "RUNGRAPH_SERVER": "",
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_CONFIG_FILE": f"{directory}/empty.tfrc",
        }
        process = subprocess.run(
            ["bash", "-c", script],
            cwd=REPOSITORY_ROOT,
            env=environment,
            input="",
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert process.returncode == 0, process.stderr
    return process.stdout


def regenerate_page(page, store):
    """Run the examples of `page` against `store` and return its text with each command's actual output."""
    text = page.read_text()
    script = [END_OF_OUTPUT]
    commands = []
    for block_type, body in BLOCK_PATTERN.findall(text):
        for command in COMMAND_PATTERN.findall(body):
            commands.append(command)
            script.append(f"{{ {command}; }} 2>&1; end_of_output")
        if block_type == "sh run":
            script.append(f"set -e; {{\n{body}}} >&2; set +e")
    parts = run_in_bash("\n".join(script), store).split("\0")
    outputs, statuses = parts[:-1:2], parts[1::2]
    for output, status, next_command in zip(outputs, statuses, [*commands[1:], ""], strict=True):
        assert status == "0" or next_command == "echo $?", output

    def render_block(block):
        if block[1] == "sh run":
            return block[0]
        transcript = "\n".join(f"$ {command}\n{outputs.pop(0)}" for command in COMMAND_PATTERN.findall(block[2]))
        return f"```console\n{transcript}```"

    return BLOCK_PATTERN.sub(render_block, text)


if __name__ == "__main__":
    for page in [*PAGES_WITH_OUTPUT, TUTORIAL]:
        with tempfile.TemporaryDirectory() as directory:
            page.write_text(regenerate_page(page, f"{directory}/archive.db"))
