"""Stores recorded runs: first in a spool file, since there is no log to parse again, and then in the archive."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rungraph_ingest.pipeline.stack_names import build_ungrouped_name
from rungraph_ingest.pipeline.writer import ObservationBuffer, store_buffer
from rungraph_schema.ingest_results import IngestResult, RunSink
from rungraph_schema.observation import Observation
from rungraph_schema.parse_output import encode_observation

ARCHIVE_TIMEOUT_SECONDS = 25
EDGES_PER_EXTRA_SECOND = 5000


def archive_runs(sink: RunSink, runs: Sequence[Observation], stack: str | None) -> list[IngestResult]:
    buffer = ObservationBuffer()
    for run in runs:
        buffer.append(run)
    name = stack or build_ungrouped_name(runs[0].source, buffer.first_run_id)
    return store_buffer(sink, buffer, name, grouped=bool(stack))


def compute_archive_timeout(runs: Sequence[Observation]) -> int:
    """Return the timeout in seconds for storing `runs`, which bounds how long the archive can delay a job."""
    return ARCHIVE_TIMEOUT_SECONDS + sum(len(run.shape.edges) for run in runs) // EDGES_PER_EXTRA_SECOND


class SpoolFile:
    """The redacted runs, in memory and in a private temporary file that `rungraph ingest` accepts."""

    def __init__(self) -> None:
        self.runs: list[Observation] = []
        self.path: Path | None = None
        """None if the file could not be created."""

    def add(self, run: Observation) -> None:
        self.runs.append(run)
        with suppress(OSError):
            if self.path is None:
                descriptor, name = tempfile.mkstemp(prefix="rungraph-runs-", suffix=".jsonl")
                os.close(descriptor)
                self.path = Path(name)
            with self.path.open("ab") as file:
                file.write(encode_observation(run) + b"\n")

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
