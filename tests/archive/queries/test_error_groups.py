"""ErrorGroupsQuery and FlakyResourcesQuery."""

import pytest

from rungraph_archive.queries.error_groups import ErrorGroupsQuery, FlakyResourcesQuery
from rungraph_schema.changes import Crash
from tests.archive.builders import make_aws_providers
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_change, make_failure, make_run


def test_errors_are_grouped_by_normalized_message(archive):
    def make_failed_run(number, address, message, version):
        failures = [make_failure(address, message)]
        return make_run(
            number,
            f"{address}>provider.aws",
            outcome="failed",
            failures=failures,
            providers=make_aws_providers(version),
        )

    def make_crashed_run(number, line, index):
        crash = Crash(
            plugin="aws", message=f"index out of range [{index}]", function="aws.expand", location=f"a.go:{line}"
        )
        return make_run(number, outcome="crashed", crash=crash)

    add_runs(
        archive,
        make_failed_run(1, "r.a", "r.a: creating (vpc-0a1): status 403, request 9f-11", "5.0"),
        make_crashed_run(4, 7, 1),
    )
    add_runs(archive, make_failed_run(2, "r.b", "r.b: creating (main): status 403, request 77-ab", "5.1"), stack="test")
    add_runs(
        archive,
        make_failed_run(3, "r.b", "r.b: creating (main): status 429, request 77-ab", "5.1"),
        make_crashed_run(5, 9, 2),
    )
    assert sorted(query_columns(archive, ErrorGroupsQuery(), "crash", "run_count", "stacks", "providers")) == [
        (False, 1, ["prod"], ["aws 5.1"]),
        (False, 2, ["prod", "test"], ["aws 5.0", "aws 5.1"]),
        (True, 2, ["prod"], ["aws"]),
    ]


@pytest.mark.parametrize(
    ("retry", "is_flaky"),
    [({}, True), ({"shape": "r.a>r.b"}, False), ({"command": "plan"}, False), ({"targeted": True}, False)],
)
def test_flaky_requires_successful_retry_with_same_graph(archive, retry, is_flaky):
    failed = [make_run(number, "r.a r.b", outcome="failed", failures=[make_failure("r.a[1]")]) for number in (1, 2)]
    add_runs(archive, *failed, make_run(3, **{"shape": "r.a r.b"} | retry))
    flaky_rows = [
        (row.address, row.recoveries, row.failed_in.source)
        for row in archive.execute_query(FlakyResourcesQuery()).nodes
    ]
    assert flaky_rows == ([("r.a", 1, "2.log")] if is_flaky else [])


def test_flaky_query_lists_every_resource(archive):
    names = [f"r.n{number}" for number in range(150)]
    add_runs(
        archive,
        make_run(1, " ".join(names), outcome="failed", failures=list(map(make_failure, names))),
        make_run(2, " ".join(names), changes=list(map(make_change, names))),
    )
    assert {row.address for row in archive.execute_query(FlakyResourcesQuery(first=200)).nodes} == set(names)
