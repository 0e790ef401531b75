"""Run calls in processes of their own, forked from a warm one.

A fresh interpreter spends its first second on imports. A fork starts the real work at once, so
races are close and a kill lands inside that work.
"""

import functools
import multiprocessing
import os
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import streamnb
from tests.days import write_day

KILLED = "killed"


def run_together(*calls, kill_after=None):
    """Each call's result, or KILLED. `kill_after` is in seconds."""
    outcomes = _warm_parent().submit(_fork, calls, dict(os.environ), kill_after).result()
    failures = [failure for _, failure in outcomes if failure]
    assert not failures, "\n".join(failures)
    return [result for result, _ in outcomes]


@functools.cache
def _warm_parent():
    # Not this process, in which other tests' threads may hold locks at the moment of a fork.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _warm_up)


def _warm_up():
    with tempfile.TemporaryDirectory() as folder:
        model, days = Path(folder, "model"), [write_day(Path(folder), n) for n in range(3)]
        streamnb.train(days[0], model, partition_mb=0.0002)
        streamnb.update(days, model)
        streamnb.forget(days[1], model)
        streamnb.load(model).predict_proba(["some words"])
        streamnb.verify(model)


def _fork(calls, environment, kill_after):
    os.environ.clear()
    os.environ.update(environment)
    if "AWS_ENDPOINT_URL" in environment:
        import s3fs  # noqa: F401  Once here, instead of in every child.
    context = multiprocessing.get_context("fork")
    start, children = context.Barrier(len(calls)), []
    for call in calls:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_report, args=(call, start, sender))
        child.start()
        sender.close()
        children.append((child, receiver))
    return [_outcome(child, receiver, kill_after) for child, receiver in children]


def _report(call, start, sender):
    start.wait()
    try:
        sender.send((call(), None))
    except BaseException:
        sender.send((None, traceback.format_exc()))


def _outcome(child, receiver, kill_after):
    is_late = not receiver.poll(300 if kill_after is None else kill_after)
    if is_late:
        child.kill()
        child.join()
        return KILLED, "The process hung." if kill_after is None else None
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        return KILLED, None if child.exitcode == -9 else f"Exit status {child.exitcode}."
    finally:
        child.join()
