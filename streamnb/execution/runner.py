"""What a job may ask of a scheduler, and Dask's threaded one."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from streamnb import progress
from streamnb.execution.steps import Graph, Step

T = TypeVar("T")
Item = TypeVar("Item")


class Runner(ABC):
    workers: int
    """How many steps can run at once."""

    def __init__(self, threads: int | None) -> None:
        self.local_threads = threads or _cores()

    @abstractmethod
    def compute(self, doing: str, steps: Sequence[Step[T]]) -> list[T]:
        """Run the steps and all that they need."""

    @abstractmethod
    def each(self, doing: str, steps: Sequence[Step[T]], consume: Callable[[T], None]) -> None:
        """Hand each result to `consume` in this process, in order, holding few at a time."""

    @abstractmethod
    def blind_workers(self, files: Sequence[str]) -> dict[str, str]:
        """The workers that cannot see one of the files, each with that file."""

    def local(self) -> "Runner":
        """For work on this process's own memory."""
        return Threads(self.local_threads)

    def local_map(self, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        return self.local().compute("", [Step(partial(function, item)) for item in items])


class Threads(Runner):
    def __init__(self, threads: int | None) -> None:
        super().__init__(threads)
        self.workers = self.local_threads

    def blind_workers(self, files: Sequence[str]) -> dict[str, str]:
        return {}

    def compute(self, doing: str, steps: Sequence[Step[T]]) -> list[T]:
        meter = _Meter()
        graph = Graph(meter.wrap)
        keys = [graph.add(step) for step in steps]
        return self._run(doing, graph, keys, meter)

    def each(self, doing: str, steps: Sequence[Step[T]], consume: Callable[[T], None]) -> None:
        meter, window = _Meter(), 2 * self.workers
        graph, consumed = Graph(meter.wrap), list[Any]()
        for number, step in enumerate(steps):
            # Waiting on an earlier result's consumption bounds how far ahead the work runs.
            gate = consumed[number - window : number - window + 1] if number >= window else []
            inputs = [graph.add(part) for part in step.inputs]
            call = partial(_call_with_first, meter.wrap(step), len(inputs))
            key = graph.add_task("streamnb_read", call, [*inputs, *gate])
            graph.n_bytes[key] = step.n_bytes
            call = partial(_call_with_first, consume, 1)
            consumed.append(graph.add_task("streamnb_write", call, [key, *consumed[-1:]]))
        self._run(doing, graph, consumed[-1:], meter)

    def _run(self, doing: str, graph: Graph, keys: list[Any], meter: "_Meter") -> list[Any]:
        if not keys:
            return []
        from dask.threaded import get

        with showing(doing, graph) as meter.report, ThreadPoolExecutor(self.workers) as pool:
            try:
                return list(get(graph.tasks, keys, pool=pool))
            finally:
                # Dask leaves other tasks running after a failure; the pool now waits for them.
                meter.stopped = True


def showing(doing: str, graph: Graph) -> contextlib.AbstractContextManager[progress.Advance]:
    total = sum(graph.n_bytes.values())
    return progress.display.get()(doing, total) if total else contextlib.nullcontext(lambda _: None)


def _call_with_first(function: Callable[..., T], n_arguments: int, *arguments: Any) -> T:
    return function(*arguments[:n_arguments])


def _cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT or os.cpu_count() or 1)


class _Meter:
    """Lets running steps report progress, and stop early once the job has failed."""

    stopped = False
    report: progress.Advance

    def wrap(self, step: Step[T]) -> Callable[..., T]:
        def run(*inputs: Any) -> T:
            left = step.n_bytes

            def advance(n_bytes: int) -> None:
                nonlocal left
                if self.stopped:
                    raise CancelledError
                self.report(min(n_bytes, left))
                left = max(left - n_bytes, 0)

            token = progress.advance.set(advance)
            try:
                result = step.function(*inputs)
                advance(left)
                return result
            finally:
                progress.advance.reset(token)

        return run
