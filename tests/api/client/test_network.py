"""`--server` with proxies and private certificate authorities, all on loopback."""

import os
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import httpx
import pytest
import trustme

from rungraph_api.client.network import select_proxy
from tests.neo4j_server import find_free_port
from tests.support.processes import run_rungraph, run_server


@pytest.fixture(autouse=True)
def clear_network_environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("SSL_CERT")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("store") / "archive.db") as url:
        yield url


@contextmanager
def run_relay(url, handshake):
    """Yield a port that is relayed to `url`. `handshake` takes each accepted socket, and returns the one to relay."""

    class RelayHandler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError), handshake(self.request) as client, socket.create_connection(target) as server:
                while True:
                    readable, _, _ = select.select([client, server], [], [])
                    data = readable[0].recv(1 << 16)
                    if not data:
                        return
                    destination = server if readable[0] is client else client
                    destination.sendall(data)

    target = ("127.0.0.1", httpx.URL(url).port)
    with ThreadingTCPServer(("127.0.0.1", 0), RelayHandler) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def test_a_socks_proxy_is_used(url):
    def accept_socks5(client):
        for response in (b"\5\0", b"\5\0\0\1" + bytes(6)):
            client.recv(300)
            client.sendall(response)
        return client

    with run_relay(url, accept_socks5) as port:
        process = run_rungraph(
            "stacks", "--server", f"http://127.0.0.1:{find_free_port()}", ALL_PROXY=f"socks5://127.0.0.1:{port}"
        )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("scheme", ["socks5", "socks4", "http"])
def test_unusable_proxy_is_reported_without_its_password(url, scheme):
    proxy = f"{scheme}://me:hunter2@127.0.0.1:{find_free_port()}"
    rejected = run_rungraph("stacks", "--server", url, ALL_PROXY=proxy)
    assert rejected.returncode
    assert "proxy" in rejected.stderr.lower()
    assert "hunter2" not in rejected.stderr
    assert "Traceback" not in rejected.stderr
    assert run_rungraph("stacks", "--server", url, ALL_PROXY=proxy, NO_PROXY="fd00::/8,127.0.0.0/8").returncode == 0


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("fd00::/8", "[fd00::1]:8000", True),
        ("fd00::/8", "graph.example", False),
        ("[::1], 10.0.0.0/8", "[::1]", True),
        ("10.0.0.0/8", "10.1.2.3:8000", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("a,.corp.example", "graph.corp.example:8443", True),
        ("*.corp.example", "graph.corp.example", True),
        ("corp.example", "notcorp.example", False),
        ("a, *", "graph.example", True),
    ],
)
def test_no_proxy_accepts_host_names_and_ip_ranges(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (select_proxy(httpx.URL(f"https://{host}")) is None) == is_direct


def test_server_is_trusted_only_with_its_ca_certificate(url, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with run_relay(url, lambda client: context.wrap_socket(client, server_side=True)) as port:
        command = ("stacks", "--server", f"https://127.0.0.1:{port}")
        assert "certificate" in run_rungraph(*command).stderr.lower()
        assert run_rungraph(*command, SSL_CERT_FILE=str(tmp_path / "ca.pem")).returncode == 0
        assert "SSL_CERT_FILE" in run_rungraph(*command, SSL_CERT_FILE=str(tmp_path / "missing.pem")).stderr
