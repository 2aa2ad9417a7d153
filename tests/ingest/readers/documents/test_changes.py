import pytest

from tests.ingest.readers.documents.support import make_change, make_name_fields, make_plan, parse_document

ADDRESS = "aws_x.a"


def parse_plan(*changes, **extra_fields):
    return parse_document(make_plan({ADDRESS: {}}, changes, **extra_fields))


@pytest.mark.parametrize(
    ("before", "after", "unknown", "edited"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {}, ["a"]),
        ({"a": 1, "version": 1}, {"a": None}, {"version": True}, ["a"]),
        ({"rule": [{"id": "x", "port": 1}]}, {"rule": [{"port": 1}]}, {"rule": [{"id": True}]}, []),
        ({"rule": [{"id": "x", "port": 1}]}, {"rule": [{"port": 2}]}, {"rule": [{"id": True}]}, ["rule"]),
        ({"tags": None, "on": None}, {"tags": {}, "on": False}, {}, ["on"]),
    ],
)
def test_update_lists_edited_attributes_and_omits_unknown_ones(before, after, unknown, edited):
    (update,) = parse_plan(make_change(ADDRESS, "update", before=before, after=after, after_unknown=unknown)).changes
    assert update.attributes == edited


def test_deposed_object_is_a_separate_change_and_not_an_instance():
    run = parse_plan(
        make_change(ADDRESS, "no-op"), make_change(ADDRESS, "delete") | {"deposed": "00c0ffee"}, prior={ADDRESS: [{}]}
    )
    assert [(change.address, change.action, change.deposed) for change in run.changes] == [
        (ADDRESS, "delete", "00c0ffee")
    ]
    assert (run.instances, run.mode) == ({ADDRESS: 1}, "normal")


def test_drift_is_not_a_change_and_a_first_refresh_is_not_drift():
    drift = [
        make_change(ADDRESS, "update", before={"size": 1, "tags": None}, after={"size": 2, "tags": {}}),
        make_change("aws_x.b", "update", before={"tags": None}, after={"tags": {}}),
        make_change("aws_x.c", "delete", before={"size": 1}),
    ]
    run = parse_plan(make_change(ADDRESS, "no-op"), resource_drift=drift)
    assert [(change.address, change.action, change.attributes) for change in run.drift] == [
        (ADDRESS, "update", ["size"]),
        ("aws_x.c", "delete", []),
    ]
    assert run.changes == []


@pytest.mark.parametrize(
    "parts",
    [
        {"errored": True, "complete": False},
        {"complete": False, "deferred_changes": [{"reason": "instance_count_unknown"}]},
        {"resource_changes": [make_change(ADDRESS, "transmute")]},
        {"resource_changes": [], "planned_values": {"root_module": {"resources": [make_name_fields(ADDRESS)]}}},
    ],
)
def test_incomplete_plan_has_changes_known_false(parts):
    run = parse_plan(make_change(ADDRESS, "create"), **parts)
    assert (run.changes_known, run.targeted, run.instances) == (False, False, {})
