"""Globs over addresses and names. `*` and `?` are the only wildcards, since addresses have brackets of their own."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase, translate

from rungraph_schema.addresses import iterate_module_offsets, strip_instance_keys

_MODULE_GLOB = re.compile(r"(?:module\.[^.]+\.)*module\.[^.]+")


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text


def is_address_glob(user_input: str) -> bool:
    """Return whether `user_input` has a wildcard outside its instance keys, unlike a["*.example.com"] or a[*]."""
    return has_wildcard(strip_instance_keys(user_input))


def matches_name(name: str, glob: str) -> bool:
    """Return whether `name`, which is not an address, matches `glob`."""
    return fnmatchcase(name, _escape_brackets(glob))


def compile_address_glob(glob: str) -> Callable[[str], bool]:
    """Return a predicate that matches `glob` in any module, so `aws_db_instance.*` matches the one in `module.db` too.

    A module's address matches everything in it.
    """
    escaped = _escape_brackets(glob.strip())
    alternatives = [escaped, f"{escaped}.*", f"{escaped}[[]*"] if _MODULE_GLOB.fullmatch(glob) else [escaped]
    pattern = re.compile("|".join(map(translate, alternatives)))
    return lambda address: any(pattern.match(address, offset) for offset in iterate_module_offsets(address))


def _escape_brackets(glob: str) -> str:
    return glob.replace("[", "[[]")
