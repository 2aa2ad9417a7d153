"""Fuzzes the parser with atheris. Not part of the test suite.

    python -m tests.fuzz.fuzz_parser /tmp/fuzz-corpus -max_total_time=300

An empty corpus directory is seeded from the recorded logs. Add a regression test for each failure.
"""

import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["rungraph_ingest.readers", "rungraph_ingest.redaction"]):
    from tests.fuzz.invariants import check_invariants

from rungraph_ingest.readers.text.tf_log import messages
from tests.ingest.readers.text.support import LOGS, WRAPPERS, read_recorded_log


def seed_corpus(directory):
    """Write short logs to `directory`: two lines for each keyword, in order, and the last console lines."""
    keywords = re.compile(
        "|".join(re.escape(keyword) for message in messages.ALL_MESSAGES for keyword in message.keywords).encode()
    )
    wrappers = list(WRAPPERS.values())
    for number, path in enumerate(sorted(LOGS.rglob("*.log.xz"))):
        lines = read_recorded_log(str(path.relative_to(LOGS)).removesuffix(".log.xz")).splitlines(keepends=True)
        seen, kept = [], []
        for line in lines:
            if (match := keywords.search(line)) and seen.count(match[0]) < 2:
                seen.append(match[0])
                kept.append(line[:300].rstrip() + b"\n")
        log = b"".join(kept + lines[-15:])
        (directory / f"plain-{number}").write_bytes(log)
        (directory / f"wrapped-{number}").write_bytes(wrappers[number % len(wrappers)](log))


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    if not any(corpus.iterdir()):
        seed_corpus(corpus)
    atheris.Setup(sys.argv, check_invariants)
    atheris.Fuzz()
