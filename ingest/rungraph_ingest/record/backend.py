"""Determines the recorded stack's state location, so that the stacks that read that state can be linked to it."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rungraph_ingest.pipeline.assignment import STATEFUL_COMMANDS
from rungraph_ingest.readers.arguments import split_command_line
from rungraph_ingest.readers.locations import format_backend_location, format_backend_path
from rungraph_ingest.readers.origin import compute_state_path_keys
from rungraph_ingest.record.launcher import TerraformLauncher
from rungraph_schema.enums import Outcome
from rungraph_schema.keys import KeyKind, hash_key
from rungraph_schema.observation import Observation


class BackendSettings(BaseModel):
    type: str = "local"
    config: dict[str, object] = {}
    """Also contains credentials. Only the settings that identify a location are read."""


class InitSettings(BaseModel):
    """The settings that `init` saves in `.terraform/terraform.tfstate`."""

    backend: BackendSettings | None = None


def get_data_directory(directory: Path) -> Path:
    return directory / (os.environ.get("TF_DATA_DIR") or ".terraform")


def has_used_backend(run: Observation) -> bool:
    """Return whether `run` accessed the state through the backend whose settings `init` saved.

    If those settings are outdated, Terraform exits before it builds a graph.
    """
    command_line = split_command_line(run.arguments[2 if run.command == "state" else 1 :])
    if (
        run.command not in (*STATEFUL_COMMANDS, "state")
        or command_line.get_value("state")
        or command_line.get_value("state-out")
    ):
        return False
    return bool(run.shape.nodes) or run.outcome is Outcome.SUCCEEDED


def compute_location_keys(launcher: TerraformLauncher, workspace: str) -> list[str]:
    """Return the keys of the location of the state of `workspace`, or none if the location is unknown."""
    directories = [launcher.directory]
    if launcher.is_terragrunt:  # It runs Terraform in the unit's directory, or in a copy under a hashed name.
        directories += {path.parent for path in launcher.directory.glob(".terragrunt-cache/*/*/**/.terraform")}
        directories = [directory for directory in directories if _get_settings_path(directory).exists()]
    # Old copies remain when a unit's source changes. If they disagree, the one in use is unknown.
    candidates = {tuple(_read_location_keys(directory, workspace)) for directory in directories}
    return list(candidates.pop()) if len(candidates) == 1 else []


def _get_settings_path(directory: Path) -> Path:
    return get_data_directory(directory) / "terraform.tfstate"


def _read_location_keys(directory: Path, workspace: str) -> list[str]:
    backend = BackendSettings()
    try:
        with suppress(FileNotFoundError):
            backend = InitSettings.model_validate_json(_get_settings_path(directory).read_bytes()).backend or backend
    except OSError, ValidationError:
        return []
    if backend.type == "local" and (path := format_backend_path("local", backend.config, workspace)):
        return compute_state_path_keys(str(directory / path))
    location = format_backend_location(backend.type, backend.config, workspace)
    return [hash_key(KeyKind.LOCATION, location)] if location else []
