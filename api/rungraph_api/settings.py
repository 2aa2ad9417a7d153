"""The server's settings. Each comes from `RUNGRAPH_` and its name in upper case; lists are comma-separated."""

from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from rungraph_archive.reader import DEFAULT_INDEX_BYTES
from rungraph_schema.errors import InvalidInput


def _split_commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.split(",") if part.strip()]


StringList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]
TokenList = Annotated[list[Annotated[SecretStr, Field(min_length=16)]], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RUNGRAPH_", env_ignore_empty=True)

    read_tokens: TokenList = []
    write_tokens: TokenList = []
    allowed_origins: StringList = []

    max_index_bytes: PositiveInt = DEFAULT_INDEX_BYTES
    max_query_depth: PositiveInt = 12
    max_query_aliases: PositiveInt = 50
    max_query_tokens: PositiveInt = 2000
    max_result_values: PositiveInt = 150_000
    max_query_seconds: PositiveFloat = 30
    max_body_bytes: PositiveInt = 32 << 20
    max_upload_bytes: PositiveInt = 4 << 30
    max_upload_seconds: PositiveFloat = 900
    max_idle_seconds: PositiveFloat = 30
    max_expanded_bytes: PositiveInt = 16 << 30


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        variable = f"RUNGRAPH_{str(first_error['loc'][0]).upper()}"
        is_invalid_token = variable.endswith("_TOKENS") and len(first_error["loc"]) > 1
        reason = "each token must have 16 characters or more" if is_invalid_token else first_error["msg"]
        raise InvalidInput(f"{variable}: {reason}") from None
