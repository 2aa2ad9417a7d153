"""The functions that the example clients share. They need only the standard library."""

import json
import os
import sys
from urllib.error import URLError
from urllib.request import Request, urlopen


def execute_query(server: str, query: str, **variables: object) -> dict:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("RUNGRAPH_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    body = json.dumps({"query": query, "variables": variables}).encode()
    try:
        with urlopen(Request(f"{server.rstrip('/')}/graphql", body, headers), timeout=60) as reply:
            answer = json.load(reply)
    except URLError as error:
        sys.exit(f"{server}: {error.reason}")
    if errors := answer.get("errors"):
        sys.exit(errors[0]["message"])
    return answer["data"]


def format_code(text: str) -> str:
    """Return `text` as a Markdown code span that no character of it can close."""
    return "`" + "".join(char if char.isprintable() and char != "`" else " " for char in text) + "`"
