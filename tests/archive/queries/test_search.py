"""SearchQuery ranking and near matches."""

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.search import SearchQuery
from tests.support.builders import add_runs, make_run

NODES = """
aws_vpc.this aws_vpc.this_dr aws_vpc_endpoint.s3 aws_eip.this aws_ssm_parameter.vpc var.vpc data.aws_vpc.default
module.vpc.aws_vpc.this module.vpc.aws_iam_role.logs aws_subnet.private aws_subnet.private_db aws_s3_bucket.Logs
"""


@pytest.fixture(scope="module")
def search_archive(tmp_path_factory):
    with open_archive(str(tmp_path_factory.mktemp("search") / "archive.db")) as archive:
        add_runs(archive, make_run(1, NODES))
        yield archive


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("VPC", ["aws_vpc.this", "aws_vpc.this_dr", "module.vpc.aws_vpc.this", "data.aws_vpc.default"]),
        ("aws_vpc.this", ["aws_vpc.this", "module.vpc.aws_vpc.this", "aws_vpc.this_dr"]),
        ("aws_subnet.private.0", ["aws_subnet.private", "aws_subnet.private_db"]),
        ('AWS_SUBNET.private["a"]', ["aws_subnet.private", "aws_subnet.private_db"]),
        ("logs", ["module.vpc.aws_iam_role.logs", "aws_s3_bucket.Logs"]),
        ("Logs", ["aws_s3_bucket.Logs", "module.vpc.aws_iam_role.logs"]),
        ("module.vpc.aws", ["module.vpc.aws_vpc.this", "module.vpc.aws_iam_role.logs"]),
        ("*.THIS", ["aws_eip.this", "aws_vpc.this", "module.vpc.aws_vpc.this"]),
    ],
)
def test_search_ranking_is_stable_across_pages(search_archive, text, expected):
    addresses, after = [], None
    for _ in expected:
        result = search_archive.execute_query(SearchQuery(pattern=text, first=1, after=after))
        addresses.append(result.nodes[0].address)
        after = result.page_info.end_cursor
    assert (addresses, result.near_matches) == (expected, [])


@pytest.mark.parametrize(
    ("text", "expected_matches"),
    [
        ("aws_vcp.this", ["aws_vpc.this"]),
        ("subnte", ["aws_subnet.private"]),
        ("aws_vpc.this.id", ["aws_vpc.this"]),
        ("aws_vcp.*", []),
        ("database", []),
    ],
)
def test_misspelled_pattern_returns_only_near_matches(search_archive, text, expected_matches):
    result = search_archive.execute_query(SearchQuery(pattern=text))
    assert (result.total_count, [node.address for node in result.near_matches[:1]]) == (0, expected_matches)
