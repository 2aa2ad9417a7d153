"""The rows that represent a run in an index."""

from collections import defaultdict

from rungraph_archive.model.rows import ErrorSummary, FileRow, ObservationRecord, ReadRow, RunRow
from rungraph_archive.model.run import Run
from rungraph_archive.model.signatures import compute_crash_signature, compute_failure_signature
from rungraph_archive.write.correlation_keys import compute_correlation_keys
from rungraph_archive.write.groups import ObservationGroup
from rungraph_schema.addresses import find_remote_states, get_provider_name, strip_instance_keys
from rungraph_schema.changes import Failure
from rungraph_schema.enums import MUTATING_ACTIONS, ChangeStatus, LinkMechanism
from rungraph_schema.keys import KeyKind, get_key_kind
from rungraph_schema.observation import Observation

MAX_EXPOSURE_LINES = 20
MAX_ERROR_ADDRESSES = 100
MAX_EXCERPT_LENGTH = 300


def build_file_row(observation: Observation, record: ObservationRecord) -> FileRow:
    provided_keys = {
        get_key_kind(provided.key) if provided.node or provided.key.startswith(KeyKind.PATH) else provided.key
        for provided in observation.provides
    }
    return FileRow(
        id=observation.id,
        key=record.key,
        kind=observation.kind,
        source=observation.source,
        copies=observation.copies,
        position=observation.position,
        directory_hashes=observation.directory_hashes,
        digest=record.digest,
        exposures=[(each.kind, each.count, each.lines[:MAX_EXPOSURE_LINES]) for each in observation.exposures],
        correlation=compute_correlation_keys(observation),
        provided_keys=sorted(provided_keys),
    )


def build_run_row(
    run: Run, group: ObservationGroup, revision: int, shape_number: int, digest: str, read_ids: tuple[int, ...]
) -> RunRow:
    mutations = [change for change in run.changes if change.action in MUTATING_ACTIONS]
    return RunRow(
        id=run.id,
        revision=revision,
        key=group.key,
        shape=shape_number,
        digest=digest,
        files=group.files,
        plan_file_ids=list(group.plan.file_ids) if group.plan else [],
        tool=run.tool,
        version=run.version,
        command=run.command,
        mode=run.mode,
        targeted=run.targeted,
        maybe_targeted=run.maybe_targeted,
        outcome=run.outcome,
        graph=run.graph.coverage,
        graph_reason=run.graph.reason,
        started_at=group.started_at,
        ended_at=run.ended_at,
        unit=run.unit,
        workspace=run.workspace,
        labels=run.labels,
        providers={provider.name: provider.version for provider in run.providers},
        changes_known=run.changes_known,
        change_count=len(mutations),
        attempted_count=sum(change.status is not ChangeStatus.PLANNED for change in mutations),
        failure_count=len(run.failures),
        errors=_summarize_errors(run),
        moves=_find_applied_moves(run),
        read_ids=read_ids,
        untraced_outputs=run.graph.untraced_outputs,
    )


def build_read_rows(run: Run) -> set[ReadRow]:
    """Return the reads of `run`. A remote state of which the files show only the name is a read with no keys."""
    reads = {
        ReadRow(
            read.via,
            read.node,
            tuple(sorted(read.keys)),
            tuple(sorted((each.node, each.output, each.named) for each in read.reads)),
            read.hint,
        )
        for read, _ in run.sourced_reads
    }
    named_only = set(find_remote_states(run.shape.nodes)).difference(run.shape.orphans, (read.node for read in reads))
    return reads | {
        ReadRow(LinkMechanism.REMOTE_STATE, node) for node in named_only if run.instance_counts.get(node) != 0
    }


def _find_applied_moves(run: Run) -> list[tuple[str, str, bool]]:
    moves: dict[str, tuple[str, bool]] = {}
    for change in run.changes:
        if change.moved_from and change.status is ChangeStatus.APPLIED:
            old, new = strip_instance_keys(change.moved_from), strip_instance_keys(change.address)
            if old != new:
                moves.setdefault(old, (new, old == change.moved_from))

    def get_final_address(address: str) -> str:
        """Follow the moves from `address`, since one plan can move a resource several times."""
        for _ in moves:
            if address not in moves or address in run.instance_counts:
                break
            address = moves[address][0]
        return address

    return [
        (old, final, is_whole) for old, (new, is_whole) in moves.items() if (final := get_final_address(new)) != old
    ]


def _summarize_errors(run: Run) -> list[ErrorSummary]:
    root_causes = [failure for failure in run.failures if not failure.collateral]
    if crash := run.crash:
        message = " at ".join(filter(None, [crash.message[:MAX_EXCERPT_LENGTH], crash.location]))
        plugins = [f"{crash.plugin} {crash.version or ''}".strip()] if crash.plugin else []
        addresses = _get_failed_resources(root_causes)[:MAX_ERROR_ADDRESSES]
        return [ErrorSummary(compute_crash_signature(crash), True, message, addresses, plugins)]

    failures_by_signature = defaultdict(list)
    for failure in root_causes:
        failures_by_signature[compute_failure_signature(failure)].append(failure)
    attachments = dict(run.shape.attachments) if root_causes else {}
    summaries = []
    for signature, failures in sorted(failures_by_signature.items()):
        addresses = _get_failed_resources(failures)
        names = {get_provider_name(attachments[each]).partition(".")[0] for each in addresses if each in attachments}
        providers = sorted(
            {f"{each.name} {each.version or ''}".strip() for each in run.providers if each.name in names}
        )
        message = failures[0].message[:MAX_EXCERPT_LENGTH]
        summaries.append(ErrorSummary(signature, False, message, addresses[:MAX_ERROR_ADDRESSES], providers))
    return summaries


def _get_failed_resources(failures: list[Failure]) -> list[str]:
    return sorted({strip_instance_keys(failure.address) for failure in failures if failure.address})
