"""From features to scores and probabilities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamnb.bayes import variants
from streamnb.bayes.table import CountTable
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.bayes.weights import Weights
from streamnb.kernels.arrays import Floats, Ints, UInt32s
from streamnb.kernels.softmax import softmax
from streamnb.kernels.vectors import LANES
from streamnb.options.settings import Settings

_MOST_SCORES = 2**17
"""Documents are scored in blocks of this many (document, class) pairs, to stay in cache."""

_SHARING_DOCUMENTS = 128
"""With many classes, this many must share each reading of the weights, if their scores fit."""


class Posterior(NamedTuple):
    probabilities: Floats
    """(documents, classes); all zeros where every class is ruled out."""
    best: Ints
    """The most probable class, or -1."""
    known: Ints

    @classmethod
    def of(cls, scores: Floats, known: Ints, n_classes: int, settings: Settings) -> "Posterior":
        if missing := -scores.shape[1] % LANES:
            scores = np.pad(scores, [(0, 0), (0, missing)], constant_values=-np.inf)
        shares, best = np.empty(scores.shape), np.empty_like(known)
        softmax(scores.ravel(), temperatures(known, settings), shares.ravel(), best)
        return cls(shares[:, :n_classes], best, known)

    def confidence(self) -> Floats:
        return self.probabilities[np.arange(len(self.best)), self.best]


def temperatures(known: Ints, settings: Settings) -> Floats:
    """A document with no known feature keeps the prior as it is."""
    scale, power = settings.temperature
    return np.where(known, scale * np.maximum(known, 1.0) ** power, 1.0)


def blocks(n_documents: int, n_classes: int, fewest: int = 1) -> Iterator[slice]:
    step = max(_MOST_SCORES // n_classes, fewest, 1)
    for start in range(0, n_documents, step):
        yield slice(start, min(start + step, n_documents))


class Classifier:
    """Read-only once built, so threads may share it."""

    def __init__(self, table: CountTable, settings: Settings, hash_bits: int) -> None:
        self.labels, self.settings = table.labels, settings
        self.log_prior = variants.log_prior(settings.prior, table)
        vocabulary = Vocabulary.of(table, settings.min_documents)
        self._weights = Weights.lay_out(
            vocabulary,
            variants.derive_terms(vocabulary, settings),
            settings.focus,
            variants.counts_documents(settings.variant),
            hash_bits,
        )
        self.bias = self._weights.bias[: len(self.labels)]
        self._exclusions: Weights | None = None
        if settings.alpha == 0:
            terms = variants.exclusion_terms(vocabulary)
            self._exclusions = Weights.lay_out(vocabulary, terms, 0, True, hash_bits)

    def scores(self, hashes: UInt32s, offsets: Ints) -> tuple[Floats, Ints]:
        """Log scores before the temperature, with padding columns, and known occurrences."""
        scores, known = self._weights.score(hashes, offsets)
        real = scores[:, : len(self.labels)]
        if self._exclusions is not None:
            real[self._exclusions.score(hashes, offsets)[0][:, : len(self.labels)] < -0.5] = -np.inf
        if not known.all():
            real[known == 0] = self.log_prior
        return scores, known

    def posterior(self, hashes: UInt32s, offsets: Ints) -> Posterior:
        return Posterior.of(*self.scores(hashes, offsets), len(self.labels), self.settings)

    def posteriors(self, hashes: UInt32s, offsets: Ints) -> Iterator[tuple[slice, Posterior]]:
        """Block by block, so that memory does not grow with documents times classes."""
        fewest = min(_SHARING_DOCUMENTS, 16 * _MOST_SCORES // len(self.labels))
        for block in blocks(len(offsets) - 1, len(self.labels), fewest):
            yield block, self.posterior(hashes, offsets[block.start : block.stop + 1])
