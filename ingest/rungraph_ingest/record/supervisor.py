"""The supervisor process that runs beside a recorded command. It is a script that uses only the standard library.

It does three things that the recorder cannot do for itself:

- It distinguishes a signal sent to the whole process group, such as Ctrl-C, from one sent to the recorder alone. Only
  the latter may be forwarded: on a second signal Terraform aborts, and may lose state.
- If the recorder is killed, it drains the log pipe, on which Terraform would otherwise block forever.
- It forwards the command's stderr, and appends a copy to the log, which has only the summary of each error.
  Terraform would die at its next error message if the process that read them had been killed.
"""

import os
import select
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

# A process manager that signals processes one by one reaches this process slightly after the recorder.
SIGNAL_DELIVERY_DELAY_SECONDS = 0.1
SIGNAL_WINDOW_SECONDS = 1.0
STDERR_FLUSH_TIMEOUT_SECONDS = 1.0
COMMAND_EXITED = b"\0"
"""The request that the recorder sends instead of a signal number when the command has exited."""
MAX_STDERR_COPY_BYTES = 1 << 20
READ_SIZE = 1 << 16
STDIN, STDOUT, STDERR = 0, 1, 2


def forward_stderr(source: int, copy: bytearray) -> None:
    """Write everything from the descriptor `source` to stderr, and its first `MAX_STDERR_COPY_BYTES` to `copy`."""
    with suppress(OSError):  # A pseudo-terminal reports its end as an error.
        while chunk := os.read(source, READ_SIZE):
            copy += chunk[: MAX_STDERR_COPY_BYTES - len(copy)]
            with suppress(OSError):  # The reader of stderr may have exited.
                while chunk:
                    select.select([], [STDERR], [])
                    with suppress(BlockingIOError):
                        chunk = chunk[os.write(STDERR, chunk) :]
    # This process may outlive the command, and a CI job ends only when its output is closed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def main(log_path: Path, log_pipe: int, stderr_pipe: int, signal_numbers: list[int]) -> None:
    """Answer each one-byte request on stdin with whether that signal arrived recently, and then drain `log_pipe`."""
    received_at: dict[int, float] = {}
    for number in signal_numbers:
        signal.signal(number, lambda number, _: received_at.update({number: time.monotonic()}))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signal_numbers)
    stderr_copy = bytearray()
    forwarder = threading.Thread(target=forward_stderr, args=(stderr_pipe, stderr_copy))
    forwarder.start()
    try:
        while request := os.read(STDIN, 1):
            if request == COMMAND_EXITED:
                forwarder.join(STDERR_FLUSH_TIMEOUT_SECONDS)
                log_path.write_bytes(bytes(stderr_copy))
            else:
                time.sleep(SIGNAL_DELIVERY_DELAY_SECONDS)
            number = request[0]
            is_recent = number in received_at and time.monotonic() - received_at[number] < SIGNAL_WINDOW_SECONDS
            os.write(STDOUT, bytes([is_recent]))
    except BrokenPipeError:  # The recorder was killed while it waited for the response.
        pass
    finally:
        os.set_blocking(log_pipe, True)
        while os.read(log_pipe, READ_SIZE):
            pass
        shutil.rmtree(log_path.parent, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), [int(number) for number in sys.argv[4:]])
