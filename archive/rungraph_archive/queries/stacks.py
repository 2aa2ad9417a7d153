"""The stacks in the archive."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from rungraph_archive.deployment.deployed_graph import get_deployment, load_deployments
from rungraph_archive.graph.masks import get_highest_bit, get_lowest_bit, make_mask
from rungraph_archive.index.coverage import Coverage, compute_coverage
from rungraph_archive.index.stack import StackIndex, cache_per_index, iterate_runs
from rungraph_archive.queries.base import FilteredQuery, Query
from rungraph_archive.queries.pagination import Connection, paginate
from rungraph_archive.queries.runs import RunResult, get_run_results
from rungraph_archive.selection.ranking import compile_name_pattern
from rungraph_archive.selection.runs import select_runs
from rungraph_archive.session import ReadSession
from rungraph_schema.enums import Outcome
from rungraph_schema.fields import DocumentedModel, documented_field


class Stack(DocumentedModel):
    """One root module with one state, over time."""

    name: str = documented_field("The name given at ingest.")
    grouped: bool = documented_field("False if it was ingested without a name, and so is one log's runs only.")
    run_count: int = documented_field("How many of its runs match.")
    shape_count: int = documented_field("How many distinct graphs those runs have.")
    coverage: Coverage = documented_field("How much of their graphs their logs show.")
    first_run: RunResult = documented_field("The oldest of them.")
    last_run: RunResult = documented_field("The newest of them.")
    last_outcome_run: RunResult = documented_field(
        "The run whose outcome is the stack's: a failed apply that no successful one has followed, or else `lastRun`."
    )


class OutcomeCount(DocumentedModel):
    """How many stacks have one outcome."""

    outcome: Outcome = documented_field("How they ended.")
    count: int = documented_field("How many stacks.")


class StackConnection(Connection):
    """A page of stacks."""

    nodes: list[Stack] = documented_field("The stacks, by name.")
    outcomes: list[OutcomeCount] = documented_field(
        "The outcomes of the stacks' `lastOutcomeRun`, whatever `lastOutcomes` asks for."
    )


class StacksQuery(FilteredQuery[StackConnection]):
    """The stacks that have matching runs, by name."""

    name: str | None = documented_field(
        "Only stacks whose name contains this text or matches this glob, in any case.", None
    )
    last_outcomes: list[Outcome] | None = documented_field(
        "Only stacks whose `lastOutcomeRun` ended in one of these.", None
    )

    def execute(self, session: ReadSession) -> StackConnection:
        matches_name = compile_name_pattern(self.name or "")
        run_masks = {
            stack: mask for stack, mask in select_runs(session, self.filter).items() if matches_name(stack.name)
        }
        outcomes = {stack: stack.runs[_find_outcome_run(stack, mask)].outcome for stack, mask in run_masks.items()}
        matching = (stack for stack in run_masks if self.last_outcomes is None or outcomes[stack] in self.last_outcomes)
        page, page_fields = paginate(matching, lambda stack: (stack.name,), self)
        counts = Counter(outcomes.values())
        return StackConnection(
            nodes=[describe_stack(stack, run_masks[stack]) for stack in page],
            outcomes=[OutcomeCount(outcome=outcome, count=counts[outcome]) for outcome in Outcome if counts[outcome]],
            **page_fields,
        )


def describe_stack(stack: StackIndex, run_mask: int) -> Stack:
    run_results = get_run_results(stack)
    return Stack(
        name=stack.name,
        grouped=stack.row.grouped,
        run_count=run_mask.bit_count(),
        shape_count=len({run.row.shape for run in iterate_runs(stack, run_mask & stack.graph_mask)}),
        coverage=compute_coverage({stack: run_mask}),
        first_run=run_results[get_lowest_bit(run_mask)],
        last_run=run_results[get_highest_bit(run_mask)],
        last_outcome_run=run_results[_find_outcome_run(stack, run_mask)],
    )


def _find_outcome_run(stack: StackIndex, run_mask: int) -> int:
    """Return the index of the newest run in `run_mask`, or of the newest apply that failed and is its workspace's last.

    Neither a plan, an `init`, a state nor an apply of unknown outcome clears a failed apply.
    """
    applies = run_mask & _get_finished_applies_mask(stack)
    last_applies = (get_highest_bit(applies & mask) for mask in stack.workspace_masks if applies & mask)
    failed = [run_index for run_index in last_applies if not stack.runs[run_index].is_successful]
    return max(failed, default=get_highest_bit(run_mask))


@cache_per_index
def _get_finished_applies_mask(stack: StackIndex) -> int:
    return make_mask(
        run.is_deploying and run.command != "state" and run.outcome is not Outcome.UNKNOWN for run in stack.runs
    )


class StackScopedQuery[Result](Query[Result]):
    name: str = documented_field("The stack's name.")


class StackQuery(StackScopedQuery[Stack]):
    """One stack, by its name."""

    def execute(self, session: ReadSession) -> Stack:
        stack = session.load_stack(self.name)
        return describe_stack(stack, stack.all_runs_mask)

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        session.load_stacks({query.name for query in batch})


class DeployedRunQuery(StackScopedQuery[RunResult | None]):
    """The newest apply, destroy or state that bears on what is deployed in a stack."""

    def execute(self, session: ReadSession) -> RunResult | None:
        stack = session.load_stack(self.name, with_graph=True)
        run_mask = get_deployment(session, stack).run_mask & stack.deploying_mask
        return get_run_results(stack)[get_highest_bit(run_mask)] if run_mask and stack.row.grouped else None

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None:
        load_deployments(session, session.load_stacks({query.name for query in batch}, with_graphs=True).values())
