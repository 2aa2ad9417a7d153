"""Derives an observation from a console run. Whatever the output does not prove is reported as unknown."""

from collections.abc import Hashable
from functools import cached_property

from rungraph_ingest.readers.arguments import RunArguments
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.revision import PARSER_REVISION
from rungraph_ingest.readers.text.common import USE_TRACE
from rungraph_ingest.readers.text.common.actions import (
    APPLY_COMMANDS,
    ChangeCounts,
    count_actions,
    is_real_change,
    sort_changes,
)
from rungraph_ingest.readers.text.common.change_status import ApplyEvidence
from rungraph_ingest.readers.text.common.clock import RunClock
from rungraph_ingest.readers.text.common.diagnostics import convert_diagnostic
from rungraph_ingest.readers.text.common.errors import ParsedError, build_failures, parse_cycle
from rungraph_ingest.readers.text.common.events import DiagnosticEvent, EchoedCommand, MarkerType
from rungraph_ingest.readers.text.common.terragrunt_units import UnitLinks
from rungraph_ingest.readers.text.console.changes import build_instance_changes, collect_entries
from rungraph_ingest.readers.text.console.run import ConsoleRun
from rungraph_ingest.redaction import redact_run
from rungraph_schema.base import MAX_MESSAGE_LENGTH
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action, ChangeStatus, FileKind, Mode, Outcome
from rungraph_schema.observation import Observation

NO_GRAPH_REASON = f"the log has console output only; {USE_TRACE}"
OVERLAPPED_REASON = "two runs wrote to this log at the same time; give each a file, or a prefix, of its own"


class ConsoleObservationBuilder:
    """The rules that derive a finished console run's command, outcome and changes."""

    def __init__(self, run: ConsoleRun, options: ParseOptions) -> None:
        self._run = run
        self.clock = RunClock(run.first_line, options)
        self._plan_run = run.plan_runs[0] if run.plan_runs else run
        self._plan = self._plan_run.plan
        self._entries = {} if run.is_overlapped else collect_entries(self._plan, run.calls)
        self._echoed_command = run.command if self._is_consistent_with(run.command) else None
        self._arguments = _parse_arguments(self._echoed_command)
        self._plan_arguments = self._arguments if self._plan_run is run else _parse_arguments(self._plan_run.command)

    def build_observation(self, source: str, unit_links: UnitLinks) -> Observation | None:
        """Return the redacted observation, with the `unit_links` of its unit, or None if the lines are not a run."""
        run, arguments = self._run, self._arguments
        is_drift_report = MarkerType.REFRESH_ONLY in run.markers and self._is_drift_only_plan
        run.identity.finalize_fingerprints(hash_remaining_lines=bool(run.state_edits) or is_drift_report)
        if not (self._is_run and run.identity.fingerprints.hashes):
            return None
        run.exposures.add_arguments(arguments)
        started_at, ended_at = self.clock.resolve_run_interval(run.last_line.timestamp_text)
        is_isolated = not run.is_overlapped
        plan_id = "" if self._plan_run is run else self._plan_run.identity.fingerprints.id
        errors = self._parsed_errors
        observation = Observation(
            parser=PARSER_REVISION,
            id=run.identity.fingerprints.id,
            fingerprints=run.identity.fingerprints.hashes,
            checkpoints=run.identity.compute_checkpoints(plan_id),
            kind=FileKind.CONSOLE,
            extent=max(0, run.last_line.number - run.identity.position) + 1,
            source=source[-MAX_MESSAGE_LENGTH:],
            position=run.identity.position,
            tool=self._plan_run.tool if run.version is None else run.tool,
            version=run.version,
            command=self.command,
            arguments=arguments.words,
            mode=self.mode,
            targeted=MarkerType.TARGETED in run.markers | self._plan_run.markers or self._plan_arguments.targeted,
            saved_plan=self.saved_plan,
            unit=run.first_line.unit,
            workspace=run.workspace if is_isolated else None,
            directory=arguments.directory,
            started_at=started_at,
            ended_at=ended_at,
            clock=self.clock.source,
            outcome=self.outcome,
            graph_reason=NO_GRAPH_REASON if is_isolated else OVERLAPPED_REASON,
            provides=run.links.provides + unit_links.provides if is_isolated else [],
            uses=run.links.build_uses() + unit_links.uses if is_isolated else [],
            changes_known=self.changes_known,
            changes=self.changes,
            changed_outputs=self._plan.changed_outputs if is_isolated else [],
            drift=run.plan.drift if is_isolated else [],
            failures=build_failures(errors, run.crashes.find_collateral_errors(errors), arguments.values),
            cycles=[cycle for error in errors if (cycle := parse_cycle(error.text))],
            crash=run.crashes.crash,
            exposures=run.exposures.build_exposures(),
        )
        return redact_run(observation, arguments.values, arguments.secrets | self._plan_arguments.secrets)

    @property
    def _is_run(self) -> bool:
        """The output contains enough of Terraform's text to be a run."""
        run = self._run
        summaries = (run.plan.summary, run.summary.counts if run.summary else None)
        if (
            self.changes
            or run.version
            or run.is_overlapped
            or run.has_errors
            or run.crashes.crash
            or run.plan.has_failed
        ):
            return True
        if ChangeCounts() in summaries or (self._echoed_command and any(summaries)):
            return True
        has_started = run.has_refreshed or run.plan.has_begun or self._echoed_command or run.markers
        return bool(self._parsed_errors and has_started)

    @property
    def _is_drift_only_plan(self) -> bool:
        """The run is a plan that found only drift, and so printed no summary."""
        return self._run.plan.has_drift and not self._run.is_apply and not self._run.plan.has_footer

    def _is_consistent_with(self, command: EchoedCommand | None) -> bool:
        """Return whether `command` can have printed the run. A listed script can contain commands that never ran."""
        run = self._run
        if command is None or run.is_overlapped:
            return False
        summary_command = run.summary.command if run.summary else None
        if _parse_arguments(command).mode is not Mode.DESTROY:
            return summary_command != "destroy"
        if self._counts.add or self._counts.change:
            return False
        return not (command.name == "destroy" and summary_command == "apply")

    @cached_property
    def _counts(self) -> ChangeCounts:
        return count_actions(entry.action for entries in self._entries.values() for entry in entries if entry.action)

    @cached_property
    def command(self) -> str | None:
        """The echoed subcommand or, without an echo, the one that the output implies."""
        run = self._run
        if self._echoed_command:
            return "plan" if self._echoed_command.name == "show" and run.plan.has_begun else self._echoed_command.name
        if run.state_edits:
            return "state"
        if run.summary and not run.is_overlapped:
            return run.summary.command
        if run.is_apply:
            return "destroy" if MarkerType.DESTROY_PROMPT in run.markers or self._deletes_everything else "apply"
        return "plan" if run.plan.summary is not None or run.plan.has_footer else None

    @property
    def _deletes_everything(self) -> bool:
        """The plan deletes all that it refreshed and gives no reasons, which only a destroy does."""
        run = self._run
        managed = {address for address in run.refreshed if is_real_change(address, Action.DELETE)}
        has_only_plain_deletes = all(entry.action is Action.DELETE and not entry.reason for entry in run.plan.changes)
        return (
            run.plan.is_complete and has_only_plain_deletes and len(managed) > 1 and managed <= run.plan.entries.keys()
        )

    @property
    def mode(self) -> Mode:
        markers = self._run.markers | self._plan_run.markers
        if self.command == "destroy" or MarkerType.NOTHING_TO_DESTROY in markers:
            return Mode.DESTROY
        return self._plan_arguments.mode or (Mode.REFRESH_ONLY if MarkerType.REFRESH_ONLY in markers else Mode.NORMAL)

    @property
    def saved_plan(self) -> bool:
        run, echoed_command = self._run, self._echoed_command
        has_file = echoed_command is not None and echoed_command.plan_file is not None
        if self.command == "plan":
            return run.plan.is_saved or has_file or run.command_name == "show"
        if self.command != "apply" or run.is_overlapped or run.plan.summary is not None:
            return False
        # With no echo, an apply that neither refreshes nor plans is assumed to apply a plan file.
        return has_file or self._plan_run is not run or not (echoed_command or run.has_refreshed or run.plan.has_header)

    @cached_property
    def _parsed_errors(self) -> list[ParsedError]:
        """The run's errors in line order, without a wrapper's copies and with one error for each instance."""
        errors = self._run.diagnostics.confirmed + list(map(convert_diagnostic, self._select_unconfirmed_errors()))
        unique_errors: dict[Hashable, ParsedError] = {}
        for error in sorted(errors, key=lambda error: error.line):
            unique_errors.setdefault(error.address or error.console_key, error)
        return list(unique_errors.values())

    def _select_unconfirmed_errors(self) -> list[DiagnosticEvent]:
        """Return the unconfirmed errors that the run's progress and formatting attribute to Terraform."""
        run = self._run
        if run.diagnostics.has_boxed_error or run.has_ended or (run.awaits_apply and not run.is_apply):
            return []
        if spaced_errors := [error for error in run.diagnostics.unconfirmed if error.is_spaced]:
            return spaced_errors
        is_in_progress = run.calls.has_begun or run.has_refreshed or run.plan.has_failed
        return run.diagnostics.unconfirmed[:1] if is_in_progress and not run.has_errors else []

    @cached_property
    def outcome(self) -> Outcome:
        run = self._run
        if run.is_overlapped or run.exceeds_summary:
            return Outcome.UNKNOWN
        if run.crashes.crash:
            return Outcome.CRASHED
        if MarkerType.INTERRUPTED in run.markers:
            return Outcome.INTERRUPTED
        if self._parsed_errors or run.plan.has_failed or run.calls.has_errored_call:
            return Outcome.FAILED
        has_planned = self.command == "plan" and run.plan.summary is not None
        return Outcome.SUCCEEDED if run.summary or has_planned or MarkerType.SUCCESS in run.markers else Outcome.UNKNOWN

    @cached_property
    def _matches_summary(self) -> bool:
        """The apply summary counts exactly the run's changes, apart from deletes that Terraform may miscount."""
        run = self._run
        if run.summary is None or run.exceeds_summary:
            return False
        counts, summary = self._counts, run.summary.counts
        if (counts.add, counts.change) != (summary.add, summary.change):
            return False
        tolerance = run.calls.ambiguous_delete_count if counts.destroy else 0
        return 0 <= counts.destroy - summary.destroy <= tolerance

    @cached_property
    def changes(self) -> list[Change]:
        run = self._run
        if run.state_edits:
            return self._build_state_changes()
        succeeded = self.outcome is Outcome.SUCCEEDED and self.command in APPLY_COMMANDS
        is_own_summary = not run.has_concurrent_run or (
            not run.calls.has_unfinished_call and run.calls.counts == self._counts
        )
        evidence = ApplyEvidence(
            has_begun=bool(run.calls.by_address or run.summary),
            succeeded=succeeded,
            all_applied=succeeded and self._matches_summary and is_own_summary,
            # Terraform prints its errors after its last call.
            has_failed_and_ended=self.outcome is Outcome.FAILED and run.has_errors,
            failed_addresses={error.address for error in self._parsed_errors if error.address},
            is_contradicted=run.exceeds_summary,
        )
        changes: list[Change] = []
        for address, entries in self._entries.items():
            changes += build_instance_changes(entries, run.calls.by_address.get(address, []), evidence, self.clock)
        return sort_changes(changes)

    def _build_state_changes(self) -> list[Change]:
        # `-state` often names a copy, which may never be pushed.
        uses_own_state = self._arguments.parsed.flags.keys().isdisjoint({"state", "state-out"})
        status = ChangeStatus.APPLIED if uses_own_state and self.outcome is Outcome.SUCCEEDED else ChangeStatus.UNKNOWN
        return [
            Change(
                address=edit.address,
                action=Action.MOVE if edit.moved_from else Action.FORGET,
                status=status,
                moved_from=edit.moved_from,
                line=edit.line.number,
            )
            for edit in self._run.state_edits
        ]

    @property
    def changes_known(self) -> bool:
        run, plan = self._run, self._plan
        if run.is_overlapped or run.exceeds_summary or run.state_edits:
            return False
        if run.has_errors and not run.calls.has_begun and run.is_json_stream:
            return False  # The stream prints a summary even for a partial plan that ended in an error.
        # The stream lists all of a saved plan before the first call, and has no summary of it.
        is_listed = run.version is not None and bool(run.plan.entries) and run.calls.has_begun
        return self._matches_summary or ((plan.is_complete or is_listed) and self._counts == plan.counts)


def _parse_arguments(command: EchoedCommand | None) -> RunArguments:
    arguments = RunArguments()
    if command:
        arguments.set_arguments(command.line.number, command.words)
    return arguments
