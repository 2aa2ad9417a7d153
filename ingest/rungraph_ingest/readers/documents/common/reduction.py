"""Reduces the transitive dependency lists that a state records to direct dependencies."""

from collections.abc import Mapping

type TransitiveDependencies = Mapping[str, tuple[str, ...]]
"""Maps each resource to all resources that it depends on, directly or transitively."""


def reduce_dependencies(dependencies: tuple[str, ...], transitive: TransitiveDependencies) -> list[str]:
    """Return the `dependencies` that no other of them depends on according to `transitive`. Reachability is preserved.

    A resource has more dependencies than any of its dependencies has. Only such a shorter list can make an entry
    redundant, so two stale lists that contain each other cannot both delegate a dependency to the other.
    """
    direct: list[str] = []
    redundant: set[str] = set()
    for node in sorted(dependencies, key=lambda node: -len(transitive.get(node, ()))):
        if node not in redundant:
            direct.append(node)
            indirect = transitive.get(node, ())
            if len(indirect) < len(dependencies):
                redundant.update(indirect)
    return direct
