"""The files that the simulated operations leave. States go through the real reader, and logs are built as parsed."""

import json
from itertools import count

from rungraph_schema.keys import KeyKind, hash_key
from rungraph_schema.observation import ExternalRead, Observation, OutputRead, ProvidedKey
from tests.archive.simulation.estate import Configuration, Plan, Workspace
from tests.ingest.samples import parse_bytes
from tests.support.builders import make_change, make_failure, make_run, make_timestamp, parse_shape


class FileWriter:
    def __init__(self, *, logs_serials: bool) -> None:
        """Only the logs of some backends show the state's lineage and serial, which order it among the states."""
        self._numbers, self._logs_serials = count(1), logs_serials

    def write_log(
        self,
        workspace: Workspace,
        plan: Plan,
        completed: list[str] | None = None,
        *,
        is_saved: bool = False,
        names_outputs: bool = False,
    ) -> Observation:
        """Return the TRACE log of `plan` or, given the addresses that were `completed`, of its apply."""
        is_apply = completed is not None
        shows_plan = not (is_apply and is_saved)
        failing = next((each for each in plan.actions if each not in completed), None) if is_apply else None

        def get_status(address):
            return "failed" if address == failing else "applied" if address in (completed or ()) else "planned"

        move_status = "applied" if is_apply else "planned"
        changes = [
            make_change(new, "move", move_status, moved_from=old) for new, old in plan.moves.items() if shows_plan
        ]
        changes += [
            make_change(address, action, get_status(address))
            for address, action in plan.actions.items()
            if action != "no-op"
        ]
        walked = [*plan.actions, *map(_get_data_source, plan.remote_outputs)]
        is_targeted = shows_plan and plan.targets is not None
        number = next(self._numbers)
        return make_run(
            number,
            _build_shape(plan),
            command="apply" if is_apply else "plan",
            outcome="failed" if failing else "succeeded",
            ended_at=make_timestamp(3600 * number + 60),
            workspace=workspace.name,
            saved_plan=is_saved,
            targeted=is_targeted,
            walked=sorted(walked) if is_targeted else None,
            lineage=hash_key(KeyKind.LINEAGE, _get_lineage(workspace)) if self._logs_serials else None,
            serial=workspace.state.serial if is_apply and self._logs_serials else None,
            provides=[ProvidedKey(key=_get_location_key(workspace.stack, workspace.name))],
            uses=[_build_read(plan, producer, names_outputs) for producer in plan.remote_outputs if shows_plan],
            instances={address: 1 for address, action in plan.actions.items() if action != "delete"},
            changes=changes,
            failures=[make_failure(failing)] if failing else [],
        )

    def write_state(self, workspace: Workspace) -> Observation:
        state = workspace.state
        resources = [_build_remote_state(producer, values) for producer, values in state.remote_outputs.items()]
        resources += [_build_resource(workspace, address) for address in state.objects]
        document = {
            "version": 4,
            "terraform_version": "1.9.8",
            "serial": state.serial,
            "lineage": _get_lineage(workspace),
            "outputs": {name: {"value": value, "type": "string"} for name, value in state.outputs.items()},
            "resources": resources,
        }
        (observation,) = parse_bytes(json.dumps(document).encode(), f"{next(self._numbers)}.tfstate")
        provides = [*observation.provides, ProvidedKey(key=_get_location_key(workspace.stack, workspace.name))]
        return observation.model_copy(update={"provides": provides, "workspace": workspace.name})


def reduce_to_console(log: Observation) -> Observation:
    """Return what the console output of the same run shows: changes and data sources, but no graph or location."""
    uses = [ExternalRead(via="remote-state", node=read.node) for read in log.uses]
    hidden = {"graph", "shape", "evidence", "instances", "provides", "lineage", "serial", "walked"}
    return Observation(**log.model_dump(by_alias=False, exclude=hidden) | {"kind": "console", "uses": uses})


def _get_lineage(workspace: Workspace) -> str:
    return f"{workspace.stack}-{workspace.name}"


def _get_location_key(stack: str, workspace_name: str = "default") -> str:
    prefix = "" if workspace_name == "default" else f"env:/{workspace_name}/"
    return hash_key(KeyKind.LOCATION, f"s3://states/{prefix}{stack}")


def _get_data_source(producer: str) -> str:
    return f"data.terraform_remote_state.{producer}"


def _build_shape(plan: Plan):
    configuration: Configuration = plan.configuration
    chains = [f"output.{name}>{target}" for name, target in configuration.outputs.items()]
    for address, block in configuration.blocks.items():
        sources = {_get_data_source(reference.stack) for reference in block.output_references}
        chains += [f"{address}>{other}" for other in (*block.references, *sources, "provider.aws")]
    return parse_shape(" ".join(chains), [address for address, action in plan.actions.items() if action == "delete"])


def _build_read(plan: Plan, producer: str, names_outputs: bool) -> ExternalRead:
    reads = [
        OutputRead(node=address, output=reference.output, named=True)
        for address, block in plan.configuration.blocks.items()
        for reference in sorted(block.output_references)
        if reference.stack == producer and names_outputs
    ]
    return ExternalRead(
        via="remote-state", node=_get_data_source(producer), keys=[_get_location_key(producer)], reads=reads
    )


def _build_remote_state(producer, values):
    outputs = {name: value.object_id for name, value in values.items()}
    attributes = {
        "backend": "s3",
        "config": {"value": {"bucket": "states", "key": producer}, "type": ["map", "string"]},
        "outputs": {"value": outputs, "type": ["object", dict.fromkeys(outputs, "string")]},
    }
    return {
        "mode": "data",
        "type": "terraform_remote_state",
        "name": producer,
        "provider": 'provider["terraform.io/builtin/terraform"]',
        "instances": [{"attributes": attributes}],
    }


def _build_resource(workspace: Workspace, address: str):
    state = workspace.state
    remote_object = state.objects[address]
    held_ids = [*sorted(remote_object.local_ids), *(each.object_id for each in remote_object.output_values.values())]
    dependencies = {*filter(None, map(state.find_address, remote_object.local_ids))}
    dependencies |= {_get_data_source(reference.stack) for reference in remote_object.output_values}
    resource_type, name = address.split(".")
    return {
        "mode": "managed",
        "type": resource_type,
        "name": name,
        "provider": 'provider["registry.terraform.io/hashicorp/aws"]',
        "instances": [{"attributes": {"id": remote_object.id, "uses": held_ids}, "dependencies": sorted(dependencies)}],
    }
