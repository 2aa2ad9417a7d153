"""Looks up what each guard names in the plans and in the archive, so that the verdict itself needs no store."""

from collections.abc import Iterable
from typing import NamedTuple

from rungraph_archive.impact.analysis import ImpactAnalysis
from rungraph_archive.impact.guards import Guard, has_redacted_key, parse_guard
from rungraph_archive.impact.plan import StackPlan
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.selection.nodes import select_graph_nodes
from rungraph_archive.session import ReadSession
from rungraph_archive.suggestions import make_not_found_error
from rungraph_schema.addresses import format_address, strip_instance_keys
from rungraph_schema.enums import Direction
from rungraph_schema.errors import NotFound, UnknownAddress
from rungraph_schema.keys import hash_cloud_id


class ResolvedGuard(NamedTuple):
    guard: Guard
    names_something: bool
    other_stacks: list[str]
    """The stacks, besides the plans' own, in which it names something and which the plans could affect."""


def parse_guards(session: ReadSession, user_inputs: Iterable[str]) -> list[Guard]:
    """Parse `user_inputs`. A cloud id gives a guard for each resource that has had it."""
    guards = []
    for user_input in map(str.strip, user_inputs):
        if hash_cloud_id(user_input):
            selection = select_graph_nodes(session, user_input, None)
            guards += [Guard(user_input, node, stack.name) for stack, nodes in selection.items() for node in nodes]
        else:
            guards.append(parse_guard(user_input, session.catalog.stacks))
    return guards


class GuardResolver:
    def __init__(
        self, session: ReadSession, plans: list[StackPlan], analysis: ImpactAnalysis, *, follows_links: bool
    ) -> None:
        self._session, self._plans, self._analysis, self._follows_links = session, plans, analysis, follows_links
        self._stack = plans[0].stack
        self._planned_instances = [
            address
            for plan in plans
            for change in plan.run.changes
            for address in (change.address, change.moved_from)
            if address
        ]
        nodes = [node for plan in plans for node in (*plan.run.shape.nodes, *plan.run.changed_outputs)]
        nodes += map(strip_instance_keys, self._planned_instances)
        self._own_nodes = set(map(format_address, [*nodes, *(self._stack.graph.nodes if self._stack else ())]))

    def resolve_guard(self, guard: Guard) -> ResolvedGuard:
        is_own = self._is_for_own_stack(guard) and self._names_own_node(guard)
        other_stacks = [stack.name for stack in self._load_other_stacks(guard, is_own) if _names_node(guard, stack)]
        return ResolvedGuard(guard, is_own or bool(other_stacks), other_stacks)

    def make_unmatched_error(self, guard: Guard) -> NotFound:
        """Return the error for a `guard` that names nothing, with near matches."""
        known: Iterable[str]
        if guard.stack_glob is None:
            known = self._planned_instances if guard.node_glob in self._own_nodes else self._own_nodes
        else:
            stacks = {*self._load_other_stacks(guard, is_own=False), *([self._stack] if self._stack else [])}
            stacks.update(self._session.load_stacks(self._find_downstream_names(), with_graphs=True).values())
            known = (f"{stack.name}:{node}" for stack in stacks for node in stack.graph.formatted_nodes)
        message = (
            f"the guard {guard.user_input} names nothing in the plan or the archive (--allow-unmatched permits that)"
        )
        return make_not_found_error(UnknownAddress, message, guard.user_input, known)

    def _is_for_own_stack(self, guard: Guard) -> bool:
        return guard.applies_to(self._stack.name) if self._stack else guard.stack_glob is None

    def _names_own_node(self, guard: Guard) -> bool:
        """Return whether `guard` names something in the plans' stack.

        A mistyped key matters only if the plans change other instances of the resource.
        """
        nodes = [node for node in self._own_nodes if guard.matches_node(node) or node == guard.node_glob]
        planned = [each for each in self._planned_instances if guard.matches_node(strip_instance_keys(each))]
        if not (guard.has_instance_key and planned) or any(map(guard.matches_instance, planned)):
            return bool(nodes)
        if self._stack is None:
            return False
        self._session.load_events([self._stack])
        instances = (event.instance for node in nodes for _, event in self._stack.events.get(node, ()))
        return any(guard.matches_instance(instance) for instance in instances if not has_redacted_key(instance))

    def _load_other_stacks(self, guard: Guard, is_own: bool) -> Iterable[StackIndex]:
        """Return the other stacks that `guard` applies to and that bear on the verdict."""
        if not self._follows_links:
            return []
        names = set(self._analysis.untraced_stacks)
        if guard.stack_glob is not None:
            names.update(self._session.catalog.stacks)
        elif not is_own:
            names |= self._find_downstream_names()
        names.discard(self._analysis.stack_name)
        return self._session.load_stacks(sorted(filter(guard.applies_to, names)), with_graphs=True).values()

    def _find_downstream_names(self) -> set[str]:
        """Return the stacks that are, or may be, downstream of the plans' stack, whatever the plans change."""
        catalog = self._session.catalog
        roots = [name for name, row in catalog.stacks.items() if row.unresolved_count or row.has_graphless_changes]
        return catalog.find_linked([*roots, *([self._stack.name] if self._stack else [])], Direction.DEPENDENTS)


def _names_node(guard: Guard, stack: StackIndex) -> bool:
    """Return whether `guard` matches a node of `stack`. Former addresses are among the graph's nodes."""
    return any(map(guard.matches_node, stack.graph.nodes))
