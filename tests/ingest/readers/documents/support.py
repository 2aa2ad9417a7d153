"""Recorded plans and states, and builders of small ones in Terraform's format."""

import json
import lzma
from collections import defaultdict
from pathlib import Path

from rungraph_schema.addresses import is_resource
from tests.ingest.samples import parse_bytes

RECORDINGS_DIRECTORY = Path(__file__).parent / "recorded"
REMOTE_STATE = "data.terraform_remote_state.net"
S3 = {"bucket": "states", "key": "prod/net.tfstate"}
VPC, SUBNET = "vpc-0123456789abcdef0", "subnet-0fedcba9876543210"


def load_recording(name):
    return lzma.decompress((RECORDINGS_DIRECTORY / f"{name}.json.xz").read_bytes())


def parse_document(document, name="a.json"):
    (run,) = parse_bytes(document if isinstance(document, bytes) else json.dumps(document).encode(), name)
    return run


def compute_closure(edges, include=is_resource):
    """Return the transitive closure of `edges`, restricted to the nodes for which `include` is true."""
    adjacency = defaultdict(set)
    for source, target in edges:
        adjacency[source].add(target)
    closure = set()
    for start in filter(include, list(adjacency)):
        visited, pending = set(), [start]
        while pending:
            unvisited = adjacency[pending.pop()] - visited
            visited |= unvisited
            pending += unvisited
        closure |= {(start, node) for node in visited if include(node)}
    return closure


def get_output_reads(run):
    return {(read.node, read.output, read.named) for use in run.uses for read in use.reads}


def make_name_fields(address):
    *mode, resource_type, name = address.split(".")
    return {"address": address, "mode": mode[0] if mode else "managed", "type": resource_type, "name": name}


def make_remote_state(outputs, config=S3, **extra_fields):
    return {"backend": "s3", "config": config, "outputs": outputs, **extra_fields}


def make_state(resources, outputs=None, lineage="8c1f3a52-7d0e-4b9a-a6c4-2e5f90d1b7e3"):
    """Build a state file. `resources` maps each address to a list of its attributes followed by its dependencies."""
    return {
        "version": 4,
        "terraform_version": "1.15.5",
        "serial": 7,
        "lineage": lineage,
        "outputs": {name: {"value": value} for name, value in (outputs or {}).items()},
        "resources": [
            make_name_fields(address) | {"instances": [{"attributes": attributes, "dependencies": dependencies}]}
            for address, (attributes, *dependencies) in resources.items()
        ],
    }


def make_expression(*names):
    return {"references": list(names)}


def make_change(address, *actions, before=None, after=None, **extra_fields):
    return make_name_fields(address) | {
        "change": {"actions": actions, "before": before, "after": after, **extra_fields}
    }


def make_plan(configuration, changes=(), prior=None, outputs=None, **extra_fields):
    """Build plan JSON. `configuration` maps each address to its expressions, and `prior` is as in `make_state`."""
    prior_resources = [
        make_name_fields(address) | {"values": values, "depends_on": dependencies}
        for address, (values, *dependencies) in (prior or {}).items()
    ]
    root = {
        "resources": [make_name_fields(address) | {"expressions": block} for address, block in configuration.items()],
        "outputs": {name: {"expression": expression} for name, expression in (outputs or {}).items()},
    }
    return {
        "format_version": "1.2",
        "terraform_version": "1.15.5",
        "resource_changes": list(changes),
        "prior_state": {"values": {"root_module": {"resources": prior_resources}}},
        "configuration": {"root_module": root},
        "timestamp": "2026-03-01T12:00:00Z",
        "complete": True,
        "errored": False,
        **extra_fields,
    }
