"""Every variant agrees with scikit-learn, NLTK, the formulas, and real retraining."""

import math
import os

import hypothesis
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.classify import NaiveBayesClassifier
from nltk.probability import MLEProbDist
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

import streamnb
from streamnb.bayes.classifier import Classifier
from streamnb.bayes.leave_out import Bags, Copies, LeaveOut
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.features.documents import features_of
from streamnb.options.groups import COMPLEMENTS, NEED_SMOOTHING, WITHOUT_FOCUS
from streamnb.options.settings import Settings
from tests.oracles import VARIANTS, WORDS, PlainModel, bucket_of, random_corpus, table_of
from tests.support import corpus, labelled, write_rows


def posterior(pairs, texts, settings):
    features = features_of(texts, WORDS)
    return Classifier(table_of(pairs), settings, 24).posterior(features.hashes, features.offsets)


def allowed(variant, alpha=1.0, focus=0.0, prior="smoothed", **others):
    """Settings, less whatever the variant does not take."""
    return Settings(
        variant=variant,
        alpha=alpha or (0.5 if variant in NEED_SMOOTHING else 0),
        focus=0 if variant in WITHOUT_FOCUS else focus,
        prior="smoothed" if variant in COMPLEMENTS else prior,
        **others,
    )


def plain_buckets(text):
    return map(bucket_of, text.split())


def scikit_learn_probabilities(pairs, texts, variant, alpha, buckets=plain_buckets):
    labels, learned = zip(*pairs, strict=True)
    sizes = np.unique(labels, return_counts=True)[1] + 1
    kind = {"bernoulli": BernoulliNB, **dict.fromkeys(COMPLEMENTS, ComplementNB)}
    vectoriser = CountVectorizer(analyzer=buckets, binary="binary" in variant)
    model = kind.get(variant, MultinomialNB)(alpha=alpha, class_prior=sizes / sizes.sum())
    return model.fit(vectoriser.fit_transform(learned), labels).predict_proba(
        vectoriser.transform(texts)
    )


@pytest.mark.parametrize("variant", [v for v in VARIANTS if v != "presence"])
@pytest.mark.parametrize(("n_classes", "alpha"), [(2, 1), (9, 0.01), (150, 0.3)])
def test_probabilities_equal_scikit_learns(variant, n_classes, alpha):
    """With 150 classes common words get dense weights, and rare words sparse ones."""
    pairs = random_corpus(1, 1000, n_classes, n_words=2000, longest=30)
    texts = [f"w1 unseen {text}" for _, text in random_corpus(2, 100, n_classes, n_words=3000)]
    texts += [text for _, text in random_corpus(3, 3, 1, n_words=3000, longest=20_000)]
    found = posterior(pairs, texts, Settings(variant=variant, alpha=alpha))
    expected = scikit_learn_probabilities(pairs, texts, variant, alpha)
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("variant", ["multinomial", "complement"])
@pytest.mark.parametrize("n_others", [0, 100])
def test_a_close_call_on_100_000_words_stays_near_scikit_learns(variant, n_others):
    """The worst case for float32 weights: their rounding adds up, and no class is certain."""
    pairs = [("a", "x x x y z z z z z"), ("b", "x x y y y y z z z")]
    pairs += [(f"other{number}", "q") for number in range(n_others)]
    odds = {
        word: np.log(np.divide(*scikit_learn_probabilities(pairs, [word], variant, 1)[0, :2]))
        for word in "xy"
    }
    n_x = round(100_000 * odds["y"] / (odds["y"] - odds["x"]))
    texts = ["x " * n_x + "y " * (100_000 - n_x)]
    expected = scikit_learn_probabilities(pairs, texts, variant, 1)
    assert 0.1 < expected[0, 0] < 0.9
    found = posterior(pairs, texts, Settings(variant=variant))
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["20newsgroups", "banking77"])
def test_probabilities_equal_scikit_learns_on_real_text(name):
    """The longest documents are among those compared."""
    rows = pq.read_table(corpus(f"{name}.parquet")).to_pylist()
    pairs = [(row["label"], row["text"]) for row in rows if row["split"] == "train"][::4]
    texts = sorted((row["text"] for row in rows if row["split"] == "test"), key=len)
    texts = texts[::10] + texts[-100:]

    def buckets(text):
        return features_of([text], WORDS).buckets(24).tolist()

    expected = scikit_learn_probabilities(pairs, texts, "multinomial", 1, buckets)
    found = posterior(pairs, texts, Settings())
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-4)


def test_presence_equals_nltks_unsmoothed_classifier():
    def present(text):
        return dict.fromkeys(text.split(), True)

    pairs = random_corpus(4, 300, 4, n_words=80)
    texts = [text for _, text in random_corpus(5, 200, 4, n_words=100, longest=6)]
    oracle = NaiveBayesClassifier.train([(present(t), c) for c, t in pairs], MLEProbDist)
    found = posterior(pairs, texts, Settings(variant="presence", alpha=0, prior="empirical"))
    possible = np.flatnonzero(found.best >= 0)
    assert len(possible) > 100
    for number in possible:
        expected = oracle.prob_classify(present(texts[number]))
        expected = [expected.prob(label) for label in sorted(oracle.labels())]
        np.testing.assert_allclose(found.probabilities[number], expected, atol=1e-5)


EXAMPLES = 300 if os.environ.get("STREAMNB_LONG_TESTS") else 40
small_texts = st.lists(st.sampled_from("tuvwxyz"), max_size=6).map(" ".join)
small_corpora = st.lists(st.tuples(st.sampled_from("abcd"), small_texts), min_size=2, max_size=9)
choices = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0, 0.001, 1, 10, 1e4]),
        "focus": st.sampled_from([0, 0.5, 2]),
        "prior": st.sampled_from(
            ["smoothed", "empirical", "uniform", {"a": 1, "b": 9, "c": 2, "d": 0.5}]
        ),
        "min_documents": st.integers(1, 3),
    }
)


@pytest.mark.parametrize("variant", VARIANTS)
@hypothesis.settings(max_examples=EXAMPLES)
@given(pairs=small_corpora, texts=st.lists(small_texts, min_size=1, max_size=3), chosen=choices)
def test_probabilities_follow_the_formulas(variant, pairs, texts, chosen):
    settings = allowed(variant, **chosen)
    expected = [PlainModel(pairs, settings).probabilities(text) for text in texts]
    np.testing.assert_allclose(posterior(pairs, texts, settings).probabilities, expected, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("chosen", [{"focus": 1, "min_documents": 2}, {"alpha": 0, "focus": 0.5}])
def test_sparse_weights_follow_the_formulas(variant, chosen):
    pairs, settings = random_corpus(6, 200, 40), allowed(variant, **chosen)
    texts, plain = [text for _, text in pairs[:8]], PlainModel(pairs, settings)
    expected = [plain.probabilities(text) for text in texts]
    np.testing.assert_allclose(posterior(pairs, texts, settings).probabilities, expected, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_with_no_known_feature_the_answer_is_the_prior(variant):
    pairs = [("a", "x x y"), ("b", "y z"), ("b", "z")]
    found = posterior(pairs, ["", "unseen"], Settings(variant=variant, temperature=(0.1, 0.5)))
    np.testing.assert_allclose(found.probabilities, [[0.4, 0.6]] * 2)
    assert found.known.tolist() == [0, 0]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n_classes", [3, 40])
def test_ties_go_to_the_first_label(variant, n_classes):
    pairs = [(f"c{number:02}", "x y") for number in range(n_classes, 0, -1)] + [("a", "q r")]
    assert posterior(pairs, ["x", "x y x", ""], Settings(variant=variant)).best.tolist() == [
        1,
        1,
        0,
    ]


def test_top_and_min_probability_follow_the_probabilities(tmp_path):
    pairs = [("a", "x x y"), ("b", "y z"), ("b", "z")]
    streamnb.train(write_rows(tmp_path / "learned.jsonl", labelled(*pairs)), tmp_path / "model")
    inbox = write_rows(tmp_path / "inbox.jsonl", [{"text": "x z z"}, {"text": "y"}])
    sure, unsure = streamnb.classify(
        inbox, tmp_path / "model", top=5, min_probability=0.7
    ).to_pylist()
    assert (sure["prediction"], unsure["prediction"]) == ("b", None)
    assert [entry["label"] for entry in sure["top"]] == ["b", "a"]
    assert [entry["probability"] for entry in sure["top"]] == pytest.approx([9 / 11, 2 / 11])


def test_a_document_that_every_class_rules_out_has_no_label():
    found = posterior([("a", "x"), ("b", "y")], ["x y", "y unseen"], Settings(alpha=0))
    assert found.best.tolist() == [-1, 1]
    assert found.probabilities.tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("alpha", [5e-324, 1e-300, 1e9])
def test_no_alpha_gives_nan(variant, alpha):
    pairs = [("a", "x x y"), ("b", "y z"), ("b", "z"), ("c", "")]
    settings, texts = Settings(variant=variant, alpha=alpha), ["x", "x y z", "z"]
    for found in (posterior(pairs, texts, settings), left_out(pairs, settings)):
        np.testing.assert_allclose(found.probabilities.sum(1), 1)


def test_the_temperature_divides_scores_by_a_power_of_the_known_occurrences():
    pairs = [("a", "x x y"), ("b", "y z"), ("b", "z")]
    found = posterior(pairs, ["x z z unseen"], Settings(temperature=(2, 0.5)))
    a, b = found.probabilities[0]
    assert math.log(b / a) == pytest.approx(math.log(9 / 2) / (2 * math.sqrt(3)))


def bags_of(texts, vocabulary):
    features = features_of(texts, WORDS)
    return Bags.of(features.buckets(24), features.offsets, vocabulary)


def left_out(pairs, settings, first=None):
    vocabulary = Vocabulary.of(table_of(pairs), settings.min_documents)
    classes = np.array([vocabulary.table.labels.index(label) for label, _ in pairs[:first]])
    copies = Copies(np.arange(len(classes) + 1), classes, np.ones_like(classes))
    bags = bags_of([text for _, text in pairs[:first]], vocabulary)
    return LeaveOut(vocabulary, settings).posterior(bags, copies)


def retrained(pairs, rest, text, settings):
    """Known occurrences, and the probability of each class of `pairs`, under `rest` alone."""
    found = posterior(rest, [text], settings)
    by_label = dict(zip(sorted(dict(rest)), found.probabilities[0], strict=True))
    return found.known[0], [by_label.get(label, 0) for label in sorted(dict(pairs))]


def assert_left_out_as_retrained(pairs, settings, first=None):
    found = left_out(pairs, settings, first)
    for number, (_, text) in enumerate(pairs[:first]):
        known, expected = retrained(pairs, pairs[:number] + pairs[number + 1 :], text, settings)
        assert found.known[number] == known
        np.testing.assert_allclose(found.probabilities[number], expected, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
@hypothesis.settings(max_examples=EXAMPLES)
@given(pairs=small_corpora, chosen=choices)
def test_leaving_a_document_out_equals_retraining_without_it(variant, pairs, chosen):
    assert_left_out_as_retrained(pairs, allowed(variant, temperature=(0.7, 0.3), **chosen))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("n_classes", "alpha"), [(2, 0), (2, 300), (60, 0.1)])
def test_leaving_out_equals_retraining_with_large_counts_and_many_classes(
    variant, n_classes, alpha
):
    pairs = random_corpus(7, 150, n_classes) + [("c000", "w1 w2"), ("c001", "w1 w3")] * 2100
    assert_left_out_as_retrained(pairs, allowed(variant, alpha, focus=1), first=5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_tuning_grid_equals_retraining_without_every_copy(variant):
    text, alphas = "w1 w2 w2 w9 rare", [1, 10, 3, 0.3, 0.1, 0.03, 0.01, 0.001]
    focuses = [0] if variant in WITHOUT_FOCUS else [0, 0.5, 1]
    rest = random_corpus(8, 60, 3) + [("c000", "w1 w2"), ("c001", "w1 w3")] * 2100
    pairs = [*rest, ("c000", text), ("c000", text), ("c002", text)]
    vocabulary = Vocabulary.of(table_of(pairs), 1)
    model = LeaveOut(vocabulary, Settings())
    copies = Copies(np.array([0, 2]), np.array([0, 2]), np.array([2, 1]))
    absent = model.without(bags_of([text], vocabulary), copies, focused=True)
    grid = model.scores(absent, variant, alphas, focuses)[0]

    table, features = table_of(rest), features_of([text], WORDS)
    for f, a in np.ndindex(len(focuses), len(alphas)):
        settings = Settings(variant=variant, alpha=alphas[a], focus=focuses[f])
        scores = Classifier(table, settings, 24).scores(features.hashes, features.offsets)[0][0, :3]
        np.testing.assert_allclose(grid[:, f, a] - grid[0, f, a], scores - scores[0], atol=1e-5)
