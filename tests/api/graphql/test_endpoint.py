import httpx
import pytest

from tests.support.processes import run_server

GRAPHQL_TYPE, JSON_TYPE = "application/graphql-response+json", "application/json"
QUERY = "query Q($first: Int! = 1) { stacks(first: $first) { totalCount } }"
EXPECTED_BODY = {"data": {"stacks": {"totalCount": 0}}}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("store") / "archive.db") as url, httpx.Client(base_url=url) as client:
        yield client


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        (GRAPHQL_TYPE, GRAPHQL_TYPE),
        (JSON_TYPE, JSON_TYPE),
        ("*/*", JSON_TYPE),
        ("", JSON_TYPE),
        (f"{GRAPHQL_TYPE}, {JSON_TYPE};q=0.9", GRAPHQL_TYPE),
        (f"{GRAPHQL_TYPE};q=0.5, {JSON_TYPE}", JSON_TYPE),
    ],
)
def test_response_has_the_negotiated_media_type(http, accept, media_type):
    body = {"query": QUERY, "operationName": "Q", "variables": None, "extensions": {"a": 1}}
    post_response = http.post("/graphql", json=body, headers={"accept": accept})
    get_response = http.get(
        "/graphql", params={"query": QUERY, "variables": '{"first": 2}'}, headers={"accept": accept}
    )
    for response in (post_response, get_response):
        assert (response.status_code, response.json()) == (200, EXPECTED_BODY)
        assert response.headers["content-type"] == f"{media_type}; charset=utf-8"


@pytest.mark.parametrize("accept", [GRAPHQL_TYPE, JSON_TYPE])
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{ hunter2",
        b"\xff",
        b"[" * 100_000,
        b"null",
        b"{}",
        b'[{"query": "{ __typename }"}]',
        b'{"query": ""}',
        b'{"query": ["hunter2"]}',
        b'{"query": "{ __typename }", "variables": "hunter2"}',
        b'{"query": "{ __typename }", "extensions": []}',
        b'{"query": "{ __typename }", "operationName": 7}',
        b'{"query": "{ __typename }", "operationName": "Other"}',
    ],
    ids=lambda body: body[:60],
)
def test_a_malformed_request_gets_a_graphql_error(http, accept, body):
    response = http.post("/graphql", content=body, headers={"content-type": JSON_TYPE, "accept": accept})
    assert (response.status_code, list(response.json()), "hunter2" in response.text) == (400, ["errors"], False)
    assert response.json()["errors"][0]["extensions"]["code"] == "INVALID_INPUT"


@pytest.mark.parametrize(
    "body", [{"query": "{"}, {"query": "{ nothing }"}, {"query": QUERY, "variables": {"first": "x"}}]
)
def test_request_error_is_a_400_only_with_the_graphql_media_type(http, body):
    graphql_response, json_response = (
        http.post("/graphql", json=body, headers={"accept": accept}) for accept in (GRAPHQL_TYPE, JSON_TYPE)
    )
    assert (graphql_response.status_code, list(graphql_response.json())) == (400, ["errors"])
    assert (json_response.status_code, json_response.json()) == (200, {"data": None, **graphql_response.json()})


def test_an_error_in_a_field_is_a_200(http):
    query = '{ dependents(address: "a.b") { totalCount } }'
    response = http.post("/graphql", json={"query": query}, headers={"accept": GRAPHQL_TYPE})
    assert (response.status_code, response.json()["errors"][0]["path"]) == (200, ["dependents"])


def test_wrong_method_or_content_type_is_rejected(http):
    mutation = http.get("/graphql", params={"query": "mutation { a }"})
    assert (mutation.status_code, mutation.headers["allow"]) == (405, "POST")
    assert http.post("/graphql", data={"query": QUERY}).status_code == 415
    assert http.get("/graphql", params={"query": QUERY, "variables": "{"}).status_code == 400
    assert http.get("/graphql", headers={"accept": GRAPHQL_TYPE}).status_code == 400
    assert "GraphiQL" in http.get("/graphql", headers={"accept": "text/html"}).text
