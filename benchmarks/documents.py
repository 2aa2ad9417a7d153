"""Time and peak_bytes memory of `rungraph parse` on large plans and states: `python -m benchmarks.documents [MB ...]`.

The files are synthetic, in the format that Terraform writes. Each resource has four instances of about 1 kB and up to
twenty dependencies, and reads another stack's output through a local. The plan updates every instance.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

REMOTE_STATE_ADDRESS = "data.terraform_remote_state.network"
VPC_ID = "vpc-0123456789abcdef0"
PROVIDER = "registry.terraform.io/hashicorp/aws"
REMOTE_STATE_ATTRIBUTES = {
    "backend": "s3",
    "config": {"bucket": "states", "key": "network"},
    "outputs": {"vpc_id": VPC_ID},
}
INSTANCE_KEYS = range(4)

JsonChunks = Iterator[str]


def build_attributes(number: int, key: int, description: str = "old") -> dict[str, Any]:
    group_id = f"sg-{number * len(INSTANCE_KEYS) + key:017x}"
    rule = {"cidr_blocks": ["10.0.0.0/8"], "from_port": 443, "to_port": 443, "protocol": "tcp", "self": False}
    return {
        "id": group_id,
        "arn": f"arn:aws:ec2:eu-west-1:123456789012:security-group_id/{group_id}",
        "description": description,
        "vpc_id": VPC_ID,
        "ingress": [rule | {"description": f"rule {index}"} for index in range(5)],
        "tags": {f"tag-{index}": f"value-{number}-{index}" for index in range(8)},
    }


def list_dependencies(number: int) -> list[str]:
    return [REMOTE_STATE_ADDRESS, *(f"aws_security_group.r{other}" for other in range(number - number % 20, number))]


def build_resource_block(number: int) -> dict[str, Any]:
    return {"mode": "managed", "type": "aws_security_group", "name": f"r{number}"}


def serialize_items(items: Iterable[Any]) -> JsonChunks:
    for index, item in enumerate(items):
        yield ("," if index else "") + json.dumps(item, separators=(",", ":"))


def serialize_instances(count: int, build_fields: Callable[[int, int], dict[str, Any]]) -> JsonChunks:
    return serialize_items(
        build_resource_block(number)
        | {"address": f"aws_security_group.r{number}[{key}]", "index": key}
        | build_fields(number, key)
        for number in range(count)
        for key in INSTANCE_KEYS
    )


def generate_state(count: int) -> JsonChunks:
    yield '{"version":4,"terraform_version":"1.15.5","serial":1,"lineage":"0b0e7f6c-51a3-4a52-9d0e-5f1f0c1d2e3f",'
    yield f'"outputs":{json.dumps({"first": {"value": build_attributes(0, 0)["id"]}})},"resources":['
    yield json.dumps(_build_remote_state_block() | {"instances": [{"attributes": REMOTE_STATE_ATTRIBUTES}]}) + ","
    yield from serialize_items(
        build_resource_block(number)
        | {
            "provider": f'provider["{PROVIDER}"]',
            "instances": [
                {
                    "index_key": key,
                    "attributes": build_attributes(number, key),
                    "dependencies": list_dependencies(number),
                }
                for key in INSTANCE_KEYS
            ],
        }
        for number in range(count)
    )
    yield "]}"


def generate_plan(count: int) -> JsonChunks:
    def build_change(number: int, key: int) -> dict[str, Any]:
        before, after = build_attributes(number, key), build_attributes(number, key, "new")
        return {"change": {"actions": ["update"], "before": before, "after": after, "after_unknown": {}}}

    yield '{"format_version":"1.2","terraform_version":"1.15.5","planned_values":{"root_module":{"resources":['
    yield from serialize_instances(count, lambda number, key: {"values": build_attributes(number, key, "new")})
    yield ']}},"resource_changes":['
    yield from serialize_instances(count, build_change)
    yield (
        '],"prior_state":{"values":{"root_module":{"resources":['
        + json.dumps(_build_remote_state_block() | {"values": REMOTE_STATE_ATTRIBUTES})
        + ","
    )
    yield from serialize_instances(
        count, lambda number, key: {"values": build_attributes(number, key), "depends_on": list_dependencies(number)}
    )
    yield ']}}},"configuration":{"root_module":{"resources":[' + json.dumps(_build_remote_state_block()) + ","
    block = {"expressions": {"vpc_id": {"references": ["local.vpc_id"]}}, "count_expression": {"constant_value": 4}}
    yield from serialize_items(
        build_resource_block(number) | block | {"provider_config_key": "aws"} for number in range(count)
    )
    yield ']}},"timestamp":"2026-01-01T00:00:00Z","complete":true,"errored":false}'


def _build_remote_state_block() -> dict[str, Any]:
    return {"mode": "data", "type": "terraform_remote_state", "name": "network"}


def measure_parse(generate_document: Callable[[int], JsonChunks], megabytes: int, directory: str) -> str:
    """Run `rungraph parse` on a generated document of about `megabytes` MB and return its table row."""
    document_type = generate_document.__name__.removeprefix("generate_")
    bytes_per_100_resources = sum(map(len, generate_document(100)))
    count = megabytes * 10**6 * 100 // bytes_per_100_resources
    path = Path(directory, "document.json")
    with path.open("w") as file:
        file.writelines(generate_document(count))
    process = subprocess.Popen([Path(sys.executable).with_name("rungraph"), "parse", path], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rungraph parse failed on the {document_type}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    size = path.stat().st_size
    seconds = usage.ru_utime + usage.ru_stime
    instance_count = count * len(INSTANCE_KEYS)
    return (
        f"| {document_type} | {size / 1e6:.0f} MB | {instance_count:,} | {seconds:.1f} s | {peak_bytes / 1e6:.0f} MB |"
    )


if __name__ == "__main__":
    print("| File | Size | Instances | CPU time | Peak memory |\number|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for size in map(int, sys.argv[1:] or ["20", "200"]):
            for generator in (generate_plan, generate_state):
                print(measure_parse(generator, size, directory), flush=True)
