"""From the reads of one run to the stacks that provided them: the join on keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace
lazy from rapidfuzz.distance import Prefix

from rungraph_archive.model.rows import DeclaredLinkRow, KeyOwners, ReadRow
from rungraph_schema.addresses import is_remote_state, parse_address
from rungraph_schema.enums import LinkMechanism
from rungraph_schema.fields import public_name
from rungraph_schema.keys import KeyKind, get_key_kind, hash_key


@public_name("Evidence")
class LinkEvidence(StrEnum):
    """What matches a read to its producer. Output ids: the outputs that were read contain the producer's cloud ids."""

    LOCATION = "location"
    LINEAGE = "lineage"
    OUTPUT_IDS = "output-ids"
    PATH = "path"
    CLOUD_ID = "cloud-id"
    UNIT = "unit"
    DECLARED = "declared"


EXACT_KEY_KINDS = frozendict({KeyKind.LOCATION: LinkEvidence.LOCATION, KeyKind.LINEAGE: LinkEvidence.LINEAGE})
"""The kinds of key that only one state has, the best first."""
DEFAULT_PATH_KEY = hash_key(KeyKind.RELATIVE, "terraform.tfstate")


class ResolvedLink(NamedTuple):
    """One read of another stack. Without a producer it is unresolved."""

    via: LinkMechanism
    node: str | None
    """The consumer's data source. If None, any node of the consumer may use what was read."""
    producer: str | None = None
    target: str | None = None
    """The producer's resource or output. If None, the producer's root outputs are read."""
    evidence: LinkEvidence | None = None
    is_certain: bool = False
    """Whether this very node is known to read this very producer."""
    hint: str | None = None
    output_uses: frozenset[tuple[str, str]] = frozenset()
    """Nodes, each with an output of the producer that it is known to use."""
    exclusive_uses: frozenset[tuple[str, str]] = frozenset()
    """The same for the nodes that use no other output."""
    ordinal: int = 0
    """Distinguishes unresolved reads of which nothing else is known."""

    @property
    def reads_state(self) -> bool:
        """Whether the node is a data source that fetches all the producer's outputs, for other nodes to select from."""
        return self.target is None and self.node is not None and is_remote_state(self.node)

    @property
    def is_unresolved(self) -> bool:
        """Whether the producer is unknown. A lookup of something that no stack owns is normal, and does not count."""
        return self.producer is None and self.via is not LinkMechanism.LOOKUP


class ProducerMatch(NamedTuple):
    producers: list[str]
    evidence: LinkEvidence | None = None
    is_certain: bool = False


class LinkResolver:
    def __init__(self, consumer: str, owners: KeyOwners, declared: list[DeclaredLinkRow]) -> None:
        self._consumer, self._owners, self._declared = consumer, owners, declared

    def resolve_reads(self, reads: Iterable[ReadRow]) -> Iterator[ResolvedLink]:
        """Yield the links for the `reads` of one run. A data source of which only the name is known gives none."""
        by_mechanism = defaultdict(list)
        for read in reads:
            by_mechanism[read.via].append(read)
        yield from self._resolve_remote_states(by_mechanism[LinkMechanism.REMOTE_STATE])
        for read in by_mechanism[LinkMechanism.LOOKUP]:
            yield from self._resolve_lookup(read)
        for read in by_mechanism[LinkMechanism.TERRAGRUNT]:
            yield from self._resolve_unit(read)

    def _count_provided_keys(self, keys: Iterable[str], kind: KeyKind) -> Counter[str]:
        """Return how many of the `keys` of this `kind` each stack provides."""
        counts = Counter[str]()
        for key in keys:
            if get_key_kind(key) == kind:
                counts.update({stack for stack, _ in self._owners.get(key, ())})
        return counts

    def _match_producers(self, read: ReadRow) -> ProducerMatch:
        for kind, evidence in EXACT_KEY_KINDS.items():
            if stacks := self._count_provided_keys(read.keys, kind):
                return ProducerMatch(sorted(stacks), evidence, is_certain=len(stacks) == 1)
        by_path = self._count_provided_keys(read.keys, KeyKind.PATH)
        if not (by_output := self._count_provided_keys(read.keys, KeyKind.OUTPUT)):
            producers = sorted(by_path) or self._match_relative_path(read)
            return ProducerMatch(producers, LinkEvidence.PATH if producers else None)
        # A stack that re-exports an output provides its key too, but seldom all the keys that the first stack does.
        scores = {stack: (count, stack in by_path) for stack, count in by_output.items()}
        best_count, has_path = best_score = max(scores.values())
        producers = sorted(stack for stack, score in scores.items() if score == best_score)
        has_all_keys = best_count == sum(get_key_kind(key) == KeyKind.OUTPUT for key in read.keys)
        if by_path and not has_path and not has_all_keys:
            return ProducerMatch(sorted({*producers, *by_path}), LinkEvidence.OUTPUT_IDS)
        return ProducerMatch(producers, LinkEvidence.OUTPUT_IDS, len(producers) == 1 and (has_all_keys or has_path))

    def _match_relative_path(self, read: ReadRow) -> list[str]:
        """Return the stacks whose local state has the path of `read`.

        Any stack may have the default path, so for that one a directory of the path must be in the stack's name too.
        """
        at_custom_path = self._count_provided_keys(set(read.keys) - {DEFAULT_PATH_KEY}, KeyKind.RELATIVE)
        at_default_path = self._count_provided_keys(read.keys, KeyKind.RELATIVE).keys() - at_custom_path.keys()
        directories = [name for name in re.split(r"[/\\]", read.hint or "")[:-1] if name.strip(".")]
        for directory in reversed(directories or [""]):
            if matching := [stack for stack in at_default_path if directory in stack]:
                return sorted([*at_custom_path, *matching])
        return sorted(at_custom_path)

    def _resolve_remote_states(self, reads: list[ReadRow]) -> list[ResolvedLink]:
        """Pair the reads of a log, which name no data source, with those of plans and states, and resolve them."""
        logged = list({read.keys: read for read in reads if read.node is None}.values())
        by_node: dict[str, list[ReadRow]] = defaultdict(list)
        for read in reads:
            if read.node is not None:
                logged_keys = (key for other in logged if _is_same_read(other, read) for key in other.keys)
                by_node[read.node].append(replace(read, keys=(*read.keys, *logged_keys)))
        unpaired = [other for other in logged if not any(_is_same_read(other, read) for read in reads if read.node)]
        logged_producers = {match.producers[0] for match in map(self._match_producers, unpaired) if match.is_certain}
        links = [link for node in by_node for link in self._resolve_data_source(node, by_node[node], logged_producers)]
        producers = {link.producer for link in links}
        unpaired = [read for read in unpaired if producers.isdisjoint(self._match_producers(read).producers)]
        return self._add_unpaired_reads(links, unpaired, by_node) if unpaired else links

    def _resolve_data_source(
        self, node: str, reads: list[ReadRow], logged_producers: set[str]
    ) -> Iterator[ResolvedLink]:
        """Yield the links of `node`. `logged_producers` were certainly read, which decides between several matches."""
        declared = [
            row.producer for row in self._declared if row.node == node and row.producer_exists and not row.target
        ]
        if declared:
            match = ProducerMatch(declared, LinkEvidence.DECLARED, is_certain=len(declared) == 1)
            yield from _build_links(node, reads, match, LinkMechanism.DECLARED)
            return
        by_location = defaultdict(list)
        for read in reads:
            if read.keys:
                by_location[read.hint].append(read)
        for location_reads in by_location.values():
            keys = tuple({key for read in location_reads for key in read.keys})
            match = self._match_producers(replace(location_reads[0], keys=keys))
            if not match.is_certain and len(confirmed := logged_producers.intersection(match.producers)) == 1:
                match = ProducerMatch(list(confirmed), match.evidence, is_certain=True)
            for link in _build_links(node, location_reads, match):
                if len(by_location) > 1:  # Its instances read different states, and a name does not say which is meant.
                    yield link._replace(output_uses=link.output_uses - link.exclusive_uses)
                else:
                    yield link

    def _add_unpaired_reads(
        self, links: list[ResolvedLink], unpaired: list[ReadRow], by_node: dict[str, list[ReadRow]]
    ) -> list[ResolvedLink]:
        """Return `links` plus each `unpaired` read as a possible read of every data source with no known producer."""
        unresolved = sorted(by_node.keys() - {link.node for link in links if link.producer})
        keyless = [node for node in unresolved if not any(read.keys for read in by_node[node])]
        candidates = keyless or unresolved or list(by_node)
        is_only_pair = len(unpaired) == len(candidates) == 1 and bool(unresolved)
        for read in unpaired:
            match = self._match_producers(read)
            match = match._replace(is_certain=match.is_certain and is_only_pair)
            if is_only_pair and match.producers:
                links = [link for link in links if link.node not in candidates]
            if candidates and (match.producers or is_only_pair):
                links = links + [
                    link for node in candidates for link in _build_links(node, [read, *by_node[node]], match)
                ]
            else:
                links = links + _build_links(None, [read], match)
        # With more data sources than reads, some may have read a state that the log does not show.
        missing_count = len(keyless) - len(unpaired)
        return links + [ResolvedLink(LinkMechanism.REMOTE_STATE, None, ordinal=n + 1) for n in range(missing_count)]

    def _resolve_lookup(self, read: ReadRow) -> list[ResolvedLink]:
        """Link a lookup to the resources of its own type only, since a bucket's policy has the bucket's id too."""
        expected_type = parse_address(read.node or "").type
        owners = {owner for key in read.keys for owner in self._owners.get(key, ())}
        targets = sorted((stack, node) for stack, node in owners if node and parse_address(node).type == expected_type)
        is_certain = len({stack for stack, _ in targets}) == 1
        links = [
            ResolvedLink(LinkMechanism.LOOKUP, read.node, stack, node, LinkEvidence.CLOUD_ID, is_certain)
            for stack, node in targets
        ]
        return links or [ResolvedLink(LinkMechanism.LOOKUP, read.node)]

    def _resolve_unit(self, read: ReadRow) -> list[ResolvedLink]:
        """Link a unit's relative path to the stacks that have it and whose names share most with the consumer's."""
        stacks = self._count_provided_keys(read.keys, KeyKind.UNIT)
        prefix_lengths = {stack: Prefix.similarity(stack, self._consumer) for stack in stacks}
        longest = max(prefix_lengths.values(), default=0)
        links = [
            ResolvedLink(LinkMechanism.TERRAGRUNT, None, stack, evidence=LinkEvidence.UNIT, hint=read.hint)
            for stack in sorted(stacks)
            if prefix_lengths[stack] == longest
        ]
        return links or [ResolvedLink(LinkMechanism.TERRAGRUNT, None, hint=read.hint)]


def _is_same_read(logged: ReadRow, named: ReadRow) -> bool:
    """Return whether two reads are of one state. Path keys do not count, since different paths can end alike."""
    if logged.hint is not None and logged.hint == named.hint:
        return True
    return any(get_key_kind(key) in EXACT_KEY_KINDS for key in set(logged.keys).intersection(named.keys))


def _build_links(
    node: str | None, reads: list[ReadRow], match: ProducerMatch, via: LinkMechanism = LinkMechanism.REMOTE_STATE
) -> list[ResolvedLink]:
    hint = next((read.hint for read in reads if read.hint), None)
    uses = [(user, f"output.{name}", is_named) for read in reads for user, name, is_named in read.output_reads]
    output_uses = frozenset((user, output) for user, output, _ in uses)
    exclusive_uses = frozenset((user, output) for user, output, is_named in uses if is_named)
    links = [
        ResolvedLink(via, node, producer, None, match.evidence, match.is_certain, hint, output_uses, exclusive_uses)
        for producer in match.producers
    ]
    return links or [ResolvedLink(via, node, hint=hint)]
