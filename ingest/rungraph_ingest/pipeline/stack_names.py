"""Derives stack names from `--stack`, `--stack-pattern` or the file name. Stacks are never merged by a guess."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rungraph_ingest.readers.locations import DEFAULT_WORKSPACE
from rungraph_ingest.sources.paths import parse_workspace_path
from rungraph_schema.errors import InvalidInput
from rungraph_schema.paths import strip_compression_suffix
from rungraph_schema.stacks import MAX_STACK_NAME_LENGTH, check_stack_name, is_valid_stack_name

_FIELD_REGEXES = frozendict({"{stack}": "([^/]+)", "{stack**}": "(.+)", "{workspace}": "(?P<workspace>[^/]+)"})
_TOKEN_REGEXES = _FIELD_REGEXES | {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def sanitize_stack_name(name: str) -> str:
    """Convert `name`, derived from a path or a log, to a valid stack name. Distinct inputs give distinct names."""
    if is_valid_stack_name(name):
        return name
    suffix = "~" + hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    printable_name = "".join(character if character.isprintable() else "?" for character in name)
    return printable_name.strip()[: MAX_STACK_NAME_LENGTH - len(suffix)] + suffix


def build_ungrouped_name(source: str, first_run_id: str) -> str:
    """Return the name of the ungrouped stack for the file `source`. A compressed copy gets the same name."""
    file_name = strip_compression_suffix(re.split(r"[/\\]", source)[-1])
    return sanitize_stack_name(f"{file_name or 'log'}-{first_run_id[:8]}")


@dataclass(frozen=True)
class StackNameResolver:
    """Maps a path to a stack name, using a fixed `stack`, a `pattern` over paths, or neither."""

    stack: str | None = None
    pattern: str | None = None

    def __post_init__(self) -> None:
        if self.stack is not None and self.pattern is not None:
            raise InvalidInput("--stack and --stack-pattern are mutually exclusive")
        if self.stack is not None:
            check_stack_name(self.stack)
        if self.pattern is not None:
            _validate_pattern(self.pattern)

    @property
    def is_configured(self) -> bool:
        return bool(self.stack or self.pattern)

    def resolve_name(self, *paths: str, directory: str | None = None) -> str | None:
        """Return the fixed stack name, or the name from the first of `paths` whose end matches the pattern.

        `directory` is the directory argument that contains the file. The state of a workspace other than the default
        gives `name@workspace`.
        """
        if not self.pattern:
            return self.stack
        regex = _compile_pattern(self.pattern)
        for path in paths:
            for variant, workspace in _iterate_path_variants(path, self.pattern):
                for suffix in _iterate_suffixes(variant, directory, self.pattern):
                    if match := regex.search(suffix):
                        return _build_stack_name(match, workspace)
        raise InvalidInput(f"its path does not match --stack-pattern '{self.pattern}'")


def _validate_pattern(pattern: str) -> None:
    field_counts = Counter(re.findall(r"\{[^{}]*\}", pattern))
    workspace_count = field_counts.pop("{workspace}", 0)
    if workspace_count > 1 or not field_counts or not field_counts.keys() <= _FIELD_REGEXES.keys():
        raise InvalidInput(
            "--stack-pattern needs {stack} or {stack**}, and no other field but one {workspace}, as in 'logs/{stack}/*'"
        )


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    tokens = re.split(r"(\{[^{}]*\}|\*\*/|\*\*|\*|\?)", pattern.removeprefix("./"))
    body = "".join(_TOKEN_REGEXES.get(token) or re.escape(token) for token in tokens)
    return re.compile(rf"(?:^|/){body}\Z", re.DOTALL)


def _build_stack_name(match: re.Match[str], workspace: str) -> str:
    """Join the stack fields of `match`, and append its workspace field, or else `workspace`, unless it is `default`."""
    components = list(match.groups())
    if "workspace" in match.re.groupindex:
        workspace = components.pop(match.re.groupindex["workspace"] - 1)
    name = "/".join(components)
    return sanitize_stack_name(name if workspace == DEFAULT_WORKSPACE else f"{name}@{workspace}")


def _iterate_suffixes(path: str, directory: str | None, pattern: str) -> Iterator[str]:
    """Yield `path` from the given file or `directory` on, and then with one more parent directory at a time.

    A directory above the given path is therefore part of a match only if `pattern` needs it.
    """
    components, pattern = path.split("/"), pattern.removeprefix("./")
    parents = (directory or "").replace("\\", "/").rstrip("/").split("/")
    if directory and components[: len(parents)] == parents:
        # A leading `{stack}` means each entry of the directory. The directory's own name would merge them all.
        start = len(parents) if pattern.startswith("{stack}") else len(parents) - 1
    elif pattern.startswith("{stack**}"):
        start = 0  # The file's name alone would merge the states of different directories.
    else:
        start = len(components) - 1
    for index in range(start, -1, -1):
        yield "/".join(components[index:])


def _iterate_path_variants(path: str, pattern: str) -> Iterator[tuple[str, str]]:
    """Yield the variants of `path` that `pattern` may match, each with the workspace that was removed from it."""
    pattern_matches_workspace = re.search(r"\{workspace\}|env:|env%3A|tfstate\.d/", pattern)
    path = path.replace("\\", "/")
    for variant in (path, strip_compression_suffix(path)):
        if not pattern_matches_workspace and (parsed := parse_workspace_path(variant)):
            yield parsed.default_path, parsed.workspace
        else:
            yield variant, DEFAULT_WORKSPACE
