"""The requests and results that pass between ingest and an archive, which is a store or a server."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from rungraph_schema.errors import RungraphError
from rungraph_schema.fields import DocumentedModel, documented_field, public_name
from rungraph_schema.observation import Observation

MAX_BATCH_SIZE = 2_000_000
MAX_BATCH_SECONDS = 3


@public_name("Verdict")
class IngestStatus(StrEnum):
    """The effect of adding an observation to the archive."""

    STORED = "stored"
    UPDATED = "updated"
    KNOWN = "known"
    ELSEWHERE = "elsewhere"
    DELETED = "deleted"


@public_name("Receipt")
class IngestResult(DocumentedModel):
    """The result of adding one observation."""

    id: str = documented_field("The run's id in the archive.")
    stack: str = documented_field("The stack that contains it.")
    verdict: IngestStatus = documented_field(
        "Stored: new. Updated: a more complete form, new labels or a stack name. Known: nothing new. "
        "Elsewhere: left in another named stack. Deleted: a worker does not bring it back."
    )


@public_name("Receipts")
class UploadResult(DocumentedModel):
    """The result of an upload."""

    runs: list[IngestResult] = documented_field("One for each run, in the order sent.")


class LogFile(DocumentedModel):
    """A file that a worker has read."""

    path: str = documented_field("Its path or URL, without credentials.")
    stamp: str = documented_field("Its version when it was read. The file is read again when this changes.")
    read_at: datetime = documented_field("When it was read.")
    runs: int = documented_field("How many runs it contained.")
    error: str | None = documented_field("Why it could not be read, in whole or in part.", None)


class DeclaredLink(NamedTuple):
    """A link between stacks that no file shows, as a person stated it."""

    consumer: str
    producer: str
    node: str | None = None
    """The consumer's node that reads. With none, all of the consumer may."""
    target: str | None = None
    """The producer's node that is read. With none, its outputs are."""


class IngestRequest(NamedTuple):
    observation: Observation
    stack: str
    grouped: bool = True
    """False if `stack` was generated from the file's name."""

    def estimate_size(self) -> int:
        return estimate_observation_size(self.observation)


def estimate_observation_size(observation: Observation) -> int:
    """Return the size of `observation` in memory, in units of one edge, which takes about 100 bytes."""
    return 1000 + len(observation.shape.nodes) + len(observation.shape.references) + 20 * len(observation.changes)


def iterate_batches[T](items: Iterable[T], estimate_size: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield `items` in batches of MAX_BATCH_SIZE or MAX_BATCH_SECONDS. If `items` raises, yield the rest first."""
    batch: list[T] = []
    total, start_time = 0, time.monotonic()
    try:
        for item in items:
            batch.append(item)
            if (
                total := total + estimate_size(item)
            ) >= MAX_BATCH_SIZE or time.monotonic() - start_time > MAX_BATCH_SECONDS:
                yield batch
                batch, total, start_time = [], 0, time.monotonic()
    except RungraphError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


class RunSink(Protocol):
    def add(self, run: Observation, stack: str, *, grouped: bool = True) -> IngestResult:
        """Store the observation `run` atomically."""
