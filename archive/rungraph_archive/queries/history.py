"""Everything that happened to an address, in order."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple, Self

from rungraph_archive.deployment.deployed_graph import get_deployment
from rungraph_archive.graph.masks import merge_masks
from rungraph_archive.index.coverage import Coverage, compute_coverage
from rungraph_archive.index.stack import IndexedRun, StackIndex, iterate_runs
from rungraph_archive.model.rows import InstanceEvent
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, SortKey, paginate
from rungraph_archive.queries.runs import RunResult, describe_run
from rungraph_archive.selection.events import select_events
from rungraph_archive.selection.globs import is_address_glob
from rungraph_archive.selection.nodes import make_unknown_address_error, normalize_address_or_glob, select_nodes_by_glob
from rungraph_archive.selection.runs import get_matching_mask
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import format_address
from rungraph_schema.enums import Action, ChangeStatus, Direction
from rungraph_schema.fields import DocumentedModel, documented_field, public_name


@public_name("Happening")
class HistoryEventType(StrEnum):
    """What happened. Orphaned: gone from the configuration, and still in the state. Drifted: changed outside."""

    APPEARED = "appeared"
    ORPHANED = "orphaned"
    DEPENDENCY_GAINED = "dependency-gained"
    DEPENDENCY_LOST = "dependency-lost"
    MOVED_FROM = "moved-from"
    MOVED_TO = "moved-to"
    CHANGED = "changed"
    DRIFTED = "drifted"
    FAILED = "failed"
    WENT = "went"


EVENT_ORDER = frozendict({event_type: index for index, event_type in enumerate(HistoryEventType)})


class HistoryEntry(DocumentedModel):
    """One thing that happened to an address in one run."""

    stack: str = documented_field("The stack that it happened in.")
    run: RunResult = documented_field("The run that shows it.")
    event: HistoryEventType = documented_field("What happened.")
    address: str = documented_field("The node or, for a change, move or failure, the instance.")
    other: str | None = documented_field("The dependency gained or lost, or the other end of a move.")
    action: Action | None = documented_field("For a change or move, what was to be done.")
    status: ChangeStatus | None = documented_field("For a change or move, how far it got.")
    message: str | None = documented_field("For a failure, the start of the error's text.")
    line: int | None = documented_field(descriptions.LINE)
    source: str = documented_field("The file that shows it.")
    attributes: list[str] = documented_field(descriptions.ATTRIBUTES)
    forced_by: list[str] = documented_field(descriptions.FORCED_BY)
    reason: str | None = documented_field(descriptions.REASON)


class HistoryConnection(Connection):
    """A page of an address's history."""

    nodes: list[HistoryEntry] = documented_field("The entries, oldest first unless `newestFirst` is given.")
    coverage: Coverage = documented_field("The runs behind the result.")


class HistoryEvent(NamedTuple):
    run: IndexedRun
    event_type: HistoryEventType
    address: str
    other: str | None = None
    instance_event: InstanceEvent | None = None


class HistoryQuery(FilteredQuery[HistoryConnection]):
    """When an address was added and removed, each change, failure and move, and each dependency gained or lost."""

    address: str = documented_field("A node, an instance (which selects its resource), a module, a glob or a cloud id.")
    planned: bool = documented_field("Also list changes that were only planned.", False)
    newest_first: bool = documented_field("Start with the newest entry.", False)

    def execute(self, session: ReadSession) -> HistoryConnection:
        address = normalize_address_or_glob(self.address)
        selection = select_nodes_by_glob(session, self.address, self.filter)
        events = [
            _convert_instance_event(run, event)
            for run, event in select_events(session, selection, self.filter)
            if self.planned or event.status is not ChangeStatus.PLANNED
        ]
        for stack, nodes in selection.items():
            session.deadline.raise_if_passed()
            matching_mask = get_matching_mask(session, stack, self.filter)
            for subject, subject_nodes in _group_by_subject(stack, address, nodes).items():
                events += _iterate_graph_events(session, stack, subject, subject_nodes, matching_mask)
            events += [
                HistoryEvent(run, HistoryEventType.DRIFTED, event.instance, None, event)
                for run in iterate_runs(stack, matching_mask)
                for event in run.details.drift
                if stack.graph.renames.get_latest_address(event.address, run.run_index) in nodes
            ]
        if not events:
            raise make_unknown_address_error(session, address, self.filter)

        page, page_fields = paginate(events, _get_sort_key, self, descending=self.newest_first)
        stacks = {event.run.stack for event in events}
        coverage = compute_coverage({stack: get_matching_mask(session, stack, self.filter) for stack in stacks})
        return HistoryConnection(nodes=list(map(_describe_event, page)), coverage=coverage, **page_fields)

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        session.load_events(session.load_stacks(cls.get_stack_names(session, batch), with_graphs=True).values())


def _group_by_subject(stack: StackIndex, address: str, nodes: dict[str, int]) -> dict[str, dict[str, int]]:
    """Return the nodes for each address that gets events of its own: each match of a glob, or else one for all."""
    if not is_address_glob(address):
        return {address if address in nodes or len(nodes) > 1 else next(iter(nodes)): nodes}
    subjects = set(map(format_address, nodes))
    return {
        subject: {subject: nodes[subject]} if subject in nodes else stack.select_nodes(subject) for subject in subjects
    }


def _get_sort_key(event: HistoryEvent) -> SortKey:
    source = event.instance_event
    line, action = (source.line or 0, source.action or "") if source else (0, "")
    return event.run.row.key, EVENT_ORDER[event.event_type], event.address, event.other or "", line, action


def _convert_instance_event(run: IndexedRun, event: InstanceEvent) -> HistoryEvent:
    if event.moved_from or event.moved_to:
        event_type = HistoryEventType.MOVED_FROM if event.moved_from else HistoryEventType.MOVED_TO
    else:
        event_type = HistoryEventType.FAILED if event.is_failure else HistoryEventType.CHANGED
    return HistoryEvent(run, event_type, event.instance, event.moved_from or event.moved_to, event)


def _describe_event(event: HistoryEvent) -> HistoryEntry:
    run, source = describe_run(event.run), event.instance_event
    has_status = source and source.action and event.event_type is not HistoryEventType.DRIFTED
    return HistoryEntry(
        stack=run.stack,
        run=run,
        event=event.event_type,
        address=event.address,
        other=event.other,
        action=source.action if source else None,
        status=source.status if source and has_status else None,
        message=source.message if source else None,
        line=source.line if source else None,
        source=source.source if source and source.source else run.source,
        attributes=list(source.attributes) if source else [],
        forced_by=list(source.forced_by) if source else [],
        reason=source.reason if source else None,
    )


def _iterate_graph_events(
    session: ReadSession, stack: StackIndex, address: str, nodes: dict[str, int], matching_mask: int
) -> Iterator[HistoryEvent]:
    """Yield the additions and removals of `nodes` and their dependencies. Only a complete graph can show a removal."""
    present_mask, orphan_mask = merge_masks(nodes.values()), stack.graph.get_orphan_mask(address)
    graph = get_deployment(session, stack).masked_graphs[Direction.DEPENDENCIES]
    nearest = stack.graph.find_nearest_resources(graph, nodes)
    dependency_masks = {node: mask for node, mask in nearest.items() if node not in nodes}

    presence, dependencies, previous_graph = HistoryEventType.WENT, set[str](), None
    for run in iterate_runs(stack, matching_mask & stack.graph_mask):
        if (run.row.shape, run.row.graph) == previous_graph:
            continue
        previous_graph = run.row.shape, run.row.graph
        if orphan_mask & run.mask:
            observed = HistoryEventType.ORPHANED
        else:
            observed = HistoryEventType.APPEARED if present_mask & run.mask else HistoryEventType.WENT
        if observed is not presence and (run.row.is_complete or observed is not HistoryEventType.WENT):
            presence = observed
            yield HistoryEvent(run, observed, address)
        if observed is HistoryEventType.APPEARED:
            in_run = {node for node, mask in dependency_masks.items() if mask & run.mask}
            lost = dependencies - in_run if run.row.is_complete else set()
            yield from (
                HistoryEvent(run, HistoryEventType.DEPENDENCY_GAINED, address, node) for node in in_run - dependencies
            )
            yield from (HistoryEvent(run, HistoryEventType.DEPENDENCY_LOST, address, node) for node in lost)
            dependencies = (dependencies | in_run) - lost
        elif presence is HistoryEventType.WENT:
            dependencies = set()
