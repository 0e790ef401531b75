"""What a job may ask of a scheduler, and Dask's threaded one."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, TypeVar

from streamnb import progress
from streamnb.execution.prefetch import has_idle_thread
from streamnb.execution.steps import Graph, Step

T = TypeVar("T")
Item = TypeVar("Item")

_SECONDS_TO_STOP = 2


class Runner(ABC):
    is_local: bool
    """Whether steps run in this process, so that their results need not be pickled."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads

    @cached_property
    def local_threads(self) -> int:
        """Found late, since a run with nothing to do need not import Dask."""
        return self._threads or _cores()

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many steps can run at once."""

    @abstractmethod
    def compute(self, doing: str, steps: Sequence[Step[T]]) -> list[T]:
        """Run the steps and all that they need. After a failure, none is left running."""

    @abstractmethod
    def each(self, doing: str, steps: Sequence[Step[T]], consume: Callable[[T], None]) -> None:
        """Hand each result to `consume` in this process, in order, holding few at a time."""

    @abstractmethod
    def blind_workers(self, files: Sequence[str]) -> dict[str, str]:
        """The workers that cannot see one of the files, each with that file."""

    def local(self) -> "Runner":
        """For work on this process's own memory."""
        return Threads(self._threads)

    def local_map(self, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        return self.local().compute("", [Step(partial(function, item)) for item in items])


class Threads(Runner):
    is_local = True

    @property
    def workers(self) -> int:
        return self.local_threads

    def blind_workers(self, files: Sequence[str]) -> dict[str, str]:
        return {}

    def compute(self, doing: str, steps: Sequence[Step[T]]) -> list[T]:
        meter = _Meter(self.workers)
        graph = Graph(lambda step: partial(_Share(meter, step.n_bytes).finish, step.function))
        keys = [graph.add(step) for step in steps]
        with meter.showing(doing, sum(graph.n_bytes.values())):
            return self._run(graph, keys, meter)

    def each(self, doing: str, steps: Sequence[Step[T]], consume: Callable[[T], None]) -> None:
        meter, window = _Meter(self.workers), 2 * self.workers
        graph, consumed = Graph(lambda step: step.function), list[Any]()
        for number, step in enumerate(steps):
            share = _Share(meter, step.n_bytes)
            inputs = [graph.add(part) for part in step.inputs]
            # Waiting on an earlier result's consumption bounds how far ahead the work runs.
            gate = [consumed[number - window]] if number >= window else []
            read = graph.add_task("streamnb_read", partial(share.run, step.function), inputs, gate)
            write = partial(share.finish, consume)
            consumed.append(graph.add_task("streamnb_write", write, [read], consumed[-1:]))
        with meter.showing(doing, sum(step.n_bytes for step in steps)):
            self._run(graph, consumed[-1:], meter)

    def _run(self, graph: Graph, keys: list[Any], meter: "_Meter") -> list[Any]:
        if not keys:
            return []
        from dask.threaded import get

        pool, patience = ThreadPoolExecutor(self.workers), None
        try:
            return list(get(graph.tasks, keys, pool=pool))
        except KeyboardInterrupt:
            patience = _SECONDS_TO_STOP  # A step may be waiting for input that never comes.
            raise
        finally:
            # Dask leaves other steps running after a failure. They stop at their next batch.
            meter.stopped = True
            closing = threading.Thread(target=pool.shutdown, daemon=True)
            closing.start()
            closing.join(patience)


def _cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


class _Meter:
    """Lets running steps report progress, see idle threads, and stop once the job has failed."""

    stopped = False
    report: progress.Advance

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._busy: set[int] = set()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        self._busy.add(threading.get_ident())
        token = has_idle_thread.set(lambda: len(self._busy) < self._n_threads)
        try:
            yield
        finally:
            has_idle_thread.reset(token)
            self._busy.discard(threading.get_ident())

    @contextlib.contextmanager
    def showing(self, doing: str, total: int) -> Iterator[None]:
        with progress.showing(doing, total) as self.report:
            yield


class _Share:
    """One step's part of the progress, which comes to exactly its planned bytes."""

    def __init__(self, meter: _Meter, n_bytes: int) -> None:
        self._meter, self._left = meter, n_bytes

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        with self._meter.working(), progress.reporting_to(self._advance):
            return function(*arguments)

    def finish(self, function: Callable[..., T], *arguments: Any) -> T:
        result = self.run(function, *arguments)
        self._advance(self._left)
        return result

    def _advance(self, n_bytes: int) -> None:
        if self._meter.stopped:
            raise CancelledError
        n_bytes = min(n_bytes, self._left)
        self._left -= n_bytes
        self._meter.report(n_bytes)
