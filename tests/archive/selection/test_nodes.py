"""Resolution of user input to nodes."""

import pytest

from rungraph_archive.queries.dependencies import DependentsQuery
from rungraph_archive.selection.filters import RunFilter
from rungraph_schema.errors import UnknownAddress, UnknownStack
from tests.archive.builders import MODULE_GRAPH
from tests.archive.queries.helpers import query_addresses
from tests.support.builders import add_runs, make_run


@pytest.mark.parametrize(
    ("user_input", "expected"),
    [
        ("r.vpc[0]", ["module.m.r.inner", "r.app", "r.late"]),
        ('module.m["a.b"].r.inner["k"]', ["r.app", "r.late"]),
        ("module.m[a].r.inner.0", ["r.app", "r.late"]),
        (" module.m.r.inner (expand)", ["r.app", "r.late"]),
        ("module.m", ["r.app", "r.late"]),
        ("module.m.id", ["r.app"]),
        ("var.region", ["module.m.r.inner", "r.vpc", "r.app", "r.late"]),
        ('provider["registry.terraform.io/hashicorp/r"]', ["module.m.r.inner", "r.vpc", "r.app", "r.late"]),
    ],
)
def test_address_input_is_normalized(archive, user_input, expected):
    add_runs(archive, make_run(1, MODULE_GRAPH))
    assert query_addresses(archive, DependentsQuery(address=user_input)) == expected


def test_unknown_address_or_stack_raises_with_suggestions(archive):
    add_runs(archive, make_run(1, MODULE_GRAPH), make_run(2, "r.other", command="plan"))
    for user_input, suggestion in [("r.vpcc", "r.vpc"), ("r.inner", "module.m.r.inner"), ("r.vpc.id", "r.vpc")]:
        with pytest.raises(UnknownAddress) as raised:
            archive.execute_query(DependentsQuery(address=user_input))
        assert raised.value.suggestions[0] == suggestion
    with pytest.raises(UnknownAddress, match="outside the filter"):
        archive.execute_query(DependentsQuery(address="r.vpc", filter=RunFilter(commands=["plan"])))
    with pytest.raises(UnknownStack, match="did you mean prod"):
        archive.execute_query(DependentsQuery(address="r.vpc", filter=RunFilter(stacks=["prd"])))
