"""REST under /v1, with its OpenAPI document at /openapi.json."""
