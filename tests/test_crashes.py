"""However a command is stopped, the model is the old version or the new, and a rerun finishes."""

import random
import resource
import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import streamnb
from streamnb.errors import StorageError
from tests.days import LONG, digest_of, files_in, grow_model, traces_of, write_day
from tests.faults import Fault, disk_full, io_error, kill
from tests.forks import KILLED, run_together

# Cuts a day into enough partitions for the run to keep checkpoints.
TINY_PARTITIONS = {"partition_mb": 0.0003}


@dataclass
class Change:
    """A command, the model that it starts from, and the days in that model before and after."""

    start: Path | None
    before: tuple[int, ...]
    command: partial
    after: tuple[int, ...]

    def prepare(self, model):
        shutil.rmtree(model, ignore_errors=True)
        if self.start:
            shutil.copytree(self.start, model)
        return partial(self.command, model=model)

    def check_recovery(self, model):
        """Returns whether the stopped run had published."""
        n_versions = streamnb.info(self.start).version if self.start else 0
        found = state_of(model)
        old = (n_versions, digest_of(*self.before)) if self.start else None
        new = (n_versions + (self.before != self.after), digest_of(*self.after))
        assert found in (old, new)
        self.command(model=model)
        assert state_of(model) == new
        return found == new


def state_of(model):
    if not list(model.glob("versions/*.json")):
        with pytest.raises(streamnb.ModelError, match="no model"):
            streamnb.info(model)
        return None
    streamnb.verify(model)
    info = streamnb.info(model)
    return info.version, info.counts_digest


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    root = tmp_path_factory.mktemp("changes")
    days = [write_day(root / "days", day) for day in range(9)]
    two = grow_model(root / "two", days[:2])
    joint = grow_model(root / "joint", [days[0], days[1:3]])
    seven = grow_model(root / "seven", days[:7])
    other = grow_model(root / "other", days[2:3])
    train = partial(streamnb.train, tune=False)
    return {
        "train": Change(None, (), partial(train, days[0]), (0,)),
        "update": Change(two, (0, 1), partial(streamnb.update, days[:3]), (0, 1, 2)),
        "update with checkpoints": Change(
            two, (0, 1), partial(streamnb.update, days[:3], **TINY_PARTITIONS), (0, 1, 2)
        ),
        "update that folds tables": Change(
            seven, tuple(range(7)), partial(streamnb.update, days, batch_by="file"), tuple(range(9))
        ),
        "sliding window": Change(
            two, (0, 1), partial(streamnb.update, days[:3], keep_batches=1), (0, 2)
        ),
        "forget": Change(joint, (0, 1, 2), partial(streamnb.forget, days[1]), (0, 2)),
        "merge": Change(two, (0, 1), partial(streamnb.merge, other), (0, 1, 2)),
        "rollback": Change(two, (0, 1), partial(streamnb.rollback, 1), (0,)),
        "prune": Change(joint, (0, 1, 2), partial(streamnb.prune, keep_versions=1), (0, 1, 2)),
    }


NAMES = [
    "train",
    "update",
    "update with checkpoints",
    "update that folds tables",
    "sliding window",
    "forget",
    "merge",
    "rollback",
    "prune",
]


def moments(name, run, model):
    """Every change to the disk; in the short form, a few of them for all but a plain update."""
    with Fault(model) as counter:
        run()
    every = range(len(counter.calls))
    assert "open" in counter.calls and "fsync" in counter.calls
    return every if LONG or name == "update" else every[len(every) % 3 :: len(every) // 4]


def run_with_fault(run, model, at, action):
    with Fault(model, at, action):
        run()


@pytest.mark.parametrize("action", [io_error, disk_full])
@pytest.mark.parametrize("name", NAMES)
def test_a_failure_at_any_write_leaves_the_old_or_the_new_version(changes, tmp_path, name, action):
    change, model, n_failures = changes[name], tmp_path / "model", 0
    for at in moments(name, change.prepare(model), model):
        try:
            run_with_fault(change.prepare(model), model, at, action)
        except StorageError as error:
            n_failures += 1
            assert str(model) in str(error)
            assert "No space left" in str(error) or "Input/output error" in str(error)
            assert change.check_recovery(model) == (name == "prune")
        else:
            assert change.check_recovery(model)
    assert n_failures


@pytest.mark.parametrize("name", NAMES)
def test_a_kill_at_any_write_leaves_the_old_or_the_new_version(changes, tmp_path, name):
    change, model = changes[name], tmp_path / "model"
    for at in moments(name, change.prepare(model), model):
        doomed = partial(run_with_fault, change.prepare(model), model, at, kill)
        assert run_together(doomed) == [KILLED]
        change.check_recovery(model)


def timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def test_kills_at_random_moments_leave_the_old_or_the_new_version(changes, tmp_path):
    model, chance, published = tmp_path / "model", random.Random(0), []
    seconds = {n: run_together(partial(timed, changes[n].prepare(model)))[0] for n in NAMES}
    while len(published) < (200 if LONG else 12):
        name = chance.choice(NAMES)
        run, delay = partial(timed, changes[name].prepare(model)), chance.uniform(0, seconds[name])
        (outcome,) = run_together(run, kill_after=delay)
        had_published = changes[name].check_recovery(model)
        if outcome == KILLED:
            published.append(had_published)
        else:
            seconds[name] = outcome
    print(f"{len(published)} kills, {sum(published)} of them with the new state in place")


def run_with_small_files(run):
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    with pytest.raises(StorageError, match=r"Cannot write .*tables.*File too large"):
        run()


def test_a_write_that_the_system_refuses_leaves_nothing_behind(changes, tmp_path):
    change, model = changes["update"], tmp_path / "model"
    run = change.prepare(model)
    before = files_in(model)
    run_together(partial(run_with_small_files, run))
    assert files_in(model) == before
    assert not change.check_recovery(model)


def test_files_reach_the_disk_before_the_manifest_names_them(changes, tmp_path):
    run = changes["update"].prepare(tmp_path / "model")
    with Fault(tmp_path / "model") as watcher:
        run()
    durable = ["open", "write", "fsync", "replace", "unlink", "fsync"]
    manifest = ["open", "write", "fsync", "link", "unlink", "fsync"]
    assert watcher.calls[:24] == 3 * durable + manifest


@pytest.mark.parametrize("name", ["update", "update with checkpoints"])
def test_forget_and_prune_remove_what_a_killed_writer_left(changes, tmp_path, name):
    change, model, n_with_traces = changes[name], tmp_path / "model", 0
    day = change.command.args[0][2]
    for at in list(moments(name, change.prepare(model), model))[:: 1 if LONG else 2]:
        run_together(partial(run_with_fault, change.prepare(model), model, at, kill))
        n_with_traces += bool(traces_of(2, model))
        streamnb.forget(day, model)
        streamnb.prune(model)
        assert [path for path in traces_of(2, model) if path.stat().st_size] == []
        assert state_of(model)[1] == digest_of(0, 1)
    assert n_with_traces


@pytest.mark.parametrize("damage", [lambda data: data, lambda data: data[:-1], lambda _: b""])
def test_a_rerun_uses_only_whole_checkpoints(changes, tmp_path, damage, caplog):
    change, model = changes["update with checkpoints"], tmp_path / "model"
    run_together(partial(run_with_fault, change.prepare(model), model, 25, kill))
    checkpoints = list(model.glob("checkpoints/*/*.checkpoint"))
    assert len(checkpoints) > 1
    for path in checkpoints:
        path.write_bytes(damage(path.read_bytes()))
    with caplog.at_level("INFO", "streamnb"):
        assert not change.check_recovery(model)
    assert "Resuming" in caplog.text
    assert not (model / "checkpoints").exists()
