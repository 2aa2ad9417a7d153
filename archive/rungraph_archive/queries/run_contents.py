"""What one run contains: resources, references, providers and failures."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Self

from rungraph_archive.contents import load_run, load_runs
from rungraph_archive.model.run import Run
from rungraph_archive.model.signatures import compute_failure_signature
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import PaginatedQuery
from rungraph_archive.queries.pagination import Connection, paginate
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import format_address, get_provider_name, is_containment, is_resource, parse_address
from rungraph_schema.changes import Failure
from rungraph_schema.enums import NodeKind
from rungraph_schema.fields import DocumentedModel, documented_field, public_name


class RunScopedQuery[Result](PaginatedQuery[Result]):
    needs_shapes: ClassVar[bool] = True

    run: str = documented_field("The run's id.")

    def load_run(self, session: ReadSession) -> Run:
        return load_run(session, session.get_run(self.run), with_shapes=self.needs_shapes)

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        load_runs(session, session.get_runs([query.run for query in batch]).values(), with_shapes=cls.needs_shapes)


class Resource(DocumentedModel):
    """A resource, data source or ephemeral resource in one run's graph."""

    address: str = documented_field("Its address, without instance keys.")
    kind: NodeKind = documented_field("Resource, data or ephemeral.")
    type: str | None = documented_field("Its type, such as aws_vpc.")
    module: str | None = documented_field("The module that declares it. Null for the root module.")
    provider: str | None = documented_field("The provider configuration that serves it, such as aws.west.")
    orphan: bool = documented_field("Whether it is in the state and no longer in the configuration.")


class ResourceConnection(Connection):
    """A page of resources."""

    nodes: list[Resource] = documented_field("The resources, by address.")


class ResourcesQuery(RunScopedQuery[ResourceConnection]):
    """The resources in a run's graph."""

    def execute(self, session: ReadSession) -> ResourceConnection:
        shape = self.load_run(session).shape
        addresses, page_fields = paginate(filter(is_resource, shape.nodes), lambda address: (address,), self)
        providers, orphans = dict(shape.attachments), set(shape.orphans)
        nodes = [
            Resource(
                address=parsed.node,
                kind=parsed.kind,
                type=parsed.type,
                module=parsed.module or None,
                provider=get_provider_name(providers[parsed.node]) if parsed.node in providers else None,
                orphan=parsed.node in orphans,
            )
            for parsed in map(parse_address, addresses)
        ]
        return ResourceConnection(nodes=nodes, **page_fields)


class Reference(DocumentedModel):
    """A direct edge in one run's graph."""

    dependent: str = documented_field("The dependent node.")
    dependency: str = documented_field("The node that it depends on.")
    line: int | None = documented_field(descriptions.LINE)


class ReferenceConnection(Connection):
    """A page of references."""

    nodes: list[Reference] = documented_field("The references, by dependent.")


class ReferencesQuery(RunScopedQuery[ReferenceConnection]):
    """The direct references in a run's graph, values included."""

    def execute(self, session: ReadSession) -> ReferenceConnection:
        graph = self.load_run(session).graph
        lines = dict(zip(graph.shape.references, graph.evidence, strict=False))
        edges, page_fields = paginate(
            (edge for edge in graph.shape.references if not is_containment(*edge)), tuple, self
        )
        nodes = [
            Reference(
                dependent=format_address(dependent),
                dependency=format_address(dependency),
                line=lines.get((dependent, dependency)) or None,
            )
            for dependent, dependency in edges
        ]
        return ReferenceConnection(nodes=nodes, **page_fields)


class Provider(DocumentedModel):
    """A provider configuration in one run."""

    address: str | None = documented_field(
        "Its node, such as provider.aws.west. Null if the run's graph does not show one."
    )
    name: str = documented_field("The provider's type, such as aws.")
    source: str | None = documented_field("Its source address, if the log shows one.")
    version: str | None = documented_field("The version that ran, if the log shows one.")
    resource_count: int = documented_field("How many resources of the graph it serves.")


class ProviderConnection(Connection):
    """A page of providers."""

    nodes: list[Provider] = documented_field("The providers, by name.")


class ProvidersQuery(RunScopedQuery[ProviderConnection]):
    """The provider configurations of a run, with their versions."""

    def execute(self, session: ReadSession) -> ProviderConnection:
        run = self.load_run(session)
        resource_counts = Counter(provider for _, provider in run.shape.attachments)
        versions = {provider.name: provider for provider in run.providers}
        configurations = [
            (get_provider_name(node).partition(".")[0], node)
            for node in run.shape.nodes
            if parse_address(node).kind is NodeKind.PROVIDER
        ]
        configurations += [(name, "") for name in versions.keys() - dict(configurations).keys()]
        page, page_fields = paginate(configurations, tuple, self)
        nodes = [
            Provider(
                address=address or None,
                name=name,
                source=versions[name].source if name in versions else None,
                version=versions[name].version if name in versions else None,
                resource_count=resource_counts[address],
            )
            for name, address in page
        ]
        return ProviderConnection(nodes=nodes, **page_fields)


@public_name("Failure")
class FailureResult(DocumentedModel):
    """One error of one run."""

    run_id: str = documented_field("The run that it happened in.")
    address: str | None = documented_field("The instance that failed. Null if the log names none.")
    message: str = documented_field("The error's text, capped and redacted.")
    collateral: bool = documented_field("Whether it failed only because another call crashed its plugin.")
    signature: str = documented_field("Equal for failures that differ only in names, ids and numbers.")
    line: int | None = documented_field(descriptions.LINE)
    source: str = documented_field("The file that shows it.")


def describe_failure(run: Run, failure: Failure) -> FailureResult:
    return FailureResult(
        run_id=run.id, source=run.failure_source, signature=compute_failure_signature(failure), **dict(failure)
    )


class FailureConnection(Connection):
    """A page of failures."""

    nodes: list[FailureResult] = documented_field("The failures, root causes first.")


class FailuresQuery(RunScopedQuery[FailureConnection]):
    """The errors of a run."""

    needs_shapes = False

    def execute(self, session: ReadSession) -> FailureConnection:
        run = self.load_run(session)
        failures, page_fields = paginate(run.failures, lambda failure: (failure.collateral, failure.line or 0), self)
        return FailureConnection(nodes=[describe_failure(run, failure) for failure in failures], **page_fields)
