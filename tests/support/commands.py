"""The command line, invoked in the test process."""

import json

from typer.testing import CliRunner

from rungraph_cli.main import app
from rungraph_schema.errors import RungraphError


def invoke_cli(*arguments):
    """Return the exit status and output of the CLI, run in-process to avoid the interpreter's startup time."""
    try:
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    except RungraphError as error:
        return 1, str(error)
    return result.exit_code, result.stdout if result.exit_code != 2 else result.output


def ingest_paths(store, *paths, stack="prod"):
    status, output = invoke_cli("ingest", "--store", store, "--stack", stack, "--format", "json", *paths)
    assert status == 0, output
    return json.loads(output)


def query_rows(store, *arguments):
    status, output = invoke_cli(*arguments, "--store", store, "--format", "json")
    assert status == 0, output
    return json.loads(output)["nodes"]
