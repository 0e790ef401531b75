"""Run a small job on each of many files."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from streamnb import locations
from streamnb.execution.runner import Runner
from streamnb.execution.steps import Step
from streamnb.sources.files import InputFile

T = TypeVar("T")

_FILES_IN_A_TASK = 100
_BYTES_IN_A_TASK = 64 * 2**20
_SMALL_FILE_BYTES = 2**18
"""Threads that read smaller files only take the GIL from each other."""


def run_for_files(
    calls: Sequence[Callable[[], T]], files: Sequence[InputFile], runner: Runner, reads_whole: bool
) -> list[T]:
    """Make one call for each file; as tasks, unless the work is too little to be worth it."""
    costs = [file.size * reads_whole for file in files]
    is_little = sum(costs) < max(_BYTES_IN_A_TASK, _SMALL_FILE_BYTES * len(files))
    if len(files) == 1 or (is_little and all(locations.is_local(file.path) for file in files)):
        return _call_all(calls)
    steps, start, n_bytes = [], 0, 0
    for end, cost in enumerate(costs, 1):
        n_bytes += cost
        if n_bytes >= _BYTES_IN_A_TASK or end - start >= _FILES_IN_A_TASK or end == len(costs):
            steps.append(Step(partial(_call_all, calls[start:end]), n_bytes=n_bytes))
            start, n_bytes = end, 0
    return [result for results in runner.compute("Comparing", steps) for result in results]


def _call_all(calls: Iterable[Callable[[], T]]) -> list[T]:
    return [call() for call in calls]
