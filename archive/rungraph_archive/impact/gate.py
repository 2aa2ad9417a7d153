"""The gate's verdict on an impact analysis. It is a pure function, and it fails closed."""

from collections.abc import Iterator
from enum import StrEnum

from rungraph_archive.impact.analysis import ImpactAnalysis
from rungraph_archive.impact.collector import AffectedNode
from rungraph_archive.impact.guard_resolution import ResolvedGuard
from rungraph_archive.impact.guards import Guard
from rungraph_schema.addresses import strip_instance_keys
from rungraph_schema.fields import DocumentedModel, documented_field

MAX_LISTED_MATCHES = 100


class GateVerdict(StrEnum):
    """Undecided: nothing guarded is known to be affected, but the plan, its graph or a link is not all seen."""

    PASSED = "passed"
    BLOCKED = "blocked"
    UNDECIDED = "undecided"


class GateMatch(DocumentedModel):
    """A guarded address that the plan affects."""

    address: str = documented_field("The instance that changes, or the node that depends on a change.")
    cause: str = documented_field("How the plan affects it.")
    stack: str | None = documented_field("Its stack. Null if the plan's own is not known.", None)
    certain: bool = documented_field("False if the path to it crosses a link that is only assumed.", True)


class Gate(DocumentedModel):
    """Whether a plan leaves some addresses unaffected."""

    verdict: GateVerdict = documented_field("Only `passed` means that it does.")
    match_count: int = documented_field("How many guarded addresses it is known to affect.")
    matches: list[GateMatch] = documented_field(f"The first {MAX_LISTED_MATCHES} of them, changed ones first.")
    unmatched: list[str] = documented_field("The guards that name nothing in the plan or the archive.")


def decide_gate(analysis: ImpactAnalysis, resolved_guards: list[ResolvedGuard]) -> Gate:
    """Block if a guard matches anything in `analysis`, even by an uncertain path. Pass only if nothing unseen could."""
    guards = [resolved.guard for resolved in resolved_guards]
    matches = list(_iterate_changed_matches(analysis, guards))
    changed = {strip_instance_keys(match.address) for match in matches}
    dependents = [
        node
        for (name, address), node in sorted(
            analysis.nodes.items(), key=lambda each: (each[0][0] != analysis.stack_name, each[0])
        )
        if node.has_instances and not (name == analysis.stack_name and address in changed)
        if any(guard.applies_to(name) and any(map(guard.matches_node, node.all_addresses)) for guard in guards)
    ]
    match_count = len(matches) + len(dependents)
    matches += [_describe_dependent(analysis, node) for node in dependents[: max(0, MAX_LISTED_MATCHES - len(matches))]]
    if match_count:
        verdict = GateVerdict.BLOCKED
    elif analysis.plan_gaps or find_guard_gaps(analysis, resolved_guards):
        verdict = GateVerdict.UNDECIDED
    else:
        verdict = GateVerdict.PASSED
    unmatched = list(dict.fromkeys(each.guard.user_input for each in resolved_guards if not each.names_something))
    return Gate(verdict=verdict, match_count=match_count, matches=matches[:MAX_LISTED_MATCHES], unmatched=unmatched)


def find_guard_gaps(analysis: ImpactAnalysis, resolved_guards: list[ResolvedGuard]) -> list[str]:
    """Return each reason why a guarded node in another stack may be affected without being in `analysis`."""
    has_effect = bool(analysis.instances or analysis.changed_outputs)
    reasons = {}
    for guard, _, other_stacks in resolved_guards:
        for name in other_stacks:
            if name in analysis.untraced_stacks:
                reasons[name] = analysis.untraced_stacks[name]
            elif guard.stack_glob is not None and has_effect and not analysis.stack_name:
                reasons[name] = "may be downstream, since the plan's stack is not known"
    return [f"the guarded stack {name} {reason}" for name, reason in sorted(reasons.items())]


def _iterate_changed_matches(analysis: ImpactAnalysis, guards: list[Guard]) -> Iterator[GateMatch]:
    """Yield the guarded instances and root outputs that the plans themselves change."""
    guards = [guard for guard in guards if guard.applies_to(analysis.stack_name)]
    causes: dict[tuple[str, str], None] = {}
    for change, previous in analysis.instances:
        if any(guard.matches_instance(address) for guard in guards for address in [change.address, *previous]):
            cause = f"planned {change.action}, formerly {previous[0]}" if previous else f"planned {change.action}"
            causes[change.address, cause] = None
    for output in analysis.changed_outputs:
        if (analysis.stack_name, output) not in analysis.nodes and any(guard.matches_node(output) for guard in guards):
            causes[output, "its value changes"] = None
    for address, cause in causes:
        yield GateMatch(address=address, cause=cause, stack=analysis.stack_name or None)


def _describe_dependent(analysis: ImpactAnalysis, node: AffectedNode) -> GateMatch:
    name = node.stack.name if node.stack else ""
    cause = f"{'depends' if node.is_certain else 'may depend'} on {node.get_path().addresses[-1]}"
    if name != analysis.stack_name:
        cause += f" in {analysis.stack_name}"
    return GateMatch(address=node.address, cause=cause, stack=name or None, certain=node.is_certain)
