"""Counts are exact, obey the laws of a sum, and never depend on how the work was cut up."""

import csv
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamnb
from streamnb.bayes import counter, sample, spellings
from streamnb.bayes.sampler import Sampler
from streamnb.bayes.speller import Speller
from streamnb.bayes.table import CountTable, add_tables
from streamnb.errors import ModelError
from streamnb.features.documents import features_of
from streamnb.options.groups import FeatureOptions
from tests.oracles import WORDS, bucket_of, labels_of, random_corpus, table_of
from tests.support import labelled, write_rows

texts = st.lists(st.sampled_from("uvwxyz"), max_size=5).map(" ".join)
corpora = st.lists(st.tuples(st.sampled_from(["a", "b", "B", "é", "10"]), texts), max_size=6)


def contents(table):
    labels = [table.labels[number] for number in table.class_numbers]
    buckets = table.keys >> 32
    columns = buckets.tolist(), labels, table.occurrences.tolist(), table.documents.tolist()
    return list(table.classes.items()), list(zip(*columns, strict=True))


def plain_contents(pairs, hash_bits=24):
    occurrences, documents = Counter(), Counter()
    for label, text in pairs:
        keys = [(bucket_of(word, hash_bits), label) for word in text.split()]
        occurrences.update(keys)
        documents.update(set(keys))
    rows = [(*key, occurrences[key], documents[key]) for key in sorted(occurrences)]
    return sorted(Counter(label for label, _ in pairs).items()), rows


@given(corpora, corpora, corpora)
def test_tables_add_to_the_counts_of_all_their_documents_in_any_order(first, second, third):
    a, b, c = map(table_of, (first, second, third))
    sums = [(a + b) + c, a + (b + c), c + CountTable.empty() + b + a, add_tables([b, c, a])]
    for total in sums:
        assert contents(total) == plain_contents(first + second + third)
    assert contents(a) == plain_contents(first)


@given(corpora, corpora)
def test_subtracting_undoes_adding(kept, dropped):
    rest = table_of(kept + dropped) - table_of(dropped)
    assert contents(rest) == plain_contents(kept)
    assert rest.digest() == table_of(kept).digest()


@pytest.mark.parametrize("other", [[("a", "y")], [("b", "x")], [("a", "x x")], [("a", "")] * 3])
def test_a_count_never_goes_negative(other):
    with pytest.raises(ModelError):
        table_of([("a", "x"), ("a", "z")]) - table_of(other)


def test_any_difference_in_counts_changes_the_digest():
    different = [
        [],
        [("a", "")],
        [("a", "x")],
        [("b", "x")],
        [("a", "y")],
        [("a", "x x")],
        [("a", "x"), ("a", "x")],
        [("a", "x x"), ("a", "")],
        [("a", "x"), ("b", "y")],
        [("a", "y"), ("b", "x")],
    ]
    assert len({table_of(pairs).digest() for pairs in different}) == len(different)


@pytest.mark.parametrize("hash_bits", [8, 24, 28])
@pytest.mark.parametrize("most_pairs", [100, 10**6], ids=["set aside", "grown"])
def test_counts_equal_a_plain_counter(monkeypatch, hash_bits, most_pairs):
    monkeypatch.setattr(counter, "_MOST_PAIRS", most_pairs)
    pairs = random_corpus(1, 1500, 40, n_words=5000, longest=30)
    table = table_of(pairs, FeatureOptions(hash_bits=hash_bits), batch_size=37)
    assert contents(table) == plain_contents(pairs, hash_bits)


def packed_of(pairs):
    counting = counter.Counter(24, 0)
    counting.add(features_of([text for _, text in pairs], WORDS), labels_of(pairs))
    return counting.finish()


near_a_carry = st.lists(
    st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.sampled_from([1, 255, 256, 65_535])),
    min_size=1,
    max_size=3,
).map(lambda runs: [(label, f"{word} " * times) for label, word, times in runs])


@given(near_a_carry, near_a_carry, st.sampled_from([1, 255, 256]))
def test_packed_counts_carry_from_digit_to_digit(first, second, copies):
    second = second + [("b", "x")] * copies
    a, b = packed_of(first), packed_of(second)
    assert contents((a + b + a + b).unpack()) == plain_contents(2 * (first + second))


def test_packed_counts_grow_to_the_largest_that_a_table_holds():
    packed = packed_of([("a", "x x x y")])
    for _ in range(61):
        packed += packed
    table = packed.unpack()
    assert sorted(table.occurrences) == [2**61, 3 * 2**61]
    assert table.documents.tolist() == [2**61] * 2


def spellings_of(pairs, hash_bits, is_small):
    counting, speller = counter.Counter(hash_bits, 0), Speller(hash_bits, is_small)
    for start in range(0, len(pairs), 50):
        batch = pairs[start : start + 50]
        features = features_of([text for _, text in batch], WORDS)
        sighted = counting.add(features, labels_of(batch), speller.milestones)
        speller.add(features, sighted, np.zeros(len(batch), np.int64))
    return speller.finish()


@pytest.mark.parametrize("is_small", [False, True])
def test_a_common_word_outranks_a_rare_one_that_reached_its_bucket_first(is_small):
    assert bucket_of("american") == bucket_of("24bits")
    pairs = [("c0", "24bits")] * 2 + [(f"c{n % 20}", "american") for n in range(900)]
    found = spellings_of(pairs, 24, is_small)
    documents = dict(zip(found.words.to_pylist(), found.documents, strict=True))
    assert documents["american"] > documents["24bits"]


def test_words_with_one_hash_under_two_seeds_are_not_taken_for_one_word():
    pairs = [("a", "zogud"), ("b", "jlsjxi")]
    assert bucket_of("zogud", 32) == bucket_of("jlsjxi", 32)
    apart = spellings.Spellings.union([spellings_of([pair], 24, True) for pair in pairs])
    for found in (apart, spellings_of(pairs, 24, True)):
        assert (found.words.to_pylist(), found.documents.tolist()) == (["zogud", "jlsjxi"], [1, 1])


@pytest.mark.parametrize("most_in_a_task", [300, 10**6])
@pytest.mark.parametrize("is_small", [False, True])
def test_a_task_spells_recurring_words_once_each(monkeypatch, is_small, most_in_a_task):
    monkeypatch.setattr("streamnb.bayes.speller._MOST_IN_A_TASK", most_in_a_task)
    pairs = random_corpus(4, 3000, 3, n_words=2000, longest=10)
    found = spellings_of(pairs, 28, is_small)

    words = found.where(found.documents > 1).words.to_pylist()
    documents = Counter(word for _, text in pairs for word in set(text.split()))
    recurring = {word for word, count in documents.items() if count > 1}
    assert len(words) == len(set(words))
    assert {word for word, _ in documents.most_common(20)} <= set(words) <= recurring
    assert (set(words) == recurring) == (most_in_a_task > len(documents))


def test_too_many_spellings_are_cut_to_the_commonest_even_if_most_are_equal(monkeypatch):
    monkeypatch.setattr(spellings, "MOST_WORDS", 3)

    def part(words, documents):
        strings = pa.array(words, pa.large_string())
        return spellings.Spellings(strings, np.array(documents), np.ones(len(words), np.int64))

    both = spellings.Spellings.union([part(list("abcd"), [2] * 4), part(list("ed"), [2, 2])])
    assert both.bounded().words.to_pylist() == ["a", "b", "d"]
    assert both.bounded().documents.tolist() == [2, 2, 4]


def test_counts_stay_exact_past_the_documents_that_a_stamp_can_number():
    n_documents = 2**19 + 10
    table = table_of([("a", "x x")] * n_documents, FeatureOptions(hash_bits=28), 2**16)
    assert contents(table)[1] == [(bucket_of("x", 28), "a", 2 * n_documents, n_documents)]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("label", "text"), *(row.values() for row in rows)])


@pytest.mark.parametrize(
    ("suffixes", "execution"),
    [
        (["jsonl"], {"workers": 1}),
        (["jsonl"], {"workers": 4, "partition_mb": 0.003}),
        (["parquet"], {"workers": 3, "partition_mb": 0.002}),
        (["csv"], {"workers": 2, "partition_mb": 0.005}),
        (["parquet", "csv", "jsonl"] * 3, {"workers": 2, "partition_mb": 0.01}),
    ],
)
def test_format_order_partitioning_and_workers_change_neither_counts_nor_tuning(
    tmp_path, suffixes, execution
):
    pairs = random_corpus(2, 900, 5)
    streamnb.train(write_rows(tmp_path / "whole.parquet", labelled(*pairs)), tmp_path / "whole")
    random.Random(str(suffixes)).shuffle(pairs)
    (tmp_path / "data").mkdir()
    for number, suffix in enumerate(suffixes):
        path = tmp_path / "data" / f"{number}.{suffix}"
        rows = labelled(*pairs[number :: len(suffixes)])
        write_csv(path, rows) if suffix == "csv" else write_rows(path, rows, row_group_size=50)
    streamnb.train(tmp_path / "data", tmp_path / "model", **execution)

    model = streamnb.load(tmp_path / "model")
    assert contents(model.table) == plain_contents(pairs)
    assert streamnb.info(model.path).counts_digest == table_of(pairs).digest()
    assert model.settings == streamnb.load(tmp_path / "whole").settings


def sample_of(pairs, batch_size):
    sampler = Sampler(24)
    for start in range(0, len(pairs), batch_size):
        batch = pairs[start : start + batch_size]
        sampler.add(features_of([text for _, text in batch], WORDS), labels_of(batch))
    return sampler.finish()


@pytest.mark.parametrize(("limit", "value"), [("MOST_TEXTS", 50), ("MOST_FEATURES", 120)])
@pytest.mark.parametrize("n_tasks", [1, 2, 13])
def test_the_tuning_sample_is_the_lowest_texts_with_all_their_copies(
    monkeypatch, limit, value, n_tasks
):
    monkeypatch.setattr(sample, limit, value)
    monkeypatch.setattr(f"streamnb.bayes.sampler.{limit}", value)
    pairs = random_corpus(3, 2000, 3, n_words=12, longest=4)
    keys = (features_of([text for _, text in pairs], WORDS).bag_keys() >> 2).tolist()
    found = sample.Sample.union([sample_of(pairs[i::n_tasks], 29) for i in range(n_tasks)])

    assert found.cutoff == sample_of(pairs, len(pairs)).cutoff < max(keys)
    expected = Counter((key, label) for key, (label, _) in zip(keys, pairs, strict=True))
    copies = dict(zip(zip(found.keys, found.labels, strict=True), found.copies, strict=True))
    assert copies == {pair: n for pair, n in expected.items() if pair[0] < found.cutoff}
    assert len(copies) > 20
