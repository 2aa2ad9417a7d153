"""The line of JSON that `rungraph parse` prints for an observation, and that `rungraph ingest` reads back."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from rungraph_schema.addresses import get_provider_name, is_resource
from rungraph_schema.errors import InvalidInput
from rungraph_schema.graph import build_adjacency, find_reachable
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape


def encode_observation(observation: Observation) -> bytes:
    """Return `observation` as JSON, with the key `resources` added for programs that do not search its shape."""
    resources = to_json(_iterate_resource_summaries(observation.shape), ensure_ascii=True)
    # The parts are joined as bytes, because a large observation takes several times as much memory as a dict.
    return b"".join([memoryview(to_json(observation, ensure_ascii=True))[:-1], b',"resources":', resources, b"}"])


def decode_observation(line: bytes | str) -> Observation:
    try:
        return Observation.model_validate_json(line)
    except ValidationError as error:
        raise InvalidInput(f"not a run as `rungraph parse` prints it: {format_validation_error(error)}") from None


def format_validation_error(error: ValidationError) -> str:
    """Return the location and message of the first error. The input value is omitted, since it may be a secret."""
    first_error = error.errors(include_input=False, include_url=False)[0]
    if first_error["loc"] == ("format",):
        return "its format is not one that this release reads; upgrade rungraph"
    location = ".".join(map(str, first_error["loc"]))
    return f"{location}: {first_error['msg']}" if location else first_error["msg"]


def summarize_resources(shape: Shape) -> list[dict[str, Any]]:
    """Return each resource's address, its provider, and the resources that it depends on through non-resources."""
    return list(_iterate_resource_summaries(shape))


def _iterate_resource_summaries(shape: Shape) -> Iterator[dict[str, Any]]:
    dependencies = build_adjacency(shape.edges)
    providers = {resource: get_provider_name(provider) for resource, provider in shape.attachments}
    for resource in filter(is_resource, shape.nodes):
        reached = find_reachable([resource], dependencies, stop_at=is_resource) - {resource}
        yield {
            "address": resource,
            "provider": providers.get(resource),
            "dependsOn": sorted(filter(is_resource, reached)),
        }
