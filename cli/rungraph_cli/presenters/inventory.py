"""Presenters for the inventory queries: `search`, `versions`, `stacks` and `files`."""

from rungraph_cli.presenters.columns import RUN_SPAN_COLUMNS, format_current, format_start_time, format_status
from rungraph_cli.render.notes import ResultCaveats
from rungraph_cli.render.presenter import HeadingLine, Presenter, get_nodes
lazy from rungraph_archive.queries.files import FilesQuery, LogFileConnection
lazy from rungraph_archive.queries.search import Node, NodeConnection, SearchQuery
lazy from rungraph_archive.queries.stacks import Stack, StackConnection, StacksQuery
lazy from rungraph_archive.queries.versions import VersionsQuery, VersionUse, VersionUseConnection
lazy from rungraph_schema.ingest_results import LogFile


def _build_search_heading(query: SearchQuery, result: NodeConnection) -> list[HeadingLine]:
    return [("Nothing matches ", query.pattern or "", ", but these come near")] if result.near_matches else []


def _get_search_caveats(result: NodeConnection) -> ResultCaveats:
    return ResultCaveats(nearest_match=result.near_matches[0].address if result.near_matches else None)


SEARCH: Presenter[SearchQuery, NodeConnection, Node] = Presenter(
    summary="Nodes by glob, type, module or provider.",
    example="'aws_iam_role.*' --current",
    positional_field="pattern",
    get_rows=get_nodes,
    get_fallback_rows=lambda result: result.near_matches,
    columns={
        "stack": lambda node: node.stack,
        "address": lambda node: node.address,
        "provider": lambda node: node.provider,
        "provider version": lambda node: node.provider_version,
        "current": lambda node: format_current(node.current),
        "status": lambda node: format_status(node.status),
        **RUN_SPAN_COLUMNS,
    },
    build_heading=_build_search_heading,
    get_caveats=_get_search_caveats,
)

VERSIONS: Presenter[VersionsQuery, VersionUseConnection, VersionUse] = Presenter(
    summary="The versions of tools and providers in use.",
    example="aws --latest",
    positional_field="name",
    get_rows=get_nodes,
    columns={
        "name": lambda row: row.name,
        "version": lambda row: row.version,
        "stack": lambda row: row.stack,
        "in use": lambda row: row.in_use,
        **RUN_SPAN_COLUMNS,
        "resources": lambda row: row.resource_count,
    },
)


def _build_stacks_heading(query: StacksQuery, result: StackConnection) -> list[HeadingLine]:
    counts = ", ".join(f"{outcome_count.count:,} {outcome_count.outcome}" for outcome_count in result.outcomes)
    return [(f"Outcomes: {counts}",)] if counts else []


STACKS: Presenter[StacksQuery, StackConnection, Stack] = Presenter(
    summary="The stacks in the archive.",
    example="--stack '*-prod'",
    get_rows=get_nodes,
    columns={
        "name": lambda stack: stack.name,
        "grouped": lambda stack: stack.grouped,
        "runs": lambda stack: stack.run_count,
        "shapes": lambda stack: stack.shape_count,
        "last run (UTC)": lambda stack: format_start_time(stack.last_run),
        "outcome": lambda stack: stack.last_outcome_run.outcome,
    },
    build_heading=_build_stacks_heading,
)

FILES: Presenter[FilesQuery, LogFileConnection, LogFile] = Presenter(
    summary="The files that workers have read.",
    example="--failed",
    get_rows=get_nodes,
    columns={
        "path": lambda file: file.path,
        "read at": lambda file: file.read_at,
        "runs": lambda file: file.runs,
        "error": lambda file: file.error,
    },
)
