"""Runs, as every result shows them."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, Self

from rungraph_archive.graph.adjacency import LazyDict
from rungraph_archive.graph.masks import (
    get_highest_bit,
    make_prefix_mask,
)
from rungraph_archive.index.stack import IndexedRun, StackIndex, cache_per_index
from rungraph_archive.model.rows import FileRow
from rungraph_archive.model.run_keys import get_time_key
from rungraph_archive.queries.base import FilteredQuery, PaginatedQuery, Query
from rungraph_archive.queries.pagination import (
    Connection,
    SortKey,
    decode_cursor,
    take_page,
)
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.runs import get_matching_mask, select_runs
from rungraph_archive.session import ReadSession
from rungraph_schema.enums import (
    FileKind,
    GraphCoverage,
    Mode,
    Outcome,
    Tool,
)
from rungraph_schema.fields import DocumentedModel, documented_field, public_name


class Label(DocumentedModel):
    """A name and value that a run was ingested with."""

    name: str = documented_field("Such as branch.")
    value: str = documented_field("Such as main.")


@public_name("Exposure")
class ExposureResult(DocumentedModel):
    """A kind of credential that a run's log contains. The value is not kept."""

    kind: str = documented_field("What sort of credential it is.")
    count: int = documented_field("How many lines contain one.")
    lines: list[int] = documented_field("The first 20 of those lines.")
    sources: list[str] = documented_field(
        "The files that contain them. Empty if a later run has overwritten every known copy."
    )


class RunFile(DocumentedModel):
    """One file that shows a run."""

    id: str = documented_field("The id of this observation, which finds the run too.")
    kind: FileKind = documented_field("What kind of file it is.")
    source: str = documented_field("Its name.")


@public_name("Run")
class RunResult(DocumentedModel):
    """One Terraform or OpenTofu invocation."""

    id: str = documented_field("Comes from the run's first messages, so every copy of a log gives the same one.")
    stack: str = documented_field("The stack that it ran on.")
    tool: Tool = documented_field("Terraform or OpenTofu.")
    version: str | None = documented_field("The tool's version, if the log shows it.")
    command: str | None = documented_field("The command as typed, such as plan.")
    mode: Mode = documented_field("Whether it set out to destroy, or only to refresh.")
    targeted: bool = documented_field("Whether -target or -exclude kept it to a part of the stack.")
    outcome: Outcome = documented_field("How it ended.")
    graph: GraphCoverage = documented_field("How much of its graph the log shows.")
    graph_reason: str | None = documented_field("Why the graph is not complete.")
    shape: str | None = documented_field("A digest that is equal for runs with equal graphs. Null with no graph.")
    started_at: datetime | None = documented_field("When it started. Null if the log has no dates.")
    ended_at: datetime | None = documented_field("The time of its last message.")
    source: str = documented_field("Its best file, which line numbers refer to unless they name another.")
    unit: str | None = documented_field("The Terragrunt unit.")
    workspace: str | None = documented_field("The workspace, if the log shows it.")
    labels: list[Label] = documented_field("Its labels, by name.")
    exposures: list[ExposureResult] = documented_field("The kinds of credential that its log contains.")
    changes_known: bool = documented_field("Whether the log shows every planned change, so that none means none.")
    change_count: int = documented_field("How many instances it planned to create, update, replace or delete.")
    attempted_count: int = documented_field("How many of those changes it began.")
    failure_count: int = documented_field("How many failures it had, collateral ones included.")
    files: list[RunFile] = documented_field("The files that show it, the best source first.")
    plan_id: str | None = documented_field("For an apply of a saved plan, the run that made the plan.")

    def get_label(self, name: str) -> str | None:
        return next((label.value for label in self.labels if label.name == name), None)


class RunConnection(Connection):
    """A page of runs."""

    nodes: list[RunResult] = documented_field("The runs, newest first.")


def get_run_results(stack: StackIndex) -> Mapping[int, RunResult]:
    """Return the runs of `stack` by index. Each is built once, since result rows name the same few runs repeatedly."""
    return LazyDict(partial(_build_run_result, stack))


def describe_run(run: IndexedRun) -> RunResult:
    return _build_run_result(run.stack, run.run_index)


def _build_run_result(stack: StackIndex, run_index: int) -> RunResult:
    row = stack.runs[run_index]
    sources = [_find_intact_copies(stack, file) if file.exposures else [file.source] for file in row.files]
    return RunResult(
        id=row.id,
        stack=stack.name,
        tool=row.tool,
        version=row.version,
        command=row.command,
        mode=row.mode,
        targeted=row.targeted,
        outcome=row.outcome,
        graph=row.graph,
        graph_reason=row.graph_reason,
        shape=row.digest or None,
        started_at=row.started_at,
        ended_at=row.ended_at,
        source=sources[0][0] if sources[0] else row.files[0].source,
        unit=row.unit,
        workspace=row.workspace,
        labels=[Label(name=name, value=value) for name, value in row.labels.items()],
        exposures=[
            ExposureResult(kind=kind, count=count, lines=list(lines), sources=copies)
            for file, copies in zip(row.files, sources, strict=True)
            for kind, count, lines in file.exposures
        ],
        changes_known=row.changes_known,
        change_count=row.change_count,
        attempted_count=row.attempted_count,
        failure_count=row.failure_count,
        files=[RunFile(id=file.id, kind=file.kind, source=file.source) for file in row.files],
        plan_id=row.plan_file_ids[0] if row.plan_file_ids and row.command != "state" else None,
    )


@cache_per_index
def _get_files_by_source(stack: StackIndex) -> dict[str, list[FileRow]]:
    """Return the observations that each file has had, newest first."""
    files = defaultdict(list)
    for run in reversed(stack.runs):
        for file in run.files:
            files[file.source].append(file)
    return files


def _find_intact_copies(stack: StackIndex, file: FileRow) -> list[str]:
    """Return the paths that contain the observation `file`, except those that a later run has overwritten."""
    paths, files_by_source = (file.source, *file.copies), _get_files_by_source(stack)
    return [path for path in paths if not any(_has_overwritten(other, file) for other in files_by_source.get(path, ()))]


def _has_overwritten(other: FileRow, file: FileRow) -> bool:
    if get_time_key(other.key) <= get_time_key(file.key) or other.position > file.position:
        return False
    if not file.directory_hashes or not other.directory_hashes:
        return True
    return not set(file.directory_hashes).isdisjoint(other.directory_hashes)


def paginate_runs(run_masks: Mapping[StackIndex, int], query: PaginatedQuery[Any]) -> RunConnection:
    """Return the requested page of the runs in `run_masks`, newest first."""
    after = decode_cursor(query, example_key=("",))
    by_stack = (_iterate_newest_first(stack, mask, after) for stack, mask in run_masks.items())
    runs = heapq.merge(*by_stack, key=lambda run: run.row.key, reverse=True)
    total_count = sum(mask.bit_count() for mask in run_masks.values())
    page, page_fields = take_page(runs, lambda run: (run.row.key,), total_count, query)
    return RunConnection(nodes=list(map(describe_run, page)), **page_fields)


def _iterate_newest_first(stack: StackIndex, mask: int, after: SortKey | None) -> Iterator[IndexedRun]:
    if after is not None:
        mask &= make_prefix_mask(bisect_left(stack.runs, after[0], key=attrgetter("key")))
    while mask:
        run = IndexedRun(stack, get_highest_bit(mask))
        yield run
        mask ^= run.mask


class RunsQuery(FilteredQuery[RunConnection]):
    """Archived runs, newest first."""

    def execute(self, session: ReadSession) -> RunConnection:
        return paginate_runs(select_runs(session, self.filter), self)


class ExposuresQuery(RunsQuery):
    """The runs whose logs expose credentials, with the kinds and lines: the logs to purge."""

    def execute(self, session: ReadSession) -> RunConnection:
        exposed, run_masks = RunFilter(exposed=True), select_runs(session, self.filter)
        return paginate_runs(
            {stack: mask & get_matching_mask(session, stack, exposed) for stack, mask in run_masks.items()}, self
        )


class RunQuery(Query[RunResult]):
    """One run, by its id."""

    id: str = documented_field("The run's id, or enough of its start to tell it from the others.")

    def execute(self, session: ReadSession) -> RunResult:
        return describe_run(session.get_run(self.id))

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        session.get_runs([query.id for query in batch])
