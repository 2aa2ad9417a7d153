"""What a guard of the gate matches."""

import re
from collections.abc import Container
from itertools import product

from rungraph_archive.selection.globs import compile_address_glob, has_wildcard, matches_name
from rungraph_schema.addresses import (
    is_resource,
    normalize_address,
    parse_instance_address,
    strip_instance_keys,
)
from rungraph_schema.errors import InvalidInput

MAX_KEY_COUNT = 8
"""With more keys than this, an instance matches if its resource does, since each key doubles the forms to test."""

_BRACKETS = re.compile(r"\[[^\]]*\]")
_LIST_SEPARATOR = re.compile(r"[,;\s]")
_NON_RESOURCE = re.compile(r"(?:^|\.)(?:output|var|local|provider|check|action)\.")
_REDACTED_KEY = re.compile(r'\["\[(?:redacted|long key)')


class Guard:
    """A glob of nodes or instances. It also accepts `a.b[key]`, which a shell leaves of `a.b["key"]`, and `a.b.0`."""

    def __init__(self, user_input: str, glob: str, stack_glob: str | None = None) -> None:
        """Without `stack_glob`, the guard applies to every stack."""
        self.user_input, self.stack_glob, self.glob = user_input, stack_glob, glob.strip()
        without_keys = _BRACKETS.sub("", "".join(parse_instance_address(self.glob).segments))
        if _LIST_SEPARATOR.search(without_keys):
            raise _make_list_error(user_input)
        if not re.search(r"[.*?]", without_keys):
            example = f"{self.glob or 'TYPE'}.*"
            raise InvalidInput(f"invalid guard '{user_input}': expected an address or a glob, such as '{example}'")
        glob = re.sub(r"\.(\d+)$", r"[\1]", self.glob)
        self.node_glob = _BRACKETS.sub("", glob) if has_wildcard(without_keys) else normalize_address(glob)
        self.has_instance_key = "[" in glob
        self._matches_node_glob = compile_address_glob(self.node_glob)
        self._matches_unquoted = compile_address_glob(glob.replace('"', ""))
        self._matches_contents = compile_address_glob(glob.replace('"', "") + ".*")
        self._names_non_resource = bool(_NON_RESOURCE.search(self.node_glob))

    def applies_to(self, stack_name: str) -> bool:
        """Return whether the guard applies to `stack_name`. A plan of no known stack, "", may be of any."""
        return self.stack_glob in (None, stack_name) or not stack_name or matches_name(stack_name, str(self.stack_glob))

    def matches_node(self, node: str) -> bool:
        """Return whether `node` is guarded. A module or a broad glob covers only resources, unless it names a kind."""
        return (self._names_non_resource or is_resource(node)) and self._matches_node_glob(node)

    def matches_instance(self, instance: str) -> bool:
        """Return whether `instance` is guarded. An omitted key matches any key, and a redacted key any guard."""
        segments, keys = parse_instance_address(instance)
        if not self.has_instance_key or not any(keys) or has_redacted_key(instance) or len(keys) > MAX_KEY_COUNT:
            return self._matches_node_glob(strip_instance_keys(instance)) or self._matches_form(
                instance.replace('"', "")
            )
        choices = [(segment + key.replace('"', ""), segment) for segment, key in zip(segments, keys, strict=True)]
        return any(self._matches_form("".join(form)) for form in product(*choices))

    def _matches_form(self, unquoted_instance: str) -> bool:
        if self._matches_unquoted(unquoted_instance):
            return True
        return self.has_instance_key and self._matches_contents(unquoted_instance)


def parse_guard(user_input: str, stack_names: Container[str]) -> Guard:
    """Parse `ADDRESS` or `STACK:ADDRESS`, where either part may be a glob."""
    user_input = user_input.strip()
    stack_glob = user_input.partition("[")[0].rpartition(":")[0]
    if _LIST_SEPARATOR.search(stack_glob) and stack_glob not in stack_names:
        raise _make_list_error(user_input)
    return Guard(user_input, user_input.removeprefix(f"{stack_glob}:"), stack_glob or None)


def has_redacted_key(instance: str) -> bool:
    return bool(_REDACTED_KEY.search(instance))


def _make_list_error(user_input: str) -> InvalidInput:
    return InvalidInput(f"invalid guard '{user_input}': it is a list; give each address or glob as a guard of its own")
