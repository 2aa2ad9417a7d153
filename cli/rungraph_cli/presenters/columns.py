"""Columns and heading lines that several presenters share."""

import re

from rungraph_cli.render.cells import format_cell
from rungraph_cli.render.presenter import Columns, HeadingLine
lazy from rungraph_archive.queries.changes import ChangeResult
lazy from rungraph_archive.queries.dependencies import Dependency
lazy from rungraph_archive.queries.error_groups import ErrorGroup
lazy from rungraph_archive.queries.history import HistoryEntry
lazy from rungraph_archive.queries.runs import RunResult
lazy from rungraph_archive.queries.search import Node
lazy from rungraph_archive.queries.timing import Duration
lazy from rungraph_archive.queries.versions import VersionUse
lazy from rungraph_archive.selection.filters import ACTOR_LABEL, COMMIT_LABEL
lazy from rungraph_schema.enums import DeploymentStatus

SHORT_ID_LENGTH = 8
SHORT_COMMIT_LENGTH = 7
MAX_MESSAGE_LENGTH = 240

RUN_SPAN_COLUMNS: Columns[Dependency | ErrorGroup | Node | VersionUse] = {
    "runs": lambda row: row.run_count,
    "first seen (UTC)": lambda row: format_start_time(row.first_seen),
    "last seen (UTC)": lambda row: format_start_time(row.last_seen),
}
ROW_RUN_COLUMNS: Columns[ChangeResult | Duration | HistoryEntry] = {
    "stack": lambda row: row.stack,
    "started (UTC)": lambda row: format_start_time(row.run),
    "run": lambda row: format_short_id(row.run),
    "commit": lambda row: format_commit(row.run),
    "by": lambda row: format_actor(row.run),
}


def format_start_time(run: RunResult) -> str:
    return f"{run.started_at:%Y-%m-%d %H:%M}" if run.started_at else "undated"


def format_short_id(run: RunResult) -> str:
    return run.id[:SHORT_ID_LENGTH]


def format_commit(run: RunResult) -> str:
    commit = run.get_label(COMMIT_LABEL) or ""
    return commit[:SHORT_COMMIT_LENGTH] if re.fullmatch("[0-9a-f]{8,}", commit) else commit


def format_actor(run: RunResult) -> str:
    return run.get_label(ACTOR_LABEL) or ""


def format_current(current: bool | None) -> str:
    return "unknown" if current is None else format_cell(current)


def format_status(status: DeploymentStatus) -> str | None:
    """Return `status` if it adds to the `current` column."""
    return status if status in (DeploymentStatus.PLANNED, DeploymentStatus.NO_INSTANCES) else None


def truncate_message(message: str | None) -> str:
    """Return `message` on one line, truncated to `MAX_MESSAGE_LENGTH` characters."""
    line = " ".join((message or "").split())
    return line if len(line) <= MAX_MESSAGE_LENGTH else f"{line[:MAX_MESSAGE_LENGTH]}..."


def join_nonempty(separator: str, *parts: str | None) -> str:
    return separator.join(part for part in parts if part)


def format_edit_cause(change: ChangeResult | HistoryEntry) -> str:
    """Return the attributes that forced the replacement in `change`, or else its reason and changed attributes."""
    if change.forced_by:
        return f"forced by {format_cell(change.forced_by)}"
    return join_nonempty(": ", change.reason, format_cell(change.attributes))


def format_change_cause(change: ChangeResult) -> str:
    """Return the address that `change` moved from, if any, and the cause of its edit."""
    return join_nonempty("; ", change.moved_from and f"from {change.moved_from}", format_edit_cause(change))


def build_run_heading(run: RunResult, prefix: str = "Run") -> HeadingLine:
    start = f" at {format_cell(run.started_at)} UTC" if run.started_at else ""
    return f"{prefix} {format_short_id(run)} of ", run.stack, ": ", run.command or "run", f"{start}, {run.outcome}"
