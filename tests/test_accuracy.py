"""Published figures are reproduced, and the defaults reach their targets, on public corpora."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import streamnb
from tests.support import corpus, write_rows

PUBLISHED = {"variant": "binary", "punctuation": True, "tune": False}
"""The model of Wang and Manning (2012)."""


def on_official_split(name, model, **options):
    path = corpus(f"{name}.parquet")
    streamnb.train(path, model, where="split=train", **options)
    return streamnb.evaluate(path, model, where="split=test")


def on_hashed_split(name, model, **options):
    path = corpus(f"{name}.parquet")
    streamnb.train(path, model, split="train", **options)
    return streamnb.evaluate(path, model, split="test")


@pytest.mark.parametrize(
    ("name", "percent"),
    [("20newsgroups", 77.11), ("banking77", 78.60), ("imdb", 81.02), ("clinc150", 84.56)],
)
def test_the_textbook_model_is_as_accurate_as_with_an_exact_vocabulary(tmp_path, name, percent):
    evaluation = on_official_split(name, tmp_path, tune=False)
    assert 100 * evaluation.accuracy == pytest.approx(percent, abs=0.1)


@pytest.mark.parametrize(
    ("name", "least"),
    [("20newsgroups", 84.2), ("banking77", 87.5), ("imdb", 84.3), ("clinc150", 89.0)],
)
def test_the_default_model_is_accurate_and_calibrated(tmp_path, name, least):
    evaluation = on_official_split(name, tmp_path)
    assert evaluation.left_out is None
    assert 100 * evaluation.accuracy >= least
    assert evaluation.calibration_error <= 0.05


@pytest.mark.parametrize(
    "name",
    [
        "ag_news_test",
        "austen_melville",
        "manpages_lang",
        "movie_reviews",
        "names",
        "sentence_polarity",
        "sms_spam",
        "thucnews_titles_zh",
        "udhr_lang",
    ],
)
def test_tuning_never_costs_more_than_half_a_point(tmp_path, name):
    textbook = on_hashed_split(name, tmp_path / "textbook", tune=False)
    assert on_hashed_split(name, tmp_path / "tuned").accuracy >= textbook.accuracy - 0.005


@pytest.mark.parametrize(("ngrams", "percent"), [(1, 83.55), (2, 86.59)])
def test_wang_and_mannings_imdb_figures(tmp_path, ngrams, percent):
    evaluation = on_official_split("imdb", tmp_path, ngrams=ngrams, **PUBLISHED)
    assert 100 * evaluation.accuracy == pytest.approx(percent, abs=1)


def ten_fold_percent(rows, folder, **options):
    path = write_rows(folder / "folded.parquet", rows)
    folds, accuracies = {row["fold"] for row in rows}, []
    for fold in folds:
        model = folder / str(fold)
        streamnb.train(path, model, where={"fold": folds - {fold}}, **PUBLISHED, **options)
        accuracies.append(streamnb.evaluate(path, model, where={"fold": fold}).accuracy)
    assert len(accuracies) == 10
    return 100 * np.mean(accuracies)


@pytest.mark.parametrize(("ngrams", "percent"), [(1, 77.9), (2, 79.0)])
def test_wang_and_mannings_sentence_polarity_figures(tmp_path, ngrams, percent):
    rows = pq.read_table(corpus("sentence_polarity.parquet")).to_pylist()
    rows = [{**row, "fold": number % 10} for number, row in enumerate(rows)]
    assert ten_fold_percent(rows, tmp_path, ngrams=ngrams) == pytest.approx(percent, abs=1)


def test_wang_and_mannings_movie_review_figure_on_the_corpus_own_tokens(tmp_path):
    rows = pq.read_table(corpus("movie_reviews.parquet")).to_pylist()
    rows = [{**row, "text": row["text"].split()} for row in rows]
    assert ten_fold_percent(rows, tmp_path) == pytest.approx(83.45, abs=1)


def test_movie_reviews_split_at_punctuation_score_as_in_scikit_learn(tmp_path):
    """Splitting "don't" and "well-made" costs 0.8 points, there as here."""
    rows = pq.read_table(corpus("movie_reviews.parquet")).to_pylist()
    assert ten_fold_percent(rows, tmp_path) == pytest.approx(82.15, abs=0.1)


def test_the_last_letter_tells_a_names_gender_as_in_the_nltk_book(tmp_path):
    rows = pq.read_table(corpus("names.parquet")).to_pylist()
    rows = [{"label": row["label"], "text": [f"last={row['text'][-1]}"]} for row in rows]
    path = write_rows(tmp_path / "names.parquet", rows)
    streamnb.train(path, tmp_path / "model", tune=False)
    assert 100 * streamnb.evaluate(path, tmp_path / "model").accuracy == pytest.approx(77, abs=3)


def test_character_ngrams_tell_it_as_well_as_in_scikit_learn(tmp_path):
    streamnb.train(corpus("names.parquet"), tmp_path, ngrams=0, char_ngrams=(2, 4))
    evaluation = streamnb.evaluate(corpus("names.parquet"), tmp_path)
    assert 100 * evaluation.accuracy == pytest.approx(84.5, abs=1)


def test_movie_reviews_have_their_known_document_frequencies(tmp_path):
    streamnb.train(corpus("movie_reviews.parquet"), tmp_path, tune=False)
    found = streamnb.words(["boring", "really", "a"], tmp_path).words
    assert [word.documents for word in found] == [217, 867, 1996]
