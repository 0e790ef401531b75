"""What runs on a cluster's workers, around the steps and beside them."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from streamnb import locations, progress
from streamnb.errors import ClusterError, StorageError
from streamnb.version import __version__

T = TypeVar("T")

_lock = threading.Lock()
_running: list[str] = []
"""The job of each step that is running in this process."""
_stopped: deque[str] = deque(maxlen=1000)


def run_step(job: str, version: str, function: Callable[..., T], *inputs: Any) -> T:
    """The version is checked here too, since a worker may join after the job has started."""
    if version != __version__:
        raise ClusterError(f"Every worker needs streamnb {version}, but one has {__version__}.")

    def check_is_wanted(_: int) -> None:
        if job in _stopped:
            raise CancelledError

    with _lock:
        check_is_wanted(0)
        _running.append(job)
    try:
        with progress.reporting_to(check_is_wanted):
            return function(*inputs)
    finally:
        with _lock:
            _running.remove(job)


def stop(job: str) -> bool:
    """Ask the job's steps to give up at their next batch. True once none is running here."""
    with _lock:
        if job not in _stopped:
            _stopped.append(job)
        return job not in _running


def first_unseen(files: Sequence[str]) -> str | None:
    for file in files:
        with contextlib.suppress(StorageError):
            if locations.entry(file):
                continue
        return file
    return None
