"""A named pipe in a private directory, used as TF_LOG_PATH so that the raw log is never written to disk."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
lazy import termios  # Windows has neither termios nor tty, and imports this module for `record --help`.
lazy import tty

from rungraph_ingest.api import read_runs
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.record import supervisor
from rungraph_ingest.redaction import RECORDED_SOURCE
from rungraph_ingest.sources.problems import FileProblem, classify_error
from rungraph_ingest.sources.streams import CHUNK_SIZE, ChunkStream
from rungraph_schema.errors import NotALog
from rungraph_schema.observation import Observation

_COMMAND_MESSAGE = re.compile(rb'\] +CLI command args: \[\]string\{"([\w-]{1,40})"')
_MAX_MATCH_LENGTH = 100


class LogPipe:
    """Parses the data written to `path` until `close` is called. The pipe is always drained, so no writer blocks."""

    def __init__(self, options: ParseOptions, signal_numbers: Collection[int]) -> None:
        self.runs: list[Observation] = []
        self.command_counts: Counter[str] = Counter()
        self.problem: FileProblem | None = None
        self._finished = threading.Event()
        with ExitStack() as cleanup:
            directory = tempfile.mkdtemp(prefix="rungraph-")
            cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
            self.path = Path(directory, "log")
            os.mkfifo(self.path, 0o600)
            self._pipe = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            cleanup.callback(os.close, self._pipe)
            stderr_pipe, self.stderr_descriptor = _open_stderr_channel()
            """The command's stderr. Data written to it is both displayed and parsed."""
            try:
                self._supervisor = _start_supervisor(self.path, self._pipe, stderr_pipe, signal_numbers)
            finally:
                os.close(stderr_pipe)
            cleanup.callback(self._stop_supervisor)
            # This writer prevents an end of file before the command opens it, or between two runs.
            self._writer = os.open(self.path, os.O_WRONLY)
            self._parser_thread = threading.Thread(target=self._parse_log, args=(options,), daemon=True)
            self._parser_thread.start()
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        os.close(self.stderr_descriptor)
        self._query_supervisor(supervisor.COMMAND_EXITED)
        self._finished.set()
        os.close(self._writer)
        self._parser_thread.join()
        self._cleanup.close()

    def is_group_signal(self, signal_number: int) -> bool:
        """Return whether `signal_number`, which was just received, was also sent to the rest of the process group."""
        return self._query_supervisor(bytes([signal_number]))

    def _query_supervisor(self, request: bytes) -> bool:
        assert self._supervisor.stdin and self._supervisor.stdout  # noqa: PT018
        with suppress(OSError):
            self._supervisor.stdin.write(request)
            return self._supervisor.stdout.read(1) == b"\1"
        return False

    def _stop_supervisor(self) -> None:
        # The supervisor keeps running if the command left a process that still writes to the log.
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.communicate(timeout=1)

    def _read_chunks(self) -> Iterator[bytes]:
        while True:
            is_finished = self._finished.is_set()
            try:
                if not (chunk := os.read(self._pipe, CHUNK_SIZE)):
                    return
                yield chunk
            except BlockingIOError:
                if is_finished:
                    return
                select.select([self._pipe], [], [], 0.1)

    def _count_commands(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield `chunks`, counting in `command_counts` each Terraform command that they show to start."""
        tail = b""
        for chunk in chunks:
            text = tail + chunk
            if b"CLI command args" in text:
                for match in _COMMAND_MESSAGE.finditer(text):
                    if match.end() > len(tail):  # A match within `tail` was counted with the previous chunk.
                        self.command_counts[match[1].decode()] += 1
            tail = text[-_MAX_MATCH_LENGTH:]
            yield chunk

    def _parse_log(self, options: ParseOptions) -> None:
        chunks = self._count_commands(self._read_chunks())
        try:
            for run in read_runs(ChunkStream(chunks).binary, RECORDED_SOURCE, options):
                self.runs.append(run)
        except NotALog:
            pass
        except Exception as error:
            self.problem = classify_error(RECORDED_SOURCE, error)
        for _ in chunks:  # Drain the pipe after a parse error.
            pass


def _open_stderr_channel() -> tuple[int, int]:
    """Return both ends of a pipe or, if stderr is a terminal, of one as wide, since Terraform wraps errors to it."""
    if not os.isatty(2):
        return os.pipe()
    reader, writer = os.openpty()
    tty.setraw(writer)
    termios.tcsetwinsize(writer, termios.tcgetwinsize(2))
    return reader, writer


def _start_supervisor(
    log_path: Path, pipe: int, stderr_pipe: int, signal_numbers: Collection[int]
) -> subprocess.Popen[bytes]:
    # The supervisor inherits the mask, so a signal stays pending until its handlers are installed.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal_numbers)
    arguments = [f"{number:d}" for number in (pipe, stderr_pipe, *signal_numbers)]
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, log_path, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=[pipe, stderr_pipe],
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
