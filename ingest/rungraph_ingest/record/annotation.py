"""Adds to recorded runs what their log lacks: the exit status, the environment and the state's location."""

import os
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rungraph_ingest.pipeline.writer import add_labels
from rungraph_ingest.readers.locations import DEFAULT_WORKSPACE
from rungraph_ingest.record.backend import compute_location_keys, get_data_directory, has_used_backend
from rungraph_ingest.record.command import CommandRecording, convert_to_shell_status, is_terraform
from rungraph_ingest.record.launcher import detect_launcher
from rungraph_ingest.record.terragrunt import select_unit_runs
from rungraph_ingest.sources.files import sanitize_file_name
from rungraph_schema.enums import ChangeStatus, Outcome
from rungraph_schema.observation import Observation, ProvidedKey

PANIC_STATUS = 11
# Means "there are changes" with -detailed-exitcode, and is also how Go's runtime exits on SIGQUIT or out of memory.
AMBIGUOUS_STATUS = 2
# CI systems check out a commit, and git then reports no branch.
BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")
ACTOR_VARIABLES = (
    "GITHUB_TRIGGERING_ACTOR",  # Unlike GITHUB_ACTOR, it names the user who re-ran a job.
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
    "BUILD_REQUESTEDFOR",  # Azure Pipelines.
    "BUILD_USER_ID",  # Jenkins, with the Build User Vars plugin.
)


def annotate_runs(recording: CommandRecording, labels: Mapping[str, str]) -> list[Observation]:
    """Return the runs of the recorded command itself, with their outcome, location keys and labels."""
    command = recording.command
    runs = select_unit_runs(command[0], recording.runs, recording.command_counts, recording.units)
    if runs and is_terraform(command[0]):  # A wrapper's exit status is not Terraform's.
        runs = [_apply_exit_status(_select_main_run(command, runs), recording)]
    # Undated observations are merged only within one directory, so each recording gets a random directory hash.
    directory_hashes = [secrets.token_hex(8)]
    status_label = {"exit-status": str(convert_to_shell_status(recording.status))}
    annotated_runs = []
    for run in runs:
        launcher = detect_launcher(command, run)
        directory = launcher.directory if launcher else Path(run.directory or ".").resolve()
        environment_labels = collect_environment_labels(run, directory)
        keys = (
            compute_location_keys(launcher, environment_labels["workspace"])
            if launcher and has_used_backend(run)
            else []
        )
        provides = list(dict.fromkeys([*run.provides, *(ProvidedKey(key=key) for key in keys)]))
        located_run = run.model_copy(update={"directory_hashes": directory_hashes, "provides": provides})
        annotated_runs.append(add_labels(located_run, {**status_label, **environment_labels, **labels}))
    return annotated_runs


def _select_main_run(command: Sequence[str], runs: list[Observation]) -> Observation:
    """Return the run that `command` itself started.

    Any other of `runs` was started by a provisioner or a version manager, possibly in another stack.
    """
    subcommand = next((word for word in command[1:] if not word.startswith("-")), None)
    return min(runs, key=lambda run: (run.command != subcommand, run.position))


def _apply_exit_status(run: Observation, recording: CommandRecording) -> Observation:
    """Return `run` with the outcome, and the statuses of `state` changes, that the exit status implies."""
    run = run.model_copy(update={"outcome": resolve_outcome(run, recording.status, signalled=recording.signalled)})
    if run.command != "state" or not has_used_backend(run):
        return run
    # Not every backend logs its write, so only the status may show that `state rm` or `state mv` took effect.
    applied = {"status": ChangeStatus.APPLIED}
    changes = [
        change.model_copy(update=applied) if change.status is ChangeStatus.UNKNOWN else change for change in run.changes
    ]
    return run.model_copy(update={"changes": changes})


def resolve_outcome(run: Observation, status: int, *, signalled: bool = False) -> Outcome:
    """Return the outcome of `run`, given its exit `status`.

    The status resolves an unknown outcome. It also overrides success, since a failure to save state is not logged.
    """
    flags = {"-" + argument.lstrip("-") for argument in run.arguments if argument.startswith("-")}
    if run.outcome not in (Outcome.UNKNOWN, Outcome.SUCCEEDED):
        return run.outcome
    if flags & {"-h", "-help", "-v", "-version"}:  # `destroy -help` exits 0 and destroys nothing.
        return Outcome.UNKNOWN
    if status < 0 or (status == AMBIGUOUS_STATUS and signalled):
        return Outcome.INTERRUPTED
    if status == AMBIGUOUS_STATUS and flags & {"-detailed-exitcode", "-detailed-exitcode=true"}:
        # Only the log distinguishes the two. The log of a remote plan has neither a graph nor an end.
        return Outcome.CRASHED if run.outcome is Outcome.UNKNOWN and run.shape.nodes else run.outcome
    if status == PANIC_STATUS or (status == AMBIGUOUS_STATUS and run.shape.nodes):
        return Outcome.CRASHED
    return Outcome.FAILED if status else Outcome.SUCCEEDED


def collect_environment_labels(run: Observation, directory: Path) -> dict[str, str]:
    """Return labels for the directory, workspace, commit, branch and actor of `run`, omitting the unknown ones."""
    labels = {
        "directory": str(directory),
        "workspace": run.workspace or os.environ.get("TF_WORKSPACE") or _read_selected_workspace(directory),
        "commit": _run_git(directory, "rev-parse", "--verify", "HEAD"),
        "branch": _run_git(directory, "symbolic-ref", "--short", "HEAD") or _get_first_variable(BRANCH_VARIABLES),
        "actor": _get_first_variable(ACTOR_VARIABLES) or _run_git(directory, "config", "user.name"),
    }
    return {key: sanitize_file_name(value) for key, value in labels.items() if value}


def _get_first_variable(names: Sequence[str]) -> str | None:
    """Return the first non-empty value among the environment variables `names`."""
    return next(filter(None, map(os.environ.get, names)), None)


def _read_selected_workspace(directory: Path) -> str:
    with suppress(OSError, ValueError):
        return (get_data_directory(directory) / "environment").read_text().strip() or DEFAULT_WORKSPACE
    return DEFAULT_WORKSPACE


def _run_git(directory: Path, *arguments: str) -> str | None:
    """Return the output of git with `arguments` in `directory`, or None if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", str(directory), *arguments]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
        return os.fsdecode(process.stdout).strip()
    return None
