"""How well an address matches the text of a search."""

import re
from collections.abc import Callable
from enum import IntEnum

lazy from rapidfuzz.distance import OSA

from rungraph_archive.selection.globs import compile_address_glob, has_wildcard, matches_name
from rungraph_schema.addresses import normalize_address, parse_address
from rungraph_schema.enums import NodeKind

type Rank = tuple[int, ...]
"""Sorts the best match first."""

KIND_ORDER = frozendict({NodeKind.RESOURCE: 0, NodeKind.MODULE: 1, NodeKind.DATA: 2})
MIN_FUZZY_LENGTH = 3
CHARACTERS_PER_EDIT = 12


class MatchQuality(IntEnum):
    """Where in an address the text occurs, best first. The examples are for `module.net.aws_vpc.main_a`."""

    WHOLE = 0
    SUFFIX = 1
    """`aws_vpc.main_a`"""
    TYPE = 2
    """`aws_vpc` or `vpc`"""
    NAME = 3
    """`main_a`"""
    WORD = 4
    """`main`"""
    SUBSTRING = 5
    """`mai`"""
    MODULE = 6
    """`net`"""


class SearchPattern:
    """A glob, or any part of an address. Case affects the rank, and never whether it matches."""

    def __init__(self, user_input: str) -> None:
        self._user_input = user_input.strip()
        text = self._user_input.lower()
        self._matches_glob = compile_address_glob(text) if has_wildcard(text) or not text else None
        # Incomplete text can look like an output or an instance, so it also counts without normalization.
        self._texts = {text, normalize_address(text) or text}

    def rank_match(self, address: str) -> Rank | None:
        """Return the rank of `address`, or None if it does not match. All matches of a glob have the same rank."""
        lowered = address.lower()
        if self._matches_glob:
            return () if not self._user_input or self._matches_glob(lowered) else None
        qualities = [_get_match_quality(text, lowered) for text in self._texts if text in lowered]
        return (min(qualities), self._user_input not in address, *_get_tiebreak_key(address)) if qualities else None

    def rank_fuzzy_match(self, address: str) -> Rank | None:
        """Return the rank of an `address` that would match but for a typo or a trailing attribute, or else None."""
        text, lowered = min(self._texts, key=len), address.lower()
        if self._matches_glob or len(text) < MIN_FUZZY_LENGTH:
            return None
        if text.startswith((f"{lowered}.", f"{parse_address(lowered).local}.")):
            return 0, MatchQuality.WHOLE, *_get_tiebreak_key(address)
        max_distance = 1 + len(text) // CHARACTERS_PER_EDIT
        lengths = range(len(text) - max_distance, len(text) + max_distance + 1)
        distance, substring = min(
            (OSA.distance(text, substring, score_cutoff=max_distance), substring)
            for substring in _find_word_sequences(lowered, lengths) or [lowered]
        )
        if distance > max_distance:
            return None
        return distance, _get_match_quality(substring, lowered), *_get_tiebreak_key(address)


def compile_name_pattern(user_input: str) -> Callable[[str], bool]:
    """Return a case-insensitive predicate for names that are not addresses, from a glob or a substring."""
    text = user_input.strip().lower()
    glob = text if has_wildcard(text) else f"*{text}*"
    return lambda name: matches_name(name.lower(), glob)


def _get_match_quality(text: str, address: str) -> MatchQuality:
    parsed = parse_address(address)
    if text == address:
        return MatchQuality.WHOLE
    if "." in text and address.endswith(f".{text}"):
        return MatchQuality.SUFFIX
    if parsed.type and text in (parsed.type, parsed.type.partition("_")[2]):
        return MatchQuality.TYPE
    if address.endswith(f".{text}"):
        return MatchQuality.NAME
    if re.search(rf"(?<![^._-]){re.escape(text)}(?![^._-])", parsed.local):
        return MatchQuality.WORD
    return MatchQuality.SUBSTRING if text in parsed.local else MatchQuality.MODULE


def _get_tiebreak_key(address: str) -> Rank:
    """Sort resources before values, the root module before others, and short addresses before long ones."""
    parsed = parse_address(address)
    return KIND_ORDER.get(parsed.kind, len(KIND_ORDER)), parsed.module.count("."), len(address)


def _find_word_sequences(address: str, lengths: range) -> list[str]:
    """Return the substrings of `address` that consist of whole words and have one of `lengths`."""
    words = [match.span() for match in re.finditer(r"[^._-]+", address)]
    ends = {end for _, end in words}
    return [address[start : start + length] for start, _ in words for length in lengths if start + length in ends]
