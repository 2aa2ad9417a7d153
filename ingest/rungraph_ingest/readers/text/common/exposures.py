"""Records which kinds of credential a log contains, and on which lines. The values are never stored."""

from collections import Counter, defaultdict

from rungraph_ingest.readers.arguments import RunArguments
from rungraph_ingest.redaction.credentials import CredentialPattern
from rungraph_schema.observation import Exposure

_MAX_LINES = 100
_SEARCH_RADIUS = 100


class ExposureCollector:
    """The line numbers and line count for each kind of credential in a run."""

    def __init__(self) -> None:
        self._lines: dict[str, list[int]] = defaultdict(list)
        self._counts: Counter[str] = Counter()

    def scan_line(self, line_number: int, text: str, keyword_matches: list[tuple[CredentialPattern, str]]) -> None:
        """Record the credentials in `text`. `keyword_matches` pairs each keyword in it with its credential."""
        kinds = set()
        for credential, keyword in keyword_matches:
            if credential.kind not in kinds and _matches_near_keyword(credential, keyword, text):
                kinds.add(credential.kind)
                self.add_exposure(credential.kind, line_number)

    def add_exposure(self, kind: str, line_number: int) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= _MAX_LINES:
            self._lines[kind].append(line_number)

    def add_arguments(self, arguments: RunArguments) -> None:
        for line_number in arguments.lines_with_values:
            self.add_exposure("argument value", line_number)

    def move_from(self, other: ExposureCollector) -> None:
        """Add the exposures of `other` to this collector, and clear `other`."""
        for kind, lines in other._lines.items():
            self._lines[kind] = sorted(self._lines[kind] + lines)[:_MAX_LINES]
        self._counts += other._counts
        other._lines.clear()
        other._counts.clear()

    def build_exposures(self) -> list[Exposure]:
        return [
            Exposure(kind=kind, lines=self._lines[kind], count=count) for kind, count in sorted(self._counts.items())
        ]


def _matches_near_keyword(credential: CredentialPattern, keyword: str, text: str) -> bool:
    """Return whether `credential` matches near `keyword`. Provider lines can be too long to search in full."""
    if credential.pattern.pattern.startswith(keyword):  # A literal prefix is fast, and the match may be long.
        return bool(credential.pattern.search(text))
    offset = max(0, text.find(keyword))
    while offset >= 0:
        if credential.pattern.search(text, max(0, offset - _SEARCH_RADIUS), offset + 2 * _SEARCH_RADIUS):
            return True
        offset = text.find(keyword, offset + _SEARCH_RADIUS)
    return False
