"""Multi-pattern literal search, backed by Hyperscan."""

import threading
from collections.abc import Sequence

import hyperscan


class KeywordMatcher:
    """A compiled set of literal byte strings that one pass over a text searches for."""

    def __init__(self, keywords: Sequence[bytes], *, ignore_case: bool = False) -> None:
        """Compile `keywords`, of which there must be at least one. None may be empty or contain a NUL."""
        self._database = hyperscan.Database()
        flags = hyperscan.HS_FLAG_CASELESS if ignore_case else 0
        self._database.compile(expressions=list(keywords), ids=list(range(len(keywords))), flags=flags, literal=True)
        self._thread_local = threading.local()

    def find_matches(self, text: bytes) -> list[tuple[int, int]]:
        """Return the end offset and keyword index of each occurrence in `text`, sorted. Occurrences may overlap."""
        if not hasattr(self._thread_local, "scratch"):  # Concurrent scans cannot share scratch space.
            self._thread_local.scratch = hyperscan.Scratch(self._database)
        matches: list[tuple[int, int]] = []
        add_match = matches.append
        self._database.scan(
            text,
            match_event_handler=lambda keyword, _start, end, _flags, _context: add_match((end, keyword)),
            scratch=self._thread_local.scratch,
        )
        matches.sort()
        return matches
