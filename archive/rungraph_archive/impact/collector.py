"""The search for the nodes that depend on what a plan changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from rungraph_archive.deployment.deployed_graph import get_deployment, get_planned_state
from rungraph_archive.deployment.workspace import NodeState
from rungraph_archive.graph.depths import LayeredSearch
from rungraph_archive.graph.masks import get_highest_bit
from rungraph_archive.impact.plan import StackPlan
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.shape_graph import ShapeGraph
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.cross_stack import TraversalRequest
from rungraph_archive.traversal.paths import FormattedPath, format_path
from rungraph_archive.traversal.result import TraversalResult
from rungraph_schema.addresses import format_address, is_remote_state, is_resource
from rungraph_schema.enums import Direction, NodeKind


class AffectedNode(NamedTuple):
    """A node that depends on something that a plan changes."""

    stack: StackIndex | None
    address: str
    all_addresses: set[str]
    """Its address, and every one that it has had."""
    depth: int
    state: NodeState
    """Whether the dependency is deployed."""
    is_certain: bool
    has_instances: bool
    get_path: Callable[[], FormattedPath]
    """Returns the path from this node to the change."""


class Seed(NamedTuple):
    """An affected node from which the deployed graphs are searched."""

    depth: int
    is_certain: bool
    get_path: Callable[[], FormattedPath]


type Seeds = dict[tuple[StackIndex, str], Seed]


class ImpactCollector:
    """Collects affected nodes from the plans' graphs and from the deployed graphs of all stacks.

    A consumer can still use a resource through an output that has since changed. Each affected node is therefore a
    seed in every run of its stack, whichever runs it was reached in.
    """

    def __init__(self, session: ReadSession, plans: list[StackPlan], follows_links: bool) -> None:
        self._session, self._plans, self._follows_links = session, plans, follows_links
        self._stack = plans[0].stack
        self._stack_name = self._stack.name if self._stack else ""
        self._deployment = get_deployment(session, self._stack) if self._stack else None
        self._move_targets = {old: new for plan in plans for old, new in plan.move_targets.items()}
        self._seeded: set[tuple[StackIndex, str]] = set()
        self.nodes: dict[tuple[str, str], AffectedNode] = {}

    def add_changes(self, changed: list[tuple[StackPlan, list[str]]]) -> None:
        """Add all dependents of the nodes that each plan changes."""
        # The deployed graph comes first, so that a dependency which it has too is reported as deployed.
        seeds = self._search_deployed_graphs(
            {key: seed for plan, nodes in changed for node in nodes for key, seed in self._seed_change(plan, node)}
        )
        for plan, nodes in changed:
            if nodes:
                seeds |= self._search_plan_graph(plan, nodes)
        while seeds:
            seeds = self._search_deployed_graphs(seeds)

    def _seed_change(self, plan: StackPlan, node: str) -> Iterator[tuple[tuple[StackIndex, str], Seed]]:
        path = FormattedPath([node], [self._stack_name])
        return self._iterate_own_seeds(plan, node, Seed(0, True, lambda: path))

    def _iterate_own_seeds(
        self, plan: StackPlan, node: str, seed: Seed
    ) -> Iterator[tuple[tuple[StackIndex, str], Seed]]:
        if self._stack:
            yield from (((self._stack, address), seed) for address in sorted(plan.get_deployed_addresses(node)))

    def _search_plan_graph(self, plan: StackPlan, changed: list[str]) -> Seeds:
        """Add the dependents of `changed` in the plan's own graph, and return them as seeds."""
        graph = ShapeGraph(plan.run.shape)
        seeds: Seeds = {}
        search = LayeredSearch(graph.get_masked_graph(Direction.DEPENDENTS))
        search.add_sources(graph.to_node_masks(dict.fromkeys(changed, 1)))
        for depth, level in enumerate(search.expand_all()):
            for node_id in level:
                node = graph.nodes[node_id]
                get_path = partial(self._format_plan_path, graph, search, node_id)
                state = get_planned_state(self._deployment, plan.run.instance_counts.get(node))
                self._add_node(self._stack, format_address(node), depth, state, True, get_path, is_deployed=False)
                seeds.update(self._iterate_own_seeds(plan, node, Seed(depth, True, get_path)))
        for output in plan.untraced_outputs:
            path = FormattedPath([output, changed[0]], [self._stack_name] * 2)
            for key, seed in self._iterate_own_seeds(plan, output, Seed(1, False, partial(FormattedPath._make, path))):
                seeds.setdefault(key, seed)
        return seeds

    def _format_plan_path(self, graph: ShapeGraph, search: LayeredSearch, node_id: int) -> FormattedPath:
        addresses: list[str] = []
        for node in map(graph.nodes.__getitem__, search.trace_path(node_id, 0)[0]):
            if (address := format_address(node)) == node or addresses[-1:] != [address]:
                addresses.append(address)
        return FormattedPath(addresses, [self._stack_name] * len(addresses))

    def _search_deployed_graphs(self, seeds: Seeds) -> Seeds:
        """Add the deployed dependents of `seeds`, and return those that may lead further as new seeds."""
        seeds = {key: seed for key, seed in seeds.items() if key not in self._seeded}
        self._seeded.update(seeds)
        result = self._traverse(seeds)
        has_uncertain_seed = not all(seed.is_certain for seed in seeds.values())
        new_seeds: Seeds = {}
        for depth, name, address in result.iterate_rows(list(NodeKind)):
            stack = result.stacks[name]
            state = result.get_state(stack, address)
            is_certain = result.is_certain(stack, address, state)
            get_path = partial(self._format_deployed_path, result, seeds, stack, address)
            if is_certain and has_uncertain_seed:
                is_certain = self._find_seed(result, seeds, stack, address)[1].is_certain
            self._add_node(stack, address, depth, state, is_certain, get_path, is_deployed=True)
            # A remote state reads every output, and the users of the affected ones are rows of their own.
            holds_values = is_resource(address) and not is_remote_state(address)
            if holds_values and self._follows_links and name in self._session.catalog.consumers:
                new_seeds[stack, address] = Seed(depth, is_certain, get_path)
        return {key: seed for key, seed in new_seeds.items() if key not in self._seeded}

    def _traverse(self, seeds: Seeds) -> TraversalResult:
        session, starts = self._session, defaultdict[StackIndex, dict[str, int]](dict)
        for stack, address in seeds:
            starts[stack][address] = stack.all_runs_mask | get_deployment(session, stack).deployed_bits
        depths = {key: seed.depth for key, seed in seeds.items()}
        request = TraversalRequest(session, starts, Direction.DEPENDENTS, self._follows_links, start_depths=depths)
        return TraversalResult(request, lambda stack: get_deployment(session, stack).deployed_bits)

    @staticmethod
    def _find_seed(
        result: TraversalResult, seeds: Seeds, stack: StackIndex, address: str
    ) -> tuple[FormattedPath, Seed]:
        """Return the path from a row of `result` to a seed, and that seed."""
        segments = result.trace_certain_path(stack, address, get_highest_bit(result.get_mask(stack, address)))
        return format_path(segments), seeds[segments[-1].stack, segments[-1].nodes[-1]]

    def _format_deployed_path(
        self, result: TraversalResult, seeds: Seeds, stack: StackIndex, address: str
    ) -> FormattedPath:
        path, seed = self._find_seed(result, seeds, stack, address)
        rest = seed.get_path()
        return FormattedPath(path.addresses[:-1] + rest.addresses, path.stacks[:-1] + rest.stacks)

    def _add_node(
        self,
        stack: StackIndex | None,
        address: str,
        depth: int,
        state: NodeState,
        is_certain: bool,
        get_path: Callable[[], FormattedPath],
        *,
        is_deployed: bool,
    ) -> None:
        """Record a path to a node. A certain path replaces an uncertain one, and then a shorter one a longer one."""
        if stack is not None and stack is not self._stack:
            all_addresses = {address, *stack.graph.renames.get_previous_addresses(address)}
            has_instances = state.current is not False
        else:
            address = self._move_targets.get(address, address) if is_deployed else address
            all_addresses = {each for plan in self._plans for each in plan.get_all_addresses(address)}
            has_instances = any(self._has_instances(plan, address) for plan in self._plans)
        key = stack.name if stack else "", address
        node = AffectedNode(stack, address, all_addresses, depth, state, is_certain, has_instances, get_path)
        known = self.nodes.setdefault(key, node)
        if (not is_certain, depth) < (not known.is_certain, known.depth):
            self.nodes[key] = node._replace(state=known.state)

    def _has_instances(self, plan: StackPlan, address: str) -> bool:
        """Return whether a node of the plan's stack has instances before or after `plan`."""
        count = plan.run.instance_counts.get(address)
        if count is None and self._deployment and plan.get_coverage_gaps():
            # The archive may be out of date, so its count is used only where the gate cannot pass anyway.
            count = self._deployment.get_instance_count(address)
        return count != 0 or address in plan.changed_nodes
