"""Query results share no mutable state with the archive."""

from dataclasses import fields, is_dataclass

from rungraph_archive.queries.registry import QUERY_REGISTRY, load_query_class
from tests.support.builders import add_runs


def clear_recursively(value):
    """Empty every list and dict in `value`, and set every dataclass field to None."""
    if is_dataclass(value):
        for field in fields(value):
            clear_recursively(getattr(value, field.name))
            object.__setattr__(value, field.name, None)
    elif isinstance(value, list):
        for item in value:
            clear_recursively(item)
        value.clear()
    elif isinstance(value, dict):
        value.clear()


def test_mutating_result_does_not_affect_later_results(archive, example_runs):
    add_runs(archive, *example_runs[:-1])
    add_runs(archive, example_runs[-1], stack="hostile")
    arguments = {
        "address": "aws_vpc.eks",
        "other": "aws_subnet.db",
        "run": example_runs[5].id,
        "id": example_runs[5].id,
    }
    arguments |= {"dependent": "aws_subnet.db", "dependency": "aws_vpc.eks"}
    for name in QUERY_REGISTRY:
        query_class = load_query_class(name)
        query = query_class(
            **{field.name: arguments[field.name] for field in fields(query_class) if field.name in arguments}
        )
        if name == "graph":
            query.run = None
        result = archive.execute_query(query)
        before = repr(result)
        clear_recursively(result)
        assert repr(archive.execute_query(query)) == before, name
