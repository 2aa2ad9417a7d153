"""Reads the output of `rungraph parse`: one observation on each line, or each one indented as `jq` prints it."""

import io
from collections.abc import Iterator
from functools import partial

from rungraph_ingest.redaction import redact_run
from rungraph_ingest.sources.problems import FileProblem
from rungraph_ingest.sources.streams import CHUNK_SIZE, ChunkStream
from rungraph_schema.errors import InvalidInput, LimitExceeded
from rungraph_schema.observation import Observation
from rungraph_schema.parse_output import decode_observation

MAX_INVALID_LINES = 20


def read_parse_output(stream: ChunkStream, name: str, max_run_bytes: int) -> Iterator[Observation | FileProblem]:
    """Yield each observation in `stream`, redacted again, or a problem if it is invalid."""
    invalid_count = 0
    for line_number, text in _split_observations(stream, max_run_bytes):
        try:
            yield redact_run(decode_observation(text))
        except InvalidInput as error:
            yield FileProblem(name, f"line {line_number}: {error}")
            invalid_count += 1
            if invalid_count == MAX_INVALID_LINES:
                raise InvalidInput(f"stopped at line {line_number}, after {invalid_count} invalid lines") from None


def _split_observations(stream: ChunkStream, max_run_bytes: int) -> Iterator[tuple[int, bytes]]:
    """Yield the first line number and the JSON text of each observation in `stream`."""
    read_line = partial(io.BufferedReader(stream, CHUNK_SIZE).readline, max_run_bytes + 1)
    text = bytearray()
    first_line_number = 0
    is_indented = False
    for line_number, line in enumerate(iter(read_line, b""), 1):
        if not text:
            if line.isspace():
                continue
            first_line_number = line_number
            is_indented = line.strip() == b"{"
        text += line
        if len(text) > max_run_bytes:
            raise LimitExceeded(f"line {first_line_number} exceeds the limit of {max_run_bytes:,} bytes for a run")
        if not is_indented or line.rstrip() == b"}":
            yield first_line_number, bytes(text)
            text.clear()
    if text:
        yield first_line_number, bytes(text)
