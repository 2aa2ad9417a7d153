"""The one analysis of what plans affect. `impact` lists it, and the gate's verdict is a function of it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from rungraph_archive.impact.collector import AffectedNode, ImpactCollector
from rungraph_archive.impact.plan import StackPlan
from rungraph_archive.index.catalog import Catalog
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import (
    is_root_output,
    parse_instance_address,
    strip_instance_keys,
)
from rungraph_schema.changes import Change
from rungraph_schema.enums import MUTATING_ACTIONS, Action, ChangeStatus, Direction

CHANGING_ACTIONS = (*MUTATING_ACTIONS, Action.FORGET)


class AffectedInstance(NamedTuple):
    """An instance that a plan changes."""

    change: Change
    previous_addresses: list[str]


class ImpactAnalysis(NamedTuple):
    stack_name: str
    """The plans' stack, or "" if it is not known."""
    instances: list[AffectedInstance]
    changed_outputs: list[str]
    nodes: dict[tuple[str, str], AffectedNode]
    """By stack name and address."""
    plan_gaps: list[str]
    """Each reason why the plans' files may not show all their effects."""
    reaches_output: bool
    """Whether a root output of any stack is, or may be, affected."""
    untraced_stacks: dict[str, str]
    """The stacks that may be affected in a way that the archive cannot trace, each with the reason."""


def analyze_impact(
    session: ReadSession, plans: list[StackPlan], actions: Collection[Action], *, follows_links: bool
) -> ImpactAnalysis:
    """Return what the changes of `plans` with one of `actions` affect. The plans are for one stack."""
    stack = plans[0].stack
    collector = ImpactCollector(session, plans, follows_links)
    changed = [(plan, _get_changed_resources(plan, actions)) for plan in plans]
    collector.add_changes(changed)
    # An output that a changed resource leads to is only a step on the path to that cause.
    stack_name = stack.name if stack else ""
    collector.add_changes(
        [
            (plan, [output for output in plan.select_outputs(actions) if (stack_name, output) not in collector.nodes])
            for plan in plans
        ]
    )

    outputs = sorted({output for plan in plans for output in plan.select_outputs(actions)})
    reaches_output = (
        bool(outputs)
        or any(is_root_output(address) for _, address in collector.nodes)
        or any(nodes and plan.untraced_outputs for plan, nodes in changed)
    )
    untraced = {}
    if follows_links and reaches_output:
        untraced = _find_untraced_stacks(session.catalog, stack_name)
    may_affect_others = any((nodes or outputs) and not plan.is_first_plan for plan, nodes in changed)
    if follows_links and not stack and may_affect_others:
        untraced |= dict.fromkeys(session.catalog.producers, "reads other stacks, and the plan's stack is not known")
    return ImpactAnalysis(
        stack_name=stack_name,
        instances=[instance for plan in plans for instance in _iterate_instances(session, plan, actions)],
        changed_outputs=outputs,
        nodes=collector.nodes,
        plan_gaps=list(dict.fromkeys(gap for plan in plans for gap in plan.get_coverage_gaps())),
        reaches_output=reaches_output,
        untraced_stacks=untraced,
    )


def _get_changed_resources(plan: StackPlan, actions: Collection[Action]) -> list[str]:
    return sorted({strip_instance_keys(change.address) for change in plan.select_changes(actions)})


def _find_untraced_stacks(catalog: Catalog, plan_stack_name: str) -> dict[str, str]:
    """Return the stacks that may read any root output without a traced path, and the stacks downstream of those."""
    reasons = {
        name: "has deployed changes that no graph shows"
        for name, row in catalog.stacks.items()
        if row.has_graphless_changes
    }
    reasons |= dict.fromkeys(catalog.unresolved_counts, "has an unresolved link")
    reasons.pop(plan_stack_name, None)
    for name in catalog.find_linked(reasons, Direction.DEPENDENTS) - {plan_stack_name}:
        reasons.setdefault(name, "reads a stack whose own reads are not all known")
    return reasons


def _iterate_instances(
    session: ReadSession, plan: StackPlan, actions: Collection[Action]
) -> Iterator[AffectedInstance]:
    move_sources = defaultdict(set)
    for old, new in plan.moves:
        move_sources[new].add(old)
    if plan.stack:  # A move may change only an instance key, which the stack's renames do not record.
        session.load_events([plan.stack])
        for _, event in chain.from_iterable(plan.stack.events.values()):
            if event.moved_from and event.status is ChangeStatus.APPLIED:
                move_sources[event.instance].add(event.moved_from)
    for change in plan.select_changes(actions):
        node_addresses = plan.get_all_addresses(strip_instance_keys(change.address))
        yield AffectedInstance(change, _find_previous_instances(change.address, move_sources, node_addresses))


def _find_previous_instances(instance: str, move_sources: dict[str, set[str]], node_addresses: set[str]) -> list[str]:
    """Return the addresses that `instance` has had, given the old addresses for the new address of each move.

    One of `node_addresses` that no move leads back to is returned without keys, and so stands for any of its instances.
    """
    addresses = [instance]
    for address in addresses:  # The list grows during the loop.
        parsed = parse_instance_address(address)
        # A move of a whole resource keeps its keys.
        whole = [old + parsed.keys[-1] for old in move_sources.get(parsed.resource, ()) if not old.endswith("]")]
        addresses += sorted({*move_sources.get(address, ()), *whole}.difference(addresses))
    return addresses[1:] + sorted(node_addresses.difference(map(strip_instance_keys, addresses)))
