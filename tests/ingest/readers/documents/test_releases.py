"""One change, recorded with five releases by releases/record."""

import pytest

from tests.ingest.readers.documents.support import compute_closure, load_recording, parse_document

RELEASES = ["terraform-0.12.31", "terraform-0.13.7", "terraform-1.5.7", "terraform-1.15.5", "opentofu-1.11.5"]
BASE, HIDDEN, MIDDLE, OLD, GONE, TOP = (
    f"null_resource.{name}" for name in ("base", "hidden", "middle", "old", "gone", "top")
)
EACH = "module.unit.null_resource.each"
ALWAYS = {(HIDDEN, BASE), (EACH, HIDDEN), (EACH, BASE)}

pytestmark = pytest.mark.parametrize("release", RELEASES)


@pytest.mark.parametrize("form", ["state", "shown"])
def test_state_shows_the_deployed_graph(release, form):
    run = parse_document(load_recording(f"{release}/{form}"))
    assert (run.kind, run.command, run.outcome, run.graph) == ("state", "state", "succeeded", "partial")
    assert f"{run.tool}-{run.version}" == release
    assert compute_closure(run.shape.edges) == ALWAYS | {(MIDDLE, OLD), (GONE, BASE)}
    assert (EACH, BASE) not in run.shape.references
    assert ("output.unit", EACH) in run.shape.references
    counts = {node: count for node, count in run.instances.items() if count}
    assert counts == {BASE: 1, HIDDEN: 2, MIDDLE: 1, OLD: 1, GONE: 1, EACH: 2}
    assert bool(run.lineage) == bool(run.serial) == (form == "state")
    assert dict(run.shape.attachments).get(OLD) == ("provider.null.far" if form == "state" else None)


def test_plan_shows_its_changes_and_no_false_path(release):
    run = parse_document(load_recording(f"{release}/change"))
    assert (run.kind, run.command, run.saved_plan, run.graph) == ("plan", "plan", True, "partial")
    assert (run.mode, run.targeted, run.outcome, run.changes_known) == ("normal", False, "succeeded", True)
    assert f"{run.tool}-{run.version}" == release
    assert [(change.address, change.action, change.attributes) for change in run.changes] == [
        (GONE, "delete", []),
        (MIDDLE, "replace", ["triggers"]),
        (TOP, "create", []),
    ]
    is_old = "-0." in release
    assert run.changes[1].forced_by == ([] if is_old else ["triggers"])
    assert (run.started_at is None) == is_old
    assert run.changed_outputs == []
    assert run.shape.orphans == [GONE]
    assert run.instances == {BASE: 1, HIDDEN: 2, MIDDLE: 1, OLD: 1, GONE: 0, TOP: 1, EACH: 2, "null_resource.none": 0}
    assert compute_closure(run.shape.edges) == ALWAYS | {(MIDDLE, BASE), (TOP, MIDDLE), (TOP, BASE)}
    assert dict(run.shape.attachments)[OLD] == "provider.null.far"


def test_destroy_mode_is_inferred_from_the_changes(release):
    run = parse_document(load_recording(f"{release}/destroy"))
    assert (run.mode, run.targeted, len(run.changes)) == ("destroy", False, 8)
    assert not any(run.instances.values())


def test_targeted_plan_is_never_reported_as_complete(release):
    run = parse_document(load_recording(f"{release}/targeted"))
    if release == "terraform-1.5.7":  # This release writes the same JSON for a failed plan.
        assert (run.outcome, run.changes_known) == ("unknown", False)
    else:
        assert (run.targeted, run.walked, run.instances[TOP]) == (True, [BASE, MIDDLE], 0)
