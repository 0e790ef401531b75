"""Run steps on Dask, with threads or on a cluster. The only package that imports it."""

import contextlib
from collections.abc import Iterator

from streamnb.execution.runner import Runner, Threads
from streamnb.options.groups import ExecutionOptions


@contextlib.contextmanager
def running(options: ExecutionOptions) -> Iterator[Runner]:
    if options.scheduler is None:
        yield Threads(options.workers)
        return
    from streamnb.execution.cluster import connect

    with connect(options.scheduler, options.workers) as cluster:
        yield cluster
