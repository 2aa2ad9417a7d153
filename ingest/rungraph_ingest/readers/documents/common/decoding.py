"""Decodes parts of a plan or state on demand."""

from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from rungraph_schema.errors import UnreadableLog

NULL = Raw(b"null")


def _parse_number(text: str) -> int | float:
    """Parse a JSON float, as an integer if it is whole, since jq may rewrite 1.0 as 1."""
    number = float(text)
    return int(number) if number.is_integer() else number


_UNTYPED_DECODER = msgspec.json.Decoder(float_hook=_parse_number)


def decode_as[T](text: Raw | memoryview, target_type: type[T]) -> T:
    """Decode the JSON `text` as `target_type`. Raise `UnreadableLog` if its structure differs."""
    try:
        return _get_decoder(target_type).decode(text)  # type: ignore[arg-type, no-any-return]
    except msgspec.ValidationError as error:  # Its message contains types and field names, and no values.
        raise UnreadableLog(f"does not match Terraform's plan or state schema ({error})") from None


def decode_value(text: Raw | memoryview) -> Any:
    return _UNTYPED_DECODER.decode(text)


def decode_object(text: Raw) -> dict[str, Any]:
    """Decode `text` if it is a JSON object, and otherwise return an empty dictionary."""
    value = _UNTYPED_DECODER.decode(text)
    return value if isinstance(value, dict) else {}


@cache
def _get_decoder(target_type: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(target_type)
