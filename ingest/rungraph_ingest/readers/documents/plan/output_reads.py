"""Finds which outputs of other stacks a plan's nodes use: by name where an expression has one, and else by value."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from rungraph_ingest.readers.documents.common.decoding import decode_object, decode_value
from rungraph_ingest.readers.documents.common.inventory import InstancesByNode
from rungraph_ingest.readers.documents.common.remote_outputs import RemoteOutput, RemoteOutputIndex
from rungraph_ingest.readers.documents.common.remote_state import (
    MAX_OUTPUT_NAME_LENGTH,
    RemoteState,
    is_remote_state_source,
)
from rungraph_ingest.readers.documents.common.values import collect_strings, is_generated
from rungraph_ingest.readers.documents.plan.configuration import PlanConfiguration
from rungraph_ingest.readers.documents.plan.dynamic_blocks import DynamicBlockDetector
from rungraph_ingest.readers.documents.plan.expressions import EACH_NODE, collect_references, iterate_expressions
from rungraph_ingest.readers.documents.plan.models import PlanJson
from rungraph_ingest.readers.documents.plan.prior_dependencies import PriorDependencies
from rungraph_ingest.readers.graph_builder import GraphBuilder
from rungraph_schema.addresses import MODULE_END, is_resource, parse_address, strip_instance_keys
from rungraph_schema.enums import NodeKind


class OutputReadResolver:
    """Resolves the uses of remote-state data sources. `instances` has the values as they will be after the apply."""

    def __init__(
        self,
        plan: PlanJson,
        configuration: PlanConfiguration,
        graph: GraphBuilder,
        prior_dependencies: PriorDependencies,
        instances: InstancesByNode,
        dynamic_blocks: DynamicBlockDetector,
    ) -> None:
        self._configuration = configuration
        self._graph = graph
        self._exact_dependencies = prior_dependencies.exact
        self._instances = instances
        self._dynamic_blocks = dynamic_blocks
        # For a remote state, the attribute path is ["outputs", NAME, ...].
        self._relevant_outputs = {
            (strip_instance_keys(relevant.resource), relevant.attribute[1])
            for relevant in plan.relevant_attributes
            if relevant.attribute and len(relevant.attribute) > 1
        }
        self.local_nodes = [
            node for node in graph.nodes if "local." in node and parse_address(node).kind is NodeKind.LOCAL
        ]
        self._locals_by_module: dict[str, list[str]] = defaultdict(list)
        for node in self.local_nodes:
            self._locals_by_module[parse_address(node).module].append(node)

    def add_reads(self, states: list[RemoteState], remote_outputs: RemoteOutputIndex) -> None:
        """Record in each of `states` which nodes read which outputs, and add the references that this implies."""
        data_sources = sorted({state.node for state in states})
        implicit_users = {data_source: self._find_implicit_users(data_source) for data_source in data_sources}
        if remote_outputs:
            users = {
                data_source: implicit_users[data_source] | self._find_whole_object_users(data_source)
                for data_source in data_sources
            }
            self._add_reads_by_value(remote_outputs, users)
        for data_source in data_sources:
            # A resource that reads the state implicitly may also depend on one that names its outputs. If those
            # names excluded the other outputs, the first resource would have no path to them.
            implicit_resources = sorted(filter(is_resource, implicit_users[data_source]))
            confirmed_resources = self._select_dependents(implicit_resources, data_source)
            for node in confirmed_resources:
                self._graph.add_reference(node, data_source)
            all_confirmed = confirmed_resources == implicit_resources
            for state in states:
                if state.node == data_source:
                    for node, output, uses_only_names in self._iterate_named_reads(state):
                        is_implicit_user = node in implicit_users[data_source]
                        state.reads[node, output] = uses_only_names and all_confirmed and not is_implicit_user

    def _select_dependents(self, resources: list[str], data_source: str) -> list[str]:
        """Return the `resources` that depend on `data_source` by their exact dependencies, or else by the graph."""
        exact = self._exact_dependencies
        needs_search = any(node not in exact for node in resources)
        dependents = self._graph.find_dependents([data_source]) if needs_search else set()
        return [node for node in resources if (data_source in exact[node] if node in exact else node in dependents)]

    def _iterate_named_reads(self, state: RemoteState) -> Iterator[tuple[str, str, bool]]:
        """Yield each node, an output of `state` that it names, and whether all its references to `state` name one."""
        for node, all_references in self._configuration.remote_state_references[state.node].items():
            references = [
                reference
                for reference in all_references
                if not reference.key or any(address.endswith(reference.key) for address in state.instances)
            ]
            uses_only_names = all(reference.output for reference in references)
            for reference in references:
                if reference.output and len(reference.output) <= MAX_OUTPUT_NAME_LENGTH:
                    yield node, reference.output, uses_only_names

    def _find_whole_object_users(self, data_source: str) -> set[str]:
        """Return the nodes that receive all outputs of `data_source`, with no resource in between."""
        direct_users = [
            node
            for node, references in self._configuration.remote_state_references[data_source].items()
            if not all(reference.output for reference in references)
        ]
        return self._propagate_to_resources(direct_users)

    def _find_implicit_users(self, data_source: str) -> set[str]:
        """Return the nodes that may use `data_source` through a local or a `dynamic` block, and no resource."""
        independent = [node for node, recorded in self._exact_dependencies.items() if data_source not in recorded]
        excluded = self._graph.find_dependencies(independent) - {data_source}
        candidates: set[str] = set()
        for module in self._find_exposed_modules(data_source, excluded):
            candidates.update(self._locals_by_module[module], self._dynamic_blocks.resources_by_module[module])
        return self._propagate_to_resources(candidates - excluded - {data_source}) - {data_source}

    def _find_exposed_modules(self, data_source: str, excluded: set[str]) -> set[str]:
        """Return the modules whose expressions can get a value of `data_source` through no resource or `excluded` node.

        Any local of such a module may refer to the value, and pass it on to further modules.
        """
        modules: set[str] = set()
        carriers: set[str] = set()

        def is_boundary(node: str) -> bool:
            return node in carriers or node in excluded or is_resource(node)

        starts = [data_source]
        while starts:
            reached = self._graph.find_dependents(starts, stop_at=is_boundary)
            new_carriers = {*starts, *(node for node in reached if not is_boundary(node))}
            carriers |= new_carriers
            new_modules = {module for node in new_carriers if (module := _get_visibility_scope(node)) is not None}
            new_modules -= modules
            modules |= new_modules
            starts = [
                node for module in new_modules for node in self._locals_by_module[module] if not is_boundary(node)
            ]
        return modules

    def _propagate_to_resources(self, nodes: Iterable[str]) -> set[str]:
        """Return `nodes` and the dependents of its non-resources, as far as the first resource on each path."""
        users = set(nodes)
        non_resources = [node for node in users if not is_resource(node)]
        return users | self._graph.find_dependents(non_resources, stop_at=is_resource)

    def _add_reads_by_value(self, remote_outputs: RemoteOutputIndex, users: dict[str, set[str]]) -> None:
        """Record the outputs whose values occur in the arguments of the `users` of each data source."""
        reads: set[tuple[str, RemoteOutput]] = set()
        for node in self._configuration.resources.keys() & set().union(*users.values()):
            if is_remote_state_source(node):
                continue
            arguments = list(self._iterate_candidate_arguments(node, users))
            if not arguments:
                continue
            for instance in self._instances.get(node, ()):
                attributes = instance.decode_attributes()
                for name, data_sources in arguments:
                    is_candidate = partial(self._is_possible_source, data_sources)
                    for output in remote_outputs.find_outputs(collect_strings(attributes.get(name)), is_candidate):
                        reads.add((node, output))
        for node, (state, name) in reads:
            self._graph.add_reference(node, state.node)
            state.reads[node, name] = False

    def _iterate_candidate_arguments(self, node: str, users: dict[str, set[str]]) -> Iterator[tuple[str, set[str]]]:
        """Yield each argument of `node` with the data sources from which it may get an output without naming it.

        A computed attribute has none.
        """
        resource = self._configuration.resources[node]
        data_sources = {data_source for data_source, nodes in users.items() if node in nodes}
        for name in self._dynamic_blocks.find_block_names(node):
            yield name, data_sources
        for_each_references = collect_references(decode_value(resource.for_each), resource.module_prefix)
        for name, expression in decode_object(resource.expressions).items():
            references = collect_references(expression, resource.module_prefix)
            targets = {reference.node for reference in references if not reference.output}
            if EACH_NODE in targets:
                targets.update(reference.node for reference in for_each_references)
            intermediates = {target for target in targets if not is_resource(target)}
            possible_sources = {
                data_source
                for data_source in data_sources
                if data_source in targets or not intermediates.isdisjoint(users[data_source])
            }
            if possible_sources:
                yield name, possible_sources

    def _is_possible_source(self, data_sources: set[str], output: RemoteOutput, value: str) -> bool:
        """Return whether `value` can have come from `output` through one of `data_sources`.

        A value that is not generated counts only if the plan accesses that output, and has no literal with the value.
        """
        if output.state.node not in data_sources:
            return False
        if is_generated(value):
            return True
        is_relevant = (output.state.node, output.name) in self._relevant_outputs
        is_accessed = is_relevant or output.name in self._configuration.accessed_attributes
        return is_accessed and value not in self._string_literals

    @cached_property
    def _string_literals(self) -> set[str]:
        literals: set[str] = set()
        for resource in self._configuration.resources.values():
            for expression in iterate_expressions(decode_value(resource.expressions)):
                literals.update(collect_strings(expression.get("constant_value")))
        return literals


def _get_visibility_scope(node: str) -> str | None:
    """Return the module whose expressions can refer to `node`, or None for a root output or a module's start."""
    address = parse_address(node)
    if address.kind is NodeKind.OUTPUT:
        return parse_address(address.module).module if address.module else None
    if address.kind is NodeKind.MODULE and not node.endswith(MODULE_END):
        return None
    return address.module
