"""Overlap reading with the work on what was read."""

import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Produce the next item on another thread, for work that cannot be split."""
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
