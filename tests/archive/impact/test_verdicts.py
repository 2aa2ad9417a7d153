"""Gate verdicts for synthetic plans in one stack."""

import pytest

from rungraph_archive.queries.impact import ImpactQuery
from rungraph_archive.selection.filters import RunFilter
from tests.support.builders import add_runs, make_change, make_run

PROD = RunFilter(stacks=["prod"])


@pytest.mark.parametrize(
    ("glob", "plan", "verdict"),
    [
        ("other.*", {}, "passed"),
        ("r.net", {}, "blocked"),
        ('r.net["a"]', {}, "blocked"),
        ("db.*", {}, "blocked"),
        ("module.m", {}, "blocked"),
        ("db.*", {"changes": []}, "passed"),
        ("other.*", {"graph": "partial"}, "undecided"),
        ("other.*", {"changes_known": False}, "undecided"),
        ("other.*", {"outcome": "failed"}, "undecided"),
    ],
)
def test_gate_checks_changes_and_dependents_and_fails_closed(archive, glob, plan, verdict):
    graph = "module.m.db.main>r.mid>r.net other.x"
    add_runs(archive, make_run(1, graph))
    run = make_run(2, graph, **{"command": "plan", "changes": [make_change('r.net["a"]', status="planned")]} | plan)
    query = ImpactQuery(plan=run.model_dump_json(), filter=PROD, fail_on=[glob], max_depth=1)
    assert archive.execute_query(query).gate.verdict == verdict
