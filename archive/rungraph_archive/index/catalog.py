"""The rows of all stacks at one revision of the archive."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from rungraph_archive.model.rows import StackRow
from rungraph_schema.enums import Direction
from rungraph_schema.graph import build_adjacency, find_reachable


class Catalog:
    def __init__(self, revision: int, stacks: dict[str, StackRow]) -> None:
        self.revision, self.stacks = revision, stacks

    @cached_property
    def producers(self) -> Mapping[str, Collection[str]]:
        """For each stack that has ever read other stacks, their names."""
        return {name: list(row.producers) for name, row in self.stacks.items() if row.producers}

    @cached_property
    def consumers(self) -> Mapping[str, Collection[str]]:
        """For each stack that other stacks have ever read, their names."""
        links = ((name, producer) for name, producers in sorted(self.producers.items()) for producer in producers)
        return build_adjacency(links, reverse=True)

    @cached_property
    def linked_names(self) -> set[str]:
        return {*self.producers, *self.consumers}

    def get_neighbors(self, direction: Direction) -> Mapping[str, Collection[str]]:
        return self.consumers if direction is Direction.DEPENDENTS else self.producers

    def find_linked(self, names: Iterable[str], direction: Direction) -> set[str]:
        """Return `names`, and every stack that has ever been downstream or upstream of them."""
        return find_reachable(names, self.get_neighbors(direction))

    @cached_property
    def unresolved_counts(self) -> dict[str, int]:
        return {name: row.unresolved_count for name, row in self.stacks.items() if row.unresolved_count}

    def count_unresolved_reads(self, producers: Collection[str]) -> int:
        """Return how many unresolved reads may be of the outputs of `producers`. A stack does not read itself."""
        return sum(count for name, count in self.unresolved_counts.items() if any(each != name for each in producers))

    @cached_property
    def incomplete_names(self) -> list[str]:
        """The stacks that have no complete graph."""
        return [name for name, row in self.stacks.items() if not row.has_complete_graph]
