"""Graphs and runs that the tests of several archive packages share."""

from rungraph_schema.observation import ProviderVersion
from tests.support.builders import make_run

CHAIN_GRAPH = "r.app>r.db>r.net"

MODULE_GRAPH = (
    "r.app>module.m.output.id>module.m.r.inner>module.m.var.in>r.vpc>provider.r>var.region "
    "r.late>module.m~(end)>module.m.r.inner>module.m~(start)>r.first module.m.r.inner>provider.r"
)


def make_aws_providers(version):
    return [ProviderVersion(name="aws", version=version)]


def make_wide_run(number, nodes):
    return make_run(number, " ".join(f"r.n{number}_{n}>r.hub" for n in range(nodes)))
