import pytest
from graphql import build_schema as parse_sdl
from graphql import find_breaking_changes, find_dangerous_changes

from rungraph_archive.queries.runs import RunsQuery
from tests.api.graphql.support import SCHEMA, count_store_calls, execute_graphql
from tests.support.builders import REPOSITORY_ROOT, add_runs, make_change, make_failure, make_run


def test_the_committed_sdl_is_current():
    assert (REPOSITORY_ROOT / "schema/schema.graphql").read_text() == f"{SCHEMA}\n", "run `make schema`"


def test_schema_has_no_breaking_changes_since_the_release():
    released, generated = (
        parse_sdl((REPOSITORY_ROOT / "tests/api/graphql/schema-released.graphql").read_text()),
        parse_sdl(str(SCHEMA)),
    )
    assert find_breaking_changes(released, generated) == []
    assert [change for change in find_dangerous_changes(released, generated) if "DEFAULT" in change.type.name] == []


def test_every_type_field_and_argument_is_described():
    types = [named_type for name, named_type in parse_sdl(str(SCHEMA)).type_map.items() if not name.startswith("__")]
    fields = [field for named_type in types for field in getattr(named_type, "fields", {}).values()]
    arguments = [argument for field in fields for argument in getattr(field, "args", {}).values()]
    assert len(arguments) > 100
    assert [definition for definition in (*types, *fields, *arguments) if not definition.description] == []


RUN_FIELDS = """resources { totalCount } references { totalCount } providers { totalCount } changes { totalCount }
         timing { totalCount } explain { totalCount } failures { nodes { run { id } blocked { totalCount } } }"""

NODE_FIELDS = """inStack { name } dependents { totalCount } dependencies { totalCount } history { totalCount }
          changes { totalCount } failures { nodes { message node { address } } }"""
STACK_FIELDS = f"""runs {{ totalCount }} deployedRun {{ id }} changes {{ totalCount }} upstream {{ totalCount }}
            downstream {{ totalCount }} links {{ totalCount }} resources {{ nodes {{ {NODE_FIELDS} }} }}"""


@pytest.mark.parametrize(
    "query",
    [
        f"runs(first: N) {{ nodes {{ {RUN_FIELDS} }} }}",
        f'dependents(address: "r.hub", first: N) {{ nodes {{ runs {{ nodes {{ {RUN_FIELDS} }} }} }} }}',
        f"stacks(first: N) {{ nodes {{ {STACK_FIELDS} }} }}",
        f"search(first: N) {{ nodes {{ {NODE_FIELDS} }} }}",
        "changes(first: N) { nodes { inStack { name } node { address } run { plan { id } drift { totalCount } } } }",
        'impact(addresses: ["r.hub"], first: N) { totalCount }',
        'history(address: "r.hub", first: N) { totalCount }',
        *(f"{name}(first: N) {{ totalCount }}" for name in ("search", "versions", "stacks", "flaky")),
    ],
)
def test_store_calls_do_not_grow_with_the_rows_of_a_page(archive, query):
    for number in range(12):
        run = make_run(
            2 * number,
            "r.a>r.hub>provider.r",
            outcome="failed",
            failures=[make_failure("r.hub")],
            changes=[make_change("r.hub")],
            skipped=["r.a"],
        )
        add_runs(archive, run, make_run(2 * number + 1, run.shape), stack=f"stack-{number}")

    def count_calls(row_count):
        return count_store_calls(archive, f"{{ {query.replace('N)', f'{row_count})')} }}")

    assert count_calls(24) <= count_calls(3)


def test_internal_error_hides_its_details(archive, monkeypatch):
    monkeypatch.setattr(RunsQuery, "execute", lambda self, session: {}["/etc/secret"])
    (error,) = execute_graphql(archive, "{ runs { totalCount } }").errors
    assert error.extensions == {"code": "INTERNAL"}
    assert "secret" not in str(error.formatted)
