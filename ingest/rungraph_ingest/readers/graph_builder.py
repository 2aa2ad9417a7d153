"""Graph construction that all readers share, so that a log, a plan and a state of one configuration give one shape."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from rungraph_schema.addresses import MODULE_END, MODULE_START, parse_address
from rungraph_schema.graph import find_reachable
from rungraph_schema.shape import Edge, Shape

_LEGACY_NAMESPACE = "-"
"""What Terraform 0.13 writes in a provider source that has no namespace."""


class ProviderConfiguration(Struct, frozen=True):
    """The source, module and alias that identify one provider configuration."""

    source: str
    """Such as `registry.terraform.io/hashicorp/aws`. Up to 0.12 it is only the type."""
    module: str = ""
    alias: str = ""

    @property
    def type(self) -> str:
        return self.source.rpartition("/")[2]


def build_provider_names(sources: Iterable[str]) -> dict[str, str]:
    """Map each provider source to `provider.TYPE`, or to `provider["NAMESPACE/TYPE"]` if two namespaces share TYPE."""
    segments_by_source = {source: source.split("/")[-2:] for source in sources}
    namespaces_by_type: dict[str, set[str]] = defaultdict(set)
    for segments in segments_by_source.values():
        if len(segments) == 2 and segments[0] != _LEGACY_NAMESPACE:
            namespace, provider_type = segments
            namespaces_by_type[provider_type].add(namespace)

    names = {}
    for source, segments in segments_by_source.items():
        provider_type = segments[-1]
        is_ambiguous = len(namespaces_by_type[provider_type]) > 1
        names[source] = f'provider["{"/".join(segments)}"]' if is_ambiguous else f"provider.{provider_type}"
    return names


def build_provider_addresses(providers: Iterable[ProviderConfiguration]) -> dict[ProviderConfiguration, str]:
    """Map each of `providers` to its node address, such as `module.a.provider.aws.west`."""
    provider_list = list(providers)
    names = build_provider_names(provider.source for provider in provider_list)
    return {
        provider: ".".join(part for part in (provider.module, names[provider.source], provider.alias) if part)
        for provider in provider_list
    }


def iterate_containment_edges(node: str) -> Iterator[Edge]:
    """Yield the implicit edges of `node`: a module's contents depend on its start, and its end on its contents."""
    if not node.startswith("module."):
        return
    is_module_end = node.endswith(MODULE_END)
    if is_module_end:
        yield node, node.removesuffix(MODULE_END) + MODULE_START
    if parent_module := parse_address(node).module:
        if not is_module_end:
            yield node, parent_module + MODULE_START
        if not node.endswith(MODULE_START):
            yield parent_module + MODULE_END, node


class GraphBuilder:
    """A mutable graph that adds each node's enclosing modules and containment edges, and builds a `Shape`."""

    def __init__(self) -> None:
        self.nodes: set[str] = set()
        self.orphans: set[str] = set()
        # Both adjacency maps include the attachments. Lists take half the memory of sets, so duplicate edges
        # stay until `build_shape`.
        self._dependencies: dict[str, list[str]] = defaultdict(list)
        self._dependents: dict[str, list[str]] = defaultdict(list)
        self._attachments: dict[str, str] = {}

    def add_node(self, node: str) -> None:
        """Add `node`, the modules that enclose it, and their containment edges."""
        if node in self.nodes:
            return
        self.nodes.add(sys.intern(node))
        for dependent, dependency in iterate_containment_edges(node):
            self.add_reference(dependent, dependency)

    def add_orphan(self, node: str) -> None:
        """Add `node` as a resource that is only in the state, with no containment edges."""
        self.nodes.add(node)
        self.orphans.add(node)

    def add_reference(self, dependent: str, dependency: str) -> None:
        """Add both nodes and the edge from `dependent` to `dependency`. Ignore a self-reference."""
        if dependent == dependency:
            return
        dependent, dependency = sys.intern(dependent), sys.intern(dependency)
        self._dependencies[dependent].append(dependency)
        self._dependents[dependency].append(dependent)
        self.add_node(dependent)
        self.add_node(dependency)

    def add_attachment(self, resource: str, provider: str) -> None:
        """Add the node `provider` and attach `resource` to it, replacing any earlier attachment of `resource`."""
        self.add_node(provider)
        if previous_provider := self._attachments.get(resource):
            self._dependencies[resource].remove(previous_provider)
            self._dependents[previous_provider].remove(resource)
        self._attachments[resource] = provider
        self._dependencies[resource].append(provider)
        self._dependents[provider].append(resource)

    def get_dependencies(self, node: str) -> list[str]:
        """Return the direct dependencies of `node`, including its provider. The list may contain duplicates."""
        return self._dependencies.get(node, [])

    def get_dependents(self, node: str) -> list[str]:
        """Return the direct dependents of `node`. The list may contain duplicates."""
        return self._dependents.get(node, [])

    def find_dependencies(self, starts: Iterable[str], stop_at: Callable[[str], bool] | None = None) -> set[str]:
        """Return `starts` and their transitive dependencies. `stop_at` is as in `find_reachable`."""
        return find_reachable(starts, self._dependencies, stop_at)

    def find_dependents(self, starts: Iterable[str], stop_at: Callable[[str], bool] | None = None) -> set[str]:
        """Return `starts` and their transitive dependents. `stop_at` is as in `find_reachable`."""
        return find_reachable(starts, self._dependents, stop_at)

    def build_shape(self) -> Shape:
        """Return the graph in canonical form, and clear the builder's edges so that they are not in memory twice."""
        self._dependents.clear()
        for resource, provider in self._attachments.items():
            self._dependencies[resource].remove(provider)
        references = sorted(
            (node, dependency) for node, dependencies in self._dependencies.items() for dependency in set(dependencies)
        )
        attachments = sorted(self._attachments.items())
        self._dependencies.clear()
        self._attachments.clear()
        return Shape(
            nodes=sorted(self.nodes), references=references, attachments=attachments, orphans=sorted(self.orphans)
        )
