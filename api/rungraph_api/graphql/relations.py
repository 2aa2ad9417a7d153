"""The fields that lead from one GraphQL type to another: for each result class, its field's query and arguments."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import strawberry

from rungraph_api.graphql.query_field import ArgumentBinder, ParentResult, QueryField
from rungraph_archive.impact.gate import GateMatch
from rungraph_archive.queries.base import Query
from rungraph_archive.queries.changes import ChangeResult, ChangesQuery, DriftQuery, DriftResult
from rungraph_archive.queries.dependencies import DependenciesQuery, Dependency, DependencyRunsQuery, DependentsQuery
from rungraph_archive.queries.diff import Difference
from rungraph_archive.queries.error_groups import FlakyResource
from rungraph_archive.queries.explain import ExplainQuery, Finding, FindingType
from rungraph_archive.queries.graph import GraphEdge
from rungraph_archive.queries.history import HistoryEntry, HistoryEventType, HistoryQuery
from rungraph_archive.queries.impact import ImpactedNode, ImpactTarget
from rungraph_archive.queries.links import LinkedStacksQuery, LinksQuery, StackLink
from rungraph_archive.queries.nodes import NodeFailuresQuery, RowNodeQuery
from rungraph_archive.queries.run_contents import (
    FailureResult,
    FailuresQuery,
    Provider,
    ProvidersQuery,
    Reference,
    ReferencesQuery,
    Resource,
    ResourcesQuery,
)
from rungraph_archive.queries.runs import RunQuery, RunResult, RunsQuery
from rungraph_archive.queries.search import Node, SearchQuery
from rungraph_archive.queries.stacks import DeployedRunQuery, Stack, StackQuery
from rungraph_archive.queries.timing import Duration, TimedStep, TimingQuery
from rungraph_archive.queries.versions import VersionUse
from rungraph_archive.queries.why import PathStep
from rungraph_schema.enums import RESOURCE_KINDS, Direction

TRAVERSAL_ARGUMENTS = ("current", "certain", "max_depth", "kinds", "within_stack", "filter")


def _build_stack_field(
    query_class: type[Query[Any]], description: str, arguments: tuple[str, ...] = (), **defaults: object
) -> QueryField:
    """Return a field of `Stack` whose query is filtered to that stack."""
    return QueryField(query_class, description, arguments, defaults=defaults, stack_attribute="name")


def _build_linked_stacks_field(direction: Direction, description: str) -> QueryField:
    arguments = ("transitive", "former")
    return QueryField(LinkedStacksQuery, description, arguments, {"name": "name"}, defaults={"direction": direction})


def _build_node_field(
    query_class: type[Query[Any]], description: str, arguments: tuple[str, ...] = (), *, is_nullable: bool = False
) -> QueryField:
    """Return a field of `Node` whose query takes the node's address, and is filtered to its stack."""
    from_row = {"address": "address"}
    return QueryField(query_class, description, arguments, from_row, stack_attribute="stack", is_nullable=is_nullable)


def _build_run_field(query_class: type[Query[Any]], description: str, arguments: tuple[str, ...] = ()) -> QueryField:
    """Return a field of `Run` whose query takes the run's id."""
    return QueryField(query_class, description, arguments, {"run": "id"})


def _build_stack_lookup(attribute: str, description: str = "", *, is_nullable: bool = False) -> QueryField:
    """Return a field for the stack whose name is in a row's `attribute`."""
    description = description or f"The stack that `{attribute}` names."
    from_row = {"name": attribute}
    return QueryField(StackQuery, description, from_row=from_row, required_attribute=attribute, is_nullable=is_nullable)


def _build_node_lookup(attribute: str, bind_arguments: ArgumentBinder | None = None, **from_row: str) -> QueryField:
    """Return a field for the node whose address is in a row's `attribute`.

    `bind_arguments` or `from_row` gives the node's `stack`, or else the `run` in which it had that address.
    """
    return QueryField(
        RowNodeQuery,
        f"The node that `{attribute}` names, under its latest address. Null if no run's graph shows it.",
        from_row={"address": attribute, **from_row},
        bind_arguments=bind_arguments,
        required_attribute=attribute,
    )


def _bind_query_run(row: object, parent: ParentResult) -> dict[str, Any]:
    return {"run": parent.query.run}


def _bind_result_run(row: object, parent: ParentResult) -> dict[str, Any]:
    return {"run": parent.result.run.id}


def _bind_plan_scope(target: ImpactTarget, parent: ParentResult) -> dict[str, Any]:
    run_filter = parent.query.filter
    stack = run_filter.stacks[0] if run_filter and run_filter.stacks else None
    return {"run": parent.query.run, "stack": stack}


def _bind_history_scope(entry: HistoryEntry, parent: ParentResult) -> dict[str, Any]:
    has_instance_address = entry.action or entry.event is HistoryEventType.FAILED
    return {"run": entry.run.id} if has_instance_address else {"stack": entry.stack}


def _bind_traversal_arguments(dependency: Dependency, parent: ParentResult) -> dict[str, Any]:
    names = ("address", "direction", "filter", "max_depth", "within_stack")
    return {name: getattr(parent.query, name) for name in names}


def _bind_failed_address(failure: FailureResult, parent: ParentResult) -> dict[str, Any]:
    return {"behind": failure.address or ""}


RELATIONS: Mapping[type, Mapping[str, QueryField]] = {
    Stack: {
        "runs": _build_stack_field(RunsQuery, "Its runs, newest first.", ("filter",)),
        "deployed_run": QueryField(
            DeployedRunQuery,
            "The newest apply, destroy or state that bears on what is deployed. "
            "Null if there is none, or if ungrouped.",
            from_row={"name": "name"},
        ),
        "resources": _build_stack_field(
            SearchQuery,
            "Its resources, data sources and ephemeral resources, unless `kinds` names others.",
            ("current", "pattern", "type", "module", "provider", "kinds", "filter"),
            kinds=list(RESOURCE_KINDS),
        ),
        "changes": _build_stack_field(
            ChangesQuery, "What its runs planned and did, newest first.", ("address", "actions", "statuses", "filter")
        ),
        "upstream": _build_linked_stacks_field(Direction.DEPENDENCIES, "The stacks that it reads."),
        "downstream": _build_linked_stacks_field(Direction.DEPENDENTS, "The stacks that read it."),
        "links": _build_stack_field(
            LinksQuery,
            "The links that lead to and from it, however far, with their evidence.",
            ("direction", "current", "unresolved", "filter"),
        ),
    },
    Node: {
        "in_stack": _build_stack_lookup("stack", "The stack that it belongs to."),
        "dependents": _build_node_field(
            DependentsQuery,
            "What depends on it, in any stack. Null, with an error, if no matching run contains it.",
            TRAVERSAL_ARGUMENTS,
            is_nullable=True,
        ),
        "dependencies": _build_node_field(
            DependenciesQuery,
            "What it depends on, in any stack. Null, with an error, if no matching run contains it.",
            TRAVERSAL_ARGUMENTS,
            is_nullable=True,
        ),
        "history": _build_node_field(
            HistoryQuery,
            "All that happened to it. Null, with an error, if no matching run shows it.",
            ("planned", "newest_first", "filter"),
            is_nullable=True,
        ),
        "changes": _build_node_field(
            ChangesQuery,
            "The changes of its instances under all its addresses, newest first.",
            ("actions", "statuses", "filter"),
        ),
        "failures": _build_node_field(NodeFailuresQuery, "The failures of its instances, newest first.", ("filter",)),
    },
    RunResult: {
        "in_stack": _build_stack_lookup("stack", "The stack that it ran on."),
        "plan": QueryField(
            RunQuery,
            "For an apply of a saved plan, the run that made the plan.",
            from_row={"id": "plan_id"},
            required_attribute="plan_id",
            is_nullable=True,
        ),
        "resources": _build_run_field(ResourcesQuery, "The resources in its graph."),
        "references": _build_run_field(ReferencesQuery, "The direct references in its graph."),
        "providers": _build_run_field(ProvidersQuery, "Its provider configurations, with their versions."),
        "changes": _build_run_field(
            ChangesQuery, "What it planned, and how far each change got.", ("actions", "statuses")
        ),
        "drift": _build_run_field(DriftQuery, "What it found to have changed outside Terraform."),
        "failures": _build_run_field(FailuresQuery, "Its errors, root causes first."),
        "explain": _build_run_field(ExplainQuery, "Its root cause, and what followed from that.", ("roles",)),
        "timing": _build_run_field(TimingQuery, "Where its time went.", ("critical", "slowest")),
    },
    ChangeResult: {
        "in_stack": _build_stack_lookup("stack", "The stack that it belongs to."),
        "node": QueryField(
            RowNodeQuery,
            "The resource, under its latest address. Null if no run's graph shows it.",
            from_row={"address": "address", "run": "run.id"},
        ),
    },
    Dependency: {
        "node": _build_node_lookup("address", stack="stack"),
        "runs": QueryField(
            DependencyRunsQuery,
            "The matching runs that contain the dependency, newest first.",
            from_row={"other": "address", "of_stack": "stack"},
            bind_arguments=_bind_traversal_arguments,
        ),
    },
    FailureResult: {
        "node": _build_node_lookup("address", run="run_id"),
        "run": QueryField(RunQuery, "The run that it happened in.", from_row={"id": "run_id"}),
        "blocked": QueryField(
            ExplainQuery,
            "The resources that were skipped because of it.",
            from_row={"run": "run_id"},
            bind_arguments=_bind_failed_address,
            defaults={"roles": [FindingType.SKIPPED]},
        ),
    },
    Resource: {"node": _build_node_lookup("address", _bind_query_run)},
    Provider: {"node": _build_node_lookup("address", _bind_query_run)},
    DriftResult: {"node": _build_node_lookup("address", _bind_query_run)},
    Reference: {
        "dependent_node": _build_node_lookup("dependent", _bind_query_run),
        "dependency_node": _build_node_lookup("dependency", _bind_query_run),
    },
    Finding: {"node": _build_node_lookup("address", _bind_result_run)},
    TimedStep: {"node": _build_node_lookup("address", _bind_result_run)},
    Difference: {"node": _build_node_lookup("address", _bind_result_run)},
    GraphEdge: {
        "dependent_node": _build_node_lookup("dependent", stack="stack"),
        "dependency_node": _build_node_lookup("dependency", stack="dependency_stack"),
    },
    Duration: {"node": _build_node_lookup("address", run="run.id")},
    GateMatch: {"node": _build_node_lookup("address", stack="stack")},
    HistoryEntry: {"node": _build_node_lookup("address", _bind_history_scope)},
    ImpactedNode: {
        "node": _build_node_lookup("address", stack="stack"),
        "target_node": _build_node_lookup("target", stack="target_stack"),
    },
    ImpactTarget: {"node": _build_node_lookup("address", _bind_plan_scope)},
    StackLink: {
        "consumer_stack": _build_stack_lookup("consumer"),
        "producer_stack": _build_stack_lookup("producer", is_nullable=True),
        "consumer_node": _build_node_lookup("node", stack="consumer"),
        "target_node": _build_node_lookup("target", stack="producer"),
    },
    FlakyResource: {"node": _build_node_lookup("address", stack="stack")},
    VersionUse: {"in_stack": _build_stack_lookup("stack")},
    PathStep: {
        "dependent_node": _build_node_lookup("dependent", stack="dependent_stack"),
        "dependency_node": _build_node_lookup("dependency", stack="dependency_stack"),
    },
}


def _get_run_label(
    root: RunResult, name: Annotated[str, strawberry.argument(description="Such as commit.")]
) -> str | None:
    """The value of one label. Null if the run does not have it."""
    return root.get_label(name)


COMPUTED_FIELDS: Mapping[type, Mapping[str, Callable[..., object]]] = {RunResult: {"label": _get_run_label}}
"""Fields that take arguments but need no query. Each resolver's docstring is the field's description."""
