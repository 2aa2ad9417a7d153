"""Defers the signals that would terminate the recorder, so that it can forward them and still store the run."""

import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Thread
from time import monotonic

from rungraph_schema.errors import RungraphError

FORWARDED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
POLL_INTERVAL_SECONDS = 0.05


class WaitAborted(RungraphError):
    """The recorder stopped waiting for a task, which may still complete."""


@dataclass
class SignalQueue:
    numbers: list[signal.Signals]
    pending: deque[int] = field(default_factory=deque)
    """The signals that were received and not yet handled."""

    def wait_for[T](self, task: Callable[[], T], timeout_seconds: float) -> T:
        """Return the result of `task`, which runs in a daemon thread.

        Raise `WaitAborted` on a signal or after `timeout_seconds`. The thread then runs until the process exits.
        """
        result: Future[T] = Future()

        def run_task() -> None:
            try:
                result.set_result(task())
            except BaseException as error:
                result.set_exception(error)

        Thread(target=run_task, daemon=True).start()
        deadline = monotonic() + timeout_seconds
        while not wait([result], POLL_INTERVAL_SECONDS).done:
            if self.pending:
                raise WaitAborted(f"stopped by {signal.Signals(self.pending[0]).name}")
            if monotonic() > deadline:
                raise WaitAborted(f"timed out after {timeout_seconds:.0f} s")
        return result.result()


@contextmanager
def defer_signals() -> Iterator[SignalQueue]:
    """Queue the signals in `FORWARDED_SIGNALS` instead of handling them. Call this on the main thread."""
    # An ignored signal, as under nohup, must remain ignored in the command.
    numbers = [signal.Signals[name] for name in FORWARDED_SIGNALS]
    signals = SignalQueue([number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN])
    previous_handlers = {}
    for number in signals.numbers:
        previous_handlers[number] = signal.signal(number, lambda received, _: signals.pending.append(received))
    try:
        yield signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
