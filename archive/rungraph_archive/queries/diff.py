"""How two runs differ."""

from collections.abc import Iterator
from enum import StrEnum
from functools import partial

from rungraph_archive.contents import load_runs
from rungraph_archive.graph.masks import get_highest_bit, make_mask, make_prefix_mask
from rungraph_archive.index.stack import IndexedRun
from rungraph_archive.model.rows import InstanceEvent, RunRow
from rungraph_archive.model.run import Run
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.changes import ChangeResult, describe_change
from rungraph_archive.queries.pagination import Connection, paginate
from rungraph_archive.queries.runs import RunResult, describe_run
from rungraph_archive.selection.filters import ALL_RUNS, RunFilter
from rungraph_archive.selection.runs import get_matching_mask, select_one_run
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import format_address, is_containment, strip_instance_keys
from rungraph_schema.enums import COVERAGES_WITH_GRAPH, Action
from rungraph_schema.errors import UnknownRun
from rungraph_schema.fields import DocumentedModel, documented_field, public_name
from rungraph_schema.shape import Shape

MAX_LISTED_EDITS = 100


@public_name("Subject")
class DifferenceSubject(StrEnum):
    """What a difference is about."""

    VERSION = "version"
    NODE = "node"
    REFERENCE = "reference"
    ATTACHMENT = "attachment"


class DifferenceKind(StrEnum):
    """How it differs, going from the base to the run."""

    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    RENAMED = "renamed"


class Difference(DocumentedModel):
    """One difference that the two logs prove."""

    subject: DifferenceSubject = documented_field("What it is about.")
    change: DifferenceKind = documented_field("How it differs.")
    address: str = documented_field("The node, the dependent node, or the tool or provider.")
    before: str | None = documented_field(
        "In the base: what it depended on, its provider, its version, its address, or whether it was an orphan.", None
    )
    after: str | None = documented_field("The same in the run.", None)


class Comparison(Connection):
    """The differences between two runs."""

    base: RunResult = documented_field("The run compared against.")
    run: RunResult = documented_field("The run compared.")
    caveats: list[str] = documented_field("Each way in which an incomplete graph limits the comparison.")
    nodes: list[Difference] = documented_field("The differences, by subject and address.")
    edit_count: int = documented_field(
        "For how many of the run's updates and replacements the attributes or reason are known."
    )
    edits: list[ChangeResult] = documented_field(
        f"The first {MAX_LISTED_EDITS} of those, replacements first. `changes` lists them all."
    )
    conclusive: bool = documented_field(
        "Whether both graphs are complete, so that no rows means no difference in them."
    )


class DiffQuery(FilteredQuery[Comparison]):
    """How two runs differ in nodes, references, provider attachments and versions, and what the later one edits."""

    run: str | None = documented_field("The run's id. By default, the newest with a graph that matches.", None)
    base: str | None = documented_field(
        "The id of the run to compare against. By default, the stack's last successful apply before it.", None
    )
    previous: bool = documented_field("Default to the stack's previous run with a graph, whatever its outcome.", False)

    def execute(self, session: ReadSession) -> Comparison:
        new = select_one_run(session, self.run, self.filter, "run with a graph", graphs=COVERAGES_WITH_GRAPH)
        old = self._find_default_base(session, new) if self.base is None else session.get_run(self.base)
        runs = load_runs(session, [old, new])
        new_run, old_shape = runs[new.row.id], runs[old.row.id].shape
        renames = _find_renames(session, old, new, old_shape, new_run)
        shapes = _rename_nodes(old_shape, renames), new_run.shape
        differences = [*_compare_versions(old.row, new.row), *_compare_graphs(*shapes), *_compare_orphans(*shapes)]
        differences += [
            Difference(
                subject=DifferenceSubject.NODE, change=DifferenceKind.RENAMED, address=after, before=before, after=after
            )
            for before, after in renames.items()
        ]
        # Absence from an incomplete graph proves nothing.
        sides = {DifferenceKind.ADDED: old.row, DifferenceKind.REMOVED: new.row}
        unproven = {kind: row for kind, row in sides.items() if not row.is_complete}
        subjects = list(DifferenceSubject)
        nodes, page_fields = paginate(
            (difference for difference in differences if difference.change not in unproven),
            lambda each: (subjects.index(each.subject), each.address, each.before or "", each.after or ""),
            self,
        )
        edits = _find_edits(session, new)
        return Comparison(
            base=describe_run(old),
            run=describe_run(new),
            caveats=[
                f"what was {kind} cannot be told: the graph of run {row.id} is {row.graph} ({row.graph_reason})"
                for kind, row in unproven.items()
            ],
            nodes=nodes,
            edit_count=len(edits),
            edits=[describe_change(new, event) for event in edits[:MAX_LISTED_EDITS]],
            conclusive=not unproven,
            **page_fields,
        )

    def _find_default_base(self, session: ReadSession, run: IndexedRun) -> IndexedRun:
        """Return the last successful apply or state before `run`. A plan may show a change that then failed."""
        stack, run_filter = run.stack, self.filter or ALL_RUNS
        base_filter = RunFilter(labels=run_filter.labels, commands=run_filter.commands, graphs=COVERAGES_WITH_GRAPH)
        candidates = get_matching_mask(session, stack, base_filter)
        candidates &= stack.get_workspace_mask(run.run_index) & make_prefix_mask(run.run_index)
        if run.row.plan_file_ids:  # Its own plan has the same graph.
            candidates &= ~(1 << stack.run_indexes[run.row.plan_file_ids[0]])
        if not self.previous:
            candidates &= make_mask(row.is_successful for row in stack.runs)
            # A filter for plans alone asks for a comparison of plans.
            if run_filter.commands is None or not {"apply", "destroy", "state"}.isdisjoint(run_filter.commands):
                candidates &= stack.deploying_mask
            candidates = candidates & stack.complete_mask or candidates
        if candidates:
            return IndexedRun(stack, get_highest_bit(candidates))
        expected = "earlier run" if self.previous else "earlier successful apply"
        hint = "name a base" if self.previous else "name a base, or compare with the previous run"
        raise UnknownRun(f"{stack.name} has no {expected} with a graph to compare {run.row.id} with; {hint}")


def _find_renames(
    session: ReadSession, old: IndexedRun, new: IndexedRun, old_shape: Shape, new_run: Run
) -> dict[str, str]:
    """Return the new address of each node of `old_shape` that `new_run` plans to move, or that was moved before it."""
    moves = {
        strip_instance_keys(change.moved_from): strip_instance_keys(change.address)
        for change in new_run.changes
        if change.moved_from
    }
    renames = {address: moves[address] for address in sorted(moves.keys() - new_run.shape.nodes)}
    if old.stack.name == new.stack.name:
        get_latest_address = session.load_stack(new.stack.name, with_graph=True).graph.renames.get_latest_address
        new_addresses = {get_latest_address(node, new.run_index): node for node in new_run.shape.nodes}
        for node in old_shape.nodes:
            if (resource := get_latest_address(node, old.run_index)) in new_addresses:
                renames[node] = new_addresses[resource]
    old_nodes = set(old_shape.nodes)
    return {before: after for before, after in renames.items() if before != after and before in old_nodes}


def _rename_nodes(shape: Shape, renames: dict[str, str]) -> Shape:
    def rename_node(node: str) -> str:
        return renames.get(node, node)

    return Shape.model_construct(
        nodes=list(map(rename_node, shape.nodes)),
        references=[
            (rename_node(edge[0]), rename_node(edge[1])) for edge in shape.references if not is_containment(*edge)
        ],
        attachments=[(rename_node(resource), provider) for resource, provider in shape.attachments],
        orphans=list(map(rename_node, shape.orphans)),
    )


def _find_edits(session: ReadSession, run: IndexedRun) -> list[InstanceEvent]:
    """Return the updates and replacements of `run` whose attributes or reason are known, which no graph shows."""
    session.load_details({run.stack: run.mask})
    edits = [
        event
        for event in run.details.events
        if event.action in (Action.UPDATE, Action.REPLACE) and (event.attributes or event.forced_by or event.reason)
    ]
    return sorted(edits, key=lambda event: (event.action is not Action.REPLACE, event.instance))


def _compare_versions(old: RunRow, new: RunRow) -> Iterator[Difference]:
    """Yield the changed versions. One that either log does not show is unknown, and not changed."""
    make_difference = partial(Difference, subject=DifferenceSubject.VERSION, change=DifferenceKind.CHANGED)
    if old.tool != new.tool:
        before, after = (f"{row.tool} {row.version or ''}".strip() for row in (old, new))
        yield make_difference(address="tool", before=before, after=after)
    old_versions, new_versions = ({row.tool.value: row.version} | row.providers for row in (old, new))
    for name in old_versions.keys() & new_versions.keys():
        if old_versions[name] and new_versions[name] and old_versions[name] != new_versions[name]:
            yield make_difference(address=name, before=old_versions[name], after=new_versions[name])


def _compare_orphans(old: Shape, new: Shape) -> Iterator[Difference]:
    """Yield the resources that became or ceased to be orphans, which stay in the graph until they are deleted."""
    old_orphans, new_orphans = set(old.orphans), set(new.orphans)
    for node in (old_orphans ^ new_orphans).intersection(old.nodes, new.nodes):
        before, after = ("orphan" if node in orphans else "configured" for orphans in (old_orphans, new_orphans))
        yield Difference(
            subject=DifferenceSubject.NODE, change=DifferenceKind.CHANGED, address=node, before=before, after=after
        )


def _compare_graphs(old: Shape, new: Shape) -> Iterator[Difference]:
    for kind, shape, other in ((DifferenceKind.REMOVED, old, new), (DifferenceKind.ADDED, new, old)):
        for node in set(map(format_address, shape.nodes)).difference(map(format_address, other.nodes)):
            yield Difference(subject=DifferenceSubject.NODE, change=kind, address=node)
        for edge in set(shape.references).difference(other.references):
            if not is_containment(*edge):
                dependent, dependency = map(format_address, edge)
                before, after = (dependency, None) if kind is DifferenceKind.REMOVED else (None, dependency)
                yield Difference(
                    subject=DifferenceSubject.REFERENCE, change=kind, address=dependent, before=before, after=after
                )
    old_providers, new_providers = dict(old.attachments), dict(new.attachments)
    for resource in old_providers.keys() | new_providers.keys():
        before, after = old_providers.get(resource), new_providers.get(resource)
        if before == after:
            continue
        kind = (
            DifferenceKind.ADDED
            if before is None
            else DifferenceKind.REMOVED
            if after is None
            else DifferenceKind.CHANGED
        )
        yield Difference(
            subject=DifferenceSubject.ATTACHMENT, change=kind, address=resource, before=before, after=after
        )
