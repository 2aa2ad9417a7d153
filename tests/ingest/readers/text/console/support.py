"""Recorded console output, builders of synthetic output, and summaries of the parsed runs."""

import lzma
from functools import cache
from pathlib import Path
from textwrap import dedent

from tests.ingest.readers.text.support import parse_runs

RECORDINGS = Path(__file__).parent / "recordings"


@cache
def read_recording(name):
    return lzma.decompress((RECORDINGS / f"{name}.log.xz").read_bytes()).decode()


def parse_console_runs(*parts):
    return sorted(parse_runs("".join(dedent(part).lstrip("\n") for part in parts)), key=lambda run: run.position)


def summarize_changes(run):
    return sorted(
        f"{change.address.removeprefix('terraform_data.')} {change.action} {change.status}" for change in run.changes
    )


def summarize_runs(*parts):
    return [(run.command, run.outcome, *summarize_changes(run)) for run in parse_console_runs(*parts)]


def build_plan_output(*addresses):
    entries = "".join(f'  # {name} will be created\n  + resource "t" "n" {{\n    }}\n\n' for name in addresses)
    summary = f"Plan: {len(addresses)} to add, 0 to change, 0 to destroy.\n"
    return f"Terraform will perform the following actions:\n\n{entries}{summary}"


def build_apply_output(*addresses):
    steps = "".join(f"{name}: Creating...\n{name}: Creation complete after 1s [id=1]\n" for name in addresses)
    return f"{steps}\nApply complete! Resources: {len(addresses)} added, 0 changed, 0 destroyed.\n"


def build_boxed_error(summary, address=None):
    subject = f"│   with {address},\n│   on main.tf line 1:\n" if address else ""
    return f"╷\n│ Error: {summary}\n│ \n{subject}╵\n"
