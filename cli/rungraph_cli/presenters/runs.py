"""Presenters for runs and their contents."""

from dataclasses import replace

from rungraph_cli.presenters.columns import format_actor, format_commit, format_short_id, format_start_time
from rungraph_cli.render.presenter import HeadingLine, Presenter, get_nodes
lazy from rungraph_archive.queries.base import FilteredQuery
lazy from rungraph_archive.queries.run_contents import (
    Provider,
    ProviderConnection,
    ProvidersQuery,
    Reference,
    ReferenceConnection,
    ReferencesQuery,
    Resource,
    ResourceConnection,
    ResourcesQuery,
)
lazy from rungraph_archive.queries.runs import ExposuresQuery, RunConnection, RunQuery, RunResult
lazy from rungraph_cli.render.diagrams import DiagramEdge


def _format_change_count(run: RunResult) -> str:
    if run.changes_known:
        return str(run.change_count)
    return f"{run.change_count}+" if run.change_count else "unknown"


RUNS: Presenter[FilteredQuery[RunConnection], RunConnection, RunResult] = Presenter(
    summary="The runs, newest first.",
    example="--stack '*-prod' --since 7d --outcome failed",
    get_rows=get_nodes,
    columns={
        "id": format_short_id,
        "stack": lambda run: run.stack,
        "started (UTC)": format_start_time,
        "command": lambda run: run.command,
        "outcome": lambda run: run.outcome,
        "graph": lambda run: run.graph,
        "version": lambda run: run.version,
        "changes": _format_change_count,
        "commit": format_commit,
        "by": format_actor,
    },
    optional_columns=("version", "graph", "changes"),
)
DEPENDENCY_RUNS: Presenter[FilteredQuery[RunConnection], RunConnection, RunResult] = replace(
    RUNS, summary="The runs that contain one row of those.", example="aws_vpc.main aws_subnet.db"
)


def _build_run_source_heading(query: RunQuery, run: RunResult) -> list[HeadingLine]:
    lines: list[HeadingLine] = [("From ", run.source)]
    if run.graph_reason:
        lines.append(("Graph: ", run.graph_reason))
    return lines


RUN: Presenter[RunQuery, RunResult, RunResult] = Presenter(
    summary="One run.",
    example="3f2a9c1d",
    get_rows=lambda run: [run],
    columns={
        "id": lambda run: run.id,
        "stack": lambda run: run.stack,
        "started (UTC)": lambda run: run.started_at,
        "command": lambda run: run.command,
        "outcome": lambda run: run.outcome,
        "graph": lambda run: run.graph,
        "version": lambda run: run.version,
        "changes": _format_change_count,
        "failures": lambda run: run.failure_count,
        "labels": lambda run: [f"{label.name}={label.value}" for label in run.labels],
    },
    build_heading=_build_run_source_heading,
)


def _format_exposing_files(run: RunResult) -> str:
    files = dict.fromkeys(source for exposure in run.exposures for source in exposure.sources)
    return ", ".join(files) or f"an earlier {run.source}, since overwritten or rotated"


def _format_exposures(run: RunResult) -> str:
    return "; ".join(
        f"{exposure.kind} ({exposure.count}, from line {min(exposure.lines, default=0)})" for exposure in run.exposures
    )


EXPOSURES: Presenter[ExposuresQuery, RunConnection, RunResult] = Presenter(
    summary="The logs that contain credentials.",
    example="--since 90d",
    get_rows=get_nodes,
    columns={
        "id": format_short_id,
        "stack": lambda run: run.stack,
        "source": _format_exposing_files,
        "credentials": _format_exposures,
    },
)

RESOURCES: Presenter[ResourcesQuery, ResourceConnection, Resource] = Presenter(
    summary="The resources in a run's graph.",
    example="3f2a9c1d",
    get_rows=get_nodes,
    columns={
        "address": lambda resource: resource.address,
        "provider": lambda resource: resource.provider,
        "orphan": lambda resource: resource.orphan,
    },
)

REFERENCES: Presenter[ReferencesQuery, ReferenceConnection, Reference] = Presenter(
    summary="The direct references in a run's graph.",
    example="3f2a9c1d --format dot",
    get_rows=get_nodes,
    columns={
        "dependent": lambda reference: reference.dependent,
        "waits on": lambda reference: reference.dependency,
        "line": lambda reference: reference.line,
    },
    build_edges=lambda reference: [DiagramEdge((None, reference.dependent), (None, reference.dependency))],
)

PROVIDERS: Presenter[ProvidersQuery, ProviderConnection, Provider] = Presenter(
    summary="A run's providers and their versions.",
    example="3f2a9c1d",
    get_rows=get_nodes,
    columns={
        "name": lambda provider: provider.name,
        "version": lambda provider: provider.version,
        "address": lambda provider: provider.address,
        "source": lambda provider: provider.source,
        "resources": lambda provider: provider.resource_count,
    },
)
