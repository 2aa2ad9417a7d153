"""Errors that recur."""

from collections import defaultdict

from rungraph_archive.graph.masks import (
    make_mask,
    make_prefix_mask,
)
from rungraph_archive.index.stack import IndexedRun, StackIndex, iterate_runs
from rungraph_archive.model.rows import ErrorSummary
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, paginate
from rungraph_archive.queries.runs import RunResult, describe_run, get_run_results
from rungraph_archive.selection.events import compute_event_mask
from rungraph_archive.selection.runs import select_runs
from rungraph_archive.session import ReadSession
from rungraph_schema.enums import ChangeStatus
from rungraph_schema.fields import DocumentedModel, documented_field, public_name

MAX_LISTED_NAMES = 100


@public_name("Trouble")
class ErrorGroup(DocumentedModel):
    """Crashes, or root-cause failures, that share a signature."""

    signature: str = documented_field("Equal for errors that differ only in names, ids and numbers.")
    crash: bool = documented_field("Whether it is a panic.")
    message: str = documented_field("The start of its text in `lastSeen`.")
    run_count: int = documented_field("How many matching runs had it.")
    stack_count: int = documented_field("How many stacks had it.")
    stacks: list[str] = documented_field(f"The first {MAX_LISTED_NAMES} of those stacks, by name.")
    addresses: list[str] = documented_field(f"Up to {MAX_LISTED_NAMES} of the resources that it affected, by address.")
    providers: list[str] = documented_field("Their providers, each with its version, such as `aws 5.1.0`.")
    first_seen: RunResult = documented_field("The oldest of those runs.")
    last_seen: RunResult = documented_field("The newest of those runs.")


@public_name("TroubleConnection")
class ErrorGroupConnection(Connection):
    """A page of error groups."""

    nodes: list[ErrorGroup] = documented_field("The error groups, most frequent first.")


class ErrorGroupsQuery(FilteredQuery[ErrorGroupConnection]):
    """Failures and crashes grouped by signature, most frequent first."""

    def execute(self, session: ReadSession) -> ErrorGroupConnection:
        groups: dict[str, list[tuple[IndexedRun, ErrorSummary]]] = defaultdict(list)
        for stack, mask in select_runs(session, self.filter).items():
            for run in iterate_runs(stack, mask & _compute_failed_mask(stack)):
                for error in run.row.errors:
                    groups[error.signature].append((run, error))
        page, page_fields = paginate(groups, lambda signature: (-len(groups[signature]), signature), self)
        return ErrorGroupConnection(nodes=[_describe_group(groups[signature]) for signature in page], **page_fields)


def _compute_failed_mask(stack: StackIndex) -> int:
    return make_mask(run.errors and not run.is_successful for run in stack.runs)


def _describe_group(occurrences: list[tuple[IndexedRun, ErrorSummary]]) -> ErrorGroup:
    occurrences = sorted(occurrences, key=lambda each: each[0].row.key)
    (first_run, _), (last_run, last_error) = occurrences[0], occurrences[-1]
    stack_names = sorted({run.stack.name for run, _ in occurrences})
    return ErrorGroup(
        signature=last_error.signature,
        crash=last_error.is_crash,
        message=last_error.message,
        run_count=len(occurrences),
        stack_count=len(stack_names),
        stacks=stack_names[:MAX_LISTED_NAMES],
        addresses=sorted({address for _, error in occurrences for address in error.addresses})[:MAX_LISTED_NAMES],
        providers=sorted({provider for _, error in occurrences for provider in error.providers}),
        first_seen=describe_run(first_run),
        last_seen=describe_run(last_run),
    )


class FlakyResource(DocumentedModel):
    """A resource that failed, and then passed while the stack's graph stayed the same."""

    stack: str = documented_field("The stack that it belongs to.")
    address: str = documented_field("Its address, without instance keys.")
    recoveries: int = documented_field("How many times that happened.")
    message: str = documented_field("The start of the error's text in `failedIn`.")
    failed_in: RunResult = documented_field("The run that it failed in, the last time.")
    passed_in: RunResult = documented_field("The run that it then passed in.")


class FlakyResourceConnection(Connection):
    """A page of flaky resources."""

    nodes: list[FlakyResource] = documented_field("The resources, flakiest first.")


class FlakyResourcesQuery(FilteredQuery[FlakyResourceConnection]):
    """Resources that fail and then pass with the graph unchanged. A log cannot show whether a value changed."""

    def execute(self, session: ReadSession) -> FlakyResourceConnection:
        run_masks = {
            stack: mask
            for stack, mask in select_runs(session, self.filter).items()
            if mask & _compute_failed_mask(stack)
        }
        session.load_events(run_masks)
        resources = [
            (stack, address, recoveries)
            for stack, mask in run_masks.items()
            for address in stack.events
            if (recoveries := _find_recoveries(stack, address, mask))
        ]
        page, page_fields = paginate(resources, lambda each: (-len(each[2]), each[0].name, each[1]), self)
        nodes = []
        for stack, address, recoveries in page:
            passed_index, (failed_index, message) = max(recoveries.items())
            resource = FlakyResource(
                stack=stack.name,
                address=address,
                recoveries=len(recoveries),
                message=message,
                failed_in=get_run_results(stack)[failed_index],
                passed_in=get_run_results(stack)[passed_index],
            )
            nodes.append(resource)
        return FlakyResourceConnection(nodes=nodes, **page_fields)


def _find_recoveries(stack: StackIndex, address: str, matching_mask: int) -> dict[int, tuple[int, str]]:
    """Return, for the index of each run in which `address` passed again, the index and the error of its failure."""
    events = reversed(stack.events[address])
    messages = {
        run_index: event.message or "" for run_index, event in events if event.is_failure and not event.collateral
    }
    if not messages:
        return {}
    applied_mask = compute_event_mask(stack, [address], lambda event: event.status is ChangeStatus.APPLIED)
    failed_mask = compute_event_mask(
        stack, [address], lambda event: event.status in (ChangeStatus.FAILED, ChangeStatus.UNKNOWN)
    )
    recoveries = {}
    for failed_index in sorted(index for index in messages if (matching_mask & stack.graph_mask) >> index & 1):
        failed = stack.runs[failed_index]
        for retry in iterate_runs(stack, matching_mask & ~make_prefix_mask(failed_index + 1)):
            row = retry.row
            if len({row.workspace, failed.workspace} - {None}) > 1:
                continue
            if row.shape != failed.shape:
                if row.is_complete:
                    break
                continue
            if failed_mask & retry.mask:
                break
            # A targeted run may have succeeded without walking the resource.
            if applied_mask & retry.mask or (row.command == failed.command and row.is_successful and not row.targeted):
                recoveries[retry.run_index] = failed_index, messages[failed_index]
                break
    return recoveries
