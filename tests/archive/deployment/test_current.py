"""The `current` flag after each kind of run."""

import pytest

from rungraph_archive.queries.dependencies import DependenciesQuery, DependentsQuery
from tests.support.builders import add_runs, make_change, make_run


def query_current_flags(archive, address):
    return {row.address: row.current for row in archive.execute_query(DependentsQuery(address=address)).nodes}


@pytest.mark.parametrize(
    ("later_fields", "is_current"),
    [
        ({}, False),
        ({"command": "plan"}, True),
        ({"graph": "partial"}, True),
        ({"outcome": "failed"}, True),
        ({"mode": "refresh-only"}, True),
        ({"shape": "r.a>r.b", "command": "destroy"}, False),
        ({"shape": "r.a>r.b", "mode": "destroy"}, False),
        ({"shape": "r.a>r.b", "command": "destroy", "targeted": True}, True),
        ({"shape": "r.b", "orphans": ["r.a"]}, False),
        ({"shape": "r.b", "orphans": ["r.a"], "targeted": True}, True),
        ({"shape": "r.b", "orphans": ["r.a"], "targeted": True, "changes": [make_change("r.a[0]", "forget")]}, False),
    ],
)
def test_current_flag_follows_deployed_graph(archive, later_fields, is_current):
    add_runs(archive, make_run(2, **{"shape": "r.a r.b"} | later_fields), make_run(1, "r.a>r.b"))
    assert query_current_flags(archive, "r.b") == {"r.a": is_current}
    assert archive.execute_query(DependenciesQuery(address="r.a")).nodes[0].current is is_current


def test_current_is_none_for_ungrouped_stack(archive):
    archive.add(make_run(1, "r.a>r.b"), "1.log-abc", grouped=False)
    assert query_current_flags(archive, "r.b") == {"r.a": None}
