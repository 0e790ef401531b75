"""`explain`, `words` and `generate` show what the model really does."""

import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest

import streamnb
from streamnb.errors import InputError, UsageError
from streamnb.features.documents import features_of
from tests.oracles import VARIANTS, bucket_of, random_corpus
from tests.support import cli_json, corpus, labelled, write_rows

WORKED = [("a", "x x y"), ("b", "y z"), ("b", "z")]
MAIL = {
    "day": (20, 20),
    "linguistics": (1, 15),
    "cash": (90, 3),
    "viagra": (20, 0),
    "the": (138, 60),
    "from": (70, 29),
}
"""How many of 140 spam and of 60 ham documents hold each word."""


def model_of(folder, pairs, **options):
    path = write_rows(folder / "learned.jsonl", labelled(*pairs))
    streamnb.train(path, folder / "model", **{"tune": False, **options})
    path.unlink()
    return streamnb.load(folder / "model")


def mail():
    return [
        (label, " ".join(word for word in MAIL if number < MAIL[word][side]))
        for side, (label, size) in enumerate([("spam", 140), ("ham", 60)])
        for number in range(size)
    ]


def test_the_worked_example(tmp_path):
    model = model_of(tmp_path, WORKED)
    found = cli_json("explain", "x z z", "--model", model.path)
    b, a = found["classes"]
    assert (found["prediction"], found["runner_up"]) == ("b", "a")
    assert [a["prior"], b["prior"]] == pytest.approx([2 / 5, 3 / 5])
    assert math.exp(found["log_coefficient"]) == pytest.approx(3)
    assert np.exp([a["log_likelihood"], b["log_likelihood"]]) == pytest.approx([1 / 24, 1 / 8])
    assert found["probability"] == b["probability"] == pytest.approx(9 / 11)
    assert [(w["word"], w["count"]) for w in found["words"]] == [("x", 1), ("z", 2)]
    assert [w["evidence"] for w in found["words"]] == pytest.approx(np.log([1 / 3, 9]))
    assert [w["running_probability"] for w in found["words"]] == pytest.approx([1 / 3, 9 / 11])
    for label, sixths in {"a": [3, 2, 1], "b": [1, 2, 3]}.items():
        estimates = [word.classes[label].probability for word in model.words(["x", "y", "z"])]
        assert estimates == pytest.approx(np.divide(sixths, 6))


def test_the_multinomial_coefficient_counts_orderings(tmp_path):
    text = " ".join(f"w{i} " * count for i, count in enumerate([1, 4, 5, 2, 2, 1, 1]))
    found = model_of(tmp_path, [("a", text)]).explain(text)
    assert round(math.exp(found.log_coefficient)) == 1_816_214_400
    assert (found.prediction, found.runner_up, found.probability) == ("a", None, 1)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n_classes", [3, 40])
def test_the_terms_sum_to_the_score_that_classifying_used(tmp_path, variant, n_classes):
    focus = {} if variant in ("bernoulli", "presence") else {"focus": 0.5}
    pairs = random_corpus(1, 200, n_classes)
    model = model_of(tmp_path, pairs, variant=variant, tune=True, ngrams=2, **focus)
    for text in ["", "unseen", "w1 unseen w1 w9", " ".join(text for _, text in pairs[:60])]:
        found, features = model.explain(text), features_of([text], model.features)
        scores = model.classifier.scores(features.hashes, features.offsets)[0][0, :n_classes]
        sums = {c.label: c.bias + sum(w.terms[c.label] for w in found.words) for c in found.classes}
        np.testing.assert_allclose([sums[label] for label in model.classes], scores, atol=1e-4)
        assert {c.label: c.score for c in found.classes} == dict(
            zip(model.classes, scores, strict=True)
        )
        odds = np.exp((scores - scores.max()) / found.temperature)
        np.testing.assert_allclose(odds / odds.sum(), model.predict_proba(text), atol=1e-9)
        assert found.prediction == model.predict(text)
        if found.words:
            assert found.words[-1].running_probability == pytest.approx(found.probability, abs=1e-4)


@pytest.mark.parametrize(("text", "prediction"), [("x y", "a"), ("y x z x", None), ("q", "b")])
def test_classes_that_are_ruled_out_give_no_nan(tmp_path, text, prediction):
    found = model_of(tmp_path, WORKED, alpha=0).explain(text)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["prediction"] == prediction


def test_a_model_that_has_seen_no_word_still_answers(tmp_path):
    model = model_of(tmp_path, [("a", ""), ("b", "..."), ("b", "")])
    assert model.explain("x").probability == pytest.approx(3 / 5)
    assert model.words() == model.generate("a") == []
    assert model.words("x")[0].documents == 0


@pytest.mark.parametrize("name", ["inbox.jsonl", "inbox.parquet"])
def test_explain_finds_a_document_by_its_id(tmp_path, name):
    model = model_of(tmp_path, WORKED)
    path = write_rows(tmp_path / name, [{"id": 7, "text": "x"}, {"id": 8, "text": "Z z"}])
    assert streamnb.explain(8, model.path, from_=path) == model.explain("z z")
    with pytest.raises(InputError, match="No document has id '9'"):
        streamnb.explain("9", model.path, from_=path)


def test_explain_takes_every_text_column_of_a_document(tmp_path):
    rows = [{"id": "k", "label": "a", "title": "Hi", "tags": ["Size=L"], "body": None}]
    rows += [{"id": "m", "label": "b", "title": "Ho", "tags": [], "body": "text"}]
    path = write_rows(tmp_path / "rows.parquet", rows)
    streamnb.train(path, tmp_path / "model", text=["title", "tags", "body"])
    found = streamnb.explain("k", tmp_path / "model", from_=path)
    assert {(word.word, word.known) for word in found.words} == {("hi", True), ("Size=L", True)}


def test_the_odds_of_words_in_mail(tmp_path):
    model = model_of(tmp_path, mail(), variant="presence", alpha=0)
    cash, linguistics, viagra = model.words(["Cash", "linguistics", "viagra"])
    assert cash.classes["spam"].probability == pytest.approx(0.643, abs=0.0005)
    assert cash.classes["ham"].probability == pytest.approx(0.05)
    assert (cash.favours, round(cash.odds, 2)) == ("spam", 12.86)
    assert (linguistics.favours, round(linguistics.odds, 2)) == ("ham", 35)
    assert [round(w.odds, 2) for w in model.words(["the", "from"], class_="spam")] == [0.99, 1.03]
    assert viagra.odds == math.inf
    assert cli_json("words", "viagra", "--model", model.path)["words"][0]["odds"] == "Infinity"


def test_smoothing_makes_odds_finite(tmp_path):
    (viagra,) = model_of(tmp_path, mail(), variant="presence").words("viagra")
    assert viagra.odds == pytest.approx((21 / 142) / (1 / 62))


def test_the_most_informative_words_are_strong_and_not_flukes(tmp_path):
    pairs = [*mail(), ("ham", "fluke " * 50), ("ham", "twice"), ("ham", "twice")]
    model = model_of(tmp_path, pairs)
    assert {word.word for word in model.words(top=2)} == {"cash", "linguistics"}
    assert [word.word for word in model.words(class_="spam", top=2)] == ["cash", "viagra"]
    assert None not in {word.word for word in model.words(top=100)}


def test_a_class_lists_only_words_that_favour_it(tmp_path):
    found = model_of(tmp_path, mail(), variant="presence").words(class_="ham")
    assert [word.word for word in found] == ["linguistics", "day", "the"]


def test_without_spellings_words_are_shown_as_buckets(tmp_path):
    model = model_of(tmp_path, mail(), keep_words=False)
    (best,) = model.words(class_="ham", top=1)
    assert (best.word, best.bucket) == (None, bucket_of("linguistics"))
    assert f"#{bucket_of('the')}" in model.generate("ham", 50, seed=0)


@pytest.mark.parametrize("name", ["sms_spam", "banking77", "thucnews_titles_zh", "udhr_lang"])
def test_words_are_spelt_with_the_corpus_gone(tmp_path, name):
    copy = shutil.copy(corpus(f"{name}.parquet"), tmp_path)
    streamnb.train(copy, tmp_path / "model", tune=False, partition_mb=0.05)
    (tmp_path / f"{name}.parquet").unlink()
    model = streamnb.load(tmp_path / "model")
    found = model.words(top=300)
    for label in model.classes[:10]:
        found += model.words(class_=label, top=50)
    right = [w for w in found if w.word and bucket_of(w.word) == w.bucket]
    assert len(right) >= 0.99 * len(found) > 300


def test_generate_draws_from_the_multinomial_estimate_in_every_variant(tmp_path):
    model = model_of(tmp_path, WORKED * 2, variant="bernoulli")
    drawn = streamnb.generate("a", model.path, words=18_000, seed=1).words
    assert Counter(drawn) == pytest.approx({"x": 10_000, "y": 6000, "z": 2000}, abs=250)
    assert drawn == model.generate("a", 18_000, seed=1) != model.generate("a", 18_000, seed=2)


def test_an_unknown_class_is_refused_with_the_known_ones(tmp_path):
    model = model_of(tmp_path, WORKED)
    for ask in (lambda: model.generate("c"), lambda: model.words(class_="c")):
        with pytest.raises(UsageError, match=r"no class 'c' .*a, b"):
            ask()


def test_a_phrase_that_the_model_cannot_have_is_told_from_an_unseen_word(tmp_path, caplog):
    source = write_rows(tmp_path / "a.jsonl", labelled(("a", "oil prices"), ("b", "oil paint")))
    streamnb.train(source, tmp_path / "model")
    streamnb.words(["oil prices", "gas"], tmp_path / "model")
    assert caplog.messages[-1] == "No feature is as long as 'oil prices' with --ngrams 1."
