"""Derives an observation's fields from a logged run. Whatever the log does not prove is reported as unknown."""

from functools import cached_property

from rungraph_ingest.readers.text.common.actions import APPLY_COMMANDS, count_actions
from rungraph_ingest.readers.text.common.change_status import ApplyEvidence
from rungraph_ingest.readers.text.common.errors import ParsedError, build_failures
from rungraph_ingest.readers.text.tf_log.changes import build_logged_changes
from rungraph_ingest.readers.text.tf_log.handlers.errors import INVALID_GRAPH_TEXT
from rungraph_ingest.readers.text.tf_log.handlers.phases import PLAN_WALKS
from rungraph_ingest.readers.text.tf_log.parse_state import LogParseState
from rungraph_ingest.readers.text.tf_log.shape import LoggedGraph, build_graph, find_cycles
from rungraph_ingest.readers.text.tf_log.state_commands import build_state_command_changes
from rungraph_schema.addresses import strip_instance_keys
from rungraph_schema.changes import Change, Failure
from rungraph_schema.enums import Action, ChangeStatus, GraphCoverage, Mode, Outcome

_LAST_WALKS = {"plan": PLAN_WALKS, "validate": ("Validate",), "refresh": ("Refresh", "Plan"), "import": ("Import",)}


class LogObservationBuilder:
    """The rules that derive a finished logged run's command, outcome, graph and changes."""

    def __init__(self, state: LogParseState, *, is_truncated: bool) -> None:
        self._state = state
        self._phases = state.phases
        self._errors: list[ParsedError] = state.errors.get_unique_errors()
        self._is_truncated = is_truncated

    @cached_property
    def command(self) -> str | None:
        """The subcommand in the arguments or, if the log lacks them, the one that its phases imply."""
        state, phases = self._state, self._phases
        if command := state.invocation.command or state.apply.command:
            return command
        if phases.is_applying or state.apply.has_begun or phases.operation == "apply":
            return "destroy" if phases.mode is Mode.DESTROY else "apply"
        has_plan_ended = phases.plan_completed or (phases.exited and phases.has_planned)
        return "plan" if has_plan_ended or state.plan.console.has_footer or phases.operation else None

    @property
    def mode(self) -> Mode:
        if self.command == "test":  # Its final destroy affects only objects that were never in the stack's state.
            return Mode.NORMAL
        return self._state.invocation.mode or (Mode.DESTROY if self.command == "destroy" else self._phases.mode)

    @property
    def saved_plan(self) -> bool:
        phases, flags = self._phases, self._state.invocation.parsed
        if self.command == "plan":
            return bool(flags.get_value("out"))
        if self.command not in APPLY_COMMANDS or phases.has_planned:
            return False
        if phases.is_applying and phases.has_banner and not phases.is_lossy:
            return True
        # Up to 0.14 the operand may be a directory.
        return self.command == "apply" and bool(flags.operands) and (phases.is_applying or phases.release >= (0, 15))

    @property
    def walked(self) -> list[str] | None:
        """The resources that a targeted run walked. Only a complete log shows all that targeting removed."""
        if not (self._state.invocation.targeted and self._is_log_complete):
            return None
        return self._state.instances.list_walked_resources(self.graph.shape, self._changed_nodes)

    @property
    def instances(self) -> dict[str, int]:
        state, phases, shape = self._state, self._phases, self.graph.shape
        targeted = state.invocation.targeted
        if not self._is_log_complete or self.mode is Mode.REFRESH_ONLY or self._has_lost_changes:
            return {}
        is_complete = self.graph.coverage is GraphCoverage.COMPLETE
        if not phases.has_planned:
            is_untargeted = is_complete and not targeted and self.mode is Mode.NORMAL
            return state.instances.count_after_saved_plan(shape, is_untargeted=is_untargeted)
        # A plan that stopped early or deferred resources omits instances that exist.
        is_planned = phases.is_applying or self.outcome is Outcome.SUCCEEDED
        if not (is_complete and is_planned) or state.invocation.parsed.is_enabled("allow-deferral"):
            return {}
        if self.mode is Mode.DESTROY:
            return state.instances.count_after_destroy(shape, self._changed_nodes if targeted else None)
        return state.instances.count_after_plan(shape)

    @cached_property
    def _has_lost_changes(self) -> bool:
        """Changes are missing from a log that looks complete, as when a CI system's size limit removes its middle."""
        state, phases = self._state, self._phases
        if state.plan.is_damaged or phases.lost_end_of_plan:
            return True
        if not phases.has_trace or phases.release < (0, 12):
            return False
        if not phases.has_planned:
            names_no_plan = bool(state.invocation.words) and not state.invocation.parsed.operands
            return phases.is_applying and (names_no_plan or not state.instances.has_complete_saved_plan)
        if self.mode is Mode.DESTROY:
            return "PlanDestroy" not in phases.walks
        return self.mode is Mode.NORMAL and state.instances.has_gaps(self.graph.shape)

    @property
    def _is_log_complete(self) -> bool:
        """The run planned or applied one configuration, and its log has no missing lines up to that point."""
        phases = self._phases
        is_intact = phases.has_banner and not (
            phases.is_lossy or phases.is_overlapped or self._state.graph.unreadable_line
        )
        has_walked = (phases.has_planned or phases.is_applying) and bool(self.graph.shape.nodes)
        return is_intact and has_walked and phases.release >= (0, 9) and self.command in ("plan", *APPLY_COMMANDS)

    @property
    def _changed_nodes(self) -> set[str]:
        return {strip_instance_keys(change.address) for change in self.changes if change.action is not Action.MOVE}

    @cached_property
    def graph(self) -> LoggedGraph:
        return build_graph(self._state.graph, self._phases, self.command)

    @cached_property
    def outcome(self) -> Outcome:
        state = self._state
        if self._phases.is_overlapped:
            return Outcome.UNKNOWN
        if state.crashes.crash:
            return Outcome.CRASHED
        if self._phases.interrupted:
            return Outcome.INTERRUPTED
        if self._errors or state.plan.console.has_failed:
            return Outcome.FAILED
        if self.command == "state":
            is_done = any(change.status is ChangeStatus.APPLIED for change in self.changes)
            return Outcome.SUCCEEDED if is_done else Outcome.UNKNOWN
        console_succeeded = state.console_succeeded or (
            self.command == "plan" and state.plan.console.summary is not None
        )
        return Outcome.SUCCEEDED if console_succeeded or self._has_finished_last_walk() else Outcome.UNKNOWN

    def _has_finished_last_walk(self) -> bool:
        phases = self._phases
        if self.command in APPLY_COMMANDS:
            is_last_walk = phases.is_applying or not phases.walk
        elif self.command == "plan" and phases.release >= (0, 12):
            is_last_walk = phases.plan_completed and phases.walk in PLAN_WALKS
        else:
            is_last_walk = phases.walk in _LAST_WALKS.get(self.command or "", ())
        is_trusted = phases.shows_all_errors and (phases.has_trace or not self._is_truncated)
        return is_last_walk and phases.walk_finished and is_trusted

    @cached_property
    def changes(self) -> list[Change]:
        state = self._state
        if self._phases.is_overlapped or self.command == "test":
            return []
        if self.command == "state":
            return build_state_command_changes(state.invocation, state.states)
        requested_reasons = dict.fromkeys(state.invocation.parsed.flags.get("replace", ()), "replace_by_request")
        reasons = requested_reasons | state.plan.reasons
        return build_logged_changes(state.plan, state.apply.calls, self._collect_evidence(), state.clock, reasons)

    def _collect_evidence(self) -> ApplyEvidence:
        state, phases = self._state, self._phases
        succeeded = self.outcome is Outcome.SUCCEEDED and self.command in (*APPLY_COMMANDS, "import")
        has_walk_ended = phases.walk_finished or state.errors.has_console_error or state.errors.is_root_skipped
        # From 0.15 to 1.0 only the console names a failed update or delete.
        logs_all_failures = phases.shows_all_errors and not (0, 15) <= phases.release < (1, 1)
        all_have_address = phases.release >= (1, 1) or all(error.address for error in self._errors)
        return ApplyEvidence(
            has_begun=phases.is_applying or state.apply.has_begun,
            succeeded=succeeded,
            all_applied=succeeded,
            has_failed_and_ended=self.outcome is Outcome.FAILED and not phases.is_lossy and has_walk_ended,
            failed_addresses={error.address for error in self._errors if error.address},
            skipped_nodes=self.skipped,
            names_all_failures=logs_all_failures and all_have_address,
            has_ordered_steps=True,
        )

    @property
    def changed_outputs(self) -> list[str]:
        changed = self._state.plan.changed_outputs.union(self._state.plan.console.changed_outputs)
        return [] if self._phases.is_overlapped or self.command == "test" else sorted(changed)

    @property
    def changes_known(self) -> bool:
        state, phases = self._state, self._phases
        if phases.is_overlapped or self.command in ("test", "state"):
            return False
        if state.plan.console.is_complete or state.apply.summary == count_actions(
            [change.action for change in self.changes]
        ):
            return True
        if not phases.has_banner or phases.is_lossy or phases.release < (0, 9) or self._has_lost_changes:
            return False
        if phases.has_trace and phases.is_applying:
            return True
        if self.outcome is not Outcome.SUCCEEDED:
            return False
        if self.command == "plan":
            return phases.nothing_planned or (phases.has_trace and phases.has_planned and phases.release >= (0, 12))
        # A successful apply started every change, and logs each start at DEBUG.
        return phases.is_applying and state.apply.summary is None

    @cached_property
    def skipped(self) -> set[str]:
        skipped = self._state.errors.skipped - {
            strip_instance_keys(error.address) for error in self._errors if error.address
        }
        return skipped.intersection(self.graph.shape.nodes) if self.graph.shape.nodes else skipped

    @cached_property
    def cycles(self) -> list[list[str]]:
        """The shape's cycles, which are in order, or else the console's, which alone include destroy ordering."""
        errors = self._state.errors
        reported_cycles = errors.reported_cycles
        return (find_cycles(self.graph.shape) if errors.has_invalid_graph or reported_cycles else []) or reported_cycles

    @property
    def failures(self) -> list[Failure]:
        if self.cycles and [error.text for error in self._errors] == [INVALID_GRAPH_TEXT]:
            self._errors[0].text = f"Cycle: {', '.join(self.cycles[0])}"
        return build_failures(
            self._errors, self._state.crashes.find_collateral_errors(self._errors), self._state.invocation.values
        )
