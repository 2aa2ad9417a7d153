"""Presenters for the queries about what changed: `changes`, `history`, `diff`, `drift`, `timing` and `durations`."""

from dataclasses import replace

from rungraph_cli.presenters.columns import (
    ROW_RUN_COLUMNS,
    build_run_heading,
    format_actor,
    format_change_cause,
    format_commit,
    format_edit_cause,
    join_nonempty,
    truncate_message,
)
from rungraph_cli.render.notes import ResultCaveats
from rungraph_cli.render.presenter import Columns, HeadingLine, Presenter, get_nodes
from rungraph_schema.plurals import format_count
lazy from rungraph_archive.queries.changes import (
    ChangeConnection,
    ChangeResult,
    ChangesQuery,
    DriftConnection,
    DriftQuery,
    DriftResult,
)
lazy from rungraph_archive.queries.diff import Comparison, Difference, DiffQuery
lazy from rungraph_archive.queries.history import HistoryConnection, HistoryEntry, HistoryQuery
lazy from rungraph_archive.queries.timing import (
    Duration,
    DurationConnection,
    DurationsQuery,
    RunTiming,
    TimedStep,
    TimingQuery,
)

MAX_LISTED_EDITS = 20

ACTION_COLUMNS: Columns[ChangeResult | Duration | TimedStep] = {
    "address": lambda row: row.address,
    "action": lambda row: row.action,
    "status": lambda row: row.status,
}


def _format_line_reference(change: ChangeResult) -> object:
    """Return the line number of `change`, with its file if that is not the main file of its run."""
    if change.source == change.run.source:
        return change.line
    return f"{change.source}:{change.line}" if change.line else change.source


def _build_run_changes_heading(query: ChangesQuery, result: ChangeConnection) -> list[HeadingLine]:
    if not result.nodes:
        return []
    run = result.nodes[0].run
    details = [("Commit ", format_commit(run)), ("Started by ", format_actor(run)), ("Lines are of ", run.source)]
    return [build_run_heading(run), *((label, value) for label, value in details if value)]


CHANGES: Presenter[ChangesQuery, ChangeConnection, ChangeResult] = Presenter(
    summary="What runs changed, and why.",
    example="--stack '*-prod' --since 7d --action replace",
    positional_field="run",
    get_rows=get_nodes,
    columns={**ROW_RUN_COLUMNS, **ACTION_COLUMNS, "why": format_change_cause},
    grouping_columns=tuple(ROW_RUN_COLUMNS),
    get_caveats=lambda result: ResultCaveats(are_all_changes_known=result.all_known),
    select_variant=lambda query: RUN_CHANGES if query.run else None,
)
RUN_CHANGES: Presenter[ChangesQuery, ChangeConnection, ChangeResult] = replace(
    CHANGES,
    columns={
        **ACTION_COLUMNS,
        "why": format_edit_cause,
        "moved from": lambda change: change.moved_from,
        "line": _format_line_reference,
    },
    grouping_columns=(),
    build_heading=_build_run_changes_heading,
)


def _format_history_detail(entry: HistoryEntry) -> str:
    change = join_nonempty(" ", entry.action, entry.status and f"({entry.status})", format_edit_cause(entry))
    return entry.other or truncate_message(entry.message) or change


HISTORY: Presenter[HistoryQuery, HistoryConnection, HistoryEntry] = Presenter(
    summary="All that happened to an address.",
    example="'aws_subnet.*' --since 30d --newest-first",
    get_rows=get_nodes,
    columns={
        **ROW_RUN_COLUMNS,
        "event": lambda entry: entry.event,
        "address": lambda entry: entry.address,
        "detail": _format_history_detail,
    },
    grouping_columns=tuple(ROW_RUN_COLUMNS),
    get_caveats=lambda result: ResultCaveats(coverage=result.coverage),
)


def _build_diff_heading(query: DiffQuery, result: Comparison) -> list[HeadingLine]:
    lines = [build_run_heading(result.base, "From run"), build_run_heading(result.run, "To run")]
    for edit in result.edits[:MAX_LISTED_EDITS]:
        lines.append((f"- {edit.action} ", edit.address, ": ", format_change_cause(edit)))
    if result.edit_count > MAX_LISTED_EDITS:
        lines.append((f"- and {result.edit_count - MAX_LISTED_EDITS:,} more edits",))
    difference_count = format_count(result.total_count, "difference")
    lines.append((difference_count if result.conclusive else f"{difference_count} known; the files cannot show all",))
    return lines


DIFF: Presenter[DiffQuery, Comparison, Difference] = Presenter(
    summary="A run against the last successful apply.",
    example="--stack network-prod",
    positional_field="run",
    get_rows=get_nodes,
    columns={
        "subject": lambda difference: difference.subject,
        "change": lambda difference: difference.change,
        "address": lambda difference: difference.address,
        "before": lambda difference: difference.before,
        "after": lambda difference: difference.after,
    },
    build_heading=_build_diff_heading,
    get_caveats=lambda result: ResultCaveats(result.caveats),
)

DRIFT: Presenter[DriftQuery, DriftConnection, DriftResult] = Presenter(
    summary="What a plan found changed outside Terraform.",
    example="3f2a9c1d",
    get_rows=get_nodes,
    columns={
        "address": lambda drift: drift.address,
        "action": lambda drift: drift.action,
        "attributes": lambda drift: drift.attributes,
    },
)


def _build_timing_heading(query: TimingQuery, result: RunTiming) -> list[HeadingLine]:
    critical_path = "not shown by this log" if result.critical_seconds is None else f"{result.critical_seconds:g} s"
    lines = [build_run_heading(result.run), (f"Critical path: {critical_path}",)]
    if breakdown := result.breakdown:
        summary = (
            f"Whole run: {breakdown.seconds:g} s, of which {breakdown.before_seconds:g} s before the first call, "
            f"{breakdown.working_seconds:g} s in the critical calls, "
            f"{breakdown.waiting_seconds:g} s waiting between them and {breakdown.after_seconds:g} s after the last"
        )
        lines.append((summary,))
    if result.whole_seconds:
        lines.append(("Times are in whole seconds, so 0 means less than one",))
    return lines


TIMING: Presenter[TimingQuery, RunTiming, TimedStep] = Presenter(
    summary="Where a run's time went.",
    example="3f2a9c1d --critical",
    positional_field="run",
    get_rows=get_nodes,
    columns={
        **ACTION_COLUMNS,
        "started (UTC)": lambda step: step.started_at,
        "seconds": lambda step: step.seconds,
        "critical": lambda step: step.critical,
        "waited": lambda step: step.waited_seconds,
    },
    optional_columns=("started (UTC)", "waited"),
    build_heading=_build_timing_heading,
)

DURATIONS: Presenter[DurationsQuery, DurationConnection, Duration] = Presenter(
    summary="How long a resource's changes took.",
    example="aws_eks_cluster.main",
    get_rows=get_nodes,
    columns={**ROW_RUN_COLUMNS, **ACTION_COLUMNS, "seconds": lambda duration: duration.seconds},
    grouping_columns=tuple(ROW_RUN_COLUMNS),
)
