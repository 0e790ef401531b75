"""Tuning improves on the textbook, calibrates, and never overrides what was given."""

import numpy as np
import pytest

import streamnb
from streamnb.bayes import trial
from streamnb.bayes.calibration import fit_temperature
from streamnb.errors import InputError, UsageError
from streamnb.options.settings import Settings
from tests.oracles import random_corpus
from tests.support import labelled, write_rows

# Every text has a word of its own, so none is a copy. Many classes make alpha 1 too large.
PAIRS = [
    (label, f"{text} id{number}")
    for number, (label, text) in enumerate(random_corpus(1, 900, 20, n_words=3000, longest=30))
]


@pytest.fixture
def learned(tmp_path):
    return write_rows(tmp_path / "learned.jsonl", labelled(*PAIRS[:600]))


@pytest.fixture
def held_out(tmp_path):
    return write_rows(tmp_path / "held_out.jsonl", labelled(*PAIRS[600:]))


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model"


def test_the_estimates_are_the_leave_one_out_accuracies(learned, model, tmp_path):
    tuning = streamnb.train(learned, model).tuning
    streamnb.train(learned, tmp_path / "textbook", tune=False)
    tuned, textbook = (streamnb.evaluate(learned, m) for m in (model, tmp_path / "textbook"))
    assert tuning.documents == 600
    assert tuning.accuracy == pytest.approx(tuned.accuracy)
    assert tuning.textbook_accuracy == pytest.approx(textbook.accuracy)
    assert tuned.accuracy > textbook.accuracy + 0.03
    assert tuned.log_loss < textbook.log_loss


@pytest.mark.parametrize(
    "given",
    [
        {"variant": "bernoulli"},
        {"variant": "presence", "alpha": 0},
        {"variant": "complement", "focus": 2},
        {"alpha": 0},
        {"alpha": 500},
        {"alpha": 1e-300, "variant": "bernoulli"},
        {"focus": 0},
        {"prior": "uniform"},
        {"min_documents": 3},
    ],
    ids=str,
)
def test_given_settings_stay_and_the_estimate_is_for_them(learned, model, given):
    tuning = streamnb.train(learned, model, **given).tuning
    assert streamnb.load(model).settings.model_dump().items() >= given.items()
    assert tuning.accuracy == pytest.approx(streamnb.evaluate(learned, model).accuracy, abs=0.004)
    if "prior" in given:
        assert "complement" not in tuning.settings.variant


def test_too_few_documents_stay_textbook(model, tmp_path):
    streamnb.train(write_rows(tmp_path / "few.jsonl", labelled(*PAIRS[:29]) * 5), model)
    assert streamnb.load(model).settings == Settings()


def test_labels_that_are_noise_get_humble_probabilities(model, tmp_path):
    pairs = [("ab"[number % 2], text) for number, (_, text) in enumerate(PAIRS[20:])]
    streamnb.train(write_rows(tmp_path / "noise.jsonl", labelled(*pairs[:600])), model)
    probabilities = streamnb.load(model).predict_proba([text for _, text in pairs[600:]])
    assert probabilities.max(1).mean() < 0.57


@pytest.mark.parametrize(("limit", "value"), [("MOST_SCORES", 2000), ("MOST_ENTRIES", 10_000)])
def test_the_sample_is_cut_to_the_work_budget(learned, model, monkeypatch, limit, value):
    monkeypatch.setattr(trial, limit, value)
    assert 30 <= streamnb.train(learned, model).tuning.documents <= 200


@pytest.mark.parametrize("temperature", [(0.3, 0.8), (5, 0.1)])
def test_the_temperature_that_drew_the_labels_is_recovered(temperature):
    chance = np.random.default_rng(0)
    known = (400 ** chance.random(20_000)).astype(np.int64)
    logits = 2 * chance.normal(size=(4, len(known)))
    truth = (logits + chance.gumbel(size=logits.shape)).argmax(0)
    gaps = (logits - logits.max(0)) * temperature[0] * known ** temperature[1]
    fit = fit_temperature(gaps.astype(np.float32), truth, known, np.ones(len(known)))
    assert fit.temperature == pytest.approx(temperature, rel=0.05, abs=0.02)


@pytest.mark.parametrize("names_the_file", [False, True])
def test_tune_publishes_what_train_would_have_chosen(learned, model, tmp_path, names_the_file):
    streamnb.train(learned, tmp_path / "tuned")
    streamnb.train(learned, model, tune=False)
    streamnb.tune([learned] if names_the_file else [], model)
    assert streamnb.load(model).version == 2
    assert streamnb.load(model).settings == streamnb.load(tmp_path / "tuned").settings
    assert streamnb.load(model, at=1).settings == Settings()
    assert streamnb.info(model).counts_digest == streamnb.info(model, at=1).counts_digest


def test_tune_on_held_out_rows_takes_nothing_out(learned, held_out, model):
    streamnb.train(learned, model, tune=False)
    tuning = streamnb.tune(held_out, model).tuning
    accuracies = [streamnb.evaluate(held_out, model, at=version).accuracy for version in (1, 2)]
    assert [tuning.textbook_accuracy, tuning.accuracy] == pytest.approx(accuracies)


def test_given_settings_last_until_tune_afresh(learned, model):
    streamnb.train(learned, model, alpha=7)
    assert streamnb.tune([], model, variant="presence").tuning.settings.alpha == 7
    settings = streamnb.tune([], model, afresh=True).tuning.settings
    assert settings.alpha != 7
    assert settings.variant != "presence"


def test_tune_without_documents_publishes_only_settings_that_are_given(learned, model):
    streamnb.train(learned, model)
    learned.unlink()
    with pytest.raises(InputError, match="--no-tune"):
        streamnb.tune([], model)
    streamnb.tune([], model, tune=False, variant="bernoulli")
    assert streamnb.load(model).version == 2
    assert streamnb.load(model).settings == Settings(variant="bernoulli")


def test_tune_refuses_input_that_it_would_not_read(learned, held_out, model):
    streamnb.train(learned, model)
    with pytest.raises(UsageError, match="--no-tune"):
        streamnb.tune(held_out, model, tune=False)


def test_a_given_prior_must_name_every_class(learned, model):
    with pytest.raises(UsageError, match="each class"):
        streamnb.train(learned, model, prior="c000=1,typo=2")
