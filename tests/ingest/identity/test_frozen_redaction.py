"""Run ids cover redacted text, but do not depend on the current redaction patterns."""

import hashlib
import json
import subprocess
import sys

import pytest

from rungraph_ingest.identity.frozen_redaction import redact_for_hashing
from tests.ingest.readers.text.console.support import build_plan_output, parse_console_runs
from tests.ingest.readers.text.support import build_modern_log
from tests.ingest.redaction.test_redaction import LEAKS

PINNED_LEAK_COUNT = 26
PINNED_LEAKS = LEAKS[:PINNED_LEAK_COUNT]
"""The samples that the pinned hashes cover. A sample for a later pattern is appended to `LEAKS` after them."""

# Modules compile the credential table on import, so every other module is imported again after it is extended.
PARSE_WITH_ADDED_PATTERN = """
import io, json, re, sys
from rungraph_ingest.redaction import credentials

pattern = re.compile(r"(?P<secret>acme_\\w+)")
credentials.CREDENTIAL_PATTERNS += (credentials.CredentialPattern("Acme token", ("acme_",), pattern),)
for name in list(sys.modules):
    if name.startswith("rungraph_ingest.") and name != credentials.__name__:
        del sys.modules[name]

from rungraph_ingest.readers.text.api import parse_log
from rungraph_ingest.redaction import redact_text

assert redact_text("acme_0123") == "[redacted]"
[run] = parse_log(io.BytesIO(sys.stdin.buffer.read()), "test.log")
print(json.dumps([run.id, run.fingerprints, run.checkpoints, [exposure.kind for exposure in run.exposures]]))
"""


def build_plan_with_lines(*lines):
    return build_plan_output("a.b").replace("    }", "".join(f"      {line}\n" for line in lines) + "    }")


@pytest.mark.parametrize(
    "log",
    [build_plan_with_lines('+ input = "acme_0123"'), build_modern_log("[DEBUG] using acme_0123")],
    ids=["console", "tf_log"],
)
def test_added_credential_pattern_changes_no_id(log):
    [run] = parse_console_runs(log)
    command = [sys.executable, "-c", PARSE_WITH_ADDED_PATTERN]
    output = subprocess.run(command, input=log.encode(), stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(output) == [run.id, run.fingerprints, run.checkpoints, ["Acme token"]]


def test_run_with_credentials_matches_stored_identity():
    [run] = parse_console_runs(build_plan_with_lines(*PINNED_LEAKS))
    assert (run.id, run.checkpoints) == ("ea055e85ad5e2f94dacf0c47", ["4cb3149a7f1fc852"])


def test_output_for_each_credential_matches_stored_digest():
    redacted = "\n".join(redact_for_hashing(PINNED_LEAKS))
    assert "CANARY" not in redacted
    assert hashlib.sha256(redacted.encode()).hexdigest()[:16] == "fe58fd23bdf66a12"


def test_console_fingerprints_cannot_confirm_guessed_secret():
    [first], [second] = (parse_console_runs(build_plan_with_lines(f'+ password = "{pin}"')) for pin in ("1234", "4321"))
    assert first.fingerprints == second.fingerprints
