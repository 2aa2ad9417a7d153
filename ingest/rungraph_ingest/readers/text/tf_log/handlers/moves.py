"""Resolves the logged moves of modules, resources and instances to one move for each instance."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rungraph_ingest.readers.vertices import list_containers


class LoggedMove(NamedTuple):
    """The address before a move, and the number of the line that logs the move."""

    previous_address: str
    line: int


class MoveResolver:
    """The moves that a plan logged, in any granularity."""

    def __init__(self) -> None:
        self._moves: dict[tuple[str, bool], LoggedMove] = {}
        """Keyed by the new address, and whether it names one instance instead of a resource or module."""

    def __len__(self) -> int:
        return len(self._moves)

    def add_move(self, old_address: str, new_address: str, line: int, *, is_instance: bool) -> None:
        self._moves.setdefault((new_address, is_instance), LoggedMove(old_address, line))

    def resolve_instances(self, instances: Iterable[str]) -> dict[str, LoggedMove]:
        """Map each moved one of the state's `instances` to its move. A move that matches none keeps its own address."""
        if not self._moves:
            return {}
        instance_moves: dict[str, LoggedMove] = {}
        used_keys = set()
        for instance in instances:
            for key, move in self._iterate_previous_addresses(instance):
                used_keys.add(key)
                instance_moves[instance] = move
        unmatched_moves = {key[0]: move for key, move in self._moves.items() if key not in used_keys}
        return unmatched_moves | instance_moves

    def _iterate_previous_addresses(self, address: str) -> Iterator[tuple[tuple[str, bool], LoggedMove]]:
        """Yield each move that led to `address`, latest first, with its key.

        Moves can be chained, as when both a module and a resource in it are renamed.
        """
        line_limit = float("inf")
        while True:
            candidates = [(address, True), *((container, False) for container in list_containers(address))]
            keys = [key for key in candidates if key in self._moves and self._moves[key].line < line_limit]
            if not keys:
                return
            key = max(keys, key=lambda key: self._moves[key].line)
            old_address, line_limit = self._moves[key]
            address = old_address + address[len(key[0]) :]
            yield key, LoggedMove(address, self._moves[key].line)
