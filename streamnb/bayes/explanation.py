"""Show how a document's words add up to its label."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamnb.bayes.classifier import Classifier, Posterior, blocks, temperatures
from streamnb.bayes.variants import counts_documents, log_of_total
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.features.extraction import Features
from streamnb.kernels.arrays import Flags, Floats, Ints, UInt32s
from streamnb.results import Result

_MOST_TERMS = 5_000_000
"""Words times classes. Past this, words have terms only for the likeliest classes."""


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


class _Bag(NamedTuple):
    """A document's distinct features, in order of first appearance."""

    words: list[str]
    buckets: UInt32s
    counts: Ints
    places: Ints
    """In the vocabulary, or -1."""

    @classmethod
    def of(cls, features: Features, vocabulary: Vocabulary, hash_bits: int) -> "_Bag":
        buckets = features.buckets(hash_bits)
        _, firsts, counts = np.unique(buckets, return_index=True, return_counts=True)
        firsts, counts = np.sort(firsts), counts[np.argsort(firsts)]
        places = vocabulary.find(buckets[firsts].astype(np.int64))
        return cls(features.spell(firsts).to_pylist(), buckets[firsts], counts, places)

    @property
    def is_known(self) -> Flags:
        return self.places >= 0


def explain_features(
    features: Features, classifier: Classifier, vocabulary: Vocabulary, hash_bits: int
) -> Explanation:
    labels, settings = classifier.labels, classifier.settings
    bag = _Bag.of(features, vocabulary, hash_bits)
    padded, known = classifier.scores(features.hashes, features.offsets)
    found = Posterior.of(padded, known, len(labels), settings)
    scores, best = padded[0, : len(labels)], found.best.item()
    ranking = sorted(range(len(labels)), key=lambda c: (c != best, -scores[c]))
    bias = classifier.bias if known[0] else classifier.log_prior
    coefficient = log_orderings(bag.counts[bag.is_known].tolist())
    likelihoods = _log_likelihoods(vocabulary, bag, settings.alpha) + coefficient
    priors = np.exp(classifier.log_prior)
    by_class = np.stack([priors, bias, scores, likelihoods, found.probabilities[0]])
    return Explanation(
        prediction=labels[best] if best >= 0 else None,
        runner_up=labels[ranking[1]] if best >= 0 and len(labels) > 1 else None,
        probability=found.confidence().item() if best >= 0 else None,
        known_features=known.item(),
        variant=settings.variant,
        temperature=temperatures(known, settings).item(),
        log_coefficient=coefficient,
        words=_word_evidence(classifier, bag, bias, known, ranking),
        classes=[ClassEvidence(labels[c], *by_class[:, c].tolist()) for c in ranking],
    )


def _word_evidence(
    classifier: Classifier, bag: _Bag, bias: Floats, known: Ints, ranking: list[int]
) -> list[WordEvidence]:
    shown = ranking[: max(_MOST_TERMS // max(len(bag.words), 1), 2)]
    names = [classifier.labels[c] for c in shown]
    times = bag.is_known * (1 if counts_documents(classifier.settings.variant) else bag.counts)
    terms, running = _running_terms(classifier, bag.buckets, times, bias, known, shown)
    winner, runner_up = terms[:, 0], terms[:, min(1, len(shown) - 1)]
    # A word that rules out both says nothing between them.
    evidence = np.subtract(winner, runner_up, out=np.zeros(len(terms)), where=winner != runner_up)
    columns = (column.tolist() for column in (bag.counts, bag.is_known, evidence, running, terms))
    return [
        WordEvidence(word, count, is_known, odds, so_far, dict(zip(names, row, strict=True)))
        for word, count, is_known, odds, so_far, row in zip(bag.words, *columns, strict=True)
    ]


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


def _log_likelihoods(vocabulary: Vocabulary, bag: _Bag, alpha: float) -> Floats:
    """Of one ordering of the known words, under each class's multinomial estimate."""
    places, counts = bag.places[bag.is_known], bag.counts[bag.is_known]
    occurrences = vocabulary.table.occurrences
    totals = vocabulary.class_sums(occurrences) + alpha * len(vocabulary)
    repeats = np.zeros(len(vocabulary), np.int64)
    repeats[places] = counts
    repeats = vocabulary.for_each_row(repeats)
    unseen = counts.sum() - vocabulary.class_sums(repeats)
    sums = vocabulary.class_sums(repeats * np.log(occurrences + alpha))
    sums += unseen * math.log(alpha) if alpha else np.where(unseen > 0, -np.inf, 0)
    likelihoods: Floats = sums - counts.sum() * log_of_total(totals)
    return likelihoods
