"""Show how a document's words add up to its label."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamnb.bayes.classifier import Classifier, Posterior, blocks, temperatures
from streamnb.bayes.variants import Vocabulary, counts_documents
from streamnb.features.extraction import Features
from streamnb.kernels.arrays import Floats, Ints, UInt32s
from streamnb.results import Result

_MOST_TERMS = 5_000_000


@dataclass(frozen=True)
class WordEvidence:
    word: str
    count: int
    known: bool
    evidence: float
    """The log odds that it adds for the prediction against the runner-up."""
    running_probability: float
    """Of the prediction, given the prior and the words so far, at the document's temperature."""
    terms: dict[str, float]
    """What it adds to each class's score. Only differences between classes matter."""


@dataclass(frozen=True)
class ClassEvidence:
    label: str
    prior: float
    bias: float
    score: float
    """The bias plus every word's term, before the temperature."""
    log_likelihood: float
    """Of the bag of known words under the multinomial estimate, with the coefficient."""
    probability: float


@dataclass(frozen=True)
class Explanation(Result):
    prediction: str | None
    runner_up: str | None
    probability: float | None
    known_features: int
    variant: str
    temperature: float
    log_coefficient: float
    """The log of the number of orderings of the bag of known words."""
    words: list[WordEvidence]
    """Each distinct feature, in order of first appearance."""
    classes: list[ClassEvidence]
    """Most probable first."""


def log_orderings(counts: Iterable[int]) -> float:
    """The log of the multinomial coefficient."""
    repeats = list(counts)
    return math.lgamma(sum(repeats) + 1) - sum(math.lgamma(count + 1) for count in repeats)


def explain_features(
    features: Features, classifier: Classifier, vocabulary: Vocabulary, hash_bits: int
) -> Explanation:
    labels, settings = classifier.labels, classifier.settings
    buckets = features.hashes & np.uint32((1 << hash_bits) - 1)
    _, firsts, counts = np.unique(buckets, return_index=True, return_counts=True)
    firsts, counts = np.sort(firsts), counts[np.argsort(firsts)]
    places = vocabulary.find(buckets[firsts].astype(np.int64))
    is_known = places >= 0

    scores, known = classifier.scores(features.hashes, features.offsets)
    found = Posterior.of(scores, known, len(labels), settings)
    best = int(found.best[0])
    others = [c for c in np.argsort(-scores[0, : len(labels)], kind="stable").tolist() if c != best]
    ranking = [best, *others] if best >= 0 else others
    bias = classifier.bias if known[0] else classifier.log_prior
    temperature = temperatures(known, settings).item()
    times = is_known * (1 if counts_documents(settings.variant) else counts)
    shown = ranking[: max(_MOST_TERMS // max(len(firsts), 1), 2)]
    terms, running = _running_terms(classifier, buckets[firsts], times, bias, known, shown)
    with np.errstate(invalid="ignore"):
        evidence = terms[:, 0] - terms[:, min(1, len(shown) - 1)]
    evidence[np.isnan(evidence)] = 0

    coefficient = log_orderings(counts[is_known].tolist())
    likelihoods = _log_likelihoods(vocabulary, places[is_known], counts[is_known], settings.alpha)
    columns = (counts, is_known, evidence, running, terms)
    names = [labels[c] for c in shown]
    words = [
        WordEvidence(word, *facts, dict(zip(names, row, strict=True)))
        for word, *facts, row in zip(
            features.spell(firsts).to_pylist(), *(c.tolist() for c in columns), strict=True
        )
    ]
    by_class = np.stack(
        [
            np.exp(classifier.log_prior),
            bias,
            scores[0, : len(labels)],
            likelihoods + coefficient,
            found.probabilities[0],
        ]
    )
    return Explanation(
        labels[best] if best >= 0 else None,
        labels[others[0]] if others and best >= 0 else None,
        found.confidence().item() if best >= 0 else None,
        known.item(),
        settings.variant,
        temperature,
        coefficient,
        words,
        [ClassEvidence(labels[c], *by_class[:, c].tolist()) for c in ranking],
    )


def _running_terms(
    classifier: Classifier,
    buckets: UInt32s,
    times: Ints,
    bias: Floats,
    known: Ints,
    shown: list[int],
) -> tuple[Floats, Floats]:
    """Each word's terms for the classes shown, and the first one's probability after it.

    A word's term is its score as a document of its own, so it comes from the very kernel
    and weights that `classify` uses.
    """
    n_classes, total = len(bias), bias
    terms, running = np.zeros((len(buckets), len(shown))), np.zeros(len(buckets))
    for block in blocks(len(buckets), n_classes):
        alone, _ = classifier.scores(buckets, np.arange(block.start, block.stop + 1))
        repeats = times[block, None]
        added = np.where(repeats > 0, alone[:, :n_classes] - bias, 0) * repeats
        totals = total + np.cumsum(added, 0)
        so_far = Posterior.of(totals, known.repeat(len(totals)), n_classes, classifier.settings)
        terms[block], running[block] = added[:, shown], so_far.probabilities[:, shown[0]]
        total = totals[-1]
    return terms, running


def _log_likelihoods(vocabulary: Vocabulary, places: Ints, counts: Ints, alpha: float) -> Floats:
    occurrences = vocabulary.table.occurrences
    totals = vocabulary.class_sums(occurrences) + alpha * len(vocabulary)
    repeats = np.zeros(len(vocabulary), np.int64)
    repeats[places] = counts
    repeats = vocabulary.for_each_row(repeats)
    unseen = counts.sum() - vocabulary.class_sums(repeats)
    sums = vocabulary.class_sums(repeats * np.log(occurrences + alpha))
    sums += unseen * math.log(alpha) if alpha else np.where(unseen > 0, -np.inf, 0)
    likelihoods: Floats = sums - counts.sum() * np.log(np.where(totals > 0, totals, 1))
    return likelihoods
