"""Long jobs: on a Dask cluster, and killed and run again."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus import Shape
from benchmarks.operations.bench import (
    Bench,
    Figure,
    Figures,
    OperationError,
    counts_digest,
    streamnb,
)
from benchmarks.processes import ROOT, Run, in_child

_N_WORKERS = 2
_KILLED_AT = 0.8
_ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def cluster(bench: Bench) -> Figures:
    """The workers have already run a job, as a standing cluster's have."""
    jobs, inputs = {"train": bench.train, "classify": bench.classify}, bench.corpus.path
    on_threads = {name: job(inputs, "--workers", _N_WORKERS) for name, job in jobs.items()}
    with _local_cluster(bench.scratch / "scheduler.json") as scheduler:
        for name, job in jobs.items():
            job(
                bench.grown(Shape(mb=1, file_mb=0.1)),
                "--scheduler",
                scheduler,
                "--partition-mb",
                0.1,
            )
            run = job(inputs, "--scheduler", scheduler)
            what = f"{name} on {_N_WORKERS} single-threaded workers (the driver's memory)"
            yield Figure(what, run, f"{_N_WORKERS} threads", on_threads[name])


@contextlib.contextmanager
def _local_cluster(file: Path) -> Iterator[Path]:
    scheduler = ["scheduler", "--port", "0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
    with contextlib.ExitStack() as stack:
        stack.callback(file.unlink, missing_ok=True)
        for role in (scheduler, *[worker] * _N_WORKERS):
            command = [sys.executable, "-m", "dask", *role, *_ON_LOOPBACK, "--scheduler-file", file]
            process = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
        in_child(_wait_for_workers, file)
        yield file


def _wait_for_workers(file: Path) -> None:
    from distributed import Client

    with Client(scheduler_file=str(file), timeout=60) as client:
        client.wait_for_workers(_N_WORKERS, timeout=60)


def resume(bench: Bench) -> Figures:
    inputs, model = bench.corpus.path, bench.scratch / "model"
    whole = bench.train(inputs)
    digest = counts_digest(model)
    yield _rerun(whole, "train", inputs, "--model", bench.fresh("model"))
    if counts_digest(model) != digest:
        raise OperationError("the resumed training has other counts")
    whole = bench.classify(inputs)
    yield _rerun(whole, "classify", inputs, "--model", model, "--output", bench.fresh("output"))


def _rerun(whole: Run, job: str, *arguments: object) -> Figure:
    if not streamnb(job, *arguments, limit=_KILLED_AT * whole.seconds).was_stopped:
        return Figure(f"{job} ended before it could be killed", Run())
    what = f"{job} again, after a kill at {_KILLED_AT:.0%} of its time"
    return Figure(what, streamnb(job, *arguments), "the whole job", whole)
