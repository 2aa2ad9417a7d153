"""Assigns the runs of one log to separate stacks where their Terragrunt unit, directory or workspace differs."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rungraph_ingest.pipeline.stack_names import sanitize_stack_name
from rungraph_schema.observation import Observation

STATEFUL_COMMANDS = frozenset({"plan", "apply", "destroy", "refresh", "import"})


@dataclass(frozen=True)
class RunLocation:
    """The Terragrunt unit, working directory and workspace of a run."""

    unit: str
    directory: str
    workspace: str
    identifies_stack: bool
    """False for commands such as `terraform version`, which run in any directory."""

    @classmethod
    def from_observation(cls, run: Observation) -> Self:
        identifies_stack = run.command in STATEFUL_COMMANDS or bool(run.shape.nodes or run.changes)
        unit, directory = _normalize_directory(run.unit), _normalize_directory(run.directory)
        return cls(unit, directory, run.workspace or "", identifies_stack)

    def build_stack_name(self, base_name: str, *, by_directory: bool = False, by_workspace: bool = False) -> str:
        components = [base_name, self.unit, self.directory if by_directory else ""]
        name = "/".join(filter(None, components))
        if by_workspace and self.workspace:
            name += f"@{self.workspace}"
        return sanitize_stack_name(name)


def _normalize_directory(path: str | None) -> str:
    """Return `path` in normalized POSIX form, or "" for the current directory."""
    normalized = posixpath.normpath((path or ".").replace("\\", "/"))
    return "" if normalized == "." else normalized


@dataclass(frozen=True)
class StackAssignment:
    stack: str
    previous_stacks: frozenset[str]
    """The stacks to which a prefix of the same log, with fewer distinct locations, may have assigned the run."""


def assign_stacks(locations: Sequence[RunLocation], base_name: str) -> list[StackAssignment]:
    """Assign each run of one log to `base_name/unit/directory@workspace`.

    The directory and the workspace are included only if they differ among the `locations` of the same unit.
    """
    directories_by_unit: defaultdict[str, set[str]] = defaultdict(set)
    workspaces_by_unit: defaultdict[str, set[str]] = defaultdict(set)
    for location in locations:
        if location.identifies_stack:
            # An empty directory is the current one, whereas an empty workspace is one that the log does not show.
            directories_by_unit[location.unit].add(location.directory)
            if location.workspace:
                workspaces_by_unit[location.unit].add(location.workspace)

    assignments = []
    for location in locations:
        by_directory = len(directories_by_unit[location.unit]) > 1
        by_workspace = len(workspaces_by_unit[location.unit]) > 1
        stack = location.build_stack_name(base_name, by_directory=by_directory, by_workspace=by_workspace)
        less_specific_stacks = {
            location.build_stack_name(base_name),
            location.build_stack_name(base_name, by_directory=by_directory),
            location.build_stack_name(base_name, by_workspace=by_workspace),
        }
        assignments.append(StackAssignment(stack, frozenset(less_specific_stacks - {stack})))
    return assignments
