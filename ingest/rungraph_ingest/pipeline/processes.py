"""Maps a function over items in child processes that never outlive their parent.

ProcessPoolExecutor cannot cancel a running task, leaves its children running when the parent is killed, and fails
every task when one child dies.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int, on_killed: Callable[[Item], Result]
) -> Generator[Result]:
    """Yield `function(item)` for `items` in completion order, or `on_killed(item)` if the child process dies.

    Each of the `jobs` children has one item at a time, so results do not accumulate behind a slow consumer.
    """
    pending_items = deque(items)
    children: dict[Connection, BaseProcess] = {}
    active_items: dict[Connection, Item] = {}

    def start_child() -> Connection:
        # A forked child would share the locks of the parent's threads, and its connection to the store.
        context = multiprocessing.get_context("spawn")
        parent_end, child_end = context.Pipe()
        with child_end:
            child = context.Process(target=_process_items, args=(function, child_end), daemon=True)
            child.start()
        children[parent_end] = child
        return parent_end

    def send_next_item(pipe: Connection) -> None:
        active_items[pipe] = pending_items.popleft()
        with suppress(OSError):  # A dead child is detected when its pipe is read.
            pipe.send(active_items[pipe])

    def stop_child(pipe: Connection) -> None:
        child = children.pop(pipe)
        child.kill()
        child.join()
        pipe.close()

    try:
        while pending_items and len(active_items) < jobs:
            send_next_item(start_child())
        while active_items:
            ready = wait(list(active_items))
            ready_pipes = [pipe for pipe in active_items if pipe in ready]
            for pipe in ready_pipes:
                item = active_items.pop(pipe)
                try:
                    result = pipe.recv()
                except EOFError, OSError:
                    result = on_killed(item)
                    stop_child(pipe)
                if pending_items:
                    send_next_item(pipe if pipe in children else start_child())
                yield result
    finally:
        for pipe in list(children):
            stop_child(pipe)


def _process_items(function: Callable[[Any], Any], pipe: Connection) -> None:
    """Apply `function` to each item received on `pipe` and send back the result, until the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C also reaches the parent, which stops its children.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(function(pipe.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
