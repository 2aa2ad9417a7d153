"""What runs planned and did to each instance, and why."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

from rungraph_archive.graph.masks import make_mask
from rungraph_archive.index.stack import IndexedRun, StackIndex, cache_per_index, iterate_runs
from rungraph_archive.model.rows import InstanceEvent
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery, PaginatedQuery
from rungraph_archive.queries.pagination import Connection, PageFields, paginate
from rungraph_archive.queries.runs import RunResult, describe_run
from rungraph_archive.selection.events import RunEvent, select_events
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.nodes import make_unknown_address_error, normalize_address_or_glob, select_nodes_by_glob
from rungraph_archive.selection.runs import select_runs
from rungraph_archive.session import ReadSession
from rungraph_schema.enums import Action, ChangeStatus
from rungraph_schema.fields import DocumentedModel, documented_field, public_name


@public_name("Change")
class ChangeResult(DocumentedModel):
    """What one run planned or did to one instance."""

    address: str = documented_field("The instance.")
    action: Action = documented_field("What was to be done.")
    status: ChangeStatus = documented_field("How far it got.")
    deposed: str | None = documented_field(
        "The old object's key, if the change is to one that a replacement left behind."
    )
    moved_from: str | None = documented_field("Its former address, if the change is a move.")
    line: int | None = documented_field(descriptions.LINE)
    source: str = documented_field("The file that shows it.")
    attributes: list[str] = documented_field(descriptions.ATTRIBUTES)
    forced_by: list[str] = documented_field(descriptions.FORCED_BY)
    reason: str | None = documented_field(descriptions.REASON)
    stack: str = documented_field("The stack that it belongs to.")
    run: RunResult = documented_field("The run.")


def describe_change(run: IndexedRun, event: InstanceEvent) -> ChangeResult:
    run_result = describe_run(run)
    return ChangeResult(
        address=event.instance,
        action=Action(str(event.action)),
        status=event.status,
        deposed=event.deposed,
        moved_from=event.moved_from,
        line=event.line,
        source=event.source or run_result.source,
        attributes=list(event.attributes),
        forced_by=list(event.forced_by),
        reason=event.reason,
        stack=run_result.stack,
        run=run_result,
    )


class ChangeConnection(Connection):
    """A page of changes."""

    nodes: list[ChangeResult] = documented_field("The changes, the newest run's first, and then by address.")
    all_known: bool = documented_field("Whether the files show every planned change, so that none means none.")


class ChangesQuery(FilteredQuery[ChangeConnection]):
    """What one run, or all that match, planned and did, and what forced each replacement."""

    run: str | None = documented_field("The run's id. By default, all runs that match.", None)
    address: str | None = documented_field(
        "Only the changes of this address, glob or cloud id, under any name that it has had.", None
    )
    actions: list[Action] | None = documented_field("Only changes with these actions.", None)
    statuses: list[ChangeStatus] | None = documented_field("Only changes with these statuses.", None)

    def execute(self, session: ReadSession) -> ChangeConnection:
        if self.run is None:
            run_masks = select_runs(session, self.filter)
        else:
            run = session.get_run(self.run)
            run_masks = {run.stack: run.mask}
        events = (
            self._select_address_events(session, self.address, run_masks)
            if self.address
            else _select_all_events(session, run_masks)
        )
        page, page_fields = paginate_events([each for each in events if self._matches_event(each.event)], self)
        return ChangeConnection(
            nodes=[describe_change(run, event) for run, event in page],
            all_known=not any(mask & _get_unknown_changes_mask(stack) for stack, mask in run_masks.items()),
            **page_fields,
        )

    def _select_address_events(
        self, session: ReadSession, address: str, run_masks: dict[StackIndex, int]
    ) -> list[RunEvent]:
        run_filter = self.filter if self.run is None else RunFilter(stacks=[stack.name for stack in run_masks])
        if not (selection := select_nodes_by_glob(session, address, run_filter)):
            raise make_unknown_address_error(session, normalize_address_or_glob(address), run_filter)
        masks_by_name = {stack.name: mask for stack, mask in run_masks.items()}
        events = select_events(session, selection, None)
        return [each for each in events if masks_by_name.get(each.run.stack.name, 0) & each.run.mask]

    def _matches_event(self, event: InstanceEvent) -> bool:
        return (
            not event.is_failure
            and not event.moved_to
            and (not self.actions or event.action in self.actions)
            and (not self.statuses or event.status in self.statuses)
        )

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        run_masks: dict[str, int] = defaultdict(int)
        for run in session.get_runs([query.run for query in batch if query.run]).values():
            run_masks[run.stack.name] |= run.mask
        with_graphs = any(query.address for query in batch)
        stacks = session.load_stacks(run_masks, with_graphs=with_graphs)
        session.load_details({stacks[name]: mask for name, mask in run_masks.items()})
        session.load_events(session.load_stacks(cls.get_stack_names(session, batch), with_graphs=with_graphs).values())


def _select_all_events(session: ReadSession, run_masks: dict[StackIndex, int]) -> list[RunEvent]:
    session.load_details(run_masks)
    runs = (run for stack, mask in run_masks.items() for run in iterate_runs(stack, mask))
    return [RunEvent(run, event) for run in runs for event in run.details.events]


@cache_per_index
def _get_unknown_changes_mask(stack: StackIndex) -> int:
    """Return the runs whose files may not show every change. A state alone shows none of those that led to it."""
    return make_mask(
        run.is_state_only or (not run.changes_known and run.command in ("plan", "apply", "destroy", None))
        for run in stack.runs
    )


def paginate_events(events: list[RunEvent], query: PaginatedQuery[Any]) -> tuple[list[RunEvent], PageFields]:
    """Return the requested page of `events`: the newest run's first, and within a run by address."""
    # Descending pages reverse the rows that have equal keys.
    events = sorted(events, key=lambda each: _get_event_key(each.event))[::-1]
    return paginate(events, lambda each: (each.run.row.key,), query, descending=True)


def _get_event_key(event: InstanceEvent) -> tuple[str, str]:
    return event.instance, event.action or ""


@public_name("Drift")
class DriftResult(DocumentedModel):
    """Something that a plan found to have changed outside Terraform. It is no change of the run's."""

    address: str = documented_field("The instance.")
    action: Action = documented_field("Whether it was updated or deleted.")
    attributes: list[str] = documented_field("The names of the attributes that differ.")
    line: int | None = documented_field(descriptions.LINE)
    source: str = documented_field("The file that shows it.")


class DriftConnection(Connection):
    """A page of drift."""

    nodes: list[DriftResult] = documented_field("What has drifted, by address.")


class DriftQuery(PaginatedQuery[DriftConnection]):
    """What a run, or the plan that it applied, found to have changed outside Terraform."""

    run: str = documented_field("The run's id.")

    def execute(self, session: ReadSession) -> DriftConnection:
        run = session.get_run(self.run)
        if run.row.plan_file_ids and run.row.command != "state":
            run = IndexedRun(run.stack, run.stack.run_indexes[run.row.plan_file_ids[0]])
        session.load_details({run.stack: run.mask})
        events, page_fields = paginate(run.details.drift, _get_event_key, self)
        nodes = [
            DriftResult(
                address=event.instance,
                action=Action(str(event.action)),
                attributes=list(event.attributes),
                line=event.line,
                source=event.source or run.row.files[0].source,
            )
            for event in events
        ]
        return DriftConnection(nodes=nodes, **page_fields)

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        session.load_events({run.stack for run in session.get_runs([query.run for query in batch]).values()})
