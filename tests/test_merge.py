"""Summing models: forks of one base, models trained apart, and the shards of a job array."""

import shutil

import pytest

import streamnb
from streamnb import ModelError
from tests.learning import Site, append, day

A, B, C = day("a"), day("b"), day("c")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def trained(site, name, *inputs, **options):
    return streamnb.train(inputs, site.root / name, **{"tune": False, **options}).model


def forks(site, *paths):
    base = trained(site, "base", *paths)
    return [shutil.copytree(base, site.root / name) for name in ("left", "right")]


def test_a_shared_base_counts_once(site):
    left, right = forks(site, site.put("a.jsonl", A))
    streamnb.update(site.put("b.jsonl", B), left)
    streamnb.update(site.put("c.jsonl", C), right)
    streamnb.merge([left, right, left], site.model)
    assert not streamnb.merge([left, right], site.model).published
    for model in (left, right, site.root / "base"):
        shutil.rmtree(model)
    streamnb.verify(site.model)
    assert not site.update().published
    assert site.holds(A, B, C)


def test_any_other_overlap_is_refused_by_name(site):
    a, b, c = site.put("a.jsonl", A), site.put("b.parquet", B), site.put("c.jsonl", C)
    copy = shutil.copy(b, site.inbox / "copy.parquet")
    with pytest.raises(ModelError, match=r"b\.parquet and .*copy\.parquet"):
        streamnb.merge([trained(site, "1", a, b), trained(site, "2", copy, c)], site.model)
    assert not site.model.exists()


@pytest.mark.parametrize("n_rows", [4, 200])
@pytest.mark.parametrize("is_forgotten", [False, True])
def test_one_log_at_two_lengths_is_refused(site, n_rows, is_forgotten):
    log = site.put("events.jsonl", day("a", n_rows))
    shorter = trained(site, "shorter", log)
    if is_forgotten:
        streamnb.forget(log, shorter)
    append(log, B)
    with pytest.raises(ModelError, match=r"events\.jsonl"):
        streamnb.merge([shorter, trained(site, "longer", log)], site.model)


def test_parts_of_a_file_that_cannot_overlap_are_summed(site):
    path = site.put("a.jsonl", day("a", lang="en") + day("b", lang="fr"))
    streamnb.merge([trained(site, x, path, where=f"lang={x}") for x in ("en", "fr")], site.model)
    assert site.holds(A, B)


def test_other_features_are_refused(site):
    models = [trained(site, str(n), site.put(f"{n}.jsonl", day(n)), ngrams=n) for n in (1, 2)]
    with pytest.raises(ModelError, match="--ngrams 1 and 2"):
        streamnb.merge(models, site.model)


@pytest.mark.parametrize("change", ["forget", "replace"])
@pytest.mark.parametrize("target", ["new", "changed", "unchanged"])
def test_what_one_fork_took_out_is_out_whichever_way_they_are_merged(site, change, target):
    path = site.put("a.jsonl", A)
    changed, unchanged = forks(site, path, site.put("b.jsonl", B))
    if change == "forget":
        streamnb.forget(path, changed)
        streamnb.update(site.put("c.jsonl", C), changed)
    else:
        streamnb.update(site.put("a.jsonl", C), changed, on_changed="replace")
    shutil.rmtree(site.inbox)
    site.model = {"new": site.model, "changed": changed, "unchanged": unchanged}[target]
    streamnb.merge([unchanged, changed], site.model)
    site.put("again.jsonl", A)
    assert site.update().kept_out
    assert site.holds(B, C)


def test_opposite_corrections_are_refused(site):
    left, right = forks(site, site.put("a.jsonl", A))
    for model, rows in ((left, B), (right, B), (right, A)):
        streamnb.update(site.put("a.jsonl", rows), model, on_changed="replace")
    with pytest.raises(ModelError, match="different ways"):
        streamnb.merge([left, right], site.model)


def test_two_different_corrections_of_one_file_are_refused(site):
    left, right = forks(site, site.put("a.jsonl", A))
    for model, rows in ((left, B), (right, C)):
        streamnb.update(site.put("a.jsonl", rows), model, on_changed="replace")
    with pytest.raises(ModelError, match=r"corrected .*a\.jsonl"):
        streamnb.merge([left, right], site.model)


class TestShards:
    def shards(self, site, numbers, size):
        return [trained(site, f"s{n}", site.inbox, shard=f"{n}/{size}", tune=True) for n in numbers]

    @pytest.mark.parametrize(("n_files", "first"), [(2, 0), (12, 1)], ids=["some empty", "from 1"])
    def test_they_merge_into_the_model_of_one_training(self, site, n_files, first):
        for n in range(n_files):
            site.put(f"{n}.jsonl", day(n, 20))
        numbers = range(first, first + 4)
        self.shards(site, numbers, 4)
        merged = streamnb.merge(self.shards(site, numbers, 4), site.model)  # Each was retried.
        whole = streamnb.train(site.inbox, site.root / "whole")
        assert (merged.counts_digest, merged.settings) == (whole.counts_digest, whole.settings)
        assert merged.tuning.documents == 20 * n_files

    def test_a_missing_one_is_named(self, site):
        site.put("a.jsonl", A)
        with pytest.raises(ModelError, match="missing: 2/3"):
            streamnb.merge(self.shards(site, [0, 1], 3), site.model)

    def test_a_file_that_arrives_midway_shifts_nothing(self, site):
        for n in range(8):
            site.put(f"{n}.jsonl", day(n))
        early = self.shards(site, [0], 2)
        site.put("00.jsonl", A)
        streamnb.merge(early + self.shards(site, [1], 2), site.model)
        site.update()
        assert site.holds(A, *map(day, range(8)))
