"""Schemathesis hooks and checks, loaded through SCHEMATHESIS_HOOKS."""

import json
import os
import re

import schemathesis

NAMES = json.loads(os.environ["STRESS_NAMES"])
STRING_PATTERN = r'"(?:[^"\\]|\\.)*"'
CLIENT_ERROR_CODES = {"INVALID_INPUT", "UNKNOWN_ADDRESS", "UNKNOWN_STACK", "UNKNOWN_RUN", "LIMIT_EXCEEDED"}

schemathesis.serializer.alias("application/x-ndjson", "application/octet-stream")


@schemathesis.check
def check_only_client_errors(ctx, response, case):
    """Allow only CLIENT_ERROR_CODES. The built-in check treats every resolver error as a server error."""
    assert response.status_code == 200
    assert {error["extensions"]["code"] for error in response.json().get("errors", ())} <= CLIENT_ERROR_CODES


@schemathesis.hook
def before_call(ctx, case, kwargs):
    """Substitute stored names and a null cursor in two thirds of the queries, so that they pass validation."""
    if case.path != "/graphql" or len(case.body) % 3 == 0:
        return
    query = re.sub(rf"\bafter: {STRING_PATTERN}", "after: null", case.body)
    query = re.sub(r"\b(first|maxDepth): -?\d+", rf"\1: {1 + len(query) % 5}", query)
    for argument, names in NAMES.items():
        query = re.sub(rf"\b{argument}: {STRING_PATTERN}", f'{argument}: "{names[len(query) % len(names)]}"', query)
    case.body = query
