"""The notes below a table, which report what a result may lack."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rungraph_schema.plurals import format_count
lazy from rungraph_archive.queries.pagination import Connection


class CoverageCounts(Protocol):
    """The `coverage` field of a result."""

    complete: int
    partial: int
    graphless: int
    unresolved_links: int


class ResultCaveats(NamedTuple):
    """The parts of a result that limit how far it can be trusted."""

    messages: Sequence[str] = ()
    coverage: CoverageCounts | None = None
    are_all_changes_known: bool = True
    nearest_match: str | None = None
    """The most similar address, if none matches. A heading reports it, so only the warnings include it."""
    unresolved_count: int = 0
    """The unresolved links of a result with no `coverage`. As with `nearest_match`, only the warnings include it."""


def format_notes(result: object, row_count: int, caveats: ResultCaveats, *, warnings_only: bool = False) -> list[str]:
    """Return the notes for `result`. With `warnings_only`, return those for a format that has no heading or notes."""
    notes = [f"Caution: {message}." for message in caveats.messages]
    if isinstance(result, Connection) and (note := _describe_rows(result, row_count, caveats, warnings_only)):
        notes.append(note)
    if not caveats.are_all_changes_known:
        notes.append("Caution: the log does not show every planned change.")
    unresolved_count = caveats.unresolved_count if warnings_only else 0
    if coverage := caveats.coverage:
        unresolved_count = coverage.unresolved_links
        if coverage.partial or coverage.graphless or not warnings_only:
            notes.append(
                f"Runs behind this: {coverage.complete:,} complete, {coverage.partial:,} partial, "
                f"{coverage.graphless:,} with no graph."
            )
    if unresolved_count:
        reads = format_count(unresolved_count, "read of another stack has", "reads of other stacks have")
        notes.append(f"Caution: {reads} no known producer, and could add to this; see rungraph links --unresolved.")
    return notes


def _describe_rows(result: Connection, row_count: int, caveats: ResultCaveats, warnings_only: bool) -> str | None:
    """Return the note that explains why the rows of `result` are truncated or absent, if one is needed."""
    if result.page_info.has_next_page:
        return f"Showing {row_count:,} of {result.total_count:,} rows; --first shows more."
    if caveats.nearest_match:
        return f"Nothing matches; did you mean {caveats.nearest_match}?" if warnings_only else None
    if result.no_match:
        return f"{result.no_match[0].upper()}{result.no_match[1:]}."
    if not row_count and not warnings_only and caveats.coverage is None:
        return "Nothing to list."
    return None
