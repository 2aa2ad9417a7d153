"""One plan or apply, and the addresses under which the archive knows its nodes."""

from collections import defaultdict
from collections.abc import Collection

from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.run import Run
from rungraph_schema.addresses import is_managed, is_resource, strip_instance_keys
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action, GraphCoverage, Outcome


class StackPlan:
    def __init__(self, run: Run, stack: StackIndex | None) -> None:
        """`stack` is the stack that `run` is for, if the archive has it."""
        self.run, self.stack = run, stack
        self.moves = [(change.moved_from, change.address) for change in run.changes if change.moved_from]
        self.changed_nodes = {
            strip_instance_keys(change.address) for change in run.changes if change.action is not Action.MOVE
        }
        self._move_sources: dict[str, set[str]] = defaultdict(set)
        self.move_targets: dict[str, str] = {}
        """The new address of each resource whose old address has left the plan's graph."""
        nodes = set(run.shape.nodes)
        for old, new in ((strip_instance_keys(old), strip_instance_keys(new)) for old, new in self.moves):
            self._move_sources[new].add(old)
            if old not in nodes:
                self.move_targets[old] = new

    @property
    def has_complete_graph(self) -> bool:
        return self.run.graph.coverage is GraphCoverage.COMPLETE

    @property
    def untraced_outputs(self) -> list[str]:
        """The root outputs that may depend on resources to which the plan's graph shows no path."""
        return [] if self.has_complete_graph else self.run.graph.untraced_outputs

    @property
    def is_first_plan(self) -> bool:
        """Whether it creates every resource that it has, so that no deployed stack can use one yet."""
        run = self.run
        resources = {node for node in run.shape.nodes if is_managed(node) and run.instance_counts.get(node) != 0}
        created = {strip_instance_keys(change.address) for change in run.changes if change.action is Action.CREATE}
        return resources == created and all(change.action in (Action.CREATE, Action.READ) for change in run.changes)

    def get_coverage_gaps(self) -> list[str]:
        """Return each reason why the files may not show all that the plan changes, or all that depends on that."""
        run, reasons = self.run, []
        if not self.has_complete_graph:
            reasons.append(f"the log does not show the whole graph: {run.graph.reason or run.graph.coverage}")
        if run.command not in ("apply", "destroy") and run.outcome is not Outcome.SUCCEEDED:
            reasons.append(f"the plan's outcome is {run.outcome}, so it may lack changes")
        elif not run.changes_known:
            reasons.append("the log does not show the planned changes; use TF_LOG=TRACE, or capture the console too")
        return reasons

    def select_changes(self, actions: Collection[Action]) -> list[Change]:
        return [change for change in self.run.changes if change.action in actions]

    def select_outputs(self, actions: Collection[Action]) -> list[str]:
        """Return the root outputs that change. One that the graph lacks counts as deleted, and any other as updated."""
        nodes = set(self.run.shape.nodes)
        return [
            output
            for output in self.run.changed_outputs
            if Action.UPDATE in actions or (Action.DELETE in actions and output not in nodes)
        ]

    def get_deployed_addresses(self, node: str) -> set[str]:
        """Return `node`, and the addresses that it has in the archive before the plan's moves are applied."""
        addresses = {node, *self._move_sources.get(node, ())}
        if self.stack is None:
            return addresses
        return addresses.union(*map(self.stack.select_nodes, filter(is_resource, addresses)))

    def get_all_addresses(self, node: str) -> set[str]:
        """Return `node`, and every address that it has had."""
        addresses = self.get_deployed_addresses(node)
        if self.stack is None:
            return addresses
        return addresses.union(*map(self.stack.graph.renames.get_previous_addresses, addresses))
