"""WhyQuery paths and evidence."""

import pytest

from rungraph_archive.queries.why import WhyQuery
from rungraph_schema.errors import UnknownAddress
from tests.archive.builders import MODULE_GRAPH
from tests.support.builders import add_runs, make_run


def test_why_cites_evidence_from_last_run_containing_path(archive):
    run, later_run = add_runs(archive, make_run(1, MODULE_GRAPH), make_run(2, "r.late var.region"))
    result = archive.execute_query(WhyQuery(dependent="r.late", dependency="var.region"))
    assert (result.run.id, result.current) == (run.id, False)
    assert [(step.dependency, step.via) for step in result.nodes] == [
        ("module.m", "reference"),
        ("module.m.r.inner", "module"),
        ("provider.r", "provider"),
        ("var.region", "reference"),
    ]
    line = run.evidence[run.shape.references.index(("provider.r", "var.region"))]
    assert (result.nodes[-1].source, result.nodes[-1].line) == ("1.log", line)
    assert not archive.execute_query(WhyQuery(dependent="r.late", dependency="var.region", run=later_run.id)).holds
    with pytest.raises(UnknownAddress):
        archive.execute_query(WhyQuery(dependent="r.latte", dependency="var.region"))
