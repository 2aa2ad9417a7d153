"""Why a run failed, and what it left unfinished."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Self

from rungraph_archive.contents import load_run, load_runs
from rungraph_archive.graph.masks import iterate_bits
from rungraph_archive.graph.reachability import compute_reach
from rungraph_archive.model.run import Run
from rungraph_archive.model.shape_graph import ShapeGraph
from rungraph_archive.model.signatures import compute_crash_signature
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, paginate
from rungraph_archive.queries.runs import RunResult, describe_run
from rungraph_archive.selection.runs import select_one_run
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import format_address, normalize_address, parse_address, strip_instance_keys
from rungraph_schema.changes import Change, ChangeStep, Failure
from rungraph_schema.enums import Action, ChangeStatus, Direction, FileKind, NodeKind, Outcome
from rungraph_schema.fields import DocumentedModel, documented_field, public_name
from rungraph_schema.graph import build_adjacency

FAILURE_OUTCOMES = [Outcome.FAILED, Outcome.CRASHED, Outcome.INTERRUPTED]
_PROVISIONER_FAILURE = re.compile(r"provisioner error|Error running command")


@public_name("Role")
class FindingType(StrEnum):
    """The part that something played in a failed run. Lost provider: its plugin had crashed."""

    ROOT_CAUSE = "root-cause"
    CYCLE = "cycle"
    HALF_DONE = "half-done"
    COLLATERAL = "collateral"
    LOST_PROVIDER = "lost-provider"
    SKIPPED = "skipped"


class Finding(DocumentedModel):
    """One thing that went wrong, or was left undone."""

    role: FindingType = documented_field("Its part in the failure.")
    address: str | None = documented_field("The instance or node. Null for an error that the log attributes to none.")
    message: str = documented_field("The error's text, or what became of it.")
    behind: list[str] = documented_field("For a skipped resource, the failed nodes that it depended on.")
    line: int | None = documented_field(descriptions.LINE, None)


@public_name("Crash")
class CrashResult(DocumentedModel):
    """A panic in core or in a plugin."""

    plugin: str | None = documented_field("The provider that panicked. Null if core did.")
    version: str | None = documented_field("That provider's version.")
    message: str = documented_field("The panic's message.")
    function: str | None = documented_field("The first frame outside the Go runtime.")
    location: str | None = documented_field("That frame's file and line.")
    signature: str = documented_field("Equal for the same panic in other runs, stacks and versions.")
    line: int | None = documented_field(descriptions.LINE)


class Explanation(Connection):
    """The account of one run's failure."""

    run: RunResult = documented_field("The run explained.")
    root_cause: Finding | None = documented_field("The first root cause. Null if the log shows no error.")
    crash: CrashResult | None = documented_field("The panic, if there was one.")
    collateral_count: int = documented_field("How many instances failed only because of a crash.")
    skipped_count: int = documented_field("How many resources the run's files show not to have been walked.")
    skips_known: bool = documented_field(
        "Whether they show every skip, so that none means none. That takes a TRACE log."
    )
    caveats: list[str] = documented_field("What the run's files cannot tell about the changes that it began.")
    nodes: list[Finding] = documented_field("Root causes, each cycle's members in order, then the consequences.")


class ExplainQuery(FilteredQuery[Explanation]):
    """A failed run's root cause, apart from its collateral failures, skips and half-done changes."""

    run: str | None = documented_field("The run's id. By default, the newest failed run that matches.", None)
    roles: list[FindingType] | None = documented_field("List only findings with these roles.", None)
    behind: str | None = documented_field("List only the resources skipped behind this failed address.", None)

    def execute(self, session: ReadSession) -> Explanation:
        indexed_run = select_one_run(session, self.run, self.filter, "failed run", outcomes=FAILURE_OUTCOMES)
        run = load_run(session, indexed_run)
        findings = session.memoize(("findings", run.id), lambda: _collect_findings(run))
        roles = list(FindingType)
        nodes, page_fields = paginate(
            filter(self._matches_finding, findings), lambda each: (roles.index(each.role),), self
        )
        counts = Counter(finding.role for finding in findings)
        return Explanation(
            run=describe_run(indexed_run),
            root_cause=next((finding for finding in findings if finding.role is FindingType.ROOT_CAUSE), None),
            crash=CrashResult(signature=compute_crash_signature(run.crash), **dict(run.crash)) if run.crash else None,
            collateral_count=counts[FindingType.COLLATERAL],
            skipped_count=counts[FindingType.SKIPPED],
            skips_known=run.outcome is Outcome.SUCCEEDED or (run.skips_known and run.outcome is not Outcome.UNKNOWN),
            caveats=_get_caveats(run),
            nodes=nodes,
            **page_fields,
        )

    def _matches_finding(self, finding: Finding) -> bool:
        if self.roles is not None and finding.role not in self.roles:
            return False
        return self.behind is None or normalize_address(self.behind) in finding.behind

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        load_runs(session, session.get_runs([query.run for query in batch if query.run]).values())


def _collect_findings(run: Run) -> list[Finding]:
    failures = [
        Finding(
            role=_classify_failure(failure),
            address=failure.address,
            message=failure.message,
            behind=[],
            line=failure.line,
        )
        for failure in sorted(run.failures, key=lambda failure: (failure.address is None, failure.line or 0))
    ]
    return [*failures, *_iterate_cycle_members(run), *_iterate_partial_changes(run), *_iterate_skipped(run)]


def _classify_failure(failure: Failure) -> FindingType:
    if not failure.collateral:
        return FindingType.ROOT_CAUSE
    is_provider = failure.address and parse_address(failure.address).kind is NodeKind.PROVIDER
    return FindingType.LOST_PROVIDER if is_provider else FindingType.COLLATERAL


def _iterate_skipped(run: Run) -> Iterator[Finding]:
    """Yield each skipped resource with its causes. A failed create blocks dependents, a delete dependencies."""
    if not run.skipped:
        return
    failed = sorted({strip_instance_keys(failure.address) for failure in run.failures if failure.address})
    bits = {node: 1 << index for index, node in enumerate(failed)}
    failed_deletes = {strip_instance_keys(change.address) for change in run.changes if _has_failed_delete(change)}
    delete_bits = {node: bit for node, bit in bits.items() if node in failed_deletes}
    graph = ShapeGraph(run.shape)
    downstream = compute_reach(graph.get_masked_graph(Direction.DEPENDENTS), graph.to_node_masks(bits))
    upstream = compute_reach(graph.get_masked_graph(Direction.DEPENDENCIES), graph.to_node_masks(delete_bits))
    for address in run.skipped:
        node_id = graph.node_ids.get(address, -1)
        causes = [failed[index] for index in iterate_bits(downstream.get(node_id, 0) | upstream.get(node_id, 0))]
        yield Finding(role=FindingType.SKIPPED, address=address, message="not attempted", behind=causes)


def _has_failed_delete(change: Change) -> bool:
    parts: list[Change | ChangeStep] = [change, *change.steps]
    return any(part.action is Action.DELETE and part.status is ChangeStatus.FAILED for part in parts)


def _shows_results(run: Run) -> bool:
    """Return whether the files show how calls end. Below TRACE, a log shows only that they start."""
    steps = (step for change in run.changes for step in change.steps)
    return run.skips_known or run.kind is FileKind.CONSOLE or any(step.duration is not None for step in steps)


def _is_unfinished(change: Change) -> bool:
    return change.status is ChangeStatus.UNKNOWN and any(step.status is ChangeStatus.UNKNOWN for step in change.steps)


def _get_caveats(run: Run) -> list[str]:
    if _shows_results(run) or not (unfinished_count := sum(map(_is_unfinished, run.changes))):
        return []
    changes = f"{unfinished_count:,} {'change that was' if unfinished_count == 1 else 'changes that were'} begun"
    return [
        f"this log's level shows no results, so it cannot tell what became of the {changes}; "
        "TF_LOG=TRACE or the console output can"
    ]


def _iterate_partial_changes(run: Run) -> Iterator[Finding]:
    shows_results, orphans = _shows_results(run), set(run.shape.orphans)
    # Without the plan, the delete of a replacement looks like a finished change.
    hides_replacements = not run.changes_known and run.outcome is not Outcome.SUCCEEDED and not run.is_destroy
    tainted = {failure.address for failure in run.failures if _PROVISIONER_FAILURE.search(failure.message)}
    for change in run.changes:
        message = None
        if change.status is ChangeStatus.APPLIED:
            is_intended = change.deposed or strip_instance_keys(change.address) in orphans
            if change.action is Action.DELETE and hides_replacements and not is_intended:
                message = "deleted and not recreated; the log does not show the plan, so that may have been intended"
        elif shows_results or not _is_unfinished(change):
            message = _describe_partial_change(change, is_tainted=change.address in tainted)
        if message:
            yield Finding(
                role=FindingType.HALF_DONE, address=change.address, message=message, behind=[], line=change.line
            )


def _describe_partial_change(change: Change, *, is_tainted: bool) -> str | None:
    """Return what is left of a `change` that was not applied, or None if it left nothing."""
    applied = {step.action for step in change.steps if step.status is ChangeStatus.APPLIED}
    if is_tainted and any(step.action is Action.CREATE and step.status is ChangeStatus.FAILED for step in change.steps):
        return "created, but its provisioner failed, so it is tainted and the next apply replaces it"
    if change.action is Action.REPLACE and applied == {Action.DELETE}:
        is_unknown = change.status is ChangeStatus.UNKNOWN
        return "deleted, and the log does not show it recreated" if is_unknown else "deleted and not recreated"
    if change.action is Action.REPLACE and applied == {Action.CREATE}:
        return "recreated, and the log does not show the old object deleted"
    if change.status is ChangeStatus.UNKNOWN and change.steps:
        return f"{change.action} begun, and the log shows no result"
    return None


def _iterate_cycle_members(run: Run) -> Iterator[Finding]:
    """Yield each cycle depth first from its smallest address, so that in a simple cycle each depends on the next."""
    for cycle in run.cycles:
        remaining = set(cycle)
        dependencies = build_adjacency(edge for edge in run.shape.edges if remaining.issuperset(edge))
        pending = sorted(remaining, reverse=True)
        while pending:
            if (node := pending.pop()) in remaining:
                remaining.remove(node)
                pending += reversed(dependencies.get(node, []))
                others = ", ".join(map(format_address, dependencies.get(node, [])))
                message = f"depends on {others}" if others else "in a cycle whose edges the log does not show"
                yield Finding(role=FindingType.CYCLE, address=format_address(node), message=message, behind=[])
