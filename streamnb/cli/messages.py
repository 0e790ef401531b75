"""Messages and progress on standard error: bars on a terminal, plain lines in a log."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from streamnb import progress
from streamnb.strings import printable


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a running bar redirects it.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_messages() -> Iterator[None]:
    handler = _Lines()
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    token = progress.display.set(_bar if sys.stderr.isatty() else progress.log_lines)
    try:
        yield
    finally:
        progress.display.reset(token)
        progress.log.removeHandler(handler)


@contextlib.contextmanager
def _bar(doing: str, total: int) -> Iterator[progress.Advance]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with bars.Progress(
        doing, *columns, console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda n_bytes: bar.advance(task, n_bytes)
