from annotationlib import get_annotations
from importlib import import_module
from typing import get_args

import pytest

from rungraph_archive.queries.registry import QUERY_REGISTRY, load_query_class
from rungraph_cli.presenters.registry import PRESENTER_REGISTRY, load_presenter

PRESENTER_MODULES = ("changes", "dependencies", "failures", "impact", "inventory", "runs")


def find_type_arguments(presenter):
    for module_name in PRESENTER_MODULES:
        module = import_module(f"rungraph_cli.presenters.{module_name}")
        for name, annotation in get_annotations(module).items():
            if getattr(module, name) is presenter:
                return get_args(annotation)
    raise LookupError(presenter.summary)


def test_every_query_has_a_presenter():
    assert PRESENTER_REGISTRY.keys() == QUERY_REGISTRY.keys()


@pytest.mark.parametrize("name", QUERY_REGISTRY)
def test_presenter_is_declared_for_the_result_type_of_its_query(name):
    _, result_type, _ = find_type_arguments(load_presenter(name))
    assert result_type is load_query_class(name).get_result_type()
