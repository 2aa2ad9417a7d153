"""What depends on an address, and what it depends on, over many runs."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Any, ClassVar, Self

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.graph.adjacency import LazyDict
from rungraph_archive.graph.masks import get_highest_bit, get_lowest_bit, merge_masks
from rungraph_archive.index.coverage import Coverage
from rungraph_archive.index.stack import StackIndex
from rungraph_archive.queries import descriptions
from rungraph_archive.queries.base import FilteredQuery, PaginatedQuery
from rungraph_archive.queries.pagination import Connection, PageFields, decode_cursor, paginate_keys, take_page
from rungraph_archive.queries.runs import RunConnection, RunResult, get_run_results, paginate_runs
from rungraph_archive.session import ReadSession
from rungraph_archive.traversal.from_addresses import compute_traversal_coverage, traverse_from_addresses
from rungraph_archive.traversal.paths import format_path
from rungraph_archive.traversal.result import RowKey, TraversalResult
from rungraph_schema.addresses import is_resource, normalize_address, parse_address
from rungraph_schema.enums import DeploymentStatus, Direction, NodeKind
from rungraph_schema.errors import UnknownAddress
from rungraph_schema.fields import DocumentedModel, documented_field


class Dependency(DocumentedModel):
    """One node of one stack that the query reaches, summed over the matching runs."""

    stack: str = documented_field("The stack that it belongs to.")
    address: str = documented_field("Its address, without instance keys.")
    kind: NodeKind = documented_field("What kind of node it is.")
    depth: int = documented_field("Fewest resource-to-resource steps in `lastSeen`. Other kinds of node add none.")
    run_count: int = documented_field("How many matching runs contain the dependency, each judged on its own graph.")
    first_seen: RunResult = documented_field("The oldest of those runs.")
    last_seen: RunResult = documented_field("The newest of those runs.")
    current: bool | None = documented_field(descriptions.CURRENT)
    path: list[str] = documented_field(
        "A shortest path of addresses in `lastSeen`, from the dependent to what it depends on, both included."
    )
    instances: int | None = documented_field(descriptions.INSTANCES)
    former_addresses: list[str] = documented_field(descriptions.FORMER_ADDRESSES)
    certain: bool = documented_field(descriptions.CERTAIN)
    target_stack: str = documented_field("The stack of the address that was queried, at the other end of `path`.")
    path_stacks: list[str] = documented_field(descriptions.PATH_STACKS)
    status: DeploymentStatus = documented_field(descriptions.STATUS)


class DependencyConnection(Connection):
    """A page of dependents or dependencies."""

    nodes: list[Dependency] = documented_field("The nodes reached, nearest first.")
    coverage: Coverage = documented_field("The runs behind the result.")


class _RowBuilder:
    """Builds the rows of one stack."""

    def __init__(self, result: TraversalResult, stack: StackIndex, *, with_paths: bool) -> None:
        self._result, self._stack, self._with_paths = result, stack, with_paths
        self._deployment, self._run_results = get_deployment(result.request.session, stack), get_run_results(stack)
        self._is_reversed = result.request.direction is Direction.DEPENDENCIES
        self._is_entered = result.is_entered(stack)
        # With one start stack, or no link into this one, the stack of the path's end is known without the path.
        starts = result.request.starts
        self._target_stack = stack if not self._is_entered else next(iter(starts)) if len(starts) == 1 else None

    def build_row(self, address: str, depth: int) -> Dependency:
        result, stack = self._result, self._stack
        mask, state = result.get_mask_and_state(stack, address, self._deployment)
        segments = result.trace_row_path(stack, address, mask) if self._with_paths or not self._target_stack else []
        path, path_stacks = format_path(segments) if self._with_paths else ([], [])
        return Dependency(
            stack=stack.name,
            address=address,
            kind=parse_address(address).kind,
            depth=depth,
            run_count=mask.bit_count(),
            first_seen=self._run_results[get_lowest_bit(mask)],
            last_seen=self._run_results[get_highest_bit(mask)],
            current=state.current,
            path=path[::-1] if self._is_reversed else path,
            instances=self._deployment.get_instance_count(address),
            former_addresses=stack.graph.renames.get_previous_addresses(address),
            certain=not self._is_entered or result.is_certain(stack, address, state),
            target_stack=(self._target_stack or segments[-1].stack).name,
            path_stacks=path_stacks[::-1] if self._is_reversed else path_stacks,
            status=state.status,
        )


class TraversalQuery(FilteredQuery[DependencyConnection]):
    direction: ClassVar[Direction]

    address: str = documented_field(
        "A node, an instance (which selects its resource), a module (everything in it), or a cloud id."
    )
    max_depth: int | None = documented_field(descriptions.MAX_DEPTH, None, ge=1)
    kinds: list[NodeKind] | None = documented_field(descriptions.KINDS, None)
    current: bool | None = documented_field(
        "Only the rows that are deployed now or may be, or only those that are not.", None
    )
    certain: bool | None = documented_field("Only the rows that are certain, or only those that are not.", None)
    within_stack: bool = documented_field(descriptions.WITHIN_STACK, False)
    paths: bool = documented_field("Whether to compute each row's `path`, which takes extra time.", True)

    def execute(self, session: ReadSession) -> DependencyConnection:
        result = traverse_from_addresses(
            session, [self.address], self.direction, self.filter, self.max_depth, follows_links=not self.within_stack
        )
        keys, page_fields = paginate_traversal(result, self.kinds, self, self.current, self.certain)
        builders = LazyDict[str, _RowBuilder](
            lambda name: _RowBuilder(result, result.stacks[name], with_paths=self.paths)
        )
        nodes = [builders[name].build_row(address, depth) for depth, name, address in keys]
        return DependencyConnection(
            nodes=nodes, coverage=compute_traversal_coverage(result, self.filter), **page_fields
        )

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        load_deployments(session, session.load_stacks(cls.get_stack_names(session, batch), with_graphs=True).values())


def paginate_traversal(
    result: TraversalResult,
    kinds: list[NodeKind] | None,
    query: PaginatedQuery[Any],
    current: bool | None = None,
    certain: bool | None = None,
) -> tuple[list[RowKey], PageFields]:
    """Return the requested page of rows. One whose `current` is null counts as current, so no filter hides a risk."""
    if current is None and certain is None:
        after = decode_cursor(query, example_key=(0, "", ""))
        keys = (
            result.iterate_rows(kinds)
            if after is None
            else dropwhile(after.__ge__, result.iterate_rows(kinds, max(0, after[0])))
        )
        return take_page(keys, tuple, result.count_rows(kinds), query)
    matching_keys = []
    for depth, name, address in result.iterate_rows(kinds):
        state = result.get_state(result.stacks[name], address)
        if current is not None and current is (state.current is False):
            continue
        if certain is None or certain == result.is_certain(result.stacks[name], address, state):
            matching_keys.append((depth, name, address))
    return paginate_keys(matching_keys, query)


class DependentsQuery(TraversalQuery):
    """What depends on an address, directly or not, in any stack and any run that matches. Nearest first."""

    direction = Direction.DEPENDENTS


class DependenciesQuery(TraversalQuery):
    """What an address depends on. The mirror of `dependents`."""

    direction = Direction.DEPENDENCIES


class DependencyRunsQuery(FilteredQuery[RunConnection]):
    """The runs that contain one row of `dependents` or `dependencies`, newest first."""

    address: str = documented_field("The address that was queried.")
    other: str = documented_field("The row's address.")
    of_stack: str | None = documented_field("The row's stack. Any that matches, by default.", None)
    direction: Direction = documented_field("Which of the two was queried.", Direction.DEPENDENTS)
    max_depth: int | None = documented_field(descriptions.MAX_DEPTH, None, ge=1)
    within_stack: bool = documented_field(descriptions.WITHIN_STACK, False)

    def execute(self, session: ReadSession) -> RunConnection:
        result = traverse_from_addresses(
            session, [self.address], self.direction, self.filter, self.max_depth, follows_links=not self.within_stack
        )
        other, run_masks = normalize_address(self.other), {}
        for name, stack in result.stacks.items():
            if self.of_stack in (None, name):
                addresses = {other, *stack.select_nodes(other)} if is_resource(other) else {other}
                run_masks[stack] = merge_masks(result.get_mask(stack, address) for address in addresses)
        if not any(run_masks.values()):
            raise UnknownAddress(f"{other} is not among the {self.direction} of {self.address} in any matching run")
        return paginate_runs(run_masks, self)
