"""Overlap reading with the work on what was read."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

has_idle_thread: ContextVar[Callable[[], bool]] = ContextVar("idle", default=lambda: False)
"""For a running step to ask whether its scheduler has a thread with nothing to do."""

_TOO_FEW_TO_HELP = 4


def ahead_if_idle(items: Iterator[T], always: bool) -> Iterator[T]:
    """A compressed file, a huge row group or a job's last task cannot be shared in another way."""
    is_idle = has_idle_thread.get()
    for count, item in enumerate(items, 1):
        yield item
        if always or (count >= _TOO_FEW_TO_HELP and is_idle()):
            yield from _ahead(items)
            return


def _ahead(items: Iterator[T]) -> Iterator[T]:
    """Produce the next item on another thread."""
    ready: queue.Queue[tuple[bool, Any]] = queue.Queue(1)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((True, item))
                if abandoned.is_set():
                    return
            ready.put((False, None))
        except BaseException as error:
            ready.put((False, error))

    threading.Thread(target=produce, daemon=True).start()
    try:
        while (message := ready.get())[0]:
            yield message[1]
        if message[1] is not None:
            raise message[1]
    finally:
        abandoned.set()
        with contextlib.suppress(queue.Empty):
            ready.get_nowait()
