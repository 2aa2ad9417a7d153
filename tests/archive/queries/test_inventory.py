"""Inventory of resources, versions and exposures."""

import pytest

from rungraph_archive.queries.runs import ExposuresQuery
from rungraph_archive.queries.search import SearchQuery
from rungraph_archive.queries.versions import VersionsQuery
from rungraph_schema.observation import Exposure
from tests.archive.builders import make_aws_providers
from tests.archive.queries.helpers import query_columns
from tests.support.builders import add_runs, make_change, make_run


def test_search_versions_and_exposures_list_inventory(archive):
    graph = "aws_vpc.a>provider.aws module.m.aws_vpc.b>provider.aws.west module.m.tls_key.c var.region"
    exposures = [Exposure(kind="aws-access-key", lines=[7], count=1)]
    add_runs(
        archive,
        make_run(1, f"{graph} aws_eip.old>provider.aws", providers=make_aws_providers("4.0"), exposures=exposures),
    )
    add_runs(archive, make_run(2, graph, providers=make_aws_providers("5.0")))

    def search_addresses(**arguments):
        return [row.address for row in archive.execute_query(SearchQuery(**arguments)).nodes]

    assert (
        search_addresses(pattern="aws_vpc.*") == search_addresses(type="aws_vpc") == ["aws_vpc.a", "module.m.aws_vpc.b"]
    )
    assert search_addresses(module="m") == ["module.m.aws_vpc.b", "module.m.tls_key.c"]
    assert search_addresses(address="aws_vpc.a[0]") == ["aws_vpc.a"]
    assert search_addresses(pattern="region") == ["var.region"]
    assert search_addresses(provider="aws.west") == ["module.m.aws_vpc.b"]
    assert query_columns(archive, SearchQuery(provider="aws"), "address", "provider_version", "current") == [
        ("aws_eip.old", "4.0", False),
        ("aws_vpc.a", "5.0", True),
        ("module.m.aws_vpc.b", "5.0", True),
    ]
    assert query_columns(archive, VersionsQuery(), "name", "version", "in_use", "run_count", "resource_count") == [
        ("aws", "4.0", False, 1, 3),
        ("aws", "5.0", True, 1, 2),
        ("terraform", "1.9.8", True, 2, 0),
    ]
    assert query_columns(archive, ExposuresQuery(), "source") == [("1.log",)]


@pytest.mark.parametrize(
    ("destroy", "in_use"),
    [({}, False), ({"outcome": "failed"}, True), ({"targeted": True}, True), ({"workspace": "blue"}, True)],
)
def test_destroyed_stack_has_no_version_in_use(archive, destroy, in_use):
    fields = {"command": "destroy", "workspace": "default", "changes": [make_change("r.a", "delete")]} | destroy
    add_runs(archive, make_run(1, "r.a r.b", workspace="default"), make_run(2, "r.a r.b", **fields))
    assert [row.in_use for row in archive.execute_query(VersionsQuery()).nodes] == [in_use]
