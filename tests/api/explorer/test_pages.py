import json
import os
import re
import shlex
import subprocess
from html import unescape

import httpx
import pytest

from rungraph_api.explorer.rendering import build_url
from tests.api.explorer.samples import (
    INCOMPLETE_RUNS,
    LARGE_RUN,
    MARKUP_NODE,
    MARKUP_STACK,
    UNGROUPED_RUN,
    populate_store,
)
from tests.support.builders import HISTORY_LOGS
from tests.support.processes import run_rungraph, run_server

TOKEN = "write-token-0123456789"


@pytest.fixture(scope="module")
def client(empty_store):
    """Yield an authenticated client of a server with the sample stacks, for each kind of store."""
    store = empty_store()
    populate_store(store)
    with (
        run_server(store, RUNGRAPH_WRITE_TOKENS=TOKEN) as server_url,
        httpx.Client(base_url=server_url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=60) as client,
    ):
        yield client


def extract_text(response):
    main = re.search(r"<main.*</main>", response.text, re.DOTALL)[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", "", main)).split())


def extract_links(response):
    return {unescape(link).partition("#")[0] for link in re.findall(r'href="(/[^"]*)"', response.text)}


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/runs?outcome=failed",
        build_url("/search", q='"\\\n\N{ROCKET}', kind="data"),
        build_url("/search", q="it's # $HOME"),
        build_url("/search", q="aws_vpc.ekz"),
        build_url("/stack", stack=MARKUP_STACK),
        build_url("/stack", stack="long"),
        build_url(
            "/address", stack="eks-prod", address="aws_subnet.private[0]", needs="aws_vpc.eks", values=1, depth=2
        ),
        build_url("/address", stack="eks-prod", address="module.iam", needed_by="aws_eks_cluster.this"),
        build_url("/address", stack="broken", address=MARKUP_NODE),
        build_url("/address", stack="long", address="t.c"),
        build_url("/address", stack="wide", address="t.hub"),
        build_url("/stack", stack="app"),
        build_url(
            "/address", stack="cluster", address="aws_route_table.pods", needs="aws_vpc.eks", **{"in": "network-prod"}
        ),
        build_url("/run", id=LARGE_RUN.id),
        *(build_url("/run", id=run.id) for run in INCOMPLETE_RUNS),
    ],
)
def test_graphql_snippet_of_a_page_executes(client, path):
    response = client.get(path)
    assert response.status_code == 200
    assert "default-src 'none'" in response.headers["content-security-policy"]
    query, curl = (unescape(re.search(f'id="{name}">([^<]*)', response.text)[1]) for name in ("query", "curl"))
    result = client.post("/graphql", json={"query": query}).json()
    assert "errors" not in result
    assert result["data"]
    assert json.loads(subprocess.check_output(["sh", "-c", curl], env=os.environ | {"RUNGRAPH_TOKEN": TOKEN})) == result


@pytest.mark.parametrize("stack", [MARKUP_STACK, "broken", "lone.log", "monitoring"])
def test_every_link_within_two_clicks_of_a_stack_resolves(client, stack):
    links = extract_links(client.get(build_url("/stack", stack=stack)))
    links |= {link for linked_url in links - {"/"} for link in extract_links(client.get(linked_url))}
    assert {link.partition("?")[0] for link in links} >= {"/", "/stack", "/run", "/address"}
    assert [link for link in links if client.get(link).status_code != 200] == []


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/search?q=aws_vpc.ekz", 200, "but these come near. AddressStackKindNowRunsLast seen (UTC) aws_vpc.eks"),
        ("/search?q=zzzzzzzzzz", 200, "No archived graph contains such an address"),
        ("/search?stack=long", 200, "3 matches"),
        ("/search?q=module.m", 200, "1 to 50 of 1,100 matches, page 1 of 22"),
        ("/search?q=module.m&results=22", 200, "1,051 to 1,100 of 1,100 matches"),
        ("/search?q=module.m&results=23", 404, "ends at page 22"),
        ("/address?address=t.hub", 200, "1 match for t.hub"),
        ("/address?stack=lone.log&address=t.y", 200, "No run of this stack has a complete graph"),
        ("/address?stack=long&address=t.b&needs=t.c", 200, "No run's graph shows t.b waiting on t.c"),
        ("/address?stack=long&address=t.b&needs=t.nope", 200, "No matching run's graph contains t.nope"),
        ("/stack?stack=lone.log", 200, "ingested without a stack's name"),
        (f"/run?id={UNGROUPED_RUN.id}", 200, "The graph is partial. Targeted."),
        (f"/run?id={INCOMPLETE_RUNS[1].id}", 200, "What was removed cannot be told"),
        (f"/run?id={LARGE_RUN.id}&calls=all", 200, "1 to 30 of 1,100 calls"),
        ("/address?stack=eks-prod&address=aws_vpc.ekz", 404, "aws_vpc.eks"),
        ("/stack?stack=eks-prud", 404, "eks-prod"),
        ("/address?stack=network-prod&address=aws_vpc.eks", 200, "In 3 other stacks9 current, 2 former"),
        ("/address?stack=fleet-01&address=t.part", 200, "1 read of another stack has no known producer"),
        ("/stack?stack=cluster", 200, "apply in this order: cluster, app"),
        ("/stack?stack=network-*", 404, "network-staging"),
        ("/run?id=nope", 404, "Unknown run"),
        ("/run", 400, "needs `id`"),
        ("/search?kind=thing", 400, "must be one of"),
        ("/?stacks=nonsense", 400, "must be an integer"),
        ("/?stacks=0", 400, "1 or more"),
        ("/runs?outcome=interrupted", 200, "No run matches"),
        ("/address?stack=long&address=t.a&depth=x", 400, "must be an integer"),
        ("/address?stack=long&address=t.a&depth=0", 400, "1 or more"),
        ("/address?stack=long&address=[0]", 404, "Unknown address"),
        ("/address?stack=long&address=%00%ff", 404, "Unknown address"),
    ],
)
def test_page_has_the_expected_status_and_text(client, path, status, text):
    response = client.get(path, follow_redirects=True)
    assert (response.status_code, text in extract_text(response)) == (status, True), extract_text(response)


@pytest.mark.parametrize("tokens", [{}, {"RUNGRAPH_WRITE_TOKENS": TOKEN}])
def test_command_on_the_empty_archive_page_ingests_into_that_archive(tmp_path, tokens):
    with (
        run_server(tmp_path / "empty.db", **tokens) as server_url,
        httpx.Client(headers={"authorization": f"Bearer {TOKEN}"}) as http,
    ):
        command = re.search(r"rungraph (ingest .*?) plan\.log", extract_text(http.get(server_url)))[1]
        run_rungraph(*shlex.split(command), HISTORY_LOGS[0], RUNGRAPH_TOKEN=TOKEN).check_returncode()
        assert "my-stack" in extract_text(http.get(server_url))


@pytest.mark.parametrize(
    ("path", "headers", "status", "text"),
    [
        ("/nowhere", {}, 404, "There is no page at this address"),
        ("/sign-out", {}, 405, "Method not allowed"),
        ("/", {"origin": "https://other.example"}, 403, "other origins are rejected"),
    ],
)
def test_errors_are_html_for_a_browser_and_json_otherwise(client, path, headers, status, text):
    page = client.get(path, headers=headers | {"accept": "text/html"})
    assert (page.status_code, text in extract_text(page)) == (status, True)
    assert page.headers["x-content-type-options"] == "nosniff"
    assert client.get(path, headers=headers).json()["status"] == status


def post_login(client, next_url="/", token=TOKEN, **headers):
    return httpx.post(client.base_url.join("/sign-in"), data={"token": token, "next": next_url}, headers=headers)


@pytest.mark.parametrize(
    "next_url", ["//a.example", "/\\a.example", "/\t/a.example", "https://a.example", "/\r\nx: y", ""]
)
def test_login_never_redirects_to_another_site(client, next_url):
    assert post_login(client, next_url).headers["location"] == "/"


def test_cookie_is_http_only_and_read_only(client):
    cookie, *attributes = post_login(client).headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
    assert "Secure" not in attributes
    assert TOKEN not in cookie
    assert httpx.get(client.base_url, headers={"cookie": cookie}).status_code == 200
    assert httpx.post(client.base_url.join("/v1/logs?stack=a"), headers={"cookie": cookie}).status_code == 403
    assert "Secure" in post_login(client, origin=f"https://{client.base_url.netloc.decode()}").headers["set-cookie"]


def test_invalid_token_is_rejected_and_not_echoed(client):
    response = post_login(client, token="not-the-token")
    assert (response.status_code, "set-cookie" in response.headers) == (401, False)
    assert "not-the-token" not in response.text
