"""A seeded, synthetic workload: the CI runs of many stacks."""

import hashlib
import heapq
import pickle
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice, pairwise
from random import Random
from typing import Any

from rungraph_schema.addresses import MODULE_END, MODULE_START, is_resource, parse_address
from rungraph_schema.changes import Change, ChangeStep, Failure
from rungraph_schema.enums import Action, ChangeStatus, GraphCoverage, Outcome
from rungraph_schema.observation import Observation, ProviderVersion
from rungraph_schema.shape import Edge, Shape

STACK_COUNT = 20
MIN_RESOURCE_COUNT = 30
MAX_RESOURCE_COUNT = 2000
MODULE_SIZE = 25
PROVIDER = "provider.aws"
ROOT_RESOURCE = "aws_vpc.main"
"""Every other resource of a stack depends on it."""
RESOURCE_TYPES = ["subnet", "security_group", "iam_role", "instance", "route53_record", "s3_bucket", "lambda_function"]
START = datetime(2024, 1, 1, tzinfo=UTC)

StackRun = tuple[str, Observation]


class PickledRuns:
    """Serialized runs. Iteration yields new objects that no other run shares, as a parser process would."""

    def __init__(self, runs: Iterable[StackRun]) -> None:
        self._pickles = list(map(pickle.dumps, runs))

    def __len__(self) -> int:
        return len(self._pickles)

    def __iter__(self) -> Iterator[StackRun]:
        return map(pickle.loads, self._pickles)


def build_shape(references: Iterable[Edge]) -> Shape:
    edges = set(references)
    nodes = {PROVIDER}.union(*edges)
    for node in list(nodes):
        if module := parse_address(node).module:
            nodes |= {module + MODULE_START, module + MODULE_END}
            edges |= {(node, module + MODULE_START), (module + MODULE_END, node)}
    attachments = [(node, PROVIDER) for node in sorted(filter(is_resource, nodes))]
    return Shape.model_construct(nodes=sorted(nodes), references=sorted(edges), attachments=attachments, orphans=[])


def build_run(stack: str, number: int, shape: Shape, **fields: Any) -> Observation:
    digest = hashlib.sha256(f"{stack} {number}".encode()).hexdigest()
    defaults: dict[str, Any] = {
        "id": digest[:16],
        "fingerprints": [digest[16:32], *(digest[index : index + 8] for index in range(15))],
        "source": f"logs/{stack}/{number}.log",
        "version": "1.9.8",
        "command": "apply",
        "outcome": Outcome.SUCCEEDED,
        "graph": GraphCoverage.COMPLETE,
        "started_at": START + timedelta(hours=number),
        "shape": shape,
        "changes_known": True,
    }
    return Observation.model_construct(**defaults | fields)


class SyntheticConfiguration:
    """Resources that each reference a few earlier, mostly recent ones; across modules, via outputs and variables."""

    def __init__(self, size: int, random: Random) -> None:
        self._random = random
        self._numbers = count(1)
        self.resources: dict[str, list[Edge]] = {ROOT_RESOURCE: [(PROVIDER, "var.region")]}
        for _ in range(size - 1):
            self.add_resource()

    def add_resource(self) -> str:
        number = next(self._numbers)
        module_index = number // MODULE_SIZE
        module_prefix = f"module.m{module_index}." if module_index % 4 else ""
        address = f"{module_prefix}aws_{RESOURCE_TYPES[number % len(RESOURCE_TYPES)]}.r{number}"
        self.resources[address] = self._generate_references(address, list(self.resources))
        return address

    def edit_resources(self) -> list[str]:
        """Regenerate one resource's references, remove and add up to two, and return the edited and added addresses."""
        addresses = list(self.resources)
        index = self._random.randrange(1, len(addresses))
        self.resources[addresses[index]] = self._generate_references(addresses[index], addresses[:index])
        referenced = {target for edges in self.resources.values() for _, target in edges}
        leaves = [address for address in addresses if address not in referenced and address != addresses[index]]
        for leaf in self._random.sample(leaves, min(len(leaves), self._random.randint(0, 2))):
            del self.resources[leaf]
        return [addresses[index], *(self.add_resource() for _ in range(self._random.randint(0, 2)))]

    def _generate_references(self, address: str, earlier: list[str]) -> list[Edge]:
        random = self._random
        module = parse_address(address).module
        prefix = f"{module}." if module else ""
        edges = [(address, f"{prefix}local.tags"), (f"{prefix}local.tags", f"{prefix}var.name")]
        for _ in range(random.choice([1, 1, 2, 2, 3])):
            draw = random.random()
            if draw < 0.6:
                candidates = earlier[-8:]
            elif draw < 0.85:
                candidates = earlier[:10]
            else:
                candidates = earlier
            target = random.choice(candidates)
            target_name = target.rpartition(".")[2]
            target_module = parse_address(target).module
            path = [address]
            if target_module != module:
                if module:
                    path.append(f"{module}.var.{target_name}")
                if target_module:
                    path.append(f"{target_module}.output.{target_name}")
            path.append(target)
            edges += pairwise(path)
        return edges

    def to_shape(self) -> Shape:
        return build_shape(edge for edges in self.resources.values() for edge in edges)


def generate_history(stack: str, size: int, graph_random: Random, repeats: int) -> Iterator[Observation]:
    """Yield endless runs of `stack`; a quarter change the graph. `repeats` multiplies the runs but not the shapes."""
    configuration = SyntheticConfiguration(size, graph_random)
    event_random = Random(graph_random.random())
    numbers = count()
    shape = previous_shape = configuration.to_shape()
    changed = list(configuration.resources)
    while True:
        is_partial = graph_random.random() < 0.03
        observed_shape = build_shape(shape.references[: len(shape.references) // 2]) if is_partial else shape
        evidence = event_random.choices(
            range(100, 40_000), k=len(observed_shape.references) + len(observed_shape.attachments)
        )
        for number in islice(numbers, repeats):
            graph = GraphCoverage.PARTIAL if is_partial else GraphCoverage.COMPLETE
            fields = _generate_change_fields(number, changed, event_random)
            yield build_run(stack, number, observed_shape, graph=graph, evidence=evidence, **fields)
            changed = event_random.sample(list(configuration.resources), event_random.randint(0, 3))
        if (draw := graph_random.random()) < 0.05:
            shape, previous_shape = previous_shape, shape  # A branch's plan, and then main's again.
        elif draw < 0.25:
            changed = configuration.edit_resources()
            shape, previous_shape = configuration.to_shape(), shape


def _generate_change_fields(number: int, changed: list[str], random: Random) -> dict[str, Any]:
    providers = [ProviderVersion(name="aws", version=f"5.{number // 40}.0")]
    action = Action.UPDATE if number else Action.CREATE
    if number and random.random() < 0.5:
        return {
            "providers": providers,
            "command": "plan",
            "changes": [Change(address=address, action=action) for address in changed],
        }
    failed = changed[-1:] if random.random() < 0.15 else []
    changes = []
    timestamp = START + timedelta(hours=number)
    for address in changed:
        status = ChangeStatus.FAILED if address in failed else ChangeStatus.APPLIED
        started_at, timestamp = timestamp, timestamp + timedelta(seconds=random.uniform(0.1, 1))
        step = ChangeStep(action=action, status=status, started_at=started_at, ended_at=timestamp)
        changes.append(Change(address=address, action=action, status=status, steps=[step]))
    failures = [Failure(address=address, message=f"updating {address}: status 429") for address in failed]
    outcome = Outcome.FAILED if failed else Outcome.SUCCEEDED
    return {"providers": providers, "changes": changes, "failures": failures, "outcome": outcome}


def generate_workload(seed: int, repeats: int = 1) -> Iterator[StackRun]:
    """Yield endless runs, round-robin over the stacks. A tenth of the runs are delayed by up to ten rounds."""
    random = Random(seed)
    sizes = [
        round(MIN_RESOURCE_COUNT * (MAX_RESOURCE_COUNT / MIN_RESOURCE_COUNT) ** (index / (STACK_COUNT - 1)))
        for index in range(STACK_COUNT)
    ]
    histories = {
        f"stack-{index:02}": generate_history(f"stack-{index:02}", size, Random(random.random()), repeats)
        for index, size in enumerate(sizes)
    }
    pending: list[tuple[int, str, int, Observation]] = []
    for round_index in count():
        for stack, runs in histories.items():
            # Both values are drawn for every run: skipping one would change the workload of a seed.
            delay = random.randint(1, 10)
            is_late = random.random() < 0.1
            arrival_round = round_index + delay if is_late else round_index
            heapq.heappush(pending, (arrival_round, stack, round_index, next(runs)))
        while pending and pending[0][0] <= round_index:
            _, stack, _, run = heapq.heappop(pending)
            yield stack, run
