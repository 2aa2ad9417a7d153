"""Which versions of tools and providers the stacks use."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.graph.masks import get_highest_bit, get_lowest_bit
from rungraph_archive.index.stack import StackIndex, iterate_runs
from rungraph_archive.queries.base import FilteredQuery
from rungraph_archive.queries.pagination import Connection, SortKey, paginate
from rungraph_archive.queries.runs import RunResult, get_run_results
from rungraph_archive.selection.runs import select_runs
from rungraph_archive.session import ReadSession
from rungraph_schema.fields import DocumentedModel, documented_field

MAX_LISTED_RESOURCES = 20


class VersionUse(DocumentedModel):
    """One stack's use of one version of a tool or provider."""

    stack: str = documented_field("The stack.")
    name: str = documented_field("terraform, opentofu, or a provider's type such as aws.")
    version: str | None = documented_field("The version. Null for runs whose logs do not show it.")
    in_use: bool = documented_field(
        "Whether the newest matching run that shows a version of it has this one, and the stack is not destroyed."
    )
    run_count: int = documented_field("How many matching runs used it.")
    first_seen: RunResult = documented_field("The oldest of those runs.")
    last_seen: RunResult = documented_field("The newest of those runs.")
    resource_count: int = documented_field("How many resources the provider serves in `lastSeen`. 0 for a tool.")
    resources: list[str] = documented_field(
        f"The first {MAX_LISTED_RESOURCES} of them. `search` by provider lists them all."
    )


class VersionUseConnection(Connection):
    """A page of versions in use."""

    nodes: list[VersionUse] = documented_field("The uses, by name and stack, oldest first.")


class VersionRuns(NamedTuple):
    name: str
    stack: StackIndex
    version: str | None
    run_mask: int
    is_latest: bool


class VersionsQuery(FilteredQuery[VersionUseConnection]):
    """Which stacks use Terraform, OpenTofu or a provider, at which version and through which resources."""

    name: str | None = documented_field("Only this tool or provider, such as terraform or aws.", None)

    def execute(self, session: ReadSession) -> VersionUseConnection:
        rows = [
            row
            for stack, mask in select_runs(session, self.filter).items()
            for row in self._iterate_versions(stack, mask)
        ]
        page, page_fields = paginate(rows, _get_sort_key, self)
        stacks = session.load_stacks({row.stack.name for row in page}, with_graphs=True)
        load_deployments(session, stacks.values())
        return VersionUseConnection(
            nodes=[_describe_use(session, stacks[row.stack.name], row) for row in page], **page_fields
        )

    def _iterate_versions(self, stack: StackIndex, matching_mask: int) -> Iterator[VersionRuns]:
        requested_name = self.name and self.name.rpartition("/")[2]
        masks_by_name: dict[str, dict[str | None, int]] = defaultdict(lambda: defaultdict(int))
        for run in iterate_runs(stack, matching_mask):
            for name, version in {(run.row.tool.value, run.row.version), *run.row.providers.items()}:
                if requested_name in (None, name):
                    masks_by_name[name][version] |= run.mask
        for name, masks in masks_by_name.items():
            latest, _ = max(masks.items(), key=lambda each: (each[0] is not None, each[1]))
            yield from (VersionRuns(name, stack, version, mask, version == latest) for version, mask in masks.items())


def _get_sort_key(row: VersionRuns) -> SortKey:
    return row.name, row.stack.name, row.stack.runs[get_lowest_bit(row.run_mask)].key, row.version or ""


def _describe_use(session: ReadSession, stack: StackIndex, row: VersionRuns) -> VersionUse:
    """Return the result for `row`, whose stack is given again as `stack` with its graph."""
    last_index, run_results = get_highest_bit(row.run_mask), get_run_results(stack)
    resources = sorted(
        node for node, mask in stack.graph.find_attached_resources(row.name).items() if mask >> last_index & 1
    )
    return VersionUse(
        stack=stack.name,
        name=row.name,
        version=row.version,
        in_use=row.is_latest and not get_deployment(session, stack).is_destroyed,
        run_count=row.run_mask.bit_count(),
        first_seen=run_results[get_lowest_bit(row.run_mask)],
        last_seen=run_results[last_index],
        resource_count=len(resources),
        resources=resources[:MAX_LISTED_RESOURCES],
    )
