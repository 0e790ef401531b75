"""Run the same graphs on dask.distributed."""

import concurrent.futures
import contextlib
import json
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, as_completed
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from streamnb import locations, progress
from streamnb.errors import ClusterError, UsageError, reason, some
from streamnb.execution import worker
from streamnb.execution.runner import Runner
from streamnb.execution.steps import Graph, Step
from streamnb.progress import log
from streamnb.version import __version__

T = TypeVar("T")

_RESULTS_AHEAD_PER_THREAD = 3
_SECONDS_TO_STOP = 10


@contextlib.contextmanager
def connect(scheduler: Any, local_threads: int | None) -> Iterator["Cluster"]:
    """A caller's own `Client` is left open."""
    with contextlib.ExitStack() as stack:
        if isinstance(scheduler, Client):
            client = scheduler
        else:
            client = _open(scheduler)
            stack.callback(client.close)
        yield Cluster(client, local_threads)


def _open(scheduler: Any) -> Client:
    if not isinstance(scheduler, str) and not hasattr(scheduler, "scheduler_address"):
        raise UsageError("--scheduler takes an address, a scheduler file or a Dask Client.")
    is_file = isinstance(scheduler, str) and ":" not in scheduler
    address = _address_in(scheduler) if is_file else scheduler
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(f"Cannot reach the scheduler {scheduler}: {reason(error)}.") from error


def _address_in(file: str) -> str:
    location = locations.absolute(file)
    if not locations.entry(location):
        raise ClusterError(f"No scheduler file {file}. An address looks like tcp://host:8786.")
    try:
        address: str = json.loads(locations.read(location))["address"]
    except (ValueError, KeyError, TypeError):
        address = ""
    if not address:  # Given no address, Dask would start a cluster of its own.
        raise ClusterError(f"{file} is not a file that `dask scheduler --scheduler-file` wrote.")
    return address


@contextlib.contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"Workers kept dying on one task, last {error.last_worker.address}. They may be "
            "out of memory: give them more, or fewer threads, or lower --partition-mb."
        ) from error
    except (CommClosedError, ClosedClientError, concurrent.futures.CancelledError) as error:
        raise ClusterError("Lost the cluster. Run again to resume.") from error


class Cluster(Runner):
    is_local = False

    def __init__(self, client: Client, local_threads: int | None) -> None:
        super().__init__(local_threads)
        self._client = client
        with _explaining_failures():
            if not client.nthreads():
                log.info("Waiting for the cluster's first worker.")
                client.submit(int, pure=False).result()  # A task also wakes an adaptive cluster.
            self._workers = max(sum(client.nthreads().values()), 1)
            self._check_versions()

    @property
    def workers(self) -> int:
        return self._workers

    def blind_workers(self, files: Sequence[str]) -> dict[str, str]:
        with _explaining_failures():
            unseen = self._ask_workers(worker.first_unseen, files)
        return {address: file for address, file in unseen.items() if file}

    def compute(self, doing: str, steps: Sequence[Step[T]]) -> list[T]:
        if not steps:
            return []
        finals: list[Future[T]] = []
        with self._job(finals) as wrap:
            graph = Graph(wrap)
            keys = [[graph.add(step) for step in steps], list(graph.n_bytes)]
            finals[:], reads = self._client.get(graph.tasks, keys, sync=False)
            # Each future is dropped as it finishes, so that workers can free its result.
            finishing = as_completed(reads, loop=self._client.loop)
            del reads
            with progress.showing(doing, sum(graph.n_bytes.values())) as report:
                for future in finishing:
                    if future.status == "error":
                        future.result()
                    report(graph.n_bytes[future.key])
                return list(self._client.gather(finals))

    def each(self, doing: str, steps: Sequence[Step[T]], consume: Callable[[T], None]) -> None:
        pending: deque[Future[T]] = deque()
        window, total = _RESULTS_AHEAD_PER_THREAD * self.workers, sum(s.n_bytes for s in steps)
        with self._job(pending) as wrap, progress.showing(doing, total) as report:
            for number, step in enumerate(steps):
                for later in steps[number + len(pending) : number + window]:
                    graph = Graph(wrap)
                    pending.append(self._client.get(graph.tasks, graph.add(later), sync=False))
                consume(pending[0].result())
                pending.popleft()
                report(step.n_bytes)

    @contextlib.contextmanager
    def _job(self, futures: Sequence[Future[Any]]) -> Iterator[Callable[[Step[Any]], Any]]:
        """Gives the wrapper for the job's steps. On failure, stops whatever `futures` has then."""
        job = secrets.token_hex(8)
        with _explaining_failures():
            try:
                yield lambda step: partial(worker.run_step, job, __version__, step.function)
            except BaseException:
                with contextlib.suppress(Exception):  # The cluster may be what failed.
                    self._stop(job, futures)
                raise

    def _stop(self, job: str, futures: Sequence[Future[Any]]) -> None:
        """Dask cannot cancel a running task, which could write after the job has cleaned up."""
        self._client.cancel(list(futures))
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while not all(self._ask_workers(worker.stop, job).values()) and time.monotonic() < deadline:
            time.sleep(0.05)

    def _check_versions(self) -> None:
        # Nested, so that it travels by value to a process that lacks the package.
        def installed_version() -> str:
            try:
                import streamnb
            except ImportError:
                return "none"
            return str(streamnb.__version__)

        versions = self._ask_workers(installed_version)
        # It unpickles the tasks too.
        versions["the scheduler"] = self._client.run_on_scheduler(installed_version)
        if odd := [f"{who} has {found}" for who, found in versions.items() if found != __version__]:
            raise ClusterError(
                f"The scheduler and every worker need streamnb {__version__}, but {some(odd)}."
            )

    def _ask_workers(self, function: Callable[..., T], *arguments: Any) -> dict[str, T]:
        """Each worker's answer, by its address. One that has just died is left out."""
        replies = self._client.run(function, *arguments, on_error="return")
        for address, reply in replies.items():
            if isinstance(reply, Exception) and not isinstance(reply, OSError):
                raise ClusterError(f"The worker {address} cannot run streamnb: {reason(reply)}.")
        return {who: reply for who, reply in replies.items() if not isinstance(reply, OSError)}
