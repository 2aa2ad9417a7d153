"""Adds the dependencies in a plan's prior state, which include those through locals and `dynamic` blocks.

For an unchanged resource, the prior state has exactly its new dependencies. For a changed one it has the old and the
new merged, and an old edge followed by a new one would be a path that never exists. So such an edge is added only if
every pair of resources that it connects is itself recorded.
"""

from rungraph_ingest.readers.documents.common.inventory import StateInventory, merge_dependencies
from rungraph_ingest.readers.documents.common.reduction import reduce_dependencies
from rungraph_ingest.readers.documents.plan.changes import PlanChangeSet, find_changed_outputs
from rungraph_ingest.readers.documents.plan.models import PlanJson
from rungraph_ingest.readers.graph_builder import GraphBuilder
from rungraph_schema.addresses import is_resource
from rungraph_schema.enums import Action


class PriorDependencies:
    def __init__(self, plan: PlanJson, prior: StateInventory, changes: PlanChangeSet, graph: GraphBuilder) -> None:
        self.exact: dict[str, tuple[str, ...]] = {}
        """The transitive dependencies after the apply, of each resource for which the plan shows them exactly."""
        self._merged: dict[str, tuple[str, ...]] = {}
        """The union of the transitive dependencies before and after the apply, of each other resource."""
        self._graph = graph
        output_actions = find_changed_outputs(plan, prior)
        self._created_outputs = {node for node, action in output_actions.items() if action is Action.CREATE}
        # Before 1.0, the dependencies of an unchanged resource may not be updated.
        updates_dependencies = plan.minor_version >= (1, 0)
        for node, instances in prior.instances.items():
            if not self._is_configured(node):
                continue
            unchanged_instances = [
                instance
                for instance in instances
                if instance.address in changes.unchanged_addresses and not instance.deposed
            ]
            if unchanged_instances and updates_dependencies:
                self.exact[node] = self._select_configured(merge_dependencies(unchanged_instances))
            elif dependencies := self._select_configured(merge_dependencies(instances)):
                self._merged[node] = dependencies

    def _is_configured(self, node: str) -> bool:
        return node in self._graph.nodes and node not in self._graph.orphans

    def _select_configured(self, dependencies: tuple[str, ...]) -> tuple[str, ...]:
        configured = tuple(filter(self._is_configured, dependencies))
        return dependencies if configured == dependencies else configured  # Reusing the tuple saves memory.

    def _get_recorded(self, node: str) -> tuple[str, ...]:
        return self.exact.get(node) or self._merged.get(node, ())

    def add_exact_references(self) -> None:
        """Add a reference for each exact dependency to which the graph has no path yet."""
        for node in sorted(self.exact, key=lambda node: (len(self.exact[node]), node)):
            reached = self._find_reached(node, start=node)
            for dependency in reduce_dependencies(self.exact[node], self.exact):
                if dependency not in reached:
                    self._graph.add_reference(node, dependency)
                    reached |= self._find_reached(node, start=dependency)

    def add_merged_references(self) -> None:
        """Add a reference for each merged dependency that creates no false path.

        Call this last, since an edge that is added later could extend one of these to a false path.
        """
        for node in sorted(self._merged, key=lambda node: (len(self._merged[node]), node)):
            reached = self._find_reached(node, start=node)
            for dependency in sorted(self._merged[node], key=lambda other: -len(self._get_recorded(other))):
                if dependency not in reached and (newly_reached := self._evaluate_edge(node, dependency, reached)):
                    self._graph.add_reference(node, dependency)
                    reached |= newly_reached

    def has_all_dependencies(self, node: str) -> bool:
        """Return whether `node` is a resource with a path in the graph to each of its recorded dependencies."""
        if node in self.exact:
            return True
        return node in self._merged and self._find_reached(node, start=node).issuperset(self._merged[node])

    def _find_reached(self, node: str, start: str) -> set[str]:
        """Return the dependencies of `start`, passing only through resources that are recorded for `node`.

        That bound makes the search no more expensive than reading the recorded list.
        """
        recorded = set(self._get_recorded(node))
        return self._graph.find_dependencies([start], lambda other: other not in recorded and is_resource(other))

    def _evaluate_edge(self, node: str, dependency: str, reached: set[str]) -> set[str]:
        """Return the resources that an edge from `node` to `dependency` would add to `reached`.

        Return an empty set if the edge would create a cycle, or connect a pair that is not recorded.
        """
        recorded = set(self._merged[node])

        def is_false_dependency(other: str) -> bool:
            return other == node or (other not in reached and other not in recorded and is_resource(other))

        dependencies = self._graph.find_dependencies(
            [dependency], stop_at=lambda other: other in reached or is_false_dependency(other)
        )
        if any(map(is_false_dependency, dependencies)):
            return set()
        newly_reached = (dependencies & recorded) - reached

        def is_false_dependent(other: str) -> bool:
            if other in self._created_outputs:
                return True
            return is_resource(other) and not newly_reached.issubset(self._get_recorded(other))

        # After the first false dependent, the search expands no further node, so that a rejected edge is cheap.
        has_false_dependent = False

        def check_dependent(other: str) -> bool:
            nonlocal has_false_dependent
            has_false_dependent = has_false_dependent or is_false_dependent(other)
            return has_false_dependent

        self._graph.find_dependents([node], stop_at=check_dependent)
        return set() if has_false_dependent else newly_reached
