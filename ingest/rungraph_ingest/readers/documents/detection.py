"""Distinguishes plans, states and `rungraph parse` output from other JSON by their first bytes, in any key order."""

import re

from rungraph_schema.observation import Observation

DOCUMENT_PREAMBLE = re.compile(rb"\s*+(?:\[command\][^\n]* (?:show|state pull)\b[^\n]*\n\s*+)?(?=\{)")
"""The text before the opening brace. Older releases of the setup-terraform action print the command there."""

_TOKEN = re.compile(rb'"(?P<string>(?:[^"\\]|\\.)*+)(?:"(?P<colon>\s*+:)?|\\?\Z)|[\[\]{}]', re.DOTALL)
# A plan or state has one of these keys at or before the first value that extends beyond the head.
_DOCUMENT_KEYS = frozenset({
    "format_version", "terraform_version", "lineage", "encrypted_data", "backend", "modules", "values", "outputs",
    "resources", "check_results", "variables", "planned_values", "resource_changes", "resource_drift",
    "output_changes", "prior_state", "configuration", "checks", "relevant_attributes", "deferred_changes",
    "action_invocations", "deferred_action_invocations",
})  # fmt: skip
_STATE_KEYS = frozenset({"version", "serial", "lineage", "resources"})
_PARSE_OUTPUT_KEYS = frozenset(field.alias for field in Observation.model_fields.values()) | {"resources"}


def is_parse_output(head: bytes) -> bool:
    keys, is_complete = _scan_top_level_keys(head)
    if "parser" in keys and ("format" in keys or "fingerprints" in keys):
        return True
    return not is_complete and keys <= _PARSE_OUTPUT_KEYS and len(keys - _STATE_KEYS) > 1


def is_document_candidate(head: bytes) -> bool:
    """Return True if `head` can be the start of a plan or state. Only the full text can confirm it."""
    keys, _ = _scan_top_level_keys(head)
    return not _DOCUMENT_KEYS.isdisjoint(keys)


def _scan_top_level_keys(head: bytes) -> tuple[set[str], bool]:
    """Return the keys of the JSON object at the start of `head`, and whether that object ends within `head`."""
    keys: set[str] = set()
    preamble = DOCUMENT_PREAMBLE.match(head)
    if not preamble:
        return keys, False
    depth = 0
    for token in _TOKEN.finditer(head, preamble.end()):
        if token["string"] is None:
            depth += 1 if token[0] in b"[{" else -1
            if depth == 0:
                return keys, True
        elif depth == 1 and token["colon"]:
            keys.add(token["string"].decode(errors="replace"))
    return keys, False
