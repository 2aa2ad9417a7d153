"""Derives from the recorded command how to run another subcommand with the same Terraform and root module."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from rungraph_ingest.readers.arguments import split_command_line
from rungraph_ingest.record.command import is_terraform
from rungraph_ingest.record.terragrunt import is_terragrunt
from rungraph_schema.observation import Observation


@dataclass(frozen=True)
class TerraformLauncher:
    prefix: Sequence[str]
    """The program and its options, up to Terraform's subcommand."""
    suffix: Sequence[str] = ()
    """Terragrunt's options, which may also follow the subcommand."""

    def build_command(self, *arguments: str) -> list[str]:
        return [*self.prefix, *arguments, *self.suffix]

    @property
    def is_terragrunt(self) -> bool:
        return is_terragrunt(self.prefix[0])

    @property
    def directory(self) -> Path:
        """The directory of the root module, or of the Terragrunt unit."""
        if not self.is_terragrunt:
            return Path(split_command_line(list(self.prefix[1:])).get_value("chdir") or ".").resolve()
        words = [part for word in self.build_command() for part in word.split("=", 1)]
        working_directories = [
            value for flag, value in pairwise(words) if flag in ("--working-dir", "--terragrunt-working-dir")
        ]
        return Path(working_directories[-1] if working_directories else os.environ.get("TG_WORKING_DIR", ".")).resolve()


def detect_launcher(command: Sequence[str], run: Observation) -> TerraformLauncher | None:
    """Return the launcher of `run` if `command` is Terraform or Terragrunt.

    Return None for any other wrapper, which may run any program anywhere, and for a unit that Terragrunt selected.
    """
    if run.command not in command[1:] or run.unit:
        return None
    index = command.index(run.command, 1)
    if is_terraform(command[0]):
        return TerraformLauncher(command[:index])
    if is_terragrunt(command[0]):
        return TerraformLauncher(command[:index], _extract_terragrunt_options(command[index + 1 :], run))
    return None


def _extract_terragrunt_options(words: Sequence[str], run: Observation) -> list[str]:
    """Return the options in `words`, with their values, that are not among the arguments of `run`."""
    terraform_flags = {argument.lstrip("-").partition("=")[0] for argument in run.arguments}
    options, in_option = [], False
    for word in words:
        is_terraform_flag = word.lstrip("-").partition("=")[0] in terraform_flags
        in_option = not is_terraform_flag and (word.startswith("--") or (in_option and not word.startswith("-")))
        if in_option:
            options.append(word)
    return options
