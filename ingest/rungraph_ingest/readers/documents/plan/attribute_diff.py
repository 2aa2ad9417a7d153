"""Finds the top-level attributes that a change modifies. Only their names are returned, never values."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from rungraph_ingest.readers.documents.common.decoding import decode_object, decode_value
from rungraph_ingest.readers.documents.plan.models import ChangeJson
from rungraph_schema.enums import Action

IDENTIFIER = re.compile(r"[\w-]{1,200}")


def find_forcing_attributes(change: ChangeJson) -> tuple[str, ...]:
    """Return the attributes that force `change` to be a replacement."""
    paths = decode_value(change.replace_paths) or []
    return _normalize_names(path[0] for path in paths if isinstance(path, list) and path)


def find_edited_attributes(change: ChangeJson, action: Action, forced_by: tuple[str, ...]) -> tuple[str, ...]:
    """Return the attributes that an update or a replacement edits, and none for any other `action`."""
    if action is Action.UPDATE:
        return find_differing_attributes(change)
    if action is not Action.REPLACE:
        return ()
    # A new object lacks the defaults that the provider set on the old one. That is not an edit.
    after = decode_object(change.after)
    return tuple(
        name for name in find_differing_attributes(change) if name in forced_by or not _is_empty(after.get(name))
    )


def find_differing_attributes(change: ChangeJson) -> tuple[str, ...]:
    before, after = decode_object(change.before), decode_object(change.after)
    unknown = decode_object(change.after_unknown)
    return _normalize_names(
        name
        for name in before.keys() | after.keys()
        if _is_different(before.get(name), after.get(name), unknown.get(name))
    )


def _is_different(before: Any, after: Any, unknown: Any) -> bool:
    """Return whether `before` and `after` differ, ignoring the parts that `unknown` marks as known after apply."""
    if unknown is True:
        return False
    if isinstance(before, dict) and isinstance(after, dict):
        unknown_by_key = unknown if isinstance(unknown, dict) else {}
        return any(
            _is_different(before.get(key), after.get(key), unknown_by_key.get(key))
            for key in before.keys() | after.keys()
        )
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        unknown_items = unknown if isinstance(unknown, list) and len(unknown) == len(after) else [None] * len(after)
        return any(map(_is_different, before, after, unknown_items, strict=False))
    return before != after and not (_is_empty(before) and _is_empty(after))


def _is_empty(value: Any) -> bool:
    return value in (None, "", [], {})


def _normalize_names(names: Iterable[Any]) -> tuple[str, ...]:
    """Return the distinct `names` that are valid identifiers, interned and sorted."""
    return tuple(sorted({sys.intern(name) for name in names if isinstance(name, str) and IDENTIFIER.fullmatch(name)}))
