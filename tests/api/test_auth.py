import time

import httpx
import pytest

from rungraph_api.app import create_app
from rungraph_api.auth import SESSION_COOKIE, SESSION_LIFETIME_SECONDS, Authenticator
from rungraph_api.settings import Settings
from rungraph_archive.archive import open_archive
from tests.support.builders import make_run
from tests.support.processes import run_rungraph, run_server

READ_TOKEN, WRITE_TOKEN = "read-token-0123456789", "write-token-0123456789"
TOKENS = {"RUNGRAPH_READ_TOKENS": f"another-read-token-01, {READ_TOKEN}", "RUNGRAPH_WRITE_TOKENS": WRITE_TOKEN}
TYPENAME_REQUEST = {"query": "{ __typename }"}


def build_auth_headers(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def token_server(empty_store, log_path):
    with (
        log_path.open("w") as log,
        run_server(empty_store(), log, **TOKENS) as url,
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def tokenless_server(tmp_path_factory):
    store = tmp_path_factory.mktemp("open") / "archive.db"
    with (
        run_server(store, RUNGRAPH_ALLOWED_ORIGINS="https://tools.example") as url,
        httpx.Client(base_url=url) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    with open_archive(str(tmp_path_factory.mktemp("routes") / "archive.db")) as archive:
        return [(method, route.path) for route in create_app(archive, Settings()).routes for method in route.methods]


def test_every_route_except_health_checks_rejects_a_missing_or_invalid_token(token_server, routes):
    assert len(routes) > 30
    for method, path in routes:
        for headers in (
            {},
            build_auth_headers(READ_TOKEN[:-1]),
            build_auth_headers(WRITE_TOKEN + "0"),
            {"cookie": f"{SESSION_COOKIE}={READ_TOKEN}"},
        ):
            expected = 200 if path in ("/healthz", "/readyz") else 401
            assert token_server.request(method, path, headers=headers).status_code == expected, (method, path)


def test_write_routes_reject_a_read_token_and_any_cookie(token_server, routes):
    session = Authenticator(Settings(write_tokens=WRITE_TOKEN)).create_session_cookie(WRITE_TOKEN)
    cookie = {"cookie": f"{SESSION_COOKIE}={session}"}
    write_paths = {path for method, path in routes if method not in ("GET", "HEAD")} - {
        "/graphql",
        "/v1/impact",
        "/sign-in",
        "/sign-out",
    }
    assert write_paths == {"/v1/runs", "/v1/logs"}
    for headers in (build_auth_headers(READ_TOKEN), cookie):
        assert [token_server.post(path, headers=headers).status_code for path in write_paths] == [403, 403]
        assert token_server.post("/graphql", json=TYPENAME_REQUEST, headers=headers).status_code == 200
    upload_response = token_server.post(
        "/v1/runs?stack=prod", content=make_run(1).model_dump_json(), headers=build_auth_headers(WRITE_TOKEN)
    )
    assert upload_response.json()["runs"][0]["verdict"] == "stored"
    assert (
        'rungraph_runs_received_total{verdict="stored"} 1'
        in token_server.get("/metrics", headers=build_auth_headers(READ_TOKEN)).text
    )


def test_tokens_are_not_logged(token_server, log_path):
    token_server.get(f"/v1/{WRITE_TOKEN}?token={READ_TOKEN}", headers=build_auth_headers(WRITE_TOKEN))
    token_server.post("/graphql", json={"query": f"{{ {WRITE_TOKEN} }}"}, headers=build_auth_headers(READ_TOKEN))
    token_server.get("/healthz")
    assert '"route": "/graphql"' in log_path.read_text()
    assert "token-0123456789" not in log_path.read_text()


def test_the_client_sends_its_token(token_server):
    server = ("--server", token_server.base_url)
    assert run_rungraph("stacks", *server, RUNGRAPH_TOKEN=READ_TOKEN).returncode == 0
    rejected = run_rungraph("stacks", *server)
    assert (rejected.returncode, "RUNGRAPH_TOKEN" in rejected.stderr) == (1, True)


def test_a_session_expires_and_cannot_be_extended(monkeypatch):
    authenticator = Authenticator(Settings(read_tokens=READ_TOKEN))
    cookie = authenticator.create_session_cookie(READ_TOKEN)
    assert authenticator.is_valid_cookie(cookie)
    assert not authenticator.is_valid_cookie(f"9{cookie}")
    assert not Authenticator(Settings(read_tokens=WRITE_TOKEN)).is_valid_cookie(cookie)
    expired_time = time.time() + SESSION_LIFETIME_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: expired_time)
    assert not authenticator.is_valid_cookie(cookie)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1234"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.rebound.example:80"}, 403),
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "https://tools.example"}, 200),
    ],
)
def test_tokenless_server_rejects_foreign_hosts_and_origins(tokenless_server, headers, status):
    response = tokenless_server.post("/graphql", json=TYPENAME_REQUEST, headers=headers)
    assert response.status_code == status
    assert ("access-control-allow-origin" in response.headers) == ("tools" in headers.get("origin", ""))


@pytest.mark.parametrize(("tokens", "cause"), [("", "not a loopback address"), ("tiny-secret", "16 characters")])
def test_non_loopback_address_requires_valid_tokens(tokens, cause):
    process = run_rungraph("serve", "--host", "0.0.0.0", "--port", 0, RUNGRAPH_READ_TOKENS=tokens)
    assert (process.returncode, cause in process.stderr, "tiny-secret" in process.stderr) == (1, True, False)
