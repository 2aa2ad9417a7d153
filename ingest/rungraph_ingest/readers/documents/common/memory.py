"""Reduces the memory of small models, of which a large plan or state yields hundreds of thousands."""

from functools import cache

from rungraph_schema.base import FrozenModel


def share_field_set[M: FrozenModel](model: M) -> M:
    """Make `model` use a shared set of field names, which about halves its memory. A frozen model never mutates it."""
    object.__setattr__(model, "__pydantic_fields_set__", _intern_field_set(frozenset(model.model_fields_set)))
    return model


@cache
def _intern_field_set(names: frozenset[str]) -> set[str]:
    return set(names)
