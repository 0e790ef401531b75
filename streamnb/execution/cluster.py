"""Run the same graphs on dask.distributed."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError

from streamnb import locations
from streamnb.errors import ClusterError, StorageError, UsageError, reason, some
from streamnb.execution.runner import Runner, showing
from streamnb.execution.steps import Graph, Step
from streamnb.progress import log
from streamnb.version import __version__

T = TypeVar("T")


@contextlib.contextmanager
def connect(scheduler: Any, local_threads: int | None) -> Iterator["Cluster"]:
    with contextlib.ExitStack() as stack:
        client = scheduler if isinstance(scheduler, Client) else _open(scheduler, stack)
        try:
            yield Cluster(client, local_threads)
        except KilledWorker as error:
            raise ClusterError(
                f"Workers kept dying on one task, last {error.last_worker.address}. They may be "
                "out of memory: give them more, or fewer threads, or lower --partition-mb."
            ) from error
        except (CommClosedError, FutureCancelledError) as error:
            raise ClusterError(
                f"Lost the cluster: {reason(error)}. Run again to resume."
            ) from error


def _open(scheduler: Any, stack: contextlib.ExitStack) -> Client:
    if not isinstance(scheduler, str) and not hasattr(scheduler, "scheduler_address"):
        raise UsageError("--scheduler takes an address, a scheduler file or a Dask Client.")
    is_file = isinstance(scheduler, str) and ":" not in scheduler
    if is_file and not locations.entry(scheduler):
        raise ClusterError(f"No scheduler file {scheduler}. An address looks like tcp://host:8786.")
    try:
        client = Client(
            **{"scheduler_file" if is_file else "address": scheduler}, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise ClusterError(f"Cannot reach the scheduler {scheduler}: {reason(error)}.") from error
    stack.callback(client.close)
    return client


class Cluster(Runner):
    def __init__(self, client: Client, local_threads: int | None) -> None:
        super().__init__(local_threads)
        self._client = client
        if not client.nthreads():
            log.info("Waiting for the cluster's first worker.")
            client.submit(int, pure=False).result()  # A task also wakes an adaptive cluster.
        self.workers = max(sum(client.nthreads().values()), 1)
        self._check_versions()

    def _check_versions(self) -> None:
        # Nested, so that it travels by value to a worker that lacks the package.
        def installed_version() -> str:
            try:
                import streamnb
            except ImportError:
                return "none"
            return str(streamnb.__version__)

        versions = self._client.run(installed_version)
        if odd := [
            f"{w} has {version}" for w, version in versions.items() if version != __version__
        ]:
            raise ClusterError(f"Every worker needs streamnb {__version__}, but {some(odd)}.")

    def blind_workers(self, files: Sequence[str]) -> dict[str, str]:
        unseen = self._client.run(_first_unseen, files)
        return {worker: file for worker, file in unseen.items() if file}

    def compute(self, doing: str, steps: Sequence[Step[T]]) -> list[T]:
        graph = Graph(lambda step: step.function)
        keys = [graph.add(step) for step in steps]
        if not keys:
            return []
        finals, reads = self._client.get(graph.tasks, [keys, list(graph.n_bytes)], sync=False)
        # Each future is dropped as it finishes, so that workers can free its result.
        finishing = as_completed(reads, loop=self._client.loop)
        del reads
        with showing(doing, graph) as report, self._cancelling(finals):
            for future in finishing:
                if future.status == "error":
                    future.result()
                report(graph.n_bytes[future.key])
            return list(self._client.gather(finals))

    def each(self, doing: str, steps: Sequence[Step[T]], consume: Callable[[T], None]) -> None:
        pending: deque[tuple[Any, int]] = deque()
        totals = Graph(lambda step: step.function)
        totals.n_bytes = {number: step.n_bytes for number, step in enumerate(steps)}

        def finish_one() -> None:
            future, n_bytes = pending.popleft()
            consume(future.result())
            report(n_bytes)

        with showing(doing, totals) as report:
            for step in steps:
                graph = Graph(lambda step: step.function)
                key = graph.add(step)
                pending.append((self._client.get(graph.tasks, key, sync=False), step.n_bytes))
                if len(pending) > 3 * self.workers:
                    finish_one()
            while pending:
                finish_one()

    @contextlib.contextmanager
    def _cancelling(self, futures: list[Any]) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with contextlib.suppress(Exception):
                self._client.cancel(futures)
            raise


def _first_unseen(files: Sequence[str]) -> str | None:
    for file in files:
        with contextlib.suppress(StorageError):
            if locations.entry(file):
                continue
        return file
    return None
