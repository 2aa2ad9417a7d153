"""Sample logs, archive builders and process helpers for the ingest tests."""

import io
import lzma
import os
import subprocess
import sys
import tarfile
import time
import zipfile
from functools import cache
from pathlib import Path

from rungraph_ingest.api import read_runs
from rungraph_ingest.readers.options import ParseOptions
from rungraph_schema.ingest_results import IngestResult, IngestStatus
from rungraph_schema.observation import Observation

EXAMPLES = Path(__file__).parents[2] / "examples"
PARSE_OPTIONS = ParseOptions(timezone=None, started_at=None)
RUNGRAPH = str(Path(sys.executable).with_name("rungraph"))


@cache
def load_example_log(number):
    """Return the example log `number`. Logs 2, 4 and 7 are small, and each contains one apply."""
    (path,) = EXAMPLES.glob(f"history-{number:02}-*.log.xz")
    return lzma.decompress(path.read_bytes())


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def make_zip(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


class NonSeekableStream(io.RawIOBase):
    """A stream that cannot seek, and returns its first bytes one at a time."""

    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[: 1 if self.content.tell() < 10 else 5000])


def parse_bytes(content, name="a.log", **kwargs):
    return list(read_runs(io.BytesIO(content), name, PARSE_OPTIONS, **kwargs))


def make_observation(number, **fields):
    fields = {"command": "apply", "source": "a.log", "position": number} | fields
    return Observation(id=f"{number:08x}" * 2, fingerprints=[f"{number:08x}"], **fields)


class RecordingSink:
    """A sink that records each run and its stack."""

    def __init__(self):
        self.runs, self.stacks = [], []

    def add(self, run, stack, *, grouped=True):
        self.runs.append(run)
        self.stacks.append(stack)
        return IngestResult(id=run.id, stack=stack, verdict=IngestStatus.STORED)


def run_cli(*arguments, stdin=b"", cwd=None, env=None):
    environment = os.environ | {"COLUMNS": "200"} | (env or {})
    command = [RUNGRAPH, *map(str, arguments)]
    process = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, env=environment, timeout=120)
    return subprocess.CompletedProcess(command, process.returncode, process.stdout.decode(), process.stderr.decode())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was still false after 60 s"
        time.sleep(0.05)
    return result
