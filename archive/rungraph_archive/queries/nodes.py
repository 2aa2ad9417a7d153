"""One node by its key, and the queries that start from a node."""

from collections.abc import Sequence
from typing import Self

from rungraph_archive.contents import load_runs
from rungraph_archive.deployment.deployed_graph import load_deployments
from rungraph_archive.queries.base import FilteredQuery, Query
from rungraph_archive.queries.changes import paginate_events
from rungraph_archive.queries.pagination import PageFields
from rungraph_archive.queries.run_contents import FailureConnection, describe_failure
from rungraph_archive.queries.search import Node, describe_node
from rungraph_archive.selection.events import RunEvent, select_events
from rungraph_archive.selection.filters import RunFilter
from rungraph_archive.selection.nodes import select_graph_nodes, select_nodes_by_glob
from rungraph_archive.session import ReadSession
from rungraph_schema.addresses import expand_address, normalize_address
from rungraph_schema.errors import InvalidInput
from rungraph_schema.fields import documented_field


class NodeQuery(Query[Node]):
    """One node, by its stack and address or by a cloud id."""

    address: str = documented_field("Its present or a former address, that of one of its instances, or a cloud id.")
    stack: str | None = documented_field("Its stack. It may be left out if only one has such a node.", None)

    def execute(self, session: ReadSession) -> Node:
        address = normalize_address(self.address)
        selection = select_graph_nodes(session, address, RunFilter(stacks=[self.stack]) if self.stack else None)
        load_deployments(session, selection)
        matches = []
        for stack, masks in selection.items():
            exact = [node for node in expand_address(address) if masks.get(node)][:1]
            matches += [describe_node(session, stack, node, masks[node]) for node in exact or masks if masks[node]]
        if len(matches) > 1 and not any(node.address == address for node in matches):
            # An object that moved from one resource or stack to another has its id in the history of both.
            matches = [node for node in matches if node.current is not False] or matches
        if len(matches) > 1:
            first, second = (f"{node.address} in {node.stack}" for node in matches[:2])
            raise InvalidInput(
                f"the address matches {len(matches):,} nodes, such as {first} and {second}; name one of them"
            )
        return matches[0]


class RowNodeQuery(Query[Node | None]):
    address: str = documented_field("The address that the row has.")
    stack: str | None = documented_field("The row's stack, if that address is the node's latest.", None)
    run: str | None = documented_field("Or else the run that knew the node by that address.", None)

    def execute(self, session: ReadSession) -> Node | None:
        node = expand_address(normalize_address(self.address))[0]
        if self.run:
            run = session.get_run(self.run)
            stack = session.load_stack(run.stack.name, with_graph=True)
            node = stack.graph.renames.get_latest_address(node, run.run_index)
        elif self.stack and self.stack in session.catalog.stacks:
            stack = session.load_stack(self.stack, with_graph=True)
        else:  # The gate can judge a plan whose stack is not archived.
            return None
        mask = stack.graph.get_node_mask(node)
        return describe_node(session, stack, node, mask) if mask else None

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        names = {run.stack.name for run in session.get_runs({query.run for query in batch if query.run}).values()}
        names |= {query.stack for query in batch if query.stack in session.catalog.stacks}
        load_deployments(session, session.load_stacks(names, with_graphs=True).values())


class NodeFailuresQuery(FilteredQuery[FailureConnection]):
    address: str = documented_field("The node.")

    def execute(self, session: ReadSession) -> FailureConnection:
        page, page_fields = self._paginate_failures(session)
        runs = load_runs(session, {run for run, _ in page}, with_shapes=False)
        unlisted = {run_id: list(run.failures) for run_id, run in runs.items()}
        nodes = []
        for run, event in page:
            failures = unlisted[run.row.id]
            failure = next(each for each in failures if (each.address, each.line) == (event.instance, event.line))
            failures.remove(failure)
            nodes.append(describe_failure(runs[run.row.id], failure))
        return FailureConnection(nodes=nodes, **page_fields)

    def _paginate_failures(self, session: ReadSession) -> tuple[list[RunEvent], PageFields]:
        events = select_events(session, select_nodes_by_glob(session, self.address, self.filter), self.filter)
        return paginate_events([each for each in events if each.event.is_failure], self)

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        session.load_events(session.load_stacks(cls.get_stack_names(session, batch), with_graphs=True).values())
        load_runs(
            session, {run for query in batch for run, _ in query._paginate_failures(session)[0]}, with_shapes=False
        )
