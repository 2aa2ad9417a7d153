"""Dataclasses whose fields have descriptions.

Queries and results are plain dataclasses, because result rows come from the index and need no validation.
Pydantic reads their field metadata as it reads a `Field`. GraphQL and `--help` take their descriptions from it.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field
from typing import Any, dataclass_transform

PUBLIC_NAMES: dict[str, str] = {}
"""The published type name for each class name that `public_name` has pinned."""


def documented_field(description: str, default: Any = MISSING, **constraints: Any) -> Any:
    return field(default=default, metadata={"description": description, **constraints})


def public_name[Class: type](name: str) -> Callable[[Class], Class]:
    """Return a class decorator that pins the type's `name` in GraphQL and OpenAPI, whatever its Python name is."""

    def register_name(cls: Class) -> Class:
        PUBLIC_NAMES[cls.__name__] = name
        return cls

    return register_name


def get_public_name(cls: type) -> str:
    return PUBLIC_NAMES.get(cls.__name__, cls.__name__)


def to_camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


@dataclass_transform(kw_only_default=True)
class DocumentedModel:
    """Each subclass is a keyword-only dataclass whose JSON keys are in camel case."""

    __pydantic_config__: Any = {  # noqa: RUF012
        "alias_generator": to_camel_case,
        "validate_by_name": True,
        "serialize_by_alias": True,
    }

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # `dataclass` compiles each generated method at import, so `__eq__` and `__repr__` are inherited instead.
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        """Return text that is equal only for equal values, so that it can be a memoization key."""
        return f"{type(self).__name__}({vars(self)})"
