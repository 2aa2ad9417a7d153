"""Every form of guard protects its resource, on random graphs, whether or not the plan's stack is known."""

import random
from collections import Counter
from itertools import product
from typing import NamedTuple

import pytest

from rungraph_archive.archive import open_archive
from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import UnknownAddress
from rungraph_schema.keys import KeyKind, hash_cloud_id, hash_key
from rungraph_schema.observation import ExternalRead, OutputRead, ProvidedKey
from tests.support.builders import add_runs, make_change, make_run

REMOTE_STATE = "data.terraform_remote_state.network"
RESOURCE_COUNT = 5
GUARD_FORMS = ["address", "glob", "instance", "module", "stack address", "stack glob", "stack module", "cloud id"]


class StackResource(NamedTuple):
    stack: str
    module: str
    name: str
    instance_key: str
    cloud_id: str

    @property
    def address(self):
        return f"{self.module}.{self.name}" if self.module else self.name

    @property
    def instance(self):
        return self.address + self.instance_key


class LinkedStacks:
    """Random resources in `network` and `app`, some of which use outputs of `network`. Each has a module of its own."""

    def __init__(self, rng):
        self.dependencies = {}
        for stack in ("network", "app"):
            for index in range(RESOURCE_COUNT):
                label = f"{stack}{index}"
                module = ["", f"module.{label}", f"module.{label}.module.inner"][(index + 1) % 3]
                key, cloud_id = rng.choice(["[0]", '["eu.west"]', '["a:b"]']), f"vpc-{rng.getrandbits(68):017x}"
                dependencies = [other for other in self.dependencies if rng.random() < 0.2]
                if label == "app0":
                    dependencies.append(rng.choice(list(self.dependencies)))
                self.dependencies[StackResource(stack, module, f"aws_vpc.{label}", key, cloud_id)] = set(dependencies)

    def depends_on(self, resource, other):
        return resource == other or any(self.depends_on(direct, other) for direct in self.dependencies[resource])

    def build_run(self, number, stack, **fields):
        chains, reads = [], []
        provided_keys = [ProvidedKey(key=hash_key(KeyKind.LOCATION, f"s3://states/{stack}"))]
        for resource, dependencies in self.dependencies.items():
            if resource.stack != stack:
                continue
            chains.append(f"output.{resource.name.removeprefix('aws_vpc.')}>{resource.address}")
            provided_keys.append(ProvidedKey(key=hash_cloud_id(resource.cloud_id), node=resource.address))
            for dependency in sorted(dependencies):
                if dependency.stack == stack:
                    chains.append(f"{resource.address}>{dependency.address}")
                else:
                    chains.append(f"{resource.address}>{REMOTE_STATE}")
                    output = dependency.name.removeprefix("aws_vpc.")
                    reads.append(OutputRead(node=resource.address, output=output, named=True))
        if reads:
            keys = [hash_key(KeyKind.LOCATION, "s3://states/network")]
            fields["uses"] = [ExternalRead(via="remote-state", node=REMOTE_STATE, keys=keys, reads=reads)]
        return make_run(number, " ".join(chains), provides=provided_keys, **fields)


def format_guard(resource, form):
    """Return a guard that names only `resource`, or None if `form` does not apply to it."""
    root_module = resource.module.removesuffix(".module.inner")
    return {
        "address": resource.address,
        "glob": "*" + resource.name.replace("vpc", "v?c"),
        "instance": resource.instance,
        "module": root_module or None,
        "stack address": f"{resource.stack}:{resource.address}",
        "stack glob": f"{resource.stack[:2]}*:*{resource.name}",
        "stack module": f"{resource.stack}:{root_module}" if root_module else None,
        "cloud id": resource.cloud_id,
    }[form]


def get_verdict(archive, guard, **options):
    try:
        return archive.execute_query(ImpactQuery(fail_on=[guard], **options)).gate.verdict
    except UnknownAddress:
        return "unknown address"


@pytest.mark.parametrize("stack_source", ["filter", "archived run", "unknown"])
def test_a_delete_passes_only_if_the_guarded_resource_does_not_depend_on_it(empty_store, stack_source, request):
    case_counts = Counter()
    for seed in range(2 if request.node.callspec.params["empty_store"] == "neo4j" else 4):
        rng = random.Random(seed)
        stacks = LinkedStacks(rng)
        with open_archive(empty_store()) as archive:
            for number, stack in enumerate(("network", "app")):
                changes = [make_change(each.instance, "create") for each in stacks.dependencies if each.stack == stack]
                add_runs(archive, stacks.build_run(number, stack, changes=changes), stack=stack)
            for number, deleted in enumerate(stacks.dependencies, start=2):
                changes = [make_change(deleted.instance, rng.choice(["delete", "replace"]), "planned")]
                plan = stacks.build_run(number, deleted.stack, command="plan", changes=changes)
                options = {"plan": plan.model_dump_json()}
                if stack_source == "filter":
                    options["filter"] = RunFilter(stacks=[deleted.stack])
                elif stack_source == "archived run":
                    options = {"run": archive.add(plan, deleted.stack).id}
                for guarded, form in product(stacks.dependencies, GUARD_FORMS):
                    is_affected = stacks.depends_on(guarded, deleted)
                    if not (guard := format_guard(guarded, form)) or (not is_affected and rng.random() < 0.8):
                        continue
                    verdict = get_verdict(archive, guard, **options)
                    context = f"seed {seed}: deleting {deleted.stack}:{deleted.instance} with the guard {guard}"
                    if is_affected and (stack_source != "unknown" or guarded.stack == deleted.stack):
                        assert verdict == "blocked", context
                    elif is_affected:
                        assert verdict != "passed", context
                        assert get_verdict(archive, guard, allow_unmatched=True, **options) != "passed", context
                    elif stack_source != "unknown" and not (guarded.stack == "network" and deleted.stack == "app"):
                        assert verdict == "passed", context
                    elif stack_source != "unknown":
                        # A guard without a stack names nothing if its resource is only upstream of the plan.
                        assert get_verdict(archive, guard, allow_unmatched=True, **options) == "passed", context
                    case_counts[form, is_affected, guarded.stack == deleted.stack] += 1
    assert set(case_counts) == set(product(GUARD_FORMS, [False, True], [False, True]))


@pytest.mark.parametrize(("guard", "allow_unmatched"), [("aws_db.*", False), ("aws_db.main", True)])
def test_a_plan_of_an_unknown_stack_does_not_pass_a_guard_that_matches_a_consumer(archive, guard, allow_unmatched):
    """The guard names no stack. It also matches an unaffected resource of the plan, or is allowed to match none."""
    keys = [hash_key(KeyKind.LOCATION, "s3://states/network")]
    shape, provided_keys = "output.vpc>aws_vpc.main aws_db.audit", [ProvidedKey(key=keys[0])]
    reads = [OutputRead(node="aws_db.main", output="vpc", named=True)]
    remote_state = ExternalRead(via="remote-state", node=REMOTE_STATE, keys=keys, reads=reads)
    archive.add(make_run(1, shape, provides=provided_keys), "network")
    archive.add(make_run(2, f"aws_db.main>{REMOTE_STATE}", uses=[remote_state]), "app")
    changes = [make_change("aws_vpc.main", "replace", "planned")]
    plan = make_run(3, shape, command="plan", provides=provided_keys, changes=changes, changed_outputs=["output.vpc"])
    options = {"plan": plan.model_dump_json(), "allow_unmatched": allow_unmatched}

    assert get_verdict(archive, guard, filter=RunFilter(stacks=["network"]), **options) == "blocked"
    assert get_verdict(archive, guard, **options) != "passed"
