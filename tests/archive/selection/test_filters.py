"""Run selection with RunFilter."""

import httpx
import pytest

from rungraph_archive.queries.runs import RunsQuery
from rungraph_archive.selection.filters import RunFilter
from tests.support.builders import add_runs, make_run, make_timestamp
from tests.support.commands import query_rows
from tests.support.processes import run_server


@pytest.mark.parametrize(("until", "count"), [("2026-01-01", 2), ("2026-01-01T00:00:00Z", 1), ("2025-12-31", 0)])
def test_until_date_includes_whole_day_in_all_interfaces(archive, location, until, count):
    add_runs(archive, make_run(0), make_run(1, started_at=make_timestamp(86_399.999)), make_run(24))
    assert len(query_rows(location, "runs", "--until", until)) == count
    queries = [
        {"query": f'{{ runs(filter: {{until: "{until}"}}) {{ totalCount }} }}'},
        {"query": "query($f: RunFilter) { runs(filter: $f) { totalCount } }", "variables": {"f": {"until": until}}},
    ]
    with run_server(location) as url:
        assert httpx.get(f"{url}/v1/runs", params={"until": until}).json()["totalCount"] == count
        for query in queries:
            assert httpx.post(f"{url}/graphql", json=query).json()["data"]["runs"]["totalCount"] == count
        assert httpx.get(f"{url}/v1/runs", params={"since": "2026-01-02"}).json()["totalCount"] == 1


@pytest.mark.parametrize(
    ("filter_fields", "numbers"),
    [
        ({"versions": ["1.9"]}, [1]),
        ({"versions": ["1.1", "0.12.31"]}, [3]),
        ({"labels": ["branch=main", "team=a=b"]}, [2]),
        ({"since": make_timestamp(7200), "until": make_timestamp(7200).replace(tzinfo=None)}, [2]),
        ({"until": make_timestamp(3600)}, [1]),
        ({"outcomes": ["failed"]}, [2]),
        ({"graphs": ["none"], "latest": True}, [2]),
        ({"latest": True}, [3, 2]),
        ({"stacks": []}, []),
        ({}, [3, 2, 1, 4]),
    ],
)
def test_run_filter_selects_matching_runs(archive, filter_fields, numbers):
    labels = {"branch": "main", "team": "a=b"}
    add_runs(
        archive, make_run(1, labels={"branch": "main"}), make_run(2, version="1.10.1", outcome="failed", labels=labels)
    )
    add_runs(archive, make_run(3, "r.a", version="0.12.31"), stack="other")
    add_runs(archive, make_run(4, version=None, started_at=None))
    result = archive.execute_query(RunsQuery(filter=RunFilter(**filter_fields)))
    assert ([run.source for run in result.nodes], result.total_count) == ([f"{n}.log" for n in numbers], len(numbers))
