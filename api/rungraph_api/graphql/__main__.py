"""Print the SDL, for `make schema`."""

from rungraph_api.graphql.schema import build_schema
from rungraph_api.settings import Settings

print(build_schema(Settings.model_construct()))
