"""Labels the runs of a log and writes each to its stack in an archive."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, runtime_checkable

from pydantic import ValidationError

from rungraph_ingest.pipeline.assignment import RunLocation, StackAssignment, assign_stacks
from rungraph_ingest.redaction import redact_run
from rungraph_schema.errors import Conflict, InvalidInput, LimitExceeded, RungraphError
from rungraph_schema.ingest_results import (
    IngestRequest,
    IngestResult,
    IngestStatus,
    RunSink,
    estimate_observation_size,
    iterate_batches,
)
from rungraph_schema.observation import Observation
from rungraph_schema.parse_output import format_validation_error
from rungraph_schema.stacks import check_stack_name


@runtime_checkable
class DirectSink(Protocol):
    """An archive that this process accesses directly, as opposed to through a server."""

    def add_batch(self, requests: Sequence[IngestRequest], /) -> list[IngestResult | RungraphError]: ...

    def move_runs(self, ids: list[str], stack: str, /) -> int: ...


class ObservationBuffer:
    """The observations of one log, compressed in memory, since stacks are assigned only after all have been read."""

    def __init__(self) -> None:
        self.locations: list[RunLocation] = []
        self.estimated_size = 0
        self._compressed_runs: list[bytes] = []
        self._first_position_and_id: tuple[int, str] | None = None

    def append(self, run: Observation) -> None:
        self.locations.append(RunLocation.from_observation(run))
        self.estimated_size += estimate_observation_size(run)
        self._compressed_runs.append(zlib.compress(pickle.dumps(run), 1))
        position_and_id = (run.position, run.id)
        if self._first_position_and_id is None or position_and_id < self._first_position_and_id:
            self._first_position_and_id = position_and_id

    @property
    def first_run_id(self) -> str:
        return self._first_position_and_id[1] if self._first_position_and_id else ""

    def __iter__(self) -> Iterator[Observation]:
        return (pickle.loads(zlib.decompress(compressed)) for compressed in self._compressed_runs)


def validate_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Return `labels` if an observation accepts them, and otherwise raise `InvalidInput`."""
    try:
        return Observation(id="0" * 16, fingerprints=["0000"], labels=dict(labels)).labels
    except ValidationError as error:
        raise InvalidInput(f"invalid {format_validation_error(error)}") from None


def add_labels(run: Observation, labels: Mapping[str, str]) -> Observation:
    """Return `run` with `labels` validated, redacted and added to its own."""
    if not labels:
        return run
    return redact_run(run.model_copy(update={"labels": validate_labels({**run.labels, **labels})}))


class BufferWriteRequest(NamedTuple):
    buffer: ObservationBuffer
    base_stack: str
    grouped: bool


class _PendingWrite(NamedTuple):
    buffer_index: int
    request: IngestRequest
    assignment: StackAssignment


def store_buffers(
    sink: RunSink, buffers: Sequence[BufferWriteRequest]
) -> Iterator[tuple[int, Observation, IngestResult | RungraphError]]:
    """Write `buffers` to `sink` in batches. Yield each observation's buffer index, the observation and its result."""
    for batch in iterate_batches(_iterate_writes(buffers), lambda write: write.request.estimate_size()):
        requests = [write.request for write in batch]
        if isinstance(sink, DirectSink):
            results = sink.add_batch(requests)
        else:
            results = [_send_request(sink, request) for request in requests]
        for write, result in zip(batch, results, strict=True):
            yield write.buffer_index, write.request.observation, _move_if_reassigned(sink, write, result)


def _iterate_writes(buffers: Sequence[BufferWriteRequest]) -> Iterator[_PendingWrite]:
    for index, (buffer, base_stack, grouped) in enumerate(buffers):
        for run, assignment in zip(buffer, assign_stacks(buffer.locations, base_stack), strict=True):
            yield _PendingWrite(index, IngestRequest(run, assignment.stack, grouped), assignment)


def _send_request(sink: RunSink, request: IngestRequest) -> IngestResult | RungraphError:
    try:
        return sink.add(request.observation, request.stack, grouped=request.grouped)
    except (InvalidInput, LimitExceeded, Conflict) as error:
        return error


def _move_if_reassigned(
    sink: RunSink, write: _PendingWrite, result: IngestResult | RungraphError
) -> IngestResult | RungraphError:
    """Move a stored run to its new stack if its log has since grown to show a second workspace or directory."""
    if isinstance(result, RungraphError) or result.verdict is not IngestStatus.ELSEWHERE:
        return result
    if result.stack in write.assignment.previous_stacks and isinstance(sink, DirectSink):
        sink.move_runs([result.id], write.assignment.stack)
        return replace(sink.add(write.request.observation, write.assignment.stack), verdict=IngestStatus.UPDATED)
    return result


def store_buffer(
    sink: RunSink, buffer: ObservationBuffer, base_stack: str, *, grouped: bool = True
) -> list[IngestResult]:
    """Write the runs in `buffer` to `sink` and return their results. Raise the error of the first rejected run."""
    results = []
    for _, _, result in store_buffers(sink, [BufferWriteRequest(buffer, base_stack, grouped)]):
        if isinstance(result, RungraphError):
            raise result
        results.append(result)
    return results


def store_runs(sink: RunSink, runs: Iterable[Observation], stack: str, labels: dict[str, str]) -> list[IngestResult]:
    """Store `runs` under `stack`, treating those with the same `source` as one log. If `runs` raises, store nothing."""
    check_stack_name(stack)
    buffers_by_source: defaultdict[str, ObservationBuffer] = defaultdict(ObservationBuffer)
    for run in runs:
        buffers_by_source[run.source].append(add_labels(run, labels))
    return [result for buffer in buffers_by_source.values() for result in store_buffer(sink, buffer, stack)]
