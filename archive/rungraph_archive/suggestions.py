"""Errors for unknown names, with near matches."""

from collections.abc import Iterable

lazy from rapidfuzz import fuzz, process

from rungraph_schema.errors import NotFound

MAX_SUGGESTIONS = 5
MIN_SIMILARITY_PERCENT = 65


def make_not_found_error(error_type: type[NotFound], message: str, user_input: str, known: Iterable[str]) -> NotFound:
    """Return an `error_type` with `message`, followed by the names in `known` that are nearest to `user_input`."""
    names = sorted(set(known) - {user_input})
    # The most common mistakes are not typos: an omitted module path, or a trailing attribute.
    related = [name for name in names if name.endswith(f".{user_input}") or user_input.startswith(f"{name}.")]
    scored = process.extract(
        user_input, names, scorer=fuzz.ratio, limit=MAX_SUGGESTIONS, score_cutoff=MIN_SIMILARITY_PERCENT
    )
    candidates = list(dict.fromkeys(related + [name for name, _, _ in scored]))
    suggestions = (candidates or [name for name in names if user_input in name])[:MAX_SUGGESTIONS]
    return error_type(f"{message}; did you mean {', '.join(suggestions)}?" if suggestions else message, suggestions)
