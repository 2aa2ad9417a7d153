"""Extracts the workspace and other information from the text of a path."""

import re
from typing import NamedTuple

from rungraph_schema.paths import strip_compression_suffix

# The s3 and local backends put the workspace into a directory name, and azurerm into a suffix.
_WORKSPACE = re.compile(
    r"(?<![^/])(?:env:|env%3A|terraform\.tfstate\.d)/(?P<directory>[^/]{1,200})/"
    r"|(?<=[^/])env:(?P<suffix>[^/]{1,200})\Z"
)
_INTERNAL_STATE = re.compile(r"(?:(?:^|/)\.terraform/.*\.tfstate|\.tfstate(?:\.\d+)?\.backup)\Z")


class WorkspacePath(NamedTuple):
    workspace: str
    default_path: str
    """The path that the default workspace's state would have."""
    shortest_suffix: str
    """The shortest suffix of the path that includes the workspace."""


def parse_workspace_path(path: str) -> WorkspacePath | None:
    """Split the workspace out of the state path `path`. Return None if the path names no workspace."""
    path = path.replace("\\", "/")
    match = _WORKSPACE.search(path)
    if not match:
        return None
    default_path = path[: match.start()] + path[match.end() :]
    if match["directory"]:
        return WorkspacePath(match["directory"], default_path, path[match.start() :])
    return WorkspacePath(match["suffix"], default_path, path.rpartition("/")[2])


def is_internal_state(path: str) -> bool:
    """Return whether `path` is a state backup, or a state that is part of a downloaded module."""
    return bool(_INTERNAL_STATE.search(strip_compression_suffix(path).replace("\\", "/")))
