"""The CLI and the server, run as subprocesses."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import get_args

from rungraph_schema.fields import to_camel_case

RUNGRAPH = [sys.executable, "-m", "rungraph_cli"]


def run_rungraph(*arguments, stdin=None, **environment):
    command = [*RUNGRAPH, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, env=os.environ | environment, timeout=300
    )


@contextmanager
def run_server(location, log=None, **environment):
    """Start a server on the store at `location` and yield its URL. Write its stderr to the open file `log`."""
    with tempfile.TemporaryFile() as stderr_file:
        command = [*RUNGRAPH, "serve", "--store", str(location), "--port", "0"]
        server = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log or stderr_file, text=True, env=os.environ | environment
        )
        with server:
            try:
                url = re.search(r"http://[\d.:]+", server.stdout.readline())
                if not url:
                    stderr_file.seek(0)
                    raise AssertionError(stderr_file.read().decode())
                yield url[0]
            finally:
                server.terminate()


def select_all_fields(result_class, runs_by_id=False):
    """Return the GraphQL selection set of all fields of the dataclass `result_class`, recursively."""

    def select_subfields(annotation):
        nested_class = next(
            (candidate for candidate in (annotation, *get_args(annotation)) if is_dataclass(candidate)), None
        )
        if nested_class and runs_by_id and nested_class.__name__ == "Run" and nested_class is annotation:
            return "{ id }"
        return select_all_fields(nested_class, runs_by_id) if nested_class else ""

    return (
        "{" + " ".join(to_camel_case(field.name) + select_subfields(field.type) for field in fields(result_class)) + "}"
    )
