"""Builders of synthetic linked stacks, and query helpers for their links."""

from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.queries.links import LinksQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.keys import KeyKind, hash_cloud_id, hash_key
from rungraph_schema.observation import ExternalRead, OutputRead, ProvidedKey
from tests.support.builders import make_run

REMOTE_STATE = "data.terraform_remote_state.s"
NETWORK_GRAPH = "output.vpc>r.vpc output.topic>r.topic"
APP_GRAPH = f"r.web>{REMOTE_STATE} r.alarm>{REMOTE_STATE}"
VPC_ID = "vpc-0123456789abcdef0"


def hash_state_location(name):
    return hash_key(KeyKind.LOCATION, f"s3://states/{name}")


def make_state_read(name, node=REMOTE_STATE, named=(), by_value=()):
    """Return a read of state `name`. `named` and `by_value` are sequences of (node, output) pairs."""
    reads = [OutputRead(node=reader, output=output, named=True) for reader, output in named]
    reads += [OutputRead(node=reader, output=output) for reader, output in by_value]
    return ExternalRead(
        via="remote-state", node=node, keys=[hash_state_location(name)], hint=f"s3://states/{name}", reads=reads
    )


def make_lookup(cloud_id, node="data.r.found"):
    return ExternalRead(via="lookup", node=node, keys=[hash_cloud_id(cloud_id)])


def make_network_run(number, state_name="network", shape=NETWORK_GRAPH, ids=(), **fields):
    cloud_id_keys = [ProvidedKey(key=hash_cloud_id(cloud_id), node=node) for node, cloud_id in ids]
    return make_run(
        number, shape, **{"provides": [ProvidedKey(key=hash_state_location(state_name)), *cloud_id_keys]} | fields
    )


def make_app_run(number, reads="network", state_name="app", shape=APP_GRAPH, **fields):
    uses = [make_state_read(reads, named=[("r.web", "vpc"), ("r.alarm", "topic")])]
    return make_network_run(number, state_name, shape, **{"uses": uses} | fields)


def add_stack_runs(archive, *history):
    for stack, run in history:
        archive.add(run, stack)


def query_dependents(archive, stack, address, **options):
    """Return `STACK:ADDRESS` of each dependent except remote states. Append ? if uncertain and - if not current."""
    rows = archive.execute_query(DependentsQuery(address=address, filter=RunFilter(stacks=[stack]), **options)).nodes
    labels = set()
    for row in rows:
        if "terraform_remote_state" in row.address:
            continue
        label = f"{row.stack}:{row.address}"
        if not row.certain:
            label += "?"
        if row.current is False:
            label += "-"
        labels.add(label)
    return labels


def query_links(archive, **options):
    return {(link.consumer, link.producer, link.current) for link in archive.execute_query(LinksQuery(**options)).nodes}
