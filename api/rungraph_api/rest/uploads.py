"""The upload routes: `POST /v1/runs` for parsed runs, and `POST /v1/logs` for a raw log."""

from collections.abc import Callable, Iterable
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from zoneinfo import available_timezones

import anyio
from fastapi import FastAPI, Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request

from rungraph_api.labels import parse_labels
from rungraph_api.monitoring import RUNS_RECEIVED
from rungraph_api.rest.parser_process import UploadParseJob, parse_in_subprocess
from rungraph_api.service import ArchiveService
from rungraph_archive.archive import Archive
from rungraph_ingest.api import InputLimits, store_runs
from rungraph_ingest.pipeline.writer import add_labels
from rungraph_ingest.redaction import redact_run
from rungraph_schema.base import UtcDatetime
from rungraph_schema.errors import InvalidInput
from rungraph_schema.ingest_results import IngestResult, UploadResult
from rungraph_schema.parse_output import decode_observation
from rungraph_schema.stacks import check_stack_name

MAX_RUNS_PER_LOG = 10_000
MAX_IN_MEMORY_BODY_BYTES = 1 << 20


class UploadParameters(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    stack: str
    """The stack that the runs belong to. Terragrunt units and differing workspaces get stacks under it."""
    labels: list[str] = []
    """Labels for every run, each written name=value."""


class RunUploadParameters(UploadParameters):
    is_stack_resolved: bool = Field(False, alias="placed")
    """`stack` already names the runs' unit or workspace, as `rungraph ingest --server` sends it."""


class LogUploadParameters(UploadParameters):
    name: str = Field("upload", min_length=1, max_length=1000)
    """The file name to cite as evidence."""
    timezone: str | None = None
    """The zone of a log that shows none, such as Europe/Berlin. UTC by default."""
    started_at: UtcDatetime | None = Field(None, alias="startedAt")
    """The start of runs that show none."""


def add_upload_routes(app: FastAPI, service: ArchiveService) -> None:
    settings = service.settings
    limits = InputLimits(
        expanded_bytes=settings.max_expanded_bytes, runs=MAX_RUNS_PER_LOG, run_bytes=settings.max_body_bytes
    )
    runs_body = _describe_request_body("application/x-ndjson", "`rungraph parse` output.")
    log_body = _describe_request_body("application/octet-stream", "A log, perhaps compressed.")

    @app.post("/v1/runs", operation_id="add-runs", openapi_extra=runs_body)
    async def add_runs(request: Request, parameters: Annotated[RunUploadParameters, Query()]) -> UploadResult:
        """Store parsed runs. They are validated and redacted again, and none is stored if one is invalid."""
        check_stack_name(parameters.stack)
        labels = parse_labels(parameters.labels, "`labels`")
        # Any number of bodies may be in transit, so large ones are spooled to disk.
        with SpooledTemporaryFile(MAX_IN_MEMORY_BODY_BYTES) as body:
            async for chunk in request.stream():
                body.write(chunk)
            body.seek(0)
            return await _execute_write(service, partial(_store_lines, service.archive, body, parameters, labels))

    @app.post("/v1/logs", operation_id="add-log", openapi_extra=log_body)
    async def add_log(request: Request, parameters: Annotated[LogUploadParameters, Query()]) -> UploadResult:
        """Parse a log as it streams in, and store its runs. None is stored if any of it is unreadable."""
        check_stack_name(parameters.stack)
        labels = parse_labels(parameters.labels, "`labels`")
        if parameters.timezone is not None and parameters.timezone not in available_timezones():
            raise InvalidInput("timezone must be an IANA name such as Europe/Berlin")
        job = UploadParseJob(
            name=parameters.name, timezone=parameters.timezone, started_at=parameters.started_at, limits=limits
        )
        async with service.parser_limiter:
            runs = await parse_in_subprocess(request.stream(), job, settings.max_upload_seconds, service.upload_limiter)
            return await _execute_write(service, partial(store_runs, service.archive, runs, parameters.stack, labels))


def _describe_request_body(media_type: str, description: str) -> dict[str, Any]:
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "description": description, "content": content}}


def _store_lines(
    archive: Archive, lines: Iterable[bytes], parameters: RunUploadParameters, labels: dict[str, str]
) -> list[IngestResult]:
    """Decode and redact all `lines` of `rungraph parse` output, and then store their runs."""
    runs = [redact_run(decode_observation(line)) for line in lines if line.strip()]
    if not runs:
        raise InvalidInput("request body contains no run; send the output of `rungraph parse`")
    if parameters.is_stack_resolved:
        return [archive.add(add_labels(run, labels), parameters.stack) for run in runs]
    return store_runs(archive, runs, parameters.stack, labels)


async def _execute_write(service: ArchiveService, write: Callable[[], list[IngestResult]]) -> UploadResult:
    """Call `write` on an upload thread, and count its results in the metrics."""
    results = await anyio.to_thread.run_sync(write, limiter=service.upload_limiter)
    for result in results:
        RUNS_RECEIVED.labels(result.verdict).inc()
    return UploadResult(runs=results)
