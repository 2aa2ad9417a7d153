"""Parses the dependencies between Terragrunt units from Terragrunt's debug-level lines.

Paths are relative to Terragrunt's working directory. So a unit provides every suffix of its path, and its dependents
use the path as their own log writes it, without any leading `..`.
"""

import posixpath
import re
from typing import NamedTuple

from rungraph_ingest.redaction import redact_text
from rungraph_schema.enums import LinkMechanism
from rungraph_schema.keys import MAX_PATH_COMPONENTS, KeyKind, hash_key
from rungraph_schema.observation import ExternalRead, ProvidedKey

_MAX_DEPENDENCIES = 200_000
_MAX_LINE_LENGTH = 1 << 22
_PATH = r'[^"\[\]\n]{1,1000}?'
_STARTED = re.compile(r"Terragrunt Version: ")
_ROOT = re.compile(rf"Stack at (?P<stack>{_PATH}):(?:$|\\n)|DEBUG ++Adding report run (?P<unit>{_PATH})$")
# In the JSON and key-value formats the whole list is one line.
_UNIT_LIST_ITEM = re.compile(
    rf"=(?:>|\\u003e) (?:Unit|Module) (?P<unit>{_PATH}) \(excluded: [\w ,:]{{0,60}}\[(?P<dependencies>[^\[\]]*+)\]"
)
_OUTPUT_READ = re.compile(
    rf"Getting output of dependency (?P<dependency>{_PATH})[/\\]++[^/\\ ]++ for config "
    rf"(?:(?P<unit>{_PATH})[/\\]++)??[^/\\ ]+\.hcl"
)


class UnitLinks(NamedTuple):
    """The link keys that one Terragrunt unit provides and uses."""

    provides: list[ProvidedKey]
    uses: list[ExternalRead]


class UnitDependencyCollector:
    """The unit dependencies that a log's latest Terragrunt invocation lists before the units' runs start."""

    keywords = ("Terragrunt Version: ", "Stack at ", "Adding report run ", " (excluded: ", "Getting output of dep")

    def __init__(self) -> None:
        self._root = ""
        """Terragrunt's working directory, if the log shows it."""
        self._dependencies: dict[str, dict[str, int]] = {}
        self._dependency_count = 0

    def parse_line(self, line_number: int, raw: str) -> None:
        text = raw[:_MAX_LINE_LENGTH].rstrip()
        if _STARTED.search(text):
            self._root, self._dependencies, self._dependency_count = "", {}, 0
        if (root := _ROOT.search(text)) and (root["stack"] or not self._root):
            self._root = _normalize_path(root["stack"] or root["unit"])
        for item in _UNIT_LIST_ITEM.finditer(text):
            self._add_dependencies(item["unit"], item["dependencies"].split(", "), line_number)
        if read := _OUTPUT_READ.search(text):
            self._add_dependencies(read["unit"] or ".", [read["dependency"]], line_number)

    def build_links(self, unit: str | None) -> UnitLinks:
        """Return the link keys of `unit`, which is None for the unit in Terragrunt's working directory."""
        path = self._make_relative(unit or ".")
        parts = _split_path(posixpath.join(self._root, path))
        links = UnitLinks([], [])
        for start in range(len(parts)):
            suffix = "/".join(parts[start:])
            # `old/vpc` must not provide the key of another unit named `vpc`.
            if suffix == path or suffix not in self._dependencies:
                links.provides.append(ProvidedKey(key=hash_key(KeyKind.UNIT, suffix)))
        for dependency, line_number in self._dependencies.get(path, {}).items():
            if dependency_parts := _split_path(dependency) or _split_path(posixpath.join(self._root, dependency)):
                key = hash_key(KeyKind.UNIT, "/".join(dependency_parts))
                links.uses.append(
                    ExternalRead(
                        via=LinkMechanism.TERRAGRUNT, keys=[key], hint=redact_text(dependency), line=line_number
                    )
                )
        return links

    def _add_dependencies(self, unit: str, dependencies: list[str], line: int) -> None:
        self._dependency_count += len(dependencies)
        if self._dependency_count <= _MAX_DEPENDENCIES:
            lines_by_dependency = self._dependencies.setdefault(self._make_relative(unit), {})
            for dependency in filter(None, dependencies):
                lines_by_dependency.setdefault(self._make_relative(dependency), line)

    def _make_relative(self, path: str) -> str:
        path = _normalize_path(path)
        return posixpath.relpath(path, self._root) if path[:1] == self._root[:1] == "/" else path


def _normalize_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _split_path(path: str) -> list[str]:
    return [part for part in posixpath.normpath(path).split("/") if part not in ("", ".", "..")][-MAX_PATH_COMPONENTS:]
