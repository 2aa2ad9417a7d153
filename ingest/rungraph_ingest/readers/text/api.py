"""The entry point of the text readers."""

from collections.abc import Iterator
from typing import BinaryIO

from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.text.common.time_zones import resolve_time_zones
from rungraph_ingest.readers.text.demultiplexer import Demultiplexer
from rungraph_schema.observation import Observation


def parse_log(stream: BinaryIO, source: str, options: ParseOptions = ParseOptions()) -> Iterator[Observation]:  # noqa: B008
    """Yield each run in `stream` as it ends, or nothing if `stream` contains no Terraform output.

    If reading `stream` fails, yield the runs so far as if the log were truncated, and then raise the error.
    """
    return resolve_time_zones(Demultiplexer(stream, source, options).iterate_runs())
