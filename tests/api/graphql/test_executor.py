"""Executing by field, and not by row, must still follow the specification."""

import pytest
from graphql import build_schema as parse_sdl
from graphql import get_introspection_query, graphql_sync

from rungraph_api.graphql import limits
from rungraph_api.settings import Settings
from rungraph_archive.archive import open_archive
from rungraph_archive.queries.dependencies import DependentsQuery
from tests.api.graphql.support import SCHEMA, count_store_calls, execute_graphql, query_data
from tests.support.builders import add_runs, make_change, make_failure, make_run

ALL_FIELDS_QUERY = """{ __typename dependents(address: "r.hub") { __typename totalCount nodes {
    __typename address depth current path lastSeen { __typename id command labels { name value } } } } }"""


@pytest.fixture(scope="module")
def small_archive(tmp_path_factory):
    with open_archive(str(tmp_path_factory.mktemp("graphql") / "archive.db")) as archive:
        first = make_run(1, "r.a>r.hub", labels={"a": "1", "b": "2"})
        add_runs(archive, first, make_run(2, "r.c>r.b>r.hub", command="plan"))
        yield archive


@pytest.mark.parametrize(
    "selection",
    [
        "nodes { address depth current }",
        "b: nodes { x: address } a: nodes { x: depth } totalCount",
        "nodes { lastSeen { id } } nodes { lastSeen { labels { name } } path }",
        "nodes { ...row ... on Dependency { depth } ... { __typename } }",
        "nodes { address @skip(if: $yes) depth @include(if: $yes) ...row @skip(if: true) }",
        "nodes { address @skip(if: true) }",
    ],
)
def test_selections_match_the_reference_executor(small_archive, selection):
    query = "query ($yes: Boolean = true) { __typename @include(if: $yes)"
    query += f' dependents(address: "r.hub") {{ {selection} }} }}'
    if "...row" in query:
        query += " fragment row on Dependency { address path lastSeen { command } }"
    expected = graphql_sync(parse_sdl(str(SCHEMA)), query, query_data(small_archive, ALL_FIELDS_QUERY))
    assert repr(query_data(small_archive, query)) == repr(expected.data)


@pytest.mark.parametrize(
    ("template", "valid", "invalid"),
    [
        ('{ runs(filter: { since: "%s" }) { totalCount } }', "7d", "soon"),
        ('query ($t: DateTime = "%s") { runs(filter: { until: $t }) { totalCount } }', "7d", "soon"),
        ('{ search(type: "r") { totalCount } search(type: "%s") { totalCount } }', "r", "s"),
        ('{ search(type: "%s") { totalCount } }', "r", 'r", nope: "'),
    ],
)
def test_cached_validation_does_not_apply_to_a_similar_query(small_archive, template, valid, invalid):
    assert query_data(small_archive, template % valid)
    (error,) = execute_graphql(small_archive, template % invalid).errors
    assert (error.extensions["code"], error.path) == ("INVALID_INPUT", None)


def test_repeated_document_is_validated_once(small_archive, monkeypatch):
    validations = []
    monkeypatch.setattr(limits, "_measure_selections", lambda *_: validations.append(1) or limits.SelectionSize())
    query = "query Repeated($type: String) { search(type: $type) { totalCount } }"
    counts = [query_data(small_archive, query, type=name)["search"]["totalCount"] for name in ("r", "s", "r")]
    assert (counts, len(validations)) == ([4, 0, 4], 1)


def test_introspection_can_be_combined_with_a_query(small_archive):
    assert query_data(small_archive, get_introspection_query())["__schema"]["queryType"]["name"] == "Query"
    assert query_data(small_archive, '{ __type(name: "Run") { name } runs { totalCount } }') == {
        "__type": {"name": "Run"},
        "runs": {"totalCount": 2},
    }


def test_field_error_nulls_the_nearest_nullable_ancestor(small_archive):
    nodes = 'resources { nodes { address d: dependents(filter: { commands: ["apply"] }) { totalCount } } }'
    result = execute_graphql(
        small_archive, f'{{ stack(name: "prod") {{ {nodes} }} other: stack(name: "prd") {{ name }} }}'
    )
    assert [row["d"] for row in result.data["stack"]["resources"]["nodes"]] == [
        {"totalCount": 0},
        None,
        None,
        {"totalCount": 1},
    ]
    assert [(error.path, error.extensions["code"]) for error in result.errors] == [
        (["stack", "resources", "nodes", 1, "d"], "UNKNOWN_ADDRESS"),
        (["stack", "resources", "nodes", 2, "d"], "UNKNOWN_ADDRESS"),
        (["other"], "UNKNOWN_STACK"),
    ]
    result = execute_graphql(
        small_archive, '{ stack(name: "prod") { name lastRun { changes(first: -1) { totalCount } } } }'
    )
    assert (result.data, result.errors[0].path) == ({"stack": None}, ["stack", "lastRun", "changes"])
    assert (
        execute_graphql(
            small_archive, '{ stacks { totalCount } runs { nodes { drift(after: "x") { totalCount } } } }'
        ).data
        is None
    )


def test_paths_are_computed_only_if_selected(small_archive, monkeypatch):
    fragment = (
        '{ dependents(address: "r.hub") { ... { n: nodes { ...f } } } } fragment f on Dependency { p: pathStacks }'
    )
    assert query_data(small_archive, fragment)["dependents"]["n"][0] == {"p": ["prod", "prod"]}
    requested_paths, execute_query = [], DependentsQuery.execute

    def record_paths_argument(query, session):
        requested_paths.append(query.paths)
        return execute_query(query, session)

    monkeypatch.setattr(DependentsQuery, "execute", record_paths_argument)
    assert query_data(small_archive, '{ path: dependents(address: "r.hub") { nodes { path @skip(if: true) depth } } }')
    assert requested_paths == [False]


def test_cyclic_relations_stop_at_the_size_limit(small_archive):
    query = '{ stack(name: "prod") {' + "resources { nodes { inStack {" * 3 + "name" + "}}}" * 3 + "}}"
    assert query_data(small_archive, query)
    (error,) = execute_graphql(small_archive, query, Settings(max_result_values=200)).errors
    assert (error.extensions["code"], "200 values" in error.message) == ("LIMIT_EXCEEDED", True)


SERVICE_PAGE_QUERY = """{ stack(name: "%s") {
    lastRun { label(name: "commit") plan { command } }
    resources(current: true, first: 500) { nodes {
        address
        dependents(current: true) { nodes { stack address } }
        changes(statuses: [APPLIED], first: 1) { nodes { action forcedBy run { command } } }
        failures { nodes { message } }
} } } }"""


def test_store_calls_are_the_same_for_5_and_500_resources(archive):
    for size in (5, 500):
        shape = " ".join(f"r.n{n}>r.n{n // 10}" for n in range(1, size))
        for number, indexes in enumerate((range(0, size, 2), range(1, size, 2))):
            run_fields = {
                "changes": [make_change(f"r.n{n}") for n in indexes],
                "failures": [make_failure(f"r.n{indexes[0]}")],
            }
            add_runs(archive, make_run(size + number, shape, **run_fields), stack=f"of-{size}")
    rows = query_data(archive, SERVICE_PAGE_QUERY % "of-500")["stack"]["resources"]["nodes"]
    assert [len(row["changes"]["nodes"]) for row in rows] == [1] * 500
    assert (
        count_store_calls(archive, SERVICE_PAGE_QUERY % "of-500")
        == count_store_calls(archive, SERVICE_PAGE_QUERY % "of-5")
        <= 7
    )
