"""Writers, readers and `prune` at once."""

import os
import time
from functools import partial

import numpy as np
import pytest

import streamnb
from streamnb.errors import DamagedModelError
from streamnb.store.directory import GRACE_SECONDS, ModelDirectory
from streamnb.store.version import PrunedError
from tests.days import LONG, ROWS_A_DAY, digest_of, grow_model, own_word, write_day
from tests.faults import Fault
from tests.forks import run_together
from tests.s3 import s3_bucket  # noqa: F401


@pytest.fixture
def days(tmp_path):
    return [write_day(tmp_path / "days", day) for day in range(13)]


@pytest.fixture(params=["local", "s3"])
def model(request, tmp_path):
    root = tmp_path if request.param == "local" else request.getfixturevalue("s3_bucket")
    return f"{root}/model"


def check_holds(model, *days):
    streamnb.verify(model)
    assert streamnb.info(model).counts_digest == digest_of(*days)


def test_eight_updates_with_the_same_files_learn_them_once(model, days):
    grow_model(model, days[:1])
    results = run_together(*[partial(streamnb.update, days[:3], model)] * 8)
    assert sorted(result.learned for result in results) == [0] * 7 + [2 * ROWS_A_DAY]
    assert {result.version for result in results} == {2}
    check_holds(model, 0, 1, 2)
    assert streamnb.prune(model).deleted_files == 0


def test_eight_updates_with_different_files_lose_nothing(model, days):
    grow_model(model, days[:1])
    results = run_together(*[partial(streamnb.update, day, model) for day in days[1:9]])
    assert sorted(result.version for result in results) == list(range(2, 10))
    check_holds(model, *range(9))


def test_eight_updates_with_overlapping_files_count_nothing_twice(tmp_path, days):
    model = grow_model(tmp_path / "model", days[:1])
    update = partial(streamnb.update, model=model, partition_mb=0.001)
    results = run_together(*[partial(update, days[n : n + 3]) for n in range(1, 9)])
    assert sum(result.learned for result in results) == 10 * ROWS_A_DAY
    check_holds(model, *range(11))
    assert not list(model.glob("checkpoints/*/*"))


def test_eight_trainings_at_once_make_one_version(tmp_path, days):
    model = tmp_path / "model"
    results = run_together(*[partial(streamnb.train, days[:2], model, tune=False)] * 8)
    assert sum(result.published for result in results) == 1
    check_holds(model, 0, 1)


def update_in_turn(files, model, flag):
    try:
        for file in files:
            streamnb.update(file, model)
    finally:
        flag.touch()


def until(flags, call):
    results = [call()]
    while not all(flag.exists() for flag in flags):
        results.append(call())
    return results


def read_newest(model):
    streamnb.verify(model)
    try:
        loaded = streamnb.load(model)
        return loaded.version, loaded.table.digest()
    except PrunedError:
        return None


@pytest.mark.parametrize("attempt", range(3 if LONG else 1))
def test_prune_breaks_no_writer_and_misleads_no_reader(tmp_path, model, days, attempt):
    if model.startswith("s3:") and not LONG:
        pytest.skip("on S3 only with STREAMNB_LONG_TESTS=1")
    grow_model(model, days[:1])
    flags = [tmp_path / f"done-{n}" for n in range(3)]
    writers = [partial(update_in_turn, days[1 + n :: 3], model, flags[n]) for n in range(3)]
    pruners = [
        partial(until, flags, partial(streamnb.prune, model, keep_versions=n)) for n in (1, 3)
    ]
    reader = partial(until, flags, partial(read_newest, model))
    *_, pruned, _, read = run_together(*writers, *pruners, reader)
    check_holds(model, *range(13))
    assert any(result.pruned_versions for result in pruned)
    published = {(v.version, v.counts_digest) for v in streamnb.history(model).versions}
    assert set(filter(None, read)) <= published


def prune_only(model, _):
    streamnb.prune(model, keep_versions=1)


def overtake_and_prune(model, day):
    streamnb.update(day, model)
    streamnb.prune(model, keep_versions=1)


@pytest.mark.parametrize(("meddle", "extra"), [(prune_only, ()), (overtake_and_prune, (3,))])
@pytest.mark.parametrize(
    ("command", "argument", "after"),
    [("update", 2, (0, 1, 2)), ("forget", 1, (0,))],
)
def test_prune_at_any_step_of_a_writer_does_it_no_harm(
    tmp_path, days, meddle, extra, command, argument, after
):
    def run(at):
        model = grow_model(tmp_path / f"model-{at}", days[:2])
        with Fault(model, at, partial(meddle, model, days[3])) as fault:
            getattr(streamnb, command)(days[argument], model)
        return model, len(fault.calls)

    _, n_steps = run(None)
    for at in range(0, n_steps, 1 if LONG else 2):
        check_holds(run(at)[0], *after, *extra)


def test_a_loaded_model_outlives_its_files_or_says_that_they_were_pruned(tmp_path, days):
    model = grow_model(tmp_path / "model", days[:2])
    loaded = streamnb.load(model)
    before = loaded.predict_proba(["a1 b2", own_word(1)])
    streamnb.forget(days[1], model)
    streamnb.prune(model)
    np.testing.assert_array_equal(loaded.predict_proba(["a1 b2", own_word(1)]), before)
    with pytest.raises(PrunedError, match=r"Version 2 .* was pruned"):
        loaded.words()


@pytest.mark.parametrize("is_pruned_early", [False, True])
def test_a_run_of_more_than_a_day_never_publishes_a_file_that_prune_took(
    tmp_path, days, monkeypatch, is_pruned_early
):
    model = grow_model(tmp_path / "model", days[:1])
    publish, create, clock = ModelDirectory.publish, streamnb.locations.create, time.time

    def publish_days_later(directory, manifest):
        long_ago = clock() - 2 * GRACE_SECONDS
        for path in model.glob("*/000002-*"):
            os.utime(path, (long_ago, long_ago))
        if is_pruned_early:
            streamnb.prune(model)
        monkeypatch.setattr(time, "time", lambda: clock() + 0.75 * GRACE_SECONDS)
        return publish(directory, manifest)

    def prune_then_create(location, data):
        streamnb.prune(model)
        return create(location, data)

    monkeypatch.setattr(ModelDirectory, "publish", publish_days_later)
    monkeypatch.setattr(streamnb.locations, "create", prune_then_create)
    if is_pruned_early:
        with pytest.raises(DamagedModelError, match="The model is intact"):
            streamnb.update(days[1], model)
        check_holds(model, 0)
    else:
        streamnb.update(days[1], model)
        check_holds(model, 0, 1)
