"""A rungraph server in a subprocess, and a minimal HTTP client for it."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

TIMEOUT_SECONDS = 300


class BenchmarkClient:
    def __init__(self, connection: HTTPConnection, pid: int) -> None:
        self._connection = connection
        self._pid = pid

    def query_graphql(self, query: str) -> bytes:
        body = json.dumps({"query": query, "variables": {}})
        response = self._send_request("POST", "/graphql", body)
        if b'"errors"' in response:
            raise RuntimeError(response[-500:])
        return response

    def query_rest(self, query_name: str, **arguments: Any) -> bytes:
        return self._send_request("GET", f"/v1/{query_name}?{urlencode(arguments, doseq=True)}")

    def reconnect(self) -> None:
        """Reopen the connection, which the server closes after a few idle seconds."""
        self._connection.close()
        self._connection.connect()

    def read_peak_megabytes(self) -> float:
        """Return the peak resident set size of the server process in MB. Requires Linux."""
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def _send_request(self, method: str, path: str, body: str | None = None) -> bytes:
        self._connection.request(method, path, body, {"content-type": "application/json"})
        response = self._connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.status} {content[:500]!r}")
        return content


@contextmanager
def start_server(executable: Sequence[str], location: str) -> Iterator[BenchmarkClient]:
    command = [*executable, "serve", "--store", location, "--port", "0"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            address = re.search(r"http://([\d.:]+)", server.stdout.readline())
            if not address:
                log.seek(0)
                raise RuntimeError(f"the server did not start: {log.read().decode()}")
            with closing(HTTPConnection(address[1], timeout=TIMEOUT_SECONDS)) as connection:
                yield BenchmarkClient(connection, server.pid)
        finally:
            server.kill()


def run_command(*command: str | Path) -> None:
    process = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS
    )
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed: {process.stderr[-2000:]}")
