"""The gate on addresses in other stacks."""

import pytest

from rungraph_archive.queries.impact import ImpactQuery
from rungraph_schema.errors import InvalidInput, UnknownAddress
from tests.archive.links.builders import (
    APP_GRAPH,
    NETWORK_GRAPH,
    VPC_ID,
    add_stack_runs,
    make_app_run,
    make_lookup,
    make_network_run,
    make_state_read,
)
from tests.support.builders import make_change

SHAPE = f"{NETWORK_GRAPH} r.inner r.db"


@pytest.fixture
def run_gate(archive):
    add_stack_runs(archive, ("network", make_network_run(1, shape=SHAPE)), ("app", make_app_run(2)))

    def run_gate(*guards, changed_address="r.vpc", action="replace", outputs=(), **options):
        changes = [make_change(changed_address, action, "planned")] if changed_address else []
        plan = make_network_run(50, shape=SHAPE, command="plan", changes=changes, changed_outputs=outputs)
        archive.add(plan, "network")
        try:
            gate_result = archive.execute_query(ImpactQuery(run=plan.id, fail_on=list(guards), **options)).gate
        finally:
            archive.delete_runs([plan.id])
        return gate_result.verdict, *((match.stack, match.address, match.certain) for match in gate_result.matches)

    return run_gate


@pytest.mark.parametrize("guard", ["app:r.web", "r.web", "a*:r.w*", " app:r.web ", 'app:r.web["a:b"]'])
def test_guard_in_another_stack_blocks(run_gate, guard):
    assert run_gate(guard) == ("blocked", ("app", "r.web", True))
    assert run_gate(guard, changed_address="r.topic") == ("passed",)


def test_update_and_changed_output_block(run_gate):
    assert run_gate("app:r.web", action="update")[0] == "blocked"
    assert run_gate("app:r.web", changed_address=None, outputs=["output.vpc"])[0] == "blocked"
    assert run_gate("app:r.web", action="update", fail_on_action=["delete"]) == ("passed",)


def test_qualified_guard_matches_only_its_stack(archive, run_gate):
    add_stack_runs(
        archive, ("staging", make_network_run(3, "staging")), ("preview", make_app_run(4, "staging", "preview"))
    )
    assert run_gate("preview:r.web") == run_gate("staging:r.vpc") == ("passed",)
    assert run_gate("network:r.vpc") == ("blocked", ("network", "r.vpc", True))


def test_uncertain_path_blocks_and_removed_path_passes(archive, run_gate):
    add_stack_runs(archive, ("app", make_app_run(3, uses=[make_state_read("network")])))
    assert run_gate("app:r.alarm") == ("blocked", ("app", "r.alarm", False))
    add_stack_runs(archive, ("app", make_app_run(4, shape="r.web r.alarm", uses=[])))
    assert run_gate("app:r.alarm") == ("passed",)


def test_guard_matches_previous_address_and_cloud_id(archive, run_gate):
    moved, shape = [make_change("r.site", "move", moved_from="r.web")], APP_GRAPH.replace("r.web", "r.site")
    uses = [make_state_read("network", named=[("r.site", "vpc"), ("r.alarm", "topic")])]
    add_stack_runs(
        archive, ("app", make_app_run(3, shape=shape, uses=uses, changes=moved, ids=[("r.site", "i-0123abcd")]))
    )
    assert run_gate("app:r.web") == run_gate("i-0123abcd") == ("blocked", ("app", "r.site", True))


def test_gate_traverses_lookup_link(archive, run_gate):
    add_stack_runs(archive, ("network", make_network_run(3, shape=SHAPE, ids=[("r.inner", VPC_ID)])))
    add_stack_runs(archive, ("watch", make_network_run(4, "watch", "r.probe>data.r.found", uses=[make_lookup(VPC_ID)])))
    assert run_gate("watch:r.probe", changed_address="r.inner") == ("blocked", ("watch", "r.probe", True))


def test_unresolved_link_downstream_of_lookup_is_undecided(archive, run_gate):
    add_stack_runs(archive, ("network", make_network_run(3, shape=SHAPE, ids=[("r.inner", VPC_ID)])))
    add_stack_runs(
        archive, ("watch", make_network_run(4, "watch", "output.vpc>data.r.found", uses=[make_lookup(VPC_ID)]))
    )
    add_stack_runs(archive, ("lost", make_app_run(5, "unknown", "lost")))
    assert run_gate("lost:r.web", changed_address="r.inner") == ("undecided",)


def test_plan_without_stack_is_undecided_for_guard_in_another_stack(archive):
    add_stack_runs(archive, ("network", make_network_run(1)), ("app", make_app_run(2)))
    plan = make_network_run(3, command="plan", changes=[make_change("r.vpc", "replace", "planned")]).model_dump_json()
    assert archive.execute_query(ImpactQuery(plan=plan, fail_on=["app:r.alarm"])).gate.verdict == "undecided"


@pytest.mark.parametrize("guard", ["app:r.web", "i-0123abcd"])
def test_plan_without_stack_is_compared_with_guards_of_every_stack(archive, guard):
    add_stack_runs(archive, ("network", make_network_run(1)), ("app", make_app_run(2, ids=[("r.web", "i-0123abcd")])))
    plan = make_app_run(3, command="plan", changes=[make_change("r.web", "delete", "planned")]).model_dump_json()
    assert archive.execute_query(ImpactQuery(plan=plan, fail_on=[guard])).gate.verdict == "blocked"


@pytest.mark.parametrize("guard", ["lost:r.db", "r.db"])
def test_guard_depending_on_unresolved_link_is_undecided(archive, run_gate, guard):
    add_stack_runs(archive, ("lost", make_app_run(3, "unknown", "lost", shape=f"{APP_GRAPH} r.db>r.web")))
    assert run_gate(guard) == ("undecided",)
    assert (
        run_gate(guard, changed_address="r.inner") == run_gate("app:r.alarm") == run_gate("network:r.db") == ("passed",)
    )


@pytest.mark.parametrize(
    ("guard", "suggestion"), [("app:r.wbe", "app:r.web"), ("ap:r.web", "app:r.web"), ("r.wbe", "")]
)
def test_misspelled_guard_raises_with_suggestion(run_gate, guard, suggestion):
    with pytest.raises(UnknownAddress, match="names nothing") as error:
        run_gate(guard, changed_address="r.inner")
    assert suggestion in str(error.value)
    assert run_gate(guard, changed_address="r.inner", allow_unmatched=True) == ("passed",)


@pytest.mark.parametrize("guard", ["app:", "app:r.web,app:r.alarm", "app:r.web app:r.alarm", "app,dns:r.web"])
def test_malformed_guard_is_rejected(run_gate, guard):
    with pytest.raises(InvalidInput):
        run_gate(guard, allow_unmatched=True)


def test_within_stack_excludes_guards_in_other_stacks(run_gate):
    assert run_gate("r.db", within_stack=True) == ("passed",)
    with pytest.raises(UnknownAddress):
        run_gate("app:r.web", within_stack=True)
