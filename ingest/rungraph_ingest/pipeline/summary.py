"""Aggregates the results of one `rungraph ingest` command."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rungraph_archive.session import ReadSession
from rungraph_ingest.pipeline.batch import FileIngestResult, IngestedRun
from rungraph_ingest.sources.problems import FileProblem
from rungraph_schema.errors import UnknownRun
from rungraph_schema.ingest_results import IngestStatus
from rungraph_schema.plurals import format_count


@dataclass
class IngestSummary:
    runs: list[IngestedRun] = field(default_factory=list)
    problems: list[FileProblem] = field(default_factory=list)
    skipped_count: int = 0
    run_count: int | None = None
    """The number of distinct runs, after the archive has merged the observations of each."""

    def add(self, file_result: FileIngestResult) -> None:
        self.runs += file_result.runs
        self.problems += file_result.problems
        self.skipped_count += file_result.skipped_count

    def apply_merged_runs(self, session: ReadSession) -> None:
        """Set `run_count` from the merged runs in `session`, and drop the graph hints of runs that have a graph."""
        observation_ids = self._collect_observation_ids()
        with suppress(UnknownRun):  # A run was deleted concurrently.
            runs = session.retry_if_stale(lambda: session.get_runs(observation_ids))
            self.run_count = len(set(runs.values()))
            self.runs = [
                replace(entry, graph_hint=None) if runs[entry.result.id].row.shape else entry for entry in self.runs
            ]

    def _collect_observation_ids(self) -> set[str]:
        return {entry.result.id for entry in self.runs}

    @property
    def status_counts(self) -> Counter[IngestStatus]:
        return Counter(entry.result.verdict for entry in self.runs)

    @property
    def status_counts_by_stack(self) -> dict[str, Counter[IngestStatus]]:
        counts: defaultdict[str, Counter[IngestStatus]] = defaultdict(Counter)
        for entry in self.runs:
            counts[entry.result.stack][entry.result.verdict] += 1
        return dict(sorted(counts.items()))

    @property
    def hints(self) -> list[str]:
        hints = []
        observation_count = len(self._collect_observation_ids())
        if self.run_count and self.run_count < observation_count:
            hints.append(
                f"Several files can show one run: these {observation_count:,} are "
                f"{format_count(self.run_count, 'run')} in the archive."
            )
        if ungrouped_stacks := {entry.result.stack for entry in self.runs if entry.is_ungrouped}:
            hints.append(
                f"{format_count(len(ungrouped_stacks), 'stack')} ungrouped: with no name given, each log is a stack "
                "of its own, and nothing in it is current. To group logs, ingest them again with "
                "--stack NAME or --stack-pattern 'logs/{stack}/*'."
            )
        graph_hint_counts = Counter(entry.graph_hint for entry in self.runs if entry.graph_hint)
        for graph_hint, count in sorted(graph_hint_counts.items()):
            hints.append(f"{format_count(count, 'run')} with no graph: {graph_hint}")
        return hints

    def to_json_object(self) -> dict[str, Any]:
        """Return the object that `rungraph ingest --format json` prints. Its keys are public."""
        counts = self.status_counts
        return {
            **{status.value: counts[status] for status in IngestStatus if status is not IngestStatus.DELETED},
            "refused": len(self.problems),
            "passedOver": self.skipped_count,
            "runs": [
                {"source": entry.source, **vars(entry.result)}
                for entry in sorted(self.runs, key=lambda entry: entry.source)
            ],
            "problems": [
                {"file": problem.name, "reason": problem.reason} for problem in sorted(self.problems, key=str)
            ],
            "hints": self.hints,
        }
