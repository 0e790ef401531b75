"""Time whole processes, and watch the memory of their trees. Needs Linux."""

import contextlib
import math
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
STREAMNB = (sys.executable, "-m", "streamnb")
MOST_BYTES = psutil.virtual_memory().total * 2 // 3
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Run:
    seconds: float = math.nan
    peak_mb: float = math.nan
    was_stopped: bool = False
    """At its time limit, so `seconds` is a lower bound."""
    failure: str = ""
    note: str = ""
    stdout: str = ""


def measure(
    command: Sequence[object], limit: float = math.inf, environment: Mapping[str, str] | None = None
) -> Run:
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=ROOT,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(environment or {})},
            process_group=0,
        )
        try:
            has_ended, tree_bytes = _watch(process.pid, started + limit)
            seconds = time.perf_counter() - started
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        printed, messages = stdout.read(), stderr.read()
    peak_mb = max(tree_bytes, usage.ru_maxrss * 1024) / 1e6
    if tree_bytes > MOST_BYTES:
        return Run(peak_mb=peak_mb, failure="ran out of memory")
    if has_ended and process.returncode:
        last_line = messages.strip().rpartition("\n")[2][:200]
        return Run(failure=f"failed with status {process.returncode}: {last_line}")
    note = "compiled kernels" if "Compiling kernels" in messages else ""
    return Run(seconds, peak_mb, was_stopped=not has_ended, note=note, stdout=printed)


def _watch(pid: int, deadline: float) -> tuple[bool, int]:
    """Whether the process ended by itself, and the most memory that its tree was seen to hold."""
    root, peak = psutil.Process(pid), 0
    with open(os.pidfd_open(pid), "rb", buffering=0) as ending:
        while peak <= MOST_BYTES and (left := deadline - time.perf_counter()) > 0:
            if select.select([ending], [], [], min(left, _SAMPLE_SECONDS))[0]:
                return True, peak
            with contextlib.suppress(psutil.Error):
                peak = max(peak, _tree_bytes(root))
    return False, peak


def _tree_bytes(root: psutil.Process) -> int:
    """Pages that forks share count once. That is slow to find out, so a lone process skips it."""
    if children := root.children(recursive=True):
        return sum(process.memory_full_info().pss for process in (root, *children))
    return root.memory_info().rss


def in_child(function: Callable[..., T], *arguments: object) -> T:
    """Keeps this process small: Linux starts a child's peak memory at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()
