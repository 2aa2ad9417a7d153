"""A random history of an estate, with the files that reach the archive and the dependencies that those files show.

No archive can know of a dependency that only lost files show. A dependency is *witnessed* if a delivered file shows
it, and it has held under known addresses ever since.
"""

from copy import deepcopy
from random import Random
from typing import NamedTuple

from rungraph_schema.observation import Observation
from tests.archive.simulation.estate import Estate, Plan, Workspace
from tests.archive.simulation.files import FileWriter, reduce_to_console


class ObjectReference(NamedTuple):
    """One remote object holds the id of another."""

    dependent_id: str
    dependency_id: str


class Location(NamedTuple):
    workspace: Workspace
    address: str


class History:
    def __init__(self, random: Random, log_rate: float, state_rate: float) -> None:
        """Each log and each state is delivered at once with the probability of its rate, and else late or never."""
        self.estate, self.files = Estate(random), FileWriter(logs_serials=random.random() < 0.5)
        self._random, self._log_rate, self._state_rate = random, log_rate, state_rate
        self._delivered: list[tuple[str, Observation]] = []
        self._delayed: list[tuple[str, Observation]] = []
        self._is_saved_plan_delivered: dict[Workspace, bool] = {}
        self._witnessed_outputs: set[tuple[str, int, str]] = set()
        """The stack, serial and object id of each output value that a delivered file traces to its resource."""
        self.witnessed: set[ObjectReference] = set()

    def take_files(self) -> list[tuple[str, Observation]]:
        """Return the stack and the content of each file that arrives now, in random order."""
        self._random.shuffle(self._delayed)
        late_count = len(self._delayed) // 3
        files = self._delivered + self._delayed[:late_count]
        self._delivered, self._delayed = [], self._delayed[late_count:]
        return self._random.sample(files, len(files))

    def locate_objects(self) -> dict[str, Location]:
        return {each.id: Location(workspace, address) for workspace, address, each in self.estate.iterate_objects()}

    def find_dependencies(self) -> set[ObjectReference]:
        existing = self.locate_objects()
        return {
            ObjectReference(each.id, held_id)
            for _, _, each in self.estate.iterate_objects()
            for held_id in (*each.local_ids, *(value.object_id for value in each.output_values.values()))
            if held_id in existing
        }

    def run_random_operation(self) -> None:
        random, estate = self._random, self.estate
        workspace = random.choice(list(estate.workspaces.values()))
        for _ in range(random.choice([0, 1, 1, 2])):
            estate.edit_configuration(workspace.stack)
        operation = random.choice(["apply"] * 5 + ["plan", "save", "save", "restore"])
        saved_plan, workspace.saved_plan = workspace.saved_plan, None
        if saved_plan and random.random() < 0.8:
            self._apply(workspace, saved_plan, is_saved=True, may_fail=True)
        elif operation == "restore":
            self._restore(workspace)
        else:
            plan = estate.make_plan(
                workspace, estate.configurations[workspace.stack], is_targeted=random.random() < 0.3
            )
            if operation == "apply":
                self._apply(workspace, plan, is_saved=False, may_fail=True)
                return
            is_saved = operation == "save"
            is_delivered = self._deliver_log(workspace, plan, None, is_saved=is_saved)
            if is_saved:
                workspace.saved_plan, self._is_saved_plan_delivered[workspace] = plan, is_delivered

    def apply_everything(self) -> None:
        """Apply each whole configuration successfully, producers first."""
        for workspace in self.estate.workspaces.values():
            workspace.saved_plan = None
            plan = self.estate.make_plan(workspace, self.estate.configurations[workspace.stack])
            self._apply(workspace, plan, is_saved=False, may_fail=False)

    def write_deleting_plan(self, location: Location) -> Observation:
        """Return the log of a plan that removes the resource at `location` from the configuration."""
        workspace = location.workspace
        configuration = deepcopy(self.estate.configurations[workspace.stack])
        identity = workspace.state.objects[location.address].identity
        for address, block in list(configuration.blocks.items()):
            if block.identity == identity or address == location.address:
                configuration.remove_block(address)
        return self.files.write_log(workspace, self.estate.make_plan(workspace, configuration))

    def _apply(self, workspace: Workspace, plan: Plan, *, is_saved: bool, may_fail: bool) -> None:
        changed = [address for address, action in plan.actions.items() if action != "no-op"]
        failing_address = self._random.choice(changed) if may_fail and changed and self._random.random() < 0.3 else None
        before = self.locate_objects()
        completed = self.estate.apply_plan(workspace, plan, failing_address)
        is_logged = self._deliver_log(workspace, plan, completed, is_saved=is_saved)
        # The apply of a saved plan shows neither its moves nor what it read.
        is_logged = is_logged and (not is_saved or self._is_saved_plan_delivered[workspace])
        self._forget_ended(before, are_moves_logged=is_logged)
        if is_logged:
            outputs = [name for name, target in plan.configuration.outputs.items() if target in completed]
            self._witness(workspace, [each for each in completed if each in workspace.state.objects], outputs)
        self._deliver_state(workspace)

    def _restore(self, workspace: Workspace) -> None:
        before = self.locate_objects()
        self.estate.restore_state(workspace)
        self._forget_ended(before, are_moves_logged=False)
        self._deliver_state(workspace)

    def _deliver_log(self, workspace: Workspace, plan: Plan, completed: list[str] | None, *, is_saved: bool) -> bool:
        names_outputs = self._random.random() < 0.5
        log = self.files.write_log(workspace, plan, completed, is_saved=is_saved, names_outputs=names_outputs)
        if self._deliver(workspace, log, self._log_rate):
            return True
        self._deliver(workspace, reduce_to_console(self._reidentify(log)), 0.2)
        return False

    @staticmethod
    def _reidentify(log: Observation) -> Observation:
        return log.model_copy(update={"id": log.id[::-1], "fingerprints": [log.id[::-1]]})

    def _deliver_state(self, workspace: Workspace) -> None:
        state = workspace.state
        if self._deliver(workspace, self.files.write_state(workspace), self._state_rate):
            self._witness(workspace, list(state.objects), list(state.outputs))

    def _deliver(self, workspace: Workspace, file: Observation, rate: float) -> bool:
        if is_delivered := self._random.random() < rate:
            self._delivered.append((workspace.stack, file))
        elif rate and self._random.random() < 0.3:
            self._delayed.append((workspace.stack, file))
        return is_delivered

    def _forget_ended(self, before: dict[str, Location], *, are_moves_logged: bool) -> None:
        after = self.locate_objects()
        lost_ids = {
            each for each in before if each not in after or (after[each] != before[each] and not are_moves_logged)
        }
        self.witnessed = {each for each in self.witnessed & self.find_dependencies() if lost_ids.isdisjoint(each)}
        self._witnessed_outputs = {each for each in self._witnessed_outputs if each[2] not in lost_ids}

    def _witness(self, workspace: Workspace, addresses: list[str], outputs: list[str]) -> None:
        """Record that a delivered file shows `addresses` and `outputs` as the state of `workspace` now has them."""
        state, shown = workspace.state, set()
        self._witnessed_outputs |= {(workspace.stack, state.serial, state.outputs[name]) for name in outputs}
        for remote_object in (state.objects[address] for address in addresses):
            shown |= {ObjectReference(remote_object.id, held_id) for held_id in remote_object.local_ids}
            shown |= {
                ObjectReference(remote_object.id, value.object_id)
                for reference, value in remote_object.output_values.items()
                if (reference.stack, value.serial, value.object_id) in self._witnessed_outputs
            }
        self.witnessed |= shown & self.find_dependencies()
