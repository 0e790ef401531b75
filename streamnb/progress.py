"""How far a job has come. Jobs report here; the command line decides how it looks."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

log = logging.getLogger("streamnb")

Advance = Callable[[int], None]
Display = Callable[[str, int], contextlib.AbstractContextManager[Advance]]
"""Given what is being done and its total bytes, gives a function to report bytes done."""

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def log_lines(doing: str, total: int) -> Iterator[Advance]:
    started = logged = time.monotonic()
    done, lock = 0, threading.Lock()

    def report(n_bytes: int) -> None:
        nonlocal done, logged
        with lock:
            done += n_bytes
            if done and time.monotonic() - logged >= _SECONDS_BETWEEN_LINES:
                logged = time.monotonic()
                rate = done / (logged - started)
                log.info(
                    f"{doing}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB, "
                    f"{rate / 1e6:,.0f} MB/s, {max(total - done, 0) / rate:,.0f} s left"
                )

    yield report


display: ContextVar[Display] = ContextVar("display", default=log_lines)

advance: ContextVar[Advance] = ContextVar("advance", default=lambda _: None)
"""A running task calls this with the bytes it has read. It raises if the job has stopped."""


def showing(doing: str, total: int) -> contextlib.AbstractContextManager[Advance]:
    """Work of no known size is not shown."""
    return display.get()(doing, total) if total else contextlib.nullcontext(lambda _: None)


@contextlib.contextmanager
def reporting_to(listener: Advance) -> Iterator[None]:
    token = advance.set(listener)
    try:
        yield
    finally:
        advance.reset(token)


@contextlib.contextmanager
def without_bars() -> Iterator[None]:
    token = display.set(log_lines)
    try:
        yield
    finally:
        display.reset(token)
