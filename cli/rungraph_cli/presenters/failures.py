"""Presenters for the queries about failures: `explain`, `failures`, `troubles` and `flaky`."""

from rungraph_cli.presenters.columns import (
    RUN_SPAN_COLUMNS,
    build_run_heading,
    format_short_id,
    join_nonempty,
    truncate_message,
)
from rungraph_cli.render.notes import ResultCaveats
from rungraph_cli.render.presenter import HeadingLine, Presenter, get_nodes
from rungraph_schema.plurals import format_count
lazy from rungraph_archive.queries.error_groups import (
    ErrorGroup,
    ErrorGroupConnection,
    ErrorGroupsQuery,
    FlakyResource,
    FlakyResourceConnection,
    FlakyResourcesQuery,
)
lazy from rungraph_archive.queries.explain import ExplainQuery, Explanation, Finding
lazy from rungraph_archive.queries.run_contents import FailureConnection, FailureResult, FailuresQuery


def _build_explain_heading(query: ExplainQuery, result: Explanation) -> list[HeadingLine]:
    lines = [build_run_heading(result.run)]
    if cause := result.root_cause:
        lines.append(("Root cause: ", cause.address or truncate_message(cause.message)))
    if crash := result.crash:
        plugin = join_nonempty(" ", crash.plugin or "core", crash.version)
        frame = join_nonempty(" ", crash.location, crash.function) or "an unknown place"
        message = truncate_message(crash.message)
        lines.append(("Panic in ", plugin, " at ", frame, ": ", message, f" (signature {crash.signature})"))
    if result.skips_known:
        skipped = f"{result.skipped_count:,} skipped"
    elif result.skipped_count:
        skipped = f"at least {result.skipped_count:,} skipped"
    else:
        skipped = "skips unknown (only a whole TRACE log shows them)"
    lines.append((f"{format_count(result.collateral_count, 'collateral failure')}, {skipped}",))
    return lines


EXPLAIN: Presenter[ExplainQuery, Explanation, Finding] = Presenter(
    summary="A failure's root cause, and what followed.",
    example="--stack network-prod",
    positional_field="run",
    get_rows=get_nodes,
    columns={
        "role": lambda finding: finding.role,
        "address": lambda finding: finding.address,
        "behind": lambda finding: finding.behind,
        "line": lambda finding: finding.line,
        "message": lambda finding: truncate_message(finding.message),
    },
    build_heading=_build_explain_heading,
    get_caveats=lambda result: ResultCaveats(result.caveats),
)

FAILURES: Presenter[FailuresQuery, FailureConnection, FailureResult] = Presenter(
    summary="A run's errors.",
    example="3f2a9c1d",
    get_rows=get_nodes,
    columns={
        "address": lambda failure: failure.address,
        "collateral": lambda failure: failure.collateral,
        "signature": lambda failure: failure.signature,
        "line": lambda failure: failure.line,
        "message": lambda failure: truncate_message(failure.message),
    },
)

ERROR_GROUPS: Presenter[ErrorGroupsQuery, ErrorGroupConnection, ErrorGroup] = Presenter(
    summary="Errors that keep coming back.",
    example="--since 30d",
    get_rows=get_nodes,
    columns={
        "signature": lambda group: group.signature,
        "crash": lambda group: group.crash,
        **RUN_SPAN_COLUMNS,
        "stacks": lambda group: group.stacks,
        "providers": lambda group: group.providers,
        "message": lambda group: truncate_message(group.message),
    },
)

FLAKY_RESOURCES: Presenter[FlakyResourcesQuery, FlakyResourceConnection, FlakyResource] = Presenter(
    summary="Resources that fail and then pass.",
    example="--stack '*-prod'",
    get_rows=get_nodes,
    columns={
        "stack": lambda resource: resource.stack,
        "address": lambda resource: resource.address,
        "recoveries": lambda resource: resource.recoveries,
        "failed in": lambda resource: format_short_id(resource.failed_in),
        "passed in": lambda resource: format_short_id(resource.passed_in),
        "message": lambda resource: truncate_message(resource.message),
    },
)
