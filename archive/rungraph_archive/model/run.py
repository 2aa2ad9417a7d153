"""One run, as all its observations together show it."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from rungraph_archive.model.change_merge import SourcedChange, find_confirmed_moves, merge_changes
from rungraph_archive.model.graph_merge import RunGraph, merge_graphs
from rungraph_schema.changes import Change, Crash, Drift, Failure
from rungraph_schema.enums import FileKind, Mode, Outcome, Tool
from rungraph_schema.observation import ExternalRead, Observation, ProviderVersion
from rungraph_schema.shape import Shape


class Run:
    """Takes each fact from the best source for it. The id and the source are those of the first observation."""

    def __init__(self, observations: Sequence[Observation], plan: Sequence[Observation] = ()) -> None:
        """Both arguments are in the order of `FileKind`. `plan` is the applied plan, or the one before a state."""
        self.observations, self._plan = observations, plan
        first = observations[0]
        self.id, self.source, self.kind, self.command = first.id, first.source, first.kind, first.command
        self.state = next((each for each in observations if each.kind is FileKind.STATE), None)
        # No file shows that the plan before a lone state was applied, so its options are not the state's.
        applied_plan = () if first is self.state else plan
        primary = [each for each in observations if each is not self.state] or observations
        with_plan, primary_with_plan = [*observations, *applied_plan], [*primary, *applied_plan]

        self.tool = Tool.OPENTOFU if any(each.tool is Tool.OPENTOFU for each in observations) else first.tool
        self.version = next((each.version for each in with_plan if each.version), None)
        self.unit = next((each.unit for each in with_plan if each.unit), None)
        self.workspace = next((each.workspace for each in with_plan if each.workspace), None)
        self.providers: list[ProviderVersion] = next((each.providers for each in with_plan if each.providers), [])
        self.arguments: list[str] = next((each.arguments for each in observations if each.arguments), [])
        self.labels = dict(sorted(label for each in observations for label in each.labels.items()))
        dated = next((each for each in observations if each.started_at), first)
        self.started_at: datetime | None = dated.started_at
        self.ended_at: datetime | None = dated.ended_at

        self.mode = next((each.mode for each in primary_with_plan if each.mode is not Mode.NORMAL), Mode.NORMAL)
        self.targeted = any(each.targeted for each in with_plan)
        self.walked = next((each.walked for each in with_plan if each.walked), first.walked)
        has_plan_options = any(each.kind is not FileKind.PLAN for each in applied_plan)
        self.maybe_targeted = not has_plan_options and any(map(is_saved_plan_apply, observations))
        """Whether it applied a saved plan whose options no file shows."""

        self.outcome = min((each.outcome for each in primary), key=_rank_outcome)
        self.changes_known = any(each.changes_known for each in primary_with_plan)
        self.changed_outputs = sorted({output for each in with_plan for output in each.changed_outputs})
        self.instance_counts = {
            node: count for each in (*applied_plan, *reversed(primary)) for node, count in each.instances.items()
        }
        self.skips_known = any(each.skips_known for each in observations)
        self.skipped: list[str] = next((each.skipped for each in observations if each.skipped), [])
        self.cycles: list[list[str]] = next((each.cycles for each in observations if each.cycles), [])
        self.crash: Crash | None = next((each.crash for each in observations if each.crash), None)
        failed = next((each for each in observations if each.failures), first)
        self.failures: list[Failure] = failed.failures
        self.failure_source = failed.source
        # The drift that a saved plan found belongs to the plan's run.
        drifted = None if applied_plan else next((each for each in reversed(observations) if each.drift), None)
        self.drift: list[Drift] = drifted.drift if drifted else []
        self.drift_source = drifted.source if drifted else ""

    @property
    def is_destroy(self) -> bool:
        return self.command == "destroy" or self.mode is Mode.DESTROY

    @cached_property
    def graph(self) -> RunGraph:
        return merge_graphs(self.observations, self._plan)

    @property
    def shape(self) -> Shape:
        return self.graph.shape

    @cached_property
    def sourced_changes(self) -> list[SourcedChange]:
        if self.observations[0] is self.state:
            return find_confirmed_moves(self.state, self._plan)
        return merge_changes(self.observations, self._plan, self.outcome)

    @cached_property
    def changes(self) -> list[Change]:
        return [change for change, _ in self.sourced_changes]

    @property
    def sourced_reads(self) -> list[tuple[ExternalRead, str]]:
        """Each read of another stack, with the file that shows it."""
        return [(read, each.source) for each in (*self.observations, *self._plan) for read in each.uses]


def is_saved_plan_apply(observation: Observation) -> bool:
    """Return whether `observation` applies a plan file. Parser revision 1 shows that only as the last argument."""
    if observation.command != "apply":
        return False
    if observation.parser == 1 and len(observation.arguments) > 1:
        last_argument = observation.arguments[-1]
        if not last_argument.startswith("-") and "=" not in last_argument:
            return True
    return observation.saved_plan


def _rank_outcome(outcome: Outcome) -> tuple[bool, bool]:
    """Sort any failure first, then success, and an unknown outcome last."""
    return outcome is Outcome.UNKNOWN, outcome is Outcome.SUCCEEDED
