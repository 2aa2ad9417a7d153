"""Collects the console's evidence of links: cloud ids, which are stored only as hashes, and remote-state reads."""

from collections import defaultdict
from collections.abc import Iterable

from rungraph_ingest.readers.text.common.actions import check_instance_count
from rungraph_ingest.readers.text.common.events import ProgressEvent, RefreshEvent
from rungraph_schema.addresses import is_remote_state, parse_address, strip_instance_keys
from rungraph_schema.enums import Action, LinkMechanism, NodeKind
from rungraph_schema.keys import hash_cloud_id
from rungraph_schema.observation import ExternalRead, ProvidedKey

_MAX_KEYS = 10_000


class ConsoleLinkCollector:
    """The cloud ids that a run's resources provide, and the lookups and remote-state reads of its data sources."""

    def __init__(self) -> None:
        self._provided: set[tuple[str, str]] = set()
        self._lookups: dict[str, dict[str, int]] = defaultdict(dict)
        self._remote_state_lines: dict[str, int] = {}
        """Maps each remote-state data source to the first line that shows it being read."""

    @property
    def provides(self) -> list[ProvidedKey]:
        return [ProvidedKey(key=key, node=node) for node, key in sorted(self._provided)]

    def build_uses(self, logged_reads: Iterable[ExternalRead] = ()) -> list[ExternalRead]:
        """Return the lookups, and a read without keys for each remote-state data source not in `logged_reads`.

        The console does not show which state a data source read, so the archive reports such a read as unresolved.
        """
        uses = [
            ExternalRead(via=LinkMechanism.LOOKUP, node=node, keys=sorted(lines)[:_MAX_KEYS], line=min(lines.values()))
            for node, lines in sorted(self._lookups.items())
        ]
        logged_nodes = {read.node for read in logged_reads}
        if None in logged_nodes:  # A logged read that names no data source may belong to any of them.
            return uses
        for node, line_number in sorted(self._remote_state_lines.items()):
            if node not in logged_nodes:
                uses.append(ExternalRead(via=LinkMechanism.REMOTE_STATE, node=node, line=line_number))
        return uses

    def record_event(self, event: ProgressEvent | RefreshEvent) -> None:
        is_read = isinstance(event, RefreshEvent) or event.action is Action.READ
        if is_read and is_remote_state(event.address):
            self._remote_state_lines.setdefault(strip_instance_keys(event.address), event.line.number)
            check_instance_count(len(self._remote_state_lines))
        # Terraform replaces the middle of a long id with dots.
        if not event.id or "..." in event.id or not (key := hash_cloud_id(event.id)):
            return
        address = parse_address(event.address)
        if address.kind is NodeKind.RESOURCE:
            self._provided.add((address.node, key))
        elif address.kind is NodeKind.DATA:
            self._lookups[address.node].setdefault(key, event.line.number)
        check_instance_count(len(self._provided) + len(self._lookups))
