"""Linked stacks with real states, and what Terraform's operations do to them. It knows nothing of the archive."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import count
from random import Random
from typing import NamedTuple

PRODUCERS = {"network": [], "database": ["network"], "app": ["network", "database"]}
OUTPUTS = ["first", "second"]
ADDRESSES = [f"aws_thing.{name}" for name in "abcdefgh"]


class OutputReference(NamedTuple):
    stack: str
    output: str


class OutputValue(NamedTuple):
    object_id: str
    serial: int
    """The serial of the producer's state from which it was read."""


@dataclass
class Block:
    """A resource block. `identity` stays the same when it moves."""

    identity: int
    references: set[str] = field(default_factory=set)
    output_references: set[OutputReference] = field(default_factory=set)


@dataclass
class Configuration:
    blocks: dict[str, Block] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)

    @property
    def producers(self) -> set[str]:
        return {reference.stack for block in self.blocks.values() for reference in block.output_references}

    def sort_addresses(self) -> list[str]:
        graph = {address: sorted(block.references) for address, block in self.blocks.items()}
        return list(TopologicalSorter(graph).static_order())

    def find_dependencies(self, address: str) -> set[str]:
        """Return `address` and all that it depends on."""
        return {address}.union(*map(self.find_dependencies, self.blocks[address].references))

    def remove_block(self, address: str) -> None:
        del self.blocks[address]
        self.outputs = {name: target for name, target in self.outputs.items() if target != address}
        for block in self.blocks.values():
            block.references.discard(address)

    def move_block(self, old: str, new: str) -> None:
        self.blocks[new] = self.blocks.pop(old)
        self.outputs = {name: new if target == old else target for name, target in self.outputs.items()}
        for block in self.blocks.values():
            block.references = {new if each == old else each for each in block.references}


@dataclass
class RemoteObject:
    id: str
    identity: int
    local_ids: set[str]
    """The ids of the objects of its own stack that it holds."""
    output_values: dict[OutputReference, OutputValue]


@dataclass
class State:
    serial: int = 0
    objects: dict[str, RemoteObject] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    remote_outputs: dict[str, dict[str, OutputValue]] = field(default_factory=dict)
    """What each `terraform_remote_state` last read, by producer."""

    def find_address(self, object_id: str) -> str | None:
        return next((address for address, each in self.objects.items() if each.id == object_id), None)


@dataclass
class Plan:
    configuration: Configuration
    prior_serial: int
    targets: set[str] | None
    remote_outputs: dict[str, dict[str, OutputValue]]
    moves: dict[str, str]
    """The old address for each new one."""
    actions: dict[str, str]
    """In the order of execution. A walked resource that does not change has the action "no-op"."""


class Workspace:
    def __init__(self, stack: str, name: str) -> None:
        self.stack, self.name = stack, name
        self.state = State()
        self.old_states: list[State] = []
        self.saved_plan: Plan | None = None


class Estate:
    def __init__(self, random: Random) -> None:
        self._random, self._counter = random, count(1)
        self.configurations = {stack: Configuration() for stack in PRODUCERS}
        self.workspaces = {(stack, "default"): Workspace(stack, "default") for stack in PRODUCERS}
        self.workspaces["app", "blue"] = Workspace("app", "blue")
        for stack in PRODUCERS:
            for _ in range(3):
                self._add_block(stack)
            for _ in range(3):
                self._point_output(stack)

    def edit_configuration(self, stack: str) -> None:
        edits = [self._add_block, self._remove_block, self._move_block, self._rewire_block, self._point_output]
        self._random.choice(edits if len(self.configurations[stack].blocks) > 1 else edits[:1])(stack)

    def _choose_address(self, stack: str) -> str:
        return self._random.choice(sorted(self.configurations[stack].blocks))

    def _choose_free_address(self, stack: str) -> str | None:
        """Return an address that neither the configuration nor any state has, as Terraform requires of a move."""
        states = (each.state for each in self.workspaces.values() if each.stack == stack)
        free = set(ADDRESSES).difference(self.configurations[stack].blocks, *(state.objects for state in states))
        return self._random.choice(sorted(free)) if free else None

    def _add_block(self, stack: str) -> None:
        if address := self._choose_free_address(stack):
            self.configurations[stack].blocks[address] = Block(next(self._counter))
            self._choose_references(stack, address)

    def _remove_block(self, stack: str) -> None:
        self.configurations[stack].remove_block(self._choose_address(stack))

    def _move_block(self, stack: str) -> None:
        if address := self._choose_free_address(stack):
            self.configurations[stack].move_block(self._choose_address(stack), address)

    def _rewire_block(self, stack: str) -> None:
        self._choose_references(stack, self._choose_address(stack))

    def _choose_references(self, stack: str, address: str) -> None:
        configuration, random = self.configurations[stack], self._random
        acyclic = [
            each for each in sorted(configuration.blocks) if address not in configuration.find_dependencies(each)
        ]
        outputs = [OutputReference(producer, output) for producer in PRODUCERS[stack] for output in OUTPUTS]
        block = configuration.blocks[address]
        block.references = {each for each in acyclic if random.random() < 0.35}
        block.output_references = {each for each in outputs if random.random() < 0.3}

    def _point_output(self, stack: str) -> None:
        self.configurations[stack].outputs[self._random.choice(OUTPUTS)] = self._choose_address(stack)

    def make_plan(self, workspace: Workspace, configuration: Configuration, *, is_targeted: bool = False) -> Plan:
        configuration, state = deepcopy(configuration), workspace.state
        stored_addresses = {each.identity: address for address, each in state.objects.items()}
        moves = {
            address: stored_addresses[block.identity]
            for address, block in configuration.blocks.items()
            if stored_addresses.get(block.identity, address) != address
        }
        objects = _apply_moves(state.objects, moves)
        if len(objects) < len(state.objects):  # Terraform skips a move to an address that is in use.
            moves, objects = {}, state.objects
        # Terraform rejects a targeted plan that leaves a move out.
        is_targeted = is_targeted and not moves
        targets = configuration.find_dependencies(self._choose_address(workspace.stack)) if is_targeted else None
        walked = [address for address in configuration.sort_addresses() if targets is None or address in targets]
        remote_outputs = {
            reference.stack: self._read_outputs(reference.stack)
            for address in walked
            for reference in sorted(configuration.blocks[address].output_references)
        }
        actions = {}
        for address in walked:
            block, stored = configuration.blocks[address], objects.get(address)
            local_ids = {objects[each].id if each in objects else None for each in block.references}
            values = _evaluate_outputs(block, remote_outputs)
            is_unchanged = (
                stored and stored.local_ids == local_ids and _get_ids(stored.output_values) == _get_ids(values)
            )
            actions[address] = "no-op" if is_unchanged else "update" if stored else "create"
        if targets is None:
            actions |= dict.fromkeys(sorted(objects.keys() - configuration.blocks.keys()), "delete")
        return Plan(configuration, state.serial, targets, remote_outputs, moves, actions)

    def _read_outputs(self, stack: str) -> dict[str, OutputValue]:
        state = self.workspaces[stack, "default"].state
        return {name: OutputValue(object_id, state.serial) for name, object_id in state.outputs.items()}

    def apply_plan(self, workspace: Workspace, plan: Plan, failing_address: str | None) -> list[str]:
        """Apply `plan` up to `failing_address`, and return the addresses that it completed."""
        workspace.old_states.append(workspace.state)
        state = workspace.state = deepcopy(workspace.state)
        state.serial += 1
        state.objects = _apply_moves(state.objects, plan.moves)
        is_whole = plan.targets is None and failing_address is None
        state.remote_outputs = plan.remote_outputs if is_whole else state.remote_outputs | plan.remote_outputs
        completed = []
        for address, action in plan.actions.items():
            if address == failing_address:
                break
            completed.append(address)
            if action == "delete":
                del state.objects[address]
                continue
            block = plan.configuration.blocks[address]
            state.objects[address] = RemoteObject(
                id=f"thing-{next(self._counter):017x}" if action == "create" else state.objects[address].id,
                identity=block.identity,
                local_ids={state.objects[each].id for each in block.references},
                output_values=_evaluate_outputs(block, plan.remote_outputs),
            )
        outputs = plan.configuration.outputs
        state.outputs = ({} if is_whole else state.outputs) | {
            name: state.objects[target].id for name, target in outputs.items() if target in completed
        }
        return completed

    def restore_state(self, workspace: Workspace) -> None:
        """Push an older state, to which `terraform state push -force` gives a higher serial."""
        workspace.old_states.append(current := workspace.state)
        workspace.state = deepcopy(self._random.choice(workspace.old_states))
        workspace.state.serial = current.serial + 1

    def iterate_objects(self) -> Iterator[tuple[Workspace, str, RemoteObject]]:
        for workspace in self.workspaces.values():
            for address, remote_object in workspace.state.objects.items():
                yield workspace, address, remote_object


def _apply_moves(objects: dict[str, RemoteObject], moves: dict[str, str]) -> dict[str, RemoteObject]:
    new_addresses = {old: new for new, old in moves.items()}
    return {new_addresses.get(address, address): each for address, each in objects.items()}


def _evaluate_outputs(
    block: Block, remote_outputs: dict[str, dict[str, OutputValue]]
) -> dict[OutputReference, OutputValue]:
    """Return the values of the outputs that `block` uses. A missing one is null, as with `try`."""
    return {
        reference: remote_outputs[reference.stack][reference.output]
        for reference in sorted(block.output_references)
        if reference.output in remote_outputs[reference.stack]
    }


def _get_ids(values: dict[OutputReference, OutputValue]) -> dict[OutputReference, str]:
    return {reference: value.object_id for reference, value in values.items()}
