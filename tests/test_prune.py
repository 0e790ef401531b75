"""What `prune` drops, and what it leaves."""

import os
import time

import pytest

import streamnb
from streamnb.store.directory import GRACE_SECONDS, ModelDirectory
from tests.days import digest_of, files_in, grow_model, traces_of, write_day


@pytest.fixture
def days(tmp_path):
    return [write_day(tmp_path / "days", day) for day in range(14)]


def test_the_newest_ten_versions_stay_readable(tmp_path, days):
    model = grow_model(tmp_path / "model", days)
    result = streamnb.prune(model)
    assert (result.pruned_versions, result.kept_versions) == ([1, 2, 3, 4], list(range(5, 15)))
    assert streamnb.info(model, at=5).counts_digest == digest_of(*range(5))
    with pytest.raises(streamnb.ModelError, match=r"Version 4 of .* was pruned"):
        streamnb.info(model, at=4)
    with pytest.raises(streamnb.ModelError, match=r"Version 4 of .* was pruned"):
        streamnb.rollback(4, model)
    assert [v.pruned for v in streamnb.history(model).versions] == [True] * 4 + [False] * 10
    assert streamnb.verify(model).versions == 14
    assert streamnb.forget(days[1], model).version == 15


def test_a_dry_run_says_what_a_real_one_frees(tmp_path, days):
    model = grow_model(tmp_path / "model", days[:10])
    sizes = {path: path.stat().st_size for path in files_in(model)}
    said = streamnb.prune(model, keep_versions=1, dry_run=True)
    assert files_in(model) == list(sizes)
    done = streamnb.prune(model, keep_versions=1)
    freed = [size for path, size in sizes.items() if not path.exists()]
    assert (said.deleted_files, said.freed_bytes) == (len(freed), sum(freed)) != (0, 0)
    assert (done.deleted_files, done.freed_bytes) == (len(freed), sum(freed))
    assert streamnb.prune(model, keep_versions=1).deleted_files == 0


def in_its_own_batch(model, days):
    grow_model(model, days[:4])


def in_a_larger_batch(model, days):
    grow_model(model, [days[0], days[1:4]])


def folded_with_others(model, days):
    grow_model(model, days[:12])


def aged_out(model, days):
    grow_model(model, days[:9])
    streamnb.update(days[9], model, keep_batches=3)


def rolled_back(model, days):
    grow_model(model, days[:4])
    streamnb.rollback(2, model)


def before_a_new_start(model, days):
    grow_model(model, days[:4])
    streamnb.train(days[4], model, replace=True)


def merged_in(model, days):
    grow_model(model, days[:2])
    streamnb.merge(grow_model(model.with_name("other"), days[2:4]), model)


def corrected_since(model, days):
    grow_model(model, days[:9])
    original = days[2].read_bytes()
    days[2].write_bytes(days[13].read_bytes())
    streamnb.update(days[2], model, on_changed="replace")
    days[2] = days[2].with_name("original.jsonl")
    days[2].write_bytes(original)


def forgotten_and_relearned(model, days):
    grow_model(model, days[:9])
    streamnb.forget(days[2], model)
    streamnb.update(days[2], model, relearn=True)


@pytest.mark.parametrize(
    "learn",
    [
        in_its_own_batch,
        in_a_larger_batch,
        folded_with_others,
        aged_out,
        rolled_back,
        before_a_new_start,
        merged_in,
        corrected_since,
        forgotten_and_relearned,
    ],
)
def test_no_file_holds_forgotten_data_afterwards(tmp_path, days, learn):
    model = tmp_path / "model"
    learn(model, days)
    streamnb.forget(days[2], model)
    assert traces_of(2, model)
    result = streamnb.prune(model, keep_versions=100)
    assert traces_of(2, model) == []
    assert 1 in result.kept_versions
    streamnb.verify(model)


def test_files_that_no_manifest_names_get_a_day(tmp_path, days):
    model = grow_model(tmp_path / "model", days[:1])
    unpublished = model / ModelDirectory(str(model)).store("tables", 2, "parquet", b"counts")
    staged = unpublished.with_name(f".{unpublished.name}.0123abcd.streamnb-tmp")
    strangers = [model / "notes.txt", model / "tables" / "mine.parquet"]
    for path in (staged, *strangers):
        path.write_text("something")

    def prune_after(seconds):
        for path in files_in(model):
            os.utime(path, (time.time() - seconds,) * 2)
        return streamnb.prune(model).deleted_files

    assert prune_after(GRACE_SECONDS - 600) == 0
    assert prune_after(GRACE_SECONDS + 600) == 2
    assert not unpublished.exists() and not staged.exists()
    assert all(path.exists() for path in strangers)
    streamnb.verify(model)


def test_the_mark_that_a_killed_writer_did_not_move_is_moved(tmp_path, days):
    model = grow_model(tmp_path / "model", days[:3])
    (model / "versions/000003.newest").rename(model / "versions/000002.newest")
    streamnb.prune(model)
    assert [path.name for path in model.glob("versions/*.newest")] == ["000003.newest"]
