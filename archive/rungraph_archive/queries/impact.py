"""What is downstream of a change, and what happened to it when that changed before."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from rungraph_archive.contents import load_run
from rungraph_archive.deployment.deployed_graph import get_deployment
from rungraph_archive.deployment.workspace import NodeState
from rungraph_archive.graph.masks import iterate_bits
from rungraph_archive.impact.analysis import CHANGING_ACTIONS, ImpactAnalysis, analyze_impact
from rungraph_archive.impact.gate import Gate, GateVerdict, decide_gate, find_guard_gaps
from rungraph_archive.impact.guard_resolution import GuardResolver, parse_guards
from rungraph_archive.impact.guards import Guard
from rungraph_archive.impact.plan import StackPlan
from rungraph_archive.index.coverage import Coverage, compute_coverage
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.model.run import Run
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.dependencies import paginate_traversal
from rungraph_archive.queries.pagination import Connection, paginate_keys
from rungraph_archive.selection.events import compute_event_mask
from rungraph_archive.selection.runs import get_matching_mask
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.from_addresses import compute_traversal_coverage, traverse_from_addresses
from rungraph_archive.traversal.paths import FormattedPath, format_path
from rungraph_schema.addresses import is_module, normalize_address, parse_address, strip_instance_keys
from rungraph_schema.enums import RESOURCE_KINDS, Action, DeploymentStatus, Direction, NodeKind
from rungraph_schema.errors import InvalidInput
from rungraph_schema.fields import DocumentedModel, documented_field, public_name
from rungraph_schema.parse_output import decode_observation

MAX_LISTED_ORPHANS = 10


@public_name("Impacted")
class ImpactedNode(DocumentedModel):
    """One node downstream of a target, with its record in the matching runs. Plans alone do not count."""

    stack: str = documented_field("The stack that it belongs to.")
    address: str = documented_field("Its address, without instance keys.")
    kind: NodeKind = documented_field("What kind of node it is.")
    depth: int = documented_field("Fewest resource-to-resource steps to `target`.")
    current: bool | None = documented_field(
        "Whether it depends on a target in what is deployed now. Null if ungrouped."
    )
    target: str = documented_field("The nearest of the changing addresses that it depends on.")
    target_changes: int = documented_field("How many matching runs changed `target`.")
    changed_too: int = documented_field(
        "How many of those runs changed this node too or, in another stack, were next followed by an apply that did."
    )
    failed: int = documented_field("In how many of those runs this node failed.")
    path: list[str] = documented_field("A shortest path of addresses, from this node to the target.")
    instances: int | None = documented_field(descriptions.INSTANCES)
    former_addresses: list[str] = documented_field(descriptions.FORMER_ADDRESSES)
    certain: bool = documented_field(descriptions.CERTAIN)
    target_stack: str = documented_field("The stack of `target`.")
    path_stacks: list[str] = documented_field(descriptions.PATH_STACKS)
    status: DeploymentStatus = documented_field(descriptions.STATUS)


@public_name("Target")
class ImpactTarget(DocumentedModel):
    """A resource that a plan replaces or deletes."""

    address: str = documented_field("Its address, without instance keys.")
    action: Action = documented_field("Replace or delete.")
    instances: int = documented_field("How many of its instances the plan does that to.")
    only: list[str] = documented_field("Those instances, unless they are known to be all that the resource has.")


class ImpactConnection(Connection):
    """What a change reaches."""

    nodes: list[ImpactedNode] = documented_field("The nodes downstream, nearest first.")
    coverage: Coverage = documented_field("The archived runs behind the result.")
    targets: list[ImpactTarget] = documented_field("What the run or plan replaces or deletes.")
    caveats: list[str] = documented_field("Each reason why the result may lack something.")
    gate: Gate | None = documented_field("The verdict on `failOn`, if that was given.")


class ImpactRow(NamedTuple):
    """A row of the page, before its record in earlier runs is added."""

    stack: StackIndex | None
    address: str
    depth: int
    state: NodeState
    is_certain: bool
    path: FormattedPath
    target: str


class ImpactQuery(FilteredQuery[ImpactConnection]):
    """What is downstream of some addresses, or of all that a plan changes."""

    addresses: list[str] | None = documented_field("The addresses that would change.", None)
    run: str | None = documented_field("Instead of addresses, the id of an archived plan or apply.", None)
    plan: str | None = documented_field(
        "Instead of addresses, one or more plans as `rungraph parse` prints them. The filter may name their stack.",
        None,
    )
    fail_on: list[str] | None = documented_field(
        "With a run or plan: globs of addresses that must neither change nor depend on anything that does, "
        "in any stack. "
        "STACK:ADDRESS is for one stack only.",
        None,
    )
    fail_on_action: list[Action] | None = documented_field(
        "Count only changes with these actions, such as delete and replace. Alone, it guards the whole stack.",
        None,
    )
    allow_unmatched: bool = documented_field(
        "Accept guards that name nothing, as in a list that many stacks share.", False
    )
    max_depth: int | None = documented_field(descriptions.MAX_DEPTH, None, ge=1)
    kinds: list[NodeKind] | None = documented_field(descriptions.KINDS, None)
    within_stack: bool = documented_field(descriptions.WITHIN_STACK, False)
    actions: list[Action] | None = documented_field(
        "With a run or plan: follow only the changes with these actions, without a gate. By default, all changes.", None
    )

    def execute(self, session: ReadSession) -> ImpactConnection:
        if [bool(self.addresses), self.run is not None, self.plan is not None].count(True) != 1:
            raise InvalidInput("impact takes exactly one of: addresses, a run's id, a plan's log")
        if self.actions and self.fail_on_action:
            raise InvalidInput("give actions or failOnAction, not both; each selects the changes to follow")
        if self.addresses:
            return self._execute_for_addresses(session, self.addresses)
        return self._execute_for_plans(session)

    def _execute_for_addresses(self, session: ReadSession, addresses: list[str]) -> ImpactConnection:
        if self.fail_on or self.fail_on_action or self.actions:
            raise InvalidInput("failOn and actions apply to a plan's changes, so each needs a run's id or a plan's log")
        result = traverse_from_addresses(
            session, addresses, Direction.DEPENDENTS, self.filter, self.max_depth, follows_links=not self.within_stack
        )
        keys, page_fields = paginate_traversal(result, self.kinds, self)
        modules = sorted(filter(is_module, map(normalize_address, addresses)))
        rows = []
        for depth, name, address in keys:
            stack = result.stacks[name]
            state = result.get_state(stack, address)
            segments = result.trace_row_path(stack, address, result.get_mask(stack, address))
            start_stack, start = segments[-1].stack, segments[-1].nodes[-1]
            target = next((module for module in modules if start in start_stack.select_nodes(module)), start)
            rows.append(
                ImpactRow(
                    stack,
                    address,
                    depth,
                    state,
                    result.is_certain(stack, address, state),
                    format_path(segments),
                    target,
                )
            )
        coverage = compute_traversal_coverage(result, self.filter)
        return ImpactConnection(
            nodes=self._describe_rows(session, rows),
            coverage=coverage,
            targets=[],
            caveats=[],
            gate=None,
            **page_fields,
        )

    def _execute_for_plans(self, session: ReadSession) -> ImpactConnection:
        plans, analysis = session.memoize(
            repr(replace(self, first=0, after=None)), lambda: self._analyze_plans(session)
        )
        kinds = RESOURCE_KINDS if self.kinds is None else self.kinds
        keys = [
            (node.depth, name, address)
            for (name, address), node in analysis.nodes.items()
            if parse_address(address).kind in kinds and (self.max_depth is None or node.depth <= self.max_depth)
        ]
        page, page_fields = paginate_keys(sorted(keys), self)
        rows = []
        for node in (analysis.nodes[name, address] for _, name, address in page):
            path = node.get_path()
            rows.append(
                ImpactRow(node.stack, node.address, node.depth, node.state, node.is_certain, path, path.addresses[-1])
            )

        caveats = analysis.plan_gaps + [caveat for plan in plans for caveat in _get_orphan_caveats(session, plan)]
        if analysis.reaches_output and not analysis.stack_name and not self.within_stack:
            caveats.append("the plan's stack is not known, so the stacks that read its outputs are not traced")
        gate = None
        if self.fail_on or self.fail_on_action:
            gate, guard_gaps = self._evaluate_gate(session, plans, analysis)
            caveats += guard_gaps
        stacks = {node.stack for node in analysis.nodes.values()} | {plans[0].stack}
        producers = [analysis.stack_name] if analysis.reaches_output and not self.within_stack else []
        targets = {(target.address, target.action): target for plan in plans for target in _find_targets(plan.run)}
        return ImpactConnection(
            nodes=self._describe_rows(session, rows),
            coverage=compute_coverage(
                {stack: get_matching_mask(session, stack, self.filter) for stack in stacks if stack},
                session.catalog.count_unresolved_reads(producers),
            ),
            targets=[targets[key] for key in sorted(targets)],
            caveats=list(dict.fromkeys(caveats)),
            gate=gate,
            **page_fields,
        )

    def _analyze_plans(self, session: ReadSession) -> tuple[list[StackPlan], ImpactAnalysis]:
        if self.run is not None:
            indexed_run = session.get_run(self.run)
            names, runs = [indexed_run.stack.name], [load_run(session, indexed_run)]
        else:
            names = (self.filter and self.filter.stacks) or []
            runs = [Run([decode_observation(line)]) for line in (self.plan or "").strip().split("\n")]
        if len(names) > 1:
            raise InvalidInput("name the one stack that the plan is for")
        stack = session.load_stack(names[0], with_graph=True) if names else None
        plans = [StackPlan(run, stack) for run in runs]
        actions = self.fail_on_action or self.actions or CHANGING_ACTIONS
        return plans, analyze_impact(session, plans, actions, follows_links=not self.within_stack)

    def _evaluate_gate(
        self, session: ReadSession, plans: list[StackPlan], analysis: ImpactAnalysis
    ) -> tuple[Gate, list[str]]:
        """Return the gate, and the gaps in other stacks that bear on it. `max_depth` and `kinds` do not narrow it."""
        guards = parse_guards(session, self.fail_on) if self.fail_on else [Guard("*", "*", analysis.stack_name or None)]
        resolver = GuardResolver(session, plans, analysis, follows_links=not self.within_stack)
        resolved_guards = list(map(resolver.resolve_guard, guards))
        gate = decide_gate(analysis, resolved_guards)
        if gate.unmatched and gate.verdict is GateVerdict.PASSED and not self.allow_unmatched:
            raise resolver.make_unmatched_error(
                next(each.guard for each in resolved_guards if not each.names_something)
            )
        return gate, find_guard_gaps(analysis, resolved_guards)

    def _describe_rows(self, session: ReadSession, rows: list[ImpactRow]) -> list[ImpactedNode]:
        names = {name for row in rows for name in (row.path.stacks[0], row.path.stacks[-1]) if name}
        stacks = session.load_stacks(names, with_graphs=True)
        session.load_events(stacks.values())

        @cache
        def get_event_mask(name: str, address: str, predicate: str = "is_attempted_change") -> int:
            if not (stack := stacks.get(name)):
                return 0
            event_mask = compute_event_mask(stack, stack.select_nodes(address), attrgetter(predicate))
            return event_mask & get_matching_mask(session, stack, self.filter)

        @cache
        def find_following_runs(target_stack: str, target: str, name: str) -> list[int]:
            """Return, for each run that changed `target`, the run of the stack `name` in which that took effect."""
            changes = list(iterate_bits(get_event_mask(target_stack, target)))
            if target_stack == name:
                return changes
            applies = [(run.key, run_index) for run_index, run in enumerate(stacks[name].runs) if run.is_deploying]
            following = (bisect_left(applies, (stacks[target_stack].runs[run_index].key,)) for run_index in changes)
            return [applies[index][1] for index in following if index < len(applies)]

        nodes = []
        for row in rows:
            name, target_stack = row.path.stacks[0], row.path.stacks[-1]
            following_runs = find_following_runs(target_stack, row.target, name)
            change_mask, failure_mask = (
                get_event_mask(name, row.address),
                get_event_mask(name, row.address, "is_failure"),
            )
            node = ImpactedNode(
                stack=name,
                address=row.address,
                kind=parse_address(row.address).kind,
                depth=row.depth,
                current=row.state.current,
                target=row.target,
                target_changes=get_event_mask(target_stack, row.target).bit_count(),
                changed_too=sum(change_mask >> run_index & 1 for run_index in following_runs),
                failed=sum(failure_mask >> run_index & 1 for run_index in following_runs),
                path=row.path.addresses,
                instances=get_deployment(session, row.stack).get_instance_count(row.address) if row.stack else None,
                former_addresses=row.stack.graph.renames.get_previous_addresses(row.address) if row.stack else [],
                certain=row.is_certain,
                target_stack=target_stack,
                path_stacks=row.path.stacks,
                status=row.state.status,
            )
            nodes.append(node)
        return nodes


def _get_orphan_caveats(session: ReadSession, plan: StackPlan) -> list[str]:
    """Return a caveat if `plan` deletes resources that have left the configuration and are in no deployed graph."""
    configured = set(plan.run.shape.nodes).difference(plan.run.shape.orphans)
    deleted = sorted(
        {target.address for target in _find_targets(plan.run) if target.action is Action.DELETE} - configured
    )
    if stack := plan.stack:
        deleted = [
            node for node in deleted if not stack.graph.get_node_mask(node) & get_deployment(session, stack).graph_mask
        ]
    if not deleted:
        return []
    listed = ", ".join(deleted[:MAX_LISTED_ORPHANS])
    if len(deleted) > MAX_LISTED_ORPHANS:
        listed += f" and {len(deleted) - MAX_LISTED_ORPHANS} more"
    return [f"no deployed graph contains {listed}, so former dependents are unknown"]


def _find_targets(plan: Run) -> list[ImpactTarget]:
    instances_by_target: dict[tuple[str, Action], list[str]] = defaultdict(list)
    for change in plan.changes:
        if change.action in (Action.REPLACE, Action.DELETE) and not change.deposed:
            instances_by_target[strip_instance_keys(change.address), change.action].append(change.address)
    targets, orphans = [], set(plan.shape.orphans)
    for (address, action), instances in instances_by_target.items():
        count_after = 0 if address in orphans else plan.instance_counts.get(address)
        is_all = instances == [address] or count_after == (0 if action is Action.DELETE else len(instances))
        targets.append(
            ImpactTarget(address=address, action=action, instances=len(instances), only=[] if is_all else instances)
        )
    return targets
