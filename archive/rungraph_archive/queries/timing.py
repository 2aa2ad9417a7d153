"""How long changes took. A time that the log does not show is null, never zero."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from rungraph_archive.contents import load_run, load_runs
from rungraph_archive.model.run import Run
from rungraph_archive.model.run_keys import make_time_key
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.critical_path import CallInterval, ProviderCall, find_critical_path
from rungraph_archive.queries.pagination import Connection, SortKey, paginate
from rungraph_archive.queries.runs import RunResult, describe_run
from rungraph_archive.selection.events import select_events
from rungraph_archive.selection.nodes import select_graph_nodes, select_nodes
from rungraph_archive.selection.runs import select_one_run
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import normalize_address
from rungraph_schema.changes import ChangeStep
from rungraph_schema.enums import MUTATING_ACTIONS, Action, ChangeStatus
from rungraph_schema.fields import DocumentedModel, documented_field, public_name

SECONDS_DESCRIPTION = (
    "Working time, without any wait for a slot. Null if the log cannot tell; whole seconds up to 0.14 and on a console."
)


class TimedStep(DocumentedModel):
    """One call to a provider. A replacement has two: a delete and a create."""

    address: str = documented_field("The instance.")
    action: Action = documented_field("What the call did.")
    status: ChangeStatus = documented_field("How it ended.")
    started_at: datetime | None = documented_field("When work began.")
    ended_at: datetime | None = documented_field("When it ended.")
    seconds: float | None = documented_field(SECONDS_DESCRIPTION)
    critical: bool = documented_field(
        "Whether it is on the critical path, the sequence of dependent calls that ended last."
    )
    waited_seconds: float | None = documented_field(
        "On the critical path, the time since the call before it ended. For the first, since the first of all began."
    )


@public_name("Breakdown")
class TimeBreakdown(DocumentedModel):
    """A run's time in four parts, which add up to the whole."""

    seconds: float = documented_field("The whole run, from its first message to its last.")
    before_seconds: float = documented_field("Before the first call: starting, refreshing, planning and any prompt.")
    working_seconds: float = documented_field("In the calls of the critical path.")
    waiting_seconds: float = documented_field(
        "Between those calls: waiting for one of the -parallelism slots, or for work that the log does not time."
    )
    after_seconds: float = documented_field("After the last call whose end the log shows.")


class RunTiming(Connection):
    """Where one run's time went."""

    run: RunResult = documented_field("The run.")
    critical_seconds: float | None = documented_field(
        "From the critical path's start to its end. Null without end times."
    )
    breakdown: TimeBreakdown | None = documented_field("The whole run's time, accounted for. Null without end times.")
    whole_seconds: bool = documented_field(
        "Whether the files tell times only to the second, so that 0 means less than one."
    )
    nodes: list[TimedStep] = documented_field("The calls, by start time or slowest first.")


class TimingQuery(FilteredQuery[RunTiming]):
    """The duration of each instance that a run applied, and the run's critical path."""

    run: str | None = documented_field("The run's id. By default, the newest apply or destroy that matches.", None)
    critical: bool = documented_field("List only the critical path.", False)
    slowest: bool = documented_field("List the slowest calls first.", False)

    def execute(self, session: ReadSession) -> RunTiming:
        indexed_run = select_one_run(session, self.run, self.filter, "apply or destroy", commands=["apply", "destroy"])
        run = load_run(session, indexed_run)
        calls = _collect_calls(run)
        path = session.memoize(("critical path", run.id), lambda: find_critical_path(run.shape, calls))
        start_times = [call.step.started_at for call in calls if call.step.started_at]
        ready_times = [min(start_times), *(interval.end for interval in path)] if path else []
        waited_seconds = {
            interval.call_index: (interval.start - ready_time).total_seconds()
            for interval, ready_time in zip(path, ready_times, strict=False)
        }
        indexes = waited_seconds if self.critical else range(len(calls))
        page, page_fields = paginate(sorted(indexes), lambda index: self._get_sort_key(calls[index]), self)
        return RunTiming(
            run=describe_run(indexed_run),
            critical_seconds=(path[-1].end - path[0].start).total_seconds() if path else None,
            breakdown=_compute_breakdown(run, min(start_times), path) if path else None,
            whole_seconds=_has_whole_seconds([call.step for call in calls]),
            nodes=[_describe_call(calls[index], waited_seconds.get(index)) for index in page],
            **page_fields,
        )

    def _get_sort_key(self, call: ProviderCall) -> SortKey:
        start_key, seconds = (make_time_key(call.step.started_at), call.address), call.step.duration
        return (seconds is None, -float(seconds or 0), *start_key) if self.slowest else start_key

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        load_runs(session, session.get_runs([query.run for query in batch if query.run]).values())


def _collect_calls(run: Run) -> list[ProviderCall]:
    return [
        ProviderCall(change.address, step)
        for change in run.changes
        if change.action in MUTATING_ACTIONS and change.status is not ChangeStatus.PLANNED
        for step in change.steps or [ChangeStep(action=change.action, status=change.status)]
        if step.status is not ChangeStatus.PLANNED
    ]


def _describe_call(call: ProviderCall, waited_seconds: float | None) -> TimedStep:
    """Return the row for `call`. `waited_seconds` is None unless it is on the critical path."""
    return TimedStep(
        address=call.address,
        action=call.step.action,
        status=call.step.status,
        started_at=call.step.started_at,
        ended_at=call.step.ended_at,
        seconds=call.step.duration,
        critical=waited_seconds is not None,
        waited_seconds=waited_seconds,
    )


def _compute_breakdown(run: Run, first_call_start: datetime, path: list[CallInterval]) -> TimeBreakdown:
    # The times of a run and of its calls may come from two files, whose clocks need not agree.
    last_call_end = path[-1].end
    start = min(run.started_at or first_call_start, first_call_start)
    end = max(run.ended_at or last_call_end, last_call_end)
    working_seconds = round(sum((interval.end - interval.start).total_seconds() for interval in path), 6)
    return TimeBreakdown(
        seconds=(end - start).total_seconds(),
        before_seconds=(first_call_start - start).total_seconds(),
        working_seconds=working_seconds,
        waiting_seconds=round((last_call_end - first_call_start).total_seconds() - working_seconds, 6),
        after_seconds=(end - last_call_end).total_seconds(),
    )


def _has_whole_seconds(steps: list[ChangeStep]) -> bool:
    timed = [step for step in steps if step.duration is not None]
    has_fraction = any((step.duration or 0) % 1 or (step.ended_at and step.ended_at.microsecond) for step in timed)
    return bool(timed) and not has_fraction


class Duration(DocumentedModel):
    """How long one attempted change of one instance took."""

    stack: str = documented_field("The stack that it belongs to.")
    run: RunResult = documented_field("The run that made the change.")
    address: str = documented_field("The instance.")
    action: Action = documented_field("What was done. A replacement's time is that of both its halves.")
    status: ChangeStatus = documented_field("How it ended.")
    seconds: float | None = documented_field(SECONDS_DESCRIPTION)


class DurationConnection(Connection):
    """A page of durations."""

    nodes: list[Duration] = documented_field("The durations, oldest first.")


class DurationsQuery(FilteredQuery[DurationConnection]):
    """How long each change of a resource took, over its history."""

    address: str = documented_field(
        "A resource, an instance (which selects its resource), or a module (everything in it)."
    )

    def execute(self, session: ReadSession) -> DurationConnection:
        address = normalize_address(self.address)
        if not (events := select_events(session, select_nodes(session, address, self.filter), self.filter)):
            select_graph_nodes(session, address, self.filter)  # Raises if the address is unknown.
        page, page_fields = paginate(
            (each for each in events if each.event.is_attempted_change),
            lambda each: (each.run.row.key, each.event.instance, each.event.action, each.event.line or 0),
            self,
        )
        nodes = [
            Duration(
                stack=run.stack.name,
                run=describe_run(run),
                address=event.instance,
                action=Action(str(event.action)),
                status=event.status,
                seconds=event.seconds,
            )
            for run, event in page
        ]
        return DurationConnection(nodes=nodes, **page_fields)
