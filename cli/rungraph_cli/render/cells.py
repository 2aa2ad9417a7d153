"""The text of table cells."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from datetime import datetime

from rungraph_cli.render.presenter import Columns

HIDDEN_IF_UNIFORM = frozendict(
    {"commit": "", "by": "", "moved from": "", "labels": "", "in stack": "", "evidence": "", "advice": ""}
    | {"status": "", "certain": "yes"}
)
"""A column that has this text in every row is hidden."""
TARGET_STACK_COLUMN = "target's stack"
"""This column is hidden if it is the same in every row. The heading then names the stack."""


def format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, list):
        return ", ".join(map(format_cell, value))
    if is_dataclass(value):
        return " ".join(f"{name}={format_cell(field_value)}" for name, field_value in vars(value).items())
    return str(value)


def format_columns[RowT](columns: Columns[RowT], rows: Sequence[RowT]) -> dict[str, list[str]]:
    """Return the cells of `rows` under each title in `columns`, without the columns that carry no information."""
    cells_by_title = {}
    for title, get_value in columns.items():
        cells = [format_cell(get_value(row)) for row in rows]
        distinct_cells = set(cells)
        is_uniform_target = title == TARGET_STACK_COLUMN and len(distinct_cells) == 1
        if not is_uniform_target and distinct_cells != {HIDDEN_IF_UNIFORM.get(title)}:
            cells_by_title[title] = cells
    return cells_by_title
