"""The `worker` command."""

import signal
from typing import Annotated

import typer

from rungraph_cli.commands.input_options import (
    JobsOption,
    LabelOption,
    PatternOption,
    StackOption,
    TimezoneOption,
    build_parse_options,
    parse_label_options,
)
from rungraph_cli.commands.store_options import StoreOption, resolve_store_location
from rungraph_cli.commands.write_access import open_for_writing
from rungraph_ingest.pipeline.batch import IngestOptions
from rungraph_ingest.pipeline.stack_names import StackNameResolver
from rungraph_ingest.pipeline.worker import IngestWorker, logger, retry_while_unavailable, validate_worker_options
from rungraph_ingest.sources.files import list_store_files
from rungraph_ingest.telemetry import configure_logging


def run_worker(
    paths: Annotated[list[str], typer.Argument(metavar="PATH_OR_URL", help="Directories, files, globs or s3:// URLs.")],
    store: StoreOption = None,
    stack: StackOption = None,
    stack_pattern: PatternOption = None,
    label: LabelOption = None,
    timezone: TimezoneOption = None,
    jobs: JobsOption = None,
    interval: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="The time between full listings.")] = 30,
    once: Annotated[bool, typer.Option("--once", help="Read what is new, then exit.")] = False,
) -> None:
    """Watch directories and buckets, and store the runs in logs as they appear or grow.

    Example: rungraph worker --stack-pattern 'logs/{stack}/**' s3://ci-archive/logs
    """
    options = IngestOptions(
        build_parse_options(timezone), StackNameResolver(stack, stack_pattern), parse_label_options(label), jobs
    )
    validate_worker_options(paths, options)
    location = resolve_store_location(store)
    configure_logging()
    # Every write is atomic, and a file is recorded only after its runs, so it is safe to stop at any time.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with retry_while_unavailable(open_for_writing, location) as archive:
            worker = IngestWorker(archive, paths, options, excluded_paths=list_store_files(location))
            if once:
                raise typer.Exit(0 if worker.scan_once() else 1)
            worker.run(interval)
    except KeyboardInterrupt:
        logger.info("stopped")
