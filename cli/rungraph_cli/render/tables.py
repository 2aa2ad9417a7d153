"""Text tables. In a pipe, a row is one line. On a terminal, a table is compacted in steps and never splits a word."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from rich.cells import cell_len

from rungraph_schema.addresses import INSTANCE_KEY

GAP = "  "
INDENT = "    "
MAX_NARROW_COLUMN_WIDTH = 24
"""Wider text is as readable below its row as in a column."""
WORD = re.compile(rf"(?:{INSTANCE_KEY}|\S)+")
"""A line is never broken at a space inside an instance key."""


def get_terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def wrap_text(text: str, width: int | None, indent: str = "", hanging_indent: str = GAP) -> list[str]:
    """Break `text` into lines of at most `width` cells. A word that does not fit with its indent is not indented."""
    if width is None or cell_len(indent + text) <= width:
        return [indent + text]
    lines: list[str] = []
    for word in WORD.findall(text):
        if lines and cell_len(extended_line := f"{lines[-1]} {word}") <= width:
            lines[-1] = extended_line
        else:
            indented = indent + (hanging_indent if lines else "") + word
            lines.append(indented if cell_len(indented) <= width else word)
    return lines


@dataclass
class TextTable:
    """Uses Rich only to measure text. Its tables truncate cells, and take a second for each thousand rows."""

    columns: dict[str, list[str]]
    """The cells under each title."""
    key_column: str | None = None
    """The column that identifies a row. A cell too long for it ends the line, and the row continues on the next."""
    grouping_columns: Sequence[str] = ()
    """Columns that can become a line above the rows that share their values."""
    optional_columns: Sequence[str] = ()
    """Columns that can be omitted, least useful first."""

    _columns_above: dict[str, list[str]] = field(init=False, default_factory=dict)
    _columns_below: dict[str, list[str]] = field(init=False, default_factory=dict)
    _footer_values: list[str] = field(init=False, default_factory=list)
    _omitted_titles: list[str] = field(init=False, default_factory=list)

    def render(self, width: int | None) -> Iterator[str]:
        """Return the lines of the table, compacted to `width` cells unless that is None."""
        widths = {title: max(map(cell_len, [title, *cells])) for title, cells in self.columns.items()}
        if width is not None and self._get_available_width(widths, width) < 0:
            if all(len(cells) == 1 for cells in self.columns.values()):
                return self._render_vertically(width)
            self._fit_to_width(widths, width)
        return self._render_rows({title: widths[title] for title in self.columns}, width)

    @property
    def _key_title(self) -> str:
        return self.key_column or next(iter(self.columns))

    def _get_available_width(self, widths: dict[str, int], width: int) -> int:
        """Return how much of `width` the remaining columns leave unused. It is negative if they overflow."""
        return width + len(GAP) - sum(widths[title] + len(GAP) for title in self.columns)

    def _fit_to_width(self, widths: dict[str, int], width: int) -> None:
        """Remove columns until the table fits `width`, and set the width of the key column in `widths`."""
        key_title = self._key_title
        full_key_width, key_lengths = widths[key_title], list(map(cell_len, self.columns[key_title]))

        def get_key_width(limit: int) -> int:
            return max([len(key_title), *(length for length in key_lengths if length <= limit)])

        # One address that nearly fills the line must not remove columns from every row.
        widths[key_title] = get_key_width(width * 2 // 3)
        for compact in self._iterate_compaction_steps(key_title, widths):
            if self._get_available_width(widths, width) >= 0:
                break
            compact()
        widths[key_title] = len(key_title)
        while self._get_available_width(widths, width) < 0 and len(self.columns) > 1:
            self._move_below([title for title in self.columns if title != key_title][-1])
        available_key_width = len(key_title) + self._get_available_width(widths, width)
        widths[key_title] = get_key_width(min(full_key_width, available_key_width))

    def _iterate_compaction_steps(self, key_title: str, widths: dict[str, int]) -> Iterator[Callable[[], None]]:
        """Yield the steps that narrow the table, in order. Call each before requesting the next."""
        yield self._move_groups_above
        for title in self._find_uniform_columns(key_title, widths):
            if title in ("stack", *self.optional_columns) or not self.columns[title][0]:
                yield partial(self._move_to_footer, title)
        for title in list(reversed(self.columns)):
            if title != key_title and widths[title] > MAX_NARROW_COLUMN_WIDTH:
                yield partial(self._move_below, title)
        for title in self.optional_columns:
            if title in self.columns:
                yield partial(self._omit_column, title)
        for title in self._find_uniform_columns(key_title, widths):
            yield partial(self._move_to_footer, title)

    def _find_uniform_columns(self, key_title: str, widths: dict[str, int]) -> list[str]:
        """Return the titles of the columns, other than `key_title`, whose cells are all equal, widest first."""
        titles = [title for title, cells in self.columns.items() if title != key_title and len(set(cells)) == 1]
        return sorted(titles, key=widths.__getitem__, reverse=True)

    def _move_groups_above(self) -> None:
        self._columns_above = {
            title: self.columns.pop(title) for title in self.grouping_columns if title in self.columns
        }

    def _move_to_footer(self, title: str) -> None:
        if text := self.columns.pop(title)[0]:
            self._footer_values.append(f"{title} {text}")

    def _move_below(self, title: str) -> None:
        self._columns_below = {title: self.columns.pop(title)} | self._columns_below

    def _omit_column(self, title: str) -> None:
        del self.columns[title]
        self._omitted_titles.append(title)

    def _render_vertically(self, width: int) -> Iterator[str]:
        """Yield the table's only row, with each column on a line of its own."""
        indent = " " * (max(map(len, self.columns)) + len(GAP))
        for title, (text,) in self.columns.items():
            if not text:
                continue
            first_line, *other_lines = wrap_text(text, width, indent, "")
            if first_line.startswith(" "):
                yield title + first_line[len(title) :]
            else:
                yield from (title, first_line)
            yield from other_lines

    def _render_rows(self, widths: dict[str, int], width: int | None) -> Iterator[str]:
        column_widths, key_index = list(widths.values()), list(widths).index(self._key_title)
        yield _join_cells(list(widths), column_widths)
        previous_group = ""
        for row_index, row in enumerate(zip(*self.columns.values(), strict=True)):
            group = GAP.join(cells[row_index] for cells in self._columns_above.values() if cells[row_index])
            if group != previous_group:
                yield from ("", *wrap_text(group, width))
                previous_group = group
            if width is None or cell_len(row[key_index]) <= column_widths[key_index]:
                yield _join_cells(row, column_widths)
            else:
                yield from _split_row(row, key_index, column_widths, width)
            for title, cells in self._columns_below.items():
                if cells[row_index]:
                    yield from wrap_text(f"{title}: {cells[row_index]}", width, INDENT)
        yield from self._render_footer(width)

    def _render_footer(self, width: int | None) -> Iterator[str]:
        if self._footer_values or self._omitted_titles:
            yield ""
        if self._footer_values:
            yield from wrap_text(f"In each row above: {', '.join(self._footer_values)}.", width)
        if self._omitted_titles:
            yield from wrap_text(f"No room for: {', '.join(self._omitted_titles)}. A pipe gets all.", width)


def _join_cells(cells: Sequence[str], column_widths: list[int]) -> str:
    padded = (text + " " * (width - cell_len(text)) for text, width in zip(cells, column_widths, strict=True))
    return GAP.join(padded).rstrip()


def _split_row(row: Sequence[str], key_index: int, column_widths: list[int], width: int) -> list[str]:
    """Return the lines of a `row` whose cell at `key_index` overflows its column, so that later cells stay aligned."""

    def join_range(start: int, end: int) -> str:
        return _join_cells([text if start <= index < end else "" for index, text in enumerate(row)], column_widths)

    lines = [join_range(0, key_index + 1)]
    if cell_len(lines[0]) > width:
        lines = [join_range(0, key_index), row[key_index]]
    lines.append(join_range(key_index + 1, len(row)))
    return [line for line in lines if line]
