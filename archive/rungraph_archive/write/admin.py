"""Renaming, moving, deleting, pruning and declaring links. The methods of `Archive` describe each."""

from collections import defaultdict
from datetime import datetime

from rungraph_archive.contents import load_observations, load_records
from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.deployment.history import get_stack_join
from rungraph_archive.graph.masks import make_mask, merge_masks
from rungraph_archive.index.stack import IndexedRun, StackIndex, iterate_runs
from rungraph_archive.model.codec import build_tombstone, unpack_observation
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.nodes import select_graph_nodes
from rungraph_archive.selection.runs import select_runs
from rungraph_archive.session import ReadSession
from rungraph_archive.write.link_update import encode_declared_link, read_declared_links
from rungraph_archive.write.stack_update import PreparedObservation
from rungraph_archive.write.transaction import Transaction
from rungraph_schema.addresses import is_module, normalize_address
from rungraph_schema.enums import Direction
from rungraph_schema.errors import Conflict, InvalidInput, NotFound
from rungraph_schema.ingest_results import DeclaredLink
from rungraph_schema.keys import hash_cloud_id
from rungraph_schema.stacks import check_stack_name


def rename_stack(transaction: Transaction, old: str, new: str) -> int:
    check_stack_name(new)
    session, writer = transaction.session, transaction.writer
    run_count = len(session.load_stack(old).runs)
    if new in session.catalog.stacks:
        raise Conflict(f"there is already a stack named {new}; move the runs into it instead")
    old_links = [link for link in read_declared_links(writer) if old in (link.consumer, link.producer)]
    if any(new in (link.consumer, link.producer) for link in old_links):
        raise Conflict(f"a link between {old} and {new} is declared; remove it first with rungraph link --remove")
    transaction.rename_stack(old, new)
    former_names = {name: new for name, target in writer.read_metadata("renamed").items() if target == old}
    writer.write_metadata("renamed", {**former_names, old: new, new: None})
    new_links = [
        link._replace(consumer=new) if link.consumer == old else link._replace(producer=new) for link in old_links
    ]
    writer.write_metadata("link", dict.fromkeys(map(encode_declared_link, old_links)))
    writer.write_metadata("link", dict.fromkeys(map(encode_declared_link, new_links), ""))
    transaction.record_relocation()
    return run_count


def declare_link(transaction: Transaction, link: DeclaredLink, *, remove: bool) -> bool:
    link = link._replace(
        node=link.node and normalize_address(link.node), target=link.target and normalize_address(link.target)
    )
    key = encode_declared_link(link)
    is_declared = bool(transaction.writer.read_metadata("link", key))
    if remove and not is_declared:
        raise NotFound("no such link is declared; `rungraph links` lists them, with their nodes and targets")
    if not remove:
        _check_link(transaction.session, link)
    transaction.writer.write_metadata("link", {key: None if remove else ""})
    transaction.stacks_to_relink.add(link.consumer)
    return is_declared == remove


def _check_link(session: ReadSession, link: DeclaredLink) -> None:
    if link.consumer == link.producer:
        raise InvalidInput("a link joins two different stacks")
    session.resolve_stack_names([link.consumer, link.producer])
    for stack, address in ((link.consumer, link.node), (link.producer, link.target)):
        if address and (hash_cloud_id(address) or is_module(address)):
            raise InvalidInput("a link names single nodes by their addresses, such as output.vpc_id")
        if address:
            select_graph_nodes(session, address, RunFilter(stacks=[stack]))


def move_runs(transaction: Transaction, ids: list[str], stack: str) -> int:
    check_stack_name(stack)
    session = transaction.session
    runs = [run for run in set(session.get_runs(ids).values()) if run.stack.name != stack]
    observations = load_observations(session, _get_file_ids(runs))
    for record in load_records(session, observations).values():
        transaction.remove_observation(record)
        transaction.add_observation(
            PreparedObservation(observations[record.id], record._replace(stack=stack, grouped=True))
        )
    transaction.record_relocation()
    return len(runs)


def delete_runs(transaction: Transaction, ids: list[str]) -> int:
    return _delete_indexed_runs(transaction, list(set(transaction.session.get_runs(ids).values())))


def delete_stack(transaction: Transaction, name: str) -> int:
    stack = transaction.session.load_stack(name)
    return _delete_indexed_runs(transaction, list(iterate_runs(stack, stack.all_runs_mask)))


def prune_runs(transaction: Transaction, before: datetime, stacks: list[str] | None, *, dry_run: bool) -> int:
    """Delete the runs up to `before` that no present result needs. Undated runs stay, since their age is unknown."""
    session = transaction.session
    old_masks = select_runs(session, RunFilter(stacks=stacks, until=before), with_graphs=True)
    load_deployments(session, old_masks)
    read_masks = _find_runs_read_by_consumers(session, [stack.name for stack in old_masks])
    runs_to_delete: list[IndexedRun] = []
    for stack, old_mask in old_masks.items():
        kept_mask = get_deployment(session, stack).run_mask | read_masks[stack.name] | ~old_mask
        runs_to_delete += iterate_runs(stack, old_mask & ~_add_required_runs(stack, kept_mask))
    return len(runs_to_delete) if dry_run else _delete_indexed_runs(transaction, runs_to_delete)


def _find_runs_read_by_consumers(session: ReadSession, names: list[str]) -> dict[str, int]:
    """Return, for each of `names`, the runs that what is deployed in other stacks is joined with, directly or not."""
    catalog, read_masks = session.catalog, defaultdict[str, int](int)
    producers = [name for name in names if name in catalog.consumers]
    stacks = session.load_stacks(catalog.find_linked(producers, Direction.DEPENDENTS), with_graphs=True)
    load_deployments(session, stacks.values())
    pending = set(stacks)
    while pending:
        consumer = stacks[pending.pop()]
        consumer_mask = get_deployment(session, consumer).graph_mask | read_masks[consumer.name]
        for name in stacks.keys() & catalog.producers.get(consumer.name, ()):
            joins = get_stack_join(session, stacks[name], consumer)
            if new_runs := merge_masks(join.to_producer(consumer_mask) for join in joins) & ~read_masks[name]:
                read_masks[name] |= new_runs
                pending.add(name)
    return read_masks


def _add_required_runs(stack: StackIndex, kept_mask: int) -> int:
    """Return `kept_mask` plus every move, the newest evidence of each link, and the plans of all those runs."""
    newest_masks: dict[object, int] = {}
    for run in iterate_runs(stack, stack.all_runs_mask):
        reads = [read for read in map(stack.packed_links.reads.__getitem__, run.row.read_ids) if read.keys]
        evidence = [
            *(key for file in run.row.files for key in file.provided_keys),
            *((read.node, read.hint) for read in reads),
        ]
        newest_masks |= dict.fromkeys(evidence, run.mask)
    kept_mask |= make_mask(run.moves for run in stack.runs) | merge_masks(newest_masks.values())
    kept_mask &= stack.all_runs_mask
    plan_ids = (run.row.plan_file_ids[0] for run in iterate_runs(stack, kept_mask) if run.row.plan_file_ids)
    return kept_mask | merge_masks(1 << stack.run_indexes[plan_id] for plan_id in plan_ids)


def _delete_indexed_runs(transaction: Transaction, runs: list[IndexedRun]) -> int:
    tombstones = []
    for record in load_records(transaction.session, _get_file_ids(runs)).values():
        transaction.remove_observation(record)
        observation = unpack_observation(record)
        tombstones.append(build_tombstone(observation.fingerprints, observation.checkpoints))
    transaction.writer.write_records(tombstones)
    return len(runs)


def _get_file_ids(runs: list[IndexedRun]) -> list[str]:
    return [file.id for run in runs for file in run.row.files]
