"""Updates the keys that stacks provide and use, and each consumer's resolved links, after a write."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from zlib import crc32

from msgspec import json
from msgspec.structs import replace

from rungraph_archive.deployment.authority import is_authoritative, select_deployed_runs
from rungraph_archive.links.masks import compute_link_masks
from rungraph_archive.links.resolver import ResolvedLink
from rungraph_archive.model.codec import encode_row
from rungraph_archive.model.rows import DeclaredLinkRow, KeyOwners, PackedLinks, RunRow, StackRow
from rungraph_archive.session import ReadSession
from rungraph_archive.stores.interface import KeyRow, LinkPatch, StoredLink, StoreReader, StoreWriter
from rungraph_archive.write.stack_update import StackUpdate
from rungraph_schema.ingest_results import DeclaredLink
from rungraph_schema.observation import Observation


def encode_declared_link(link: DeclaredLink) -> str:
    """Return the metadata key under which `link` is stored."""
    return json.encode(list(link)).decode()


def read_declared_links(reader: StoreReader) -> list[DeclaredLink]:
    return [DeclaredLink(*json.decode(key)) for key in sorted(reader.read_metadata("link"))]


class LinkUpdate:
    def __init__(
        self,
        session: ReadSession,
        writer: StoreWriter,
        updates: list[StackUpdate],
        stack_rows: dict[str, StackRow | None],
    ) -> None:
        """`stack_rows` has the rows that the write changes, with None for the stacks that it removes."""
        self._session, self._writer, self._stack_rows = session, writer, stack_rows
        self._updates = {update.name: update for update in updates}

    @cached_property
    def _declared_links(self) -> list[DeclaredLink]:
        return read_declared_links(self._writer)

    def relink_stacks(self, requested: set[str], revision: int) -> list[LinkPatch]:
        """Write the keys, update `stack_rows`, and return the links of `requested` and of every affected consumer."""
        old_rows = self._session.catalog.stacks
        existing = {name for name, row in (old_rows | self._stack_rows).items() if row}
        names = sorted((requested | self._find_affected_consumers() | self._write_keys()) & existing)
        unchanged = self._session.load_stacks(
            [name for name in names if name not in self._updates and name in old_rows]
        )
        inputs = {name: (stack.runs, stack.packed_links) for name, stack in unchanged.items()}
        inputs |= {
            name: (self._updates[name].runs, self._updates[name].links) for name in names if name in self._updates
        }
        owners = self._read_owners(
            {row.key for name, (_, links) in inputs.items() for row in _get_used_keys(name, links)}
        )

        patches = []
        for name, (runs, old_links) in inputs.items():
            declared = [
                DeclaredLinkRow(link.node, link.producer, link.target, link.producer in existing)
                for link in self._declared_links
                if link.consumer == name
            ]
            packed = PackedLinks(old_links.reads, _select_owners(name, old_links, owners), declared)
            ordered_runs = sorted(runs, key=attrgetter("key"))
            link_masks = compute_link_masks(name, ordered_runs, packed)
            patch = LinkPatch(name, encode_row(packed), sorted(_build_stored_links(link_masks), key=repr))
            patches.append(patch)
            self._stack_rows[name] = replace(
                self._stack_rows.get(name) or old_rows[name],
                revision=revision,
                links_checksum=crc32(patch.packed),
                producers=_get_targets_by_producer(link_masks),
                unresolved_count=_count_unresolved_links(link_masks, ordered_runs),
            )
        return patches

    def _find_affected_consumers(self) -> set[str]:
        """Return the stacks whose links may change because runs, stacks or nodes are added or removed."""
        catalog, consumers = self._session.catalog, set[str]()
        added_or_removed = {name for name, row in self._stack_rows.items() if (row is None) == (name in catalog.stacks)}
        for name in added_or_removed:
            consumers.update(catalog.consumers.get(name, ()))
        if added_or_removed:
            consumers.update(link.consumer for link in self._declared_links if not added_or_removed.isdisjoint(link))
        for name, update in self._updates.items():
            if update.links.reads or update.old.packed_links.reads:
                consumers.add(name)
            if update.patch and update.patch.graph:
                consumers.update(self._find_links_at(name, update.patch.graph.added_nodes))
        return consumers

    def _find_links_at(self, name: str, new_nodes: Iterable[str]) -> Iterator[str]:
        """Yield the stacks with a link that may begin or end at `new_nodes`. Neo4j needs both ends to store it."""
        catalog, nodes = self._session.catalog, set(new_nodes)
        if name in catalog.producers:
            yield name
        for consumer in catalog.consumers.get(name, ()):
            if not nodes.isdisjoint(catalog.stacks[consumer].producers[name]):
                yield consumer

    def _write_keys(self) -> set[str]:
        """Write the changed keys, and return the stacks that use a key whose providers have changed."""
        added: set[KeyRow] = set()
        removed: set[KeyRow] = set()
        for name, update in self._updates.items():
            used, previously_used = _get_used_keys(name, update.links), _get_used_keys(name, update.old.packed_links)
            provided = _get_provided_keys(name, update.added_observations)
            added |= provided | (used - previously_used)
            removed |= previously_used - used
            if lost := _get_provided_keys(name, update.load_key_providers(is_removed=True)) - provided:
                removed |= lost - _get_provided_keys(name, update.load_key_providers(is_removed=False))
        if not added and not removed:
            return set()
        stored = set(self._writer.read_keys({row.key for row in added | removed}))
        added -= stored
        self._writer.update_keys(added, removed)
        changed_keys = {row.key for row in added | removed if not row.is_used}
        return {row.stack for row in stored if row.is_used and row.key in changed_keys}

    def _read_owners(self, keys: set[str]) -> KeyOwners:
        owners: KeyOwners = defaultdict(list)
        for row in sorted(self._writer.read_keys(keys)) if keys else ():
            if not row.is_used:
                owners[row.key].append((row.stack, row.node))
        return owners


def _select_owners(consumer: str, links: PackedLinks, owners: KeyOwners) -> KeyOwners:
    """Return the other stacks that provide each key that `consumer` uses."""
    keys = sorted({row.key for row in _get_used_keys(consumer, links)})
    return {key: others for key in keys if (others := [owner for owner in owners[key] if owner[0] != consumer])}


def _get_provided_keys(stack: str, observations: Iterable[Observation]) -> set[KeyRow]:
    return {
        KeyRow(each.key, stack, each.node or "", False) for observation in observations for each in observation.provides
    }


def _get_used_keys(stack: str, links: PackedLinks) -> set[KeyRow]:
    return {KeyRow(key, stack, read.node or "", True) for read in links.reads.values() for key in read.keys}


def _get_targets_by_producer(links: Iterable[ResolvedLink]) -> dict[str, list[str]]:
    targets: dict[str, set[str]] = defaultdict(set)
    for link in links:
        if link.producer:
            targets[link.producer].update(filter(None, [link.target, *(output for _, output in link.output_uses)]))
    return {producer: sorted(targets[producer]) for producer in sorted(targets)}


def _count_unresolved_links(link_masks: dict[ResolvedLink, int], runs: list[RunRow]) -> int:
    """Return the most unresolved links that a deployed run, or the last run that shows reads, has.

    A destroyed stack reads nothing.
    """
    if not (unresolved_masks := [mask for link, mask in link_masks.items() if link.is_unresolved]):
        return 0
    deployed = select_deployed_runs(runs)
    indexes = [index for index in deployed if not (runs[index].is_destroy and is_authoritative(runs[index]))]
    if indexes or not deployed:
        indexes += [index for index, run in enumerate(runs) if run.shape or run.read_ids][-1:]
    return max((sum(mask >> index & 1 for mask in unresolved_masks) for index in indexes), default=0)


def _build_stored_links(links: Iterable[ResolvedLink]) -> set[StoredLink]:
    """Return the relationships for `links`. An uncertain one is dropped if a certain one is equal to it."""
    stored = set()
    for link in links:
        if link.producer:
            for node, target in [(link.node, link.target), *link.output_uses]:
                stored.add(StoredLink(node, target, link.producer, link.via.value, str(link.evidence), link.is_certain))
    return {link for link in stored if link.certain or link._replace(certain=True) not in stored}
