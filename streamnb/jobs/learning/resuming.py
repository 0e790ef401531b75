"""Where a long `train` or `update` keeps its checkpoints, and when they go."""

from collections.abc import Collection, Sequence

from streamnb import locations
from streamnb.execution.runner import Runner
from streamnb.progress import log
from streamnb.store.checkpoints import Checkpoints
from streamnb.store.directory import ModelDirectory

STARTED = "started"
"""The checkpoint that lists a job's files."""


def start_checkpoints(checkpoints: Checkpoints, paths: Sequence[str], runner: Runner) -> bool:
    """Record which files the job reads. False if its workers could not keep checkpoints."""
    checkpoints.save(STARTED, list(dict.fromkeys(paths)), [])
    if runner.blind_workers([checkpoints.path(STARTED)]):
        log.warning("Some workers cannot see the model directory, so this run cannot be resumed.")
        return False
    return True


def discard_overtaken(model: ModelDirectory, paths: Collection[str]) -> None:
    """Drop the checkpoints of every job that read one of these files, which are now dealt with.

    Such a job would be planned differently if it ran again. Jobs on other files keep theirs.
    """
    root = model.path("checkpoints")
    for job in locations.names_in(root):
        checkpoints = Checkpoints(f"{root}/{job}")
        started = checkpoints.load(STARTED)
        if not started or not started[0] or not set(started[0]).isdisjoint(paths):
            checkpoints.clear()
    locations.remove_if_empty(root)
