"""A real server with stalled clients and an unresponsive store."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from rungraph_schema.parse_output import encode_observation
from tests.ingest.samples import wait_until
from tests.support.builders import HISTORY_LOGS, make_run
from tests.support.processes import run_server


def open_stalled_request(url, path):
    """Return a connection whose request body the server has started to read, and that sends no more data."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60)
    headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 999\r\nExpect: 100-continue"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(b"{")
    return connection


def test_stalled_uploads_do_not_block_other_uploads(tmp_path):
    with run_server(tmp_path / "archive.db", RUNGRAPH_MAX_IDLE_SECONDS="600") as url, ExitStack() as connections:
        for path in ["/v1/runs?stack=a"] * 20 + ["/v1/logs?stack=a"] * 3:
            connections.enter_context(open_stalled_request(url, path))
        for path, body in (("runs", encode_observation(make_run(1))), ("logs", HISTORY_LOGS[1].read_bytes())):
            response = httpx.post(f"{url}/v1/{path}?stack=a", content=body, timeout=60)
            assert response.json()["runs"][0]["verdict"] == "stored"


@pytest.mark.parametrize("path", ["/v1/runs?stack=a", "/v1/logs?stack=a", "/v1/impact", "/graphql"])
def test_stalled_request_times_out(tmp_path, path):
    with (
        run_server(tmp_path / "archive.db", RUNGRAPH_MAX_IDLE_SECONDS="0.5") as url,
        open_stalled_request(url, path) as connection,
    ):
        response = b"".join(iter(lambda: connection.recv(1000), b""))
    assert response.startswith(b"HTTP/1.1 408")
    assert b"REQUEST_TIMEOUT" in response


def count_connections(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return sum(row[2].endswith(f":{port:04X}") and row[3] == "01" for row in rows)


def test_readiness_tracks_a_suspended_resumed_and_cleared_neo4j(neo4j_server):
    neo4j_server.clear()
    with run_server(neo4j_server.url) as url, httpx.Client(base_url=url, timeout=15) as http:
        assert http.get("/readyz").status_code == 200
        can_count = Path("/proc/net/tcp").exists()
        initial_count = can_count and count_connections(neo4j_server.port)
        neo4j_server.process.send_signal(signal.SIGSTOP)
        try:
            with ThreadPoolExecutor(10) as pool:
                codes = set(pool.map(lambda _: http.get("/readyz").json()["code"], range(20)))
            assert codes == {"STORE_UNAVAILABLE"}
            assert not can_count or count_connections(neo4j_server.port) <= initial_count + 1
            assert http.get("/healthz").status_code == 200
        finally:
            neo4j_server.process.send_signal(signal.SIGCONT)
        wait_until(lambda: http.get("/readyz").status_code == 200)
        neo4j_server.clear()
        assert http.get("/readyz").status_code == 503
