"""Parsing of an uploaded log in a child process, where it cannot block the threads that execute queries.

The log is written to the child's standard input and never to disk. The child prints one pickle: the runs, or an error.
"""

import asyncio
import pickle
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from anyio import CapacityLimiter
from pydantic import BaseModel

from rungraph_ingest.api import InputLimits, read_runs
from rungraph_ingest.pipeline.writer import ObservationBuffer
from rungraph_ingest.readers.options import ParseOptions
from rungraph_schema.errors import LimitExceeded, RungraphError
from rungraph_schema.observation import Observation


class UploadParseJob(BaseModel):
    name: str
    timezone: str | None
    started_at: datetime | None
    limits: InputLimits


async def parse_in_subprocess(
    body: AsyncIterator[bytes], job: UploadParseJob, timeout_seconds: float, limiter: CapacityLimiter
) -> Iterable[Observation]:
    """Stream `body` to a parser process, and return its observations.

    The process receives input only while `limiter` is acquired, which bounds the number of cores that uploads use.
    """
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, job.model_dump_json(), stdin=pipe, stdout=pipe
    )
    assert process.stdin
    assert process.stdout
    output_task = asyncio.create_task(process.stdout.read())
    try:
        async with asyncio.timeout(timeout_seconds):
            # The process exits early when it rejects the input. uvloop then raises RuntimeError.
            with suppress(ConnectionError, RuntimeError):
                async for chunk in body:
                    async with limiter:
                        process.stdin.write(chunk)
                        await process.stdin.drain()
            async with limiter:
                process.stdin.close()
                result: ObservationBuffer | RungraphError = pickle.loads(await output_task)
    except TimeoutError:
        raise LimitExceeded(
            f"upload exceeds the time limit of {timeout_seconds:g} s (RUNGRAPH_MAX_UPLOAD_SECONDS); "
            "use `rungraph ingest`"
        ) from None
    finally:
        output_task.cancel()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if isinstance(result, RungraphError):
        raise result
    return result


def _parse_stdin(job: UploadParseJob) -> ObservationBuffer | RungraphError:
    options = ParseOptions(timezone=ZoneInfo(job.timezone) if job.timezone else None, started_at=job.started_at)
    observations = ObservationBuffer()
    try:
        for observation in read_runs(sys.stdin.buffer, job.name, options, job.limits):
            observations.append(observation)
    except RungraphError as error:
        return error
    return observations


if __name__ == "__main__":
    pickle.dump(_parse_stdin(UploadParseJob.model_validate_json(sys.argv[1])), sys.stdout.buffer)
