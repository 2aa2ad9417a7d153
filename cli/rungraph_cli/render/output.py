"""Printing of a result in each output format."""

import csv
import json
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import get_args, get_type_hints

from rungraph_archive.queries.pagination import Connection
from rungraph_cli.render.cells import format_cell, format_columns
from rungraph_cli.render.notes import format_notes
from rungraph_cli.render.presenter import HeadingLine, Presenter
from rungraph_cli.render.terminal import escape_control_characters, print_warning
from rungraph_schema.fields import to_camel_case
lazy from rungraph_archive.queries.runs import RunResult
lazy from rungraph_cli.render.diagrams import format_dot, format_mermaid
lazy from rungraph_cli.render.markdown import format_markdown
lazy from rungraph_cli.render.tables import TextTable, get_terminal_width, wrap_text

KEY_COLUMNS = ("address", "dependent", "node", "path", "stack")
"""The first of these that a table has identifies its rows."""
FORMULA_PREFIXES = ("=", "+", "-", "@")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    DOT = "dot"
    MERMAID = "mermaid"

    @property
    def is_diagram(self) -> bool:
        return self in (OutputFormat.DOT, OutputFormat.MERMAID)

    @property
    def is_table(self) -> bool:
        return self in (OutputFormat.TABLE, OutputFormat.MARKDOWN)


def print_result[QueryT, ResultT, RowT](
    presenter: Presenter[QueryT, ResultT, RowT], query: QueryT, result: ResultT, output_format: OutputFormat
) -> None:
    if output_format is OutputFormat.JSON:
        # The same document as in REST, but only ASCII, so that text from a log cannot control a terminal.
        print(json.dumps(result, indent=2, default=_convert_to_json))
        return
    rows = presenter.get_rows(result)
    notes = format_notes(result, len(rows), presenter.get_caveats(result), warnings_only=not output_format.is_table)
    if output_format.is_table:
        heading = presenter.build_heading(query, result)
        columns = format_columns(presenter.columns, rows or presenter.get_fallback_rows(result))
        if output_format is OutputFormat.MARKDOWN:
            print(format_markdown(heading, columns, notes, split_by_stack=presenter.splits_markdown_by_stack))
        else:
            print(_format_text(heading, columns, notes, presenter.grouping_columns, presenter.optional_columns))
        return
    if output_format is OutputFormat.CSV:
        _print_csv(_get_row_class(result), rows)
    else:
        assert presenter.build_edges
        edges = [edge for row in rows for edge in presenter.build_edges(row)]
        print(format_dot(edges) if output_format is OutputFormat.DOT else format_mermaid(edges))
    for note in notes:
        print_warning(note)


def _format_text(
    heading: list[HeadingLine],
    columns: dict[str, list[str]],
    notes: list[str],
    grouping_columns: Sequence[str],
    optional_columns: Sequence[str],
) -> str:
    width = get_terminal_width()
    heading_lines, table_lines, note_lines = [], [], []
    for line in heading:
        heading_lines += wrap_text(escape_control_characters("".join(line)), width)
    if any(columns.values()):
        escaped_columns = {title: list(map(escape_control_characters, cells)) for title, cells in columns.items()}
        key_column = next((title for title in KEY_COLUMNS if title in columns), None)
        table_lines = list(TextTable(escaped_columns, key_column, grouping_columns, optional_columns).render(width))
    for note in notes:
        note_lines += wrap_text(escape_control_characters(note), width)
    return "\n\n".join("\n".join(lines) for lines in (heading_lines, table_lines, note_lines) if lines)


def _convert_to_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    assert is_dataclass(value)
    return {to_camel_case(field.name): getattr(value, field.name) for field in fields(value)}


def _get_row_class(result: object) -> type:
    """Return the class of the rows of `result`, even if it has none. An unpaginated result is its own row."""
    if not isinstance(result, Connection):
        return type(result)
    row_class: type = get_args(get_type_hints(type(result))["nodes"])[0]
    return row_class


def _print_csv(row_class: type, rows: Sequence[object]) -> None:
    names = [field.name for field in fields(row_class)]
    getters = [attrgetter(name) for name in names]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(to_camel_case, names))
    writer.writerows([_format_csv_cell(get_value(row)) for get_value in getters] for row in rows)


def _format_csv_cell(value: object) -> str:
    """Return `value` as text that a spreadsheet does not evaluate as a formula. A run is represented by its id."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.isoformat()
    text = escape_control_characters(value.id if isinstance(value, RunResult) else format_cell(value))
    return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text
