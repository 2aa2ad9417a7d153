"""Configures rungraph's own log: one JSON object per line on standard error, from both structlog and `logging`."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from rungraph_ingest.redaction import redact_text

# These log every request, retry or changed file, and botocore's can quote signed headers.
VERBOSE_LIBRARIES = ("aiobotocore", "botocore", "httpx", "neo4j", "s3fs", "watchfiles")


def configure_logging(level: int = logging.INFO) -> None:
    shared_processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared_processors, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    rendering_processors: list[Processor] = [
        formatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        _redact_event,
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter(foreign_pre_chain=shared_processors, processors=rendering_processors))
    logging.basicConfig(handlers=[handler], level=level, force=True)
    for library in VERBOSE_LIBRARIES:
        logging.getLogger(library).setLevel(logging.ERROR)


def _redact_event(_logger: Any, _method: str, event: EventDict) -> EventDict:
    return {key: redact_text(value) if isinstance(value, str) else value for key, value in event.items()}
