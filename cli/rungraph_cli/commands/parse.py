"""The `parse` command."""

import sys

import typer

from rungraph_cli.commands.input_options import PathsArgument, StartedAtOption, TimezoneOption, build_parse_options
from rungraph_cli.render.terminal import print_warning
from rungraph_ingest.api import scan_paths
from rungraph_ingest.readers.dispatch import ParsedObservation
from rungraph_ingest.sources.problems import FileProblem
from rungraph_schema.parse_output import encode_observation


def parse_paths(paths: PathsArgument, timezone: TimezoneOption = None, started_at: StartedAtOption = None) -> None:
    """Print each run in the logs as one line of JSON, with secrets removed. Touches no store.

    Example: rungraph parse apply.log | rungraph ingest --stack eks-prod -
    """
    has_errors = False
    skipped_count = 0
    for scan_result in scan_paths(paths, build_parse_options(timezone, started_at)):
        if isinstance(scan_result, ParsedObservation):
            sys.stdout.buffer.write(encode_observation(scan_result.run) + b"\n")
            sys.stdout.buffer.flush()
        elif isinstance(scan_result, FileProblem):
            print_warning(str(scan_result))
            has_errors = True
        else:
            skipped_count += 1
    if skipped_count:
        print_warning(f"files passed over as not logs: {skipped_count:,}")
    if has_errors:
        raise typer.Exit(1)
