"""Taking data out with `forget` and `rollback`, and keeping it out."""

import gzip
import shutil

import pytest

import streamnb
from streamnb import ModelError, UsageError
from tests.learning import Site, append, day, lines
from tests.oracles import random_corpus
from tests.support import labelled

A, B, C = day("a"), day("b"), day("c")
LONG = day("long", 200)
SECRET = labelled(*[("secretclass", "secretword aword")] * 3)


@pytest.fixture
def site(tmp_path):
    """Batch `first` has a.jsonl."""
    site = Site(tmp_path)
    site.put("a.jsonl", A)
    site.train(batch="first")
    return site


def test_a_batch_goes_without_its_files_and_takes_its_classes(site):
    site.put("b.jsonl", SECRET)
    site.update(batch="bad")
    shutil.rmtree(site.inbox)
    assert site.forget("bad").summary == "forgot 3 documents"
    assert list(streamnb.info(site.model).classes) == ["a", "b"]
    assert not site.forget("bad").published
    assert site.holds(A)


def test_an_unknown_name_is_an_error_that_lists_the_batches(site):
    with pytest.raises(ModelError, match=r"'second' is neither.*first"):
        site.forget("first", "second")
    assert site.holds(A)


def test_a_model_that_forgot_everything_can_learn_again(site):
    assert site.forget("first").documents == 0
    site.put("b.jsonl", B)
    site.update()
    assert site.holds(B)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.parametrize("missing", ["", "b", "c"])
def test_one_file_of_a_batch_needs_itself_or_all_the_others(site, suffix, missing):
    paths = {"b": site.put(f"b{suffix}", B), "c": site.put(f"c{suffix}", C)}
    site.update(batch="both")
    if missing:
        paths[missing].unlink()
    result = site.forget(paths["b"])
    assert site.holds(A, C)
    assert [(b.name, b.status, b.documents, b.files) for b in result.batches] == [
        ("both", "forgotten", 4, [str(paths["b"])])
    ]
    assert not site.forget(paths["b"]).published


def test_with_neither_it_refuses_and_names_the_batch(site):
    path = site.put("b.jsonl", B)
    site.put("c.jsonl", C)
    site.update(batch="the day")
    shutil.rmtree(site.inbox)
    with pytest.raises(ModelError, match="streamnb forget 'the day'"):
        site.forget(path)


def test_a_file_that_was_never_learned_is_kept_out_under_any_name(site):
    path = site.put("b.jsonl", B)
    site.forget(path)
    packed = site.inbox / "b.1.jsonl.gz"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert site.update().kept_out == [str(packed)]
    assert site.holds(A)


def test_a_forgotten_file_is_out_under_every_selection(site):
    path = site.put("b.jsonl", LONG)
    streamnb.update(path, site.model, split="train")
    site.forget(path)
    assert streamnb.update(path, site.model, split="test").kept_out == [str(path)]
    assert site.holds(A)


def test_only_relearn_brings_forgotten_data_back(site):
    site.put("b.jsonl", B)
    site.update(batch="bad")
    shutil.copytree(site.model, site.root / "copy")
    site.forget("bad")
    site.update(on_changed="replace")
    streamnb.rollback(2, site.model)
    streamnb.merge(site.root / "copy", site.model)
    assert site.holds(A)
    site.train(replace=True, ngrams=2)
    assert site.holds(A, ngrams=2)
    site.update(relearn=True)
    assert site.holds(A, B, ngrams=2)


class TestLogs:
    @pytest.fixture
    def log(self, site):
        for name, rows in {"second": B, "third": C}.items():
            append(site.inbox / "a.jsonl", rows)
            site.update(batch=name)
        return site.inbox / "a.jsonl"

    def test_a_day_in_the_middle_stays_out_as_the_log_grows(self, site, log):
        site.forget("second")
        append(log, day("d"))
        site.update()
        assert site.holds(A, C, day("d"))
        site.train(replace=True)
        assert site.holds(A, C, day("d"))

    def test_a_day_is_cut_out_of_a_later_training_on_the_whole_log(self, site, log):
        site.train(replace=True)
        site.forget("second")
        assert site.holds(A, C)
        streamnb.rollback(4, site.model)
        assert site.holds(A, C)

    def test_the_end_of_a_log_is_named_by_its_byte(self, site, log):
        with pytest.raises(UsageError, match="does not start a line"):
            site.forget(f"{log}@7")
        site.forget(f"{log}@{len(lines(A + B[:1]))}")
        assert not site.update().published
        assert site.holds(A, B[:1])

    def test_a_name_does_not_stand_for_the_log_that_was_rotated_from_it(self, site, log):
        log.rename(site.inbox / "a.1.jsonl")
        site.put("a.jsonl", day("next"))
        site.update()
        site.forget(log)
        assert site.holds(A, B, C)

    def test_an_earlier_copy_takes_only_its_own_lines_and_stays_out(self, site):
        log = site.put("events.jsonl", LONG + B)
        site.update()
        site.forget(site.put("copy.jsonl", LONG))
        log.unlink()
        site.update()
        assert site.holds(A, B)
        site.update(relearn=True)
        site.put("events.jsonl", LONG + B)
        site.update(relearn=True)
        assert site.holds(A, LONG, B)


class TestRollback:
    def test_it_publishes_the_old_state_and_keeps_later_data_out(self, site):
        path = site.put("b.jsonl", B)
        site.update(alpha=0.25)
        result = streamnb.rollback(1, site.model)
        assert (result.version, result.settings.alpha) == (3, 1)
        assert not streamnb.rollback(1, site.model).published
        assert site.update().kept_out == [str(path)]
        assert site.holds(A)
        streamnb.rollback(2, site.model)
        assert site.holds(A, B)

    def test_a_correction_that_was_rolled_back_is_not_made_again(self, site):
        site.put("a.jsonl", B)
        site.update(on_changed="replace")
        streamnb.rollback(1, site.model)
        assert not site.update(on_changed="replace").published
        with pytest.raises(ModelError, match="--on-changed"):
            site.update(relearn=True)
        site.update(relearn=True, on_changed="replace")
        assert site.holds(B)

    def test_a_pruned_or_future_version_is_refused(self, site):
        site.put("b.jsonl", B)
        site.update()
        streamnb.prune(site.model, keep_versions=1)
        for version, why in {1: "pruned", 3: "no version 3"}.items():
            with pytest.raises(ModelError, match=why):
                streamnb.rollback(version, site.model)

    def test_history_tells_what_became_of_each_batch(self, site):
        for name in "bcd":
            site.put(f"{name}.jsonl", day(name))
            site.update(batch=name, keep_batches=1)
        streamnb.rollback(3, site.model)
        site.forget("first")
        history = streamnb.history(site.model)
        actions = ["train", "update", "update", "update", "rollback", "forget"]
        assert [version.action for version in history.versions] == actions
        assert {batch.name: batch.status for batch in history.batches} == {
            "first": "forgotten",
            "b": "aged out",
            "c": "learned",
            "d": "rolled back",
        }


@pytest.mark.parametrize("hash_bits", [8, 24])
@pytest.mark.parametrize(
    "way", ["batch", "recount", "subtraction", "aged out", "rolled back", "replaced", "merge"]
)
def test_after_prune_no_table_holds_forgotten_counts_or_spellings(tmp_path, hash_bits, way):
    site = Site(tmp_path)
    site.put("a.jsonl", LONG)
    site.train(hash_bits=hash_bits)
    secret, other = site.put("secret.jsonl", SECRET), site.put("other.jsonl", day("other", 300))
    site.update(batch_by="file" if way == "batch" else None)
    for n in range(9):  # Enough for the tables to be summed into one.
        site.put(f"{n}.jsonl", day(n, 300))
        site.update()
    if way == "subtraction":
        other.unlink()
    if way in ("aged out", "rolled back", "merge"):
        aged = site.update(keep_batches=9).version
    if way == "rolled back":
        site.update(relearn=True)
        streamnb.rollback(aged, site.model)
    if way == "replaced":
        site.put(secret.name, B)
        site.update(on_changed="replace")
    assert all(word in site.stored_strings() for word in ("secretword", "secretclass"))
    if way == "merge":
        streamnb.forget(secret, shutil.copytree(site.model, tmp_path / "copy"))
        streamnb.merge(tmp_path / "copy", site.model)
    else:
        site.forget(secret)
    streamnb.prune(site.model)
    streamnb.verify(site.model)
    assert "secret" not in site.stored_strings()
    assert "onlylong" in site.stored_strings()


def test_an_edited_file_stands_for_what_was_learned_from_it(site):
    path = site.put("b.parquet", SECRET)
    site.update()
    shutil.copy(path, site.inbox / "copy.parquet")
    site.update()
    site.forget(site.put("b.parquet", B))
    assert len(site.update().kept_out) == 2
    assert site.holds(A)


def test_each_file_forgotten_from_a_batch_is_in_its_own_summary(site):
    paths = [site.put(f"{name}.jsonl", day(name)) for name in "bcd"]
    site.update()
    for path in paths:
        assert [batch.files for batch in site.forget(path).batches] == [[str(path)]]
    assert site.holds(A)


@pytest.mark.parametrize("pattern", ["day*/*.jsonl", "day*", "day[12]"])
def test_a_glob_also_stands_for_files_that_are_gone(site, pattern):
    site.put("day1/b.jsonl", B)
    site.put("day2/c.jsonl", C)
    site.update(batch_by="file")
    shutil.rmtree(site.inbox / "day1")
    site.forget(site.inbox / pattern)
    assert site.holds(A)


def test_the_model_is_not_a_target(site):
    with pytest.raises(UsageError, match="part of the model"):
        site.forget(site.root)
    assert site.holds(A)


def test_forgetting_twice_does_nothing_though_old_trainings_name_the_file(site):
    site.put("b.jsonl", B)
    site.train(replace=True, hash_bits=8)
    moved = (site.inbox / "a.jsonl").rename(site.inbox / "moved.jsonl")
    site.train(replace=True)
    site.put("a.jsonl", A)
    site.forget(moved)
    for target in (moved, site.inbox / "a.jsonl"):
        assert not site.forget(target).published
    assert site.holds(B)


@pytest.mark.parametrize("how", ["refuse", "replace"])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_a_log_that_was_taken_out_goes_on_without_correcting_an_older_one(site, how, is_rotated):
    log = site.put("a.jsonl", B)
    site.update(on_changed="add")
    streamnb.rollback(1, site.model)
    if is_rotated:
        log.rename(site.inbox / "a.1.jsonl")
    append(log, C)
    site.update(on_changed=how)
    assert site.holds(A, C)


def test_rollback_restores_the_name_and_words_of_a_batch_that_was_learned_again(site):
    site.train(replace=True, batch="again", keep_words=False)
    streamnb.rollback(1, site.model)
    assert not streamnb.rollback(1, site.model).published
    streamnb.prune(site.model, keep_versions=1)
    streamnb.verify(site.model)
    assert [batch.name for batch in streamnb.history(site.model).batches] == ["first"]
    assert "onlya" in site.stored_strings()


def test_a_batch_that_rollback_makes_whole_again_is_listed_once(site):
    site.put("b.jsonl", B)
    site.put("c.jsonl", C)
    site.update(batch="both")
    site.put("b.jsonl", day("d"))
    site.update(on_changed="replace", batch="fix")
    streamnb.rollback(2, site.model)
    assert not streamnb.rollback(2, site.model).published
    listed = [(batch.name, batch.status) for batch in streamnb.history(site.model).batches]
    assert listed == [("first", "learned"), ("both", "learned"), ("fix", "rolled back")]


def test_forgetting_the_update_that_retuned_gives_back_the_settings_of_the_rest(tmp_path):
    site, pairs = Site(tmp_path), random_corpus(1, 900, 3)
    site.put("first.jsonl", labelled(*pairs[:300]))
    site.train(tune=True)
    site.put("good.jsonl", labelled(*pairs[300:600]))
    clean = streamnb.train(site.inbox, tmp_path / "clean").settings
    site.put("bad.jsonl", labelled(*(("c000", text) for _, text in pairs[600:])))
    assert site.update(batch_by="file").settings != clean
    assert site.forget(site.inbox / "bad.jsonl").settings == clean

    site.put("later.jsonl", labelled(*random_corpus(2, 100, 3)))
    assert site.update().tuning is None
    assert site.forget(site.inbox / "later.jsonl").tuning is None


def test_forget_and_relearn_name_only_the_batches_that_they_change(tmp_path):
    site = Site(tmp_path)
    paths = [site.put(f"{name}.jsonl", day(name)) for name in "abc"]
    site.train(batch="first")
    site.train(batch="second", replace=True)
    (gone,) = site.forget(*paths[:2]).batches
    assert (gone.name, gone.status, gone.documents) == ("second", "forgotten", 8)
    (back,) = streamnb.update(paths[0], site.model, relearn=True, batch="back").batches
    assert (back.name, back.status) == ("back", "learned")
