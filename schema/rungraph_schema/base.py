"""The base class and the constrained field types of an observation's models."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

MAX_MESSAGE_LENGTH = 2_000
MAX_ADDRESS_LENGTH = 2_000  # At 3 bytes a character, this still fits in a key of a Neo4j index.


def _convert_to_utc(timestamp: datetime) -> datetime:
    if not 1970 <= timestamp.year <= 9000:
        raise ValueError("the year must be between 1970 and 9000")
    return timestamp.astimezone(UTC)


UtcDatetime = Annotated[AwareDatetime, AfterValidator(_convert_to_utc)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
NodeAddress = Annotated[str, Field(min_length=1, max_length=MAX_ADDRESS_LENGTH, pattern=r"^[^\x00-\x1f]+$")]
Instance = Annotated[str, Field(min_length=1, max_length=MAX_ADDRESS_LENGTH)]
Message = Annotated[str, Field(max_length=MAX_MESSAGE_LENGTH)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{4,64}$")]
Key = Annotated[str, Field(pattern=r"^[a-z]{2,10}:[0-9a-f]{16,64}$")]
"""Made by `rungraph_schema.keys`."""


class FrozenModel(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # Most queries read no observation, and building the models would double their time.
    )
