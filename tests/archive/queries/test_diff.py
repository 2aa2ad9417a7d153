"""DiffQuery rows and selection of the base run."""

import pytest

from rungraph_archive.queries.diff import DiffQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import UnknownRun
from tests.archive.builders import make_aws_providers
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_run


def test_diff_defaults_to_last_successful_apply_and_omits_unproven_removals(archive):
    successful_run, _, _, partial = add_runs(
        archive,
        make_run(1, "r.a>r.b>provider.aws provider.aws.west", providers=make_aws_providers("5.0.0")),
        make_run(2, "r.x", outcome="failed"),
        make_run(
            3,
            "r.c>r.b>provider.aws.west provider.aws",
            version="1.10.0",
            providers=make_aws_providers("5.1.0"),
            outcome="failed",
        ),
        make_run(4, "r.d", graph="partial", graph_reason="cut off"),
    )
    third_run_query = DiffQuery(filter=RunFilter(versions=["1.10"]))
    assert archive.execute_query(third_run_query).base.id == successful_run.id
    assert query_columns(archive, third_run_query, "subject", "change", "address", "before", "after") == [
        ("version", "changed", "aws", "5.0.0", "5.1.0"),
        ("version", "changed", "terraform", "1.9.8", "1.10.0"),
        ("node", "removed", "r.a", None, None),
        ("node", "added", "r.c", None, None),
        ("reference", "removed", "r.a", "r.b", None),
        ("reference", "added", "r.c", None, "r.b"),
        ("attachment", "changed", "r.b", "provider.aws", "provider.aws.west"),
    ]
    assert query_columns(archive, DiffQuery(run=partial.id), "change", "address") == [("added", "r.d")]
    assert "cut off" in archive.execute_query(DiffQuery(run=partial.id)).caveats[0]
    with pytest.raises(UnknownRun, match="no earlier successful apply"):
        archive.execute_query(DiffQuery(run=successful_run.id))


def test_diff_reports_resource_that_becomes_orphan(archive):
    add_runs(archive, make_run(1, "r.a r.b"), make_run(2, "r.b", ["r.a"]))
    assert query_columns(archive, DiffQuery(), "change", "address", "before", "after") == [
        ("changed", "r.a", "configured", "orphan")
    ]


@pytest.mark.parametrize("previous", [False, True])
def test_diff_base_is_in_same_workspace(archive, previous):
    names = ["default", "blue", "default", "green"]
    runs = add_runs(archive, *(make_run(n, f"r.n{n}", workspace=name) for n, name in enumerate(names)))
    assert archive.execute_query(DiffQuery(run=runs[2].id, previous=previous)).base.id == runs[0].id
    with pytest.raises(UnknownRun):
        archive.execute_query(DiffQuery(run=runs[3].id, previous=previous))
