"""Each kind of Naive Bayes as a bias and a sum of weights (docs/formulas.md)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamnb.bayes.table import CountTable
from streamnb.kernels.arrays import Floats, Ints, run_offsets, run_sums
from streamnb.options.groups import COMPLEMENTS, Prior, Variant
from streamnb.options.settings import Settings


def counts_documents(variant: Variant) -> bool:
    """Whether a feature counts once in a document, however often it occurs."""
    return variant not in ("multinomial", "complement")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The rows of a table that count as seen, grouped by bucket."""

    table: CountTable
    offsets: Ints

    @classmethod
    def of(cls, table: CountTable, min_documents: int) -> "Vocabulary":
        whole = cls(table, run_offsets(table.buckets))
        if min_documents == 1:
            return whole
        kept = whole.for_each_row(whole.bucket_documents >= min_documents)
        columns = table.keys[kept], table.occurrences[kept], table.documents[kept]
        return cls.of(CountTable(table.classes, *columns), 1)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def buckets(self) -> Ints:
        return self.table.keys[self.offsets[:-1]] >> 32

    @cached_property
    def classes(self) -> Ints:
        return self.table.class_numbers

    @cached_property
    def bucket_documents(self) -> Ints:
        return run_sums(self.table.documents, self.offsets)

    def find(self, buckets: Ints) -> Ints:
        """Each bucket's place in the vocabulary, or -1."""
        places = self.buckets.searchsorted(buckets)
        return np.where(np.append(self.buckets, -1)[places] == buckets, places, -1)

    def counts(self, variant: Variant) -> Ints:
        return self.table.documents if counts_documents(variant) else self.table.occurrences

    def class_sums(self, values: Ints | Floats) -> Floats:
        return np.bincount(self.classes, values, len(self.table.classes)).astype(np.float64)

    def for_each_row(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.offsets))


class Terms(NamedTuple):
    """A feature adds `base[c]` to class c's score, plus `lift[row]` if c has seen it.

    Whatever would be added to every class alike is left out.
    """

    bias: Floats
    base: Floats
    lift: Floats
    relative: bool = True
    """Only differences between classes matter, so rows may be centred to suit float32."""


def prior_weights(prior: Prior, table: CountTable) -> tuple[Floats, float]:
    """The prior is proportional to a class's weight plus this share of its documents."""
    ones = np.ones(len(table.classes))
    if isinstance(prior, dict):
        # A class that appeared after the prior was given gets the smallest weight given.
        return np.array([prior.get(label, min(prior.values())) for label in table.labels]), 0
    return {"smoothed": (ones, 1), "empirical": (0 * ones, 1), "uniform": (ones, 0)}[prior]


def log_prior(prior: Prior, table: CountTable) -> Floats:
    weights, share = prior_weights(prior, table)
    weights = weights + share * table.class_documents
    logs: Floats = np.log(weights) - np.logaddexp.reduce(np.log(weights))
    return logs


def derive_terms(vocabulary: Vocabulary, settings: Settings) -> Terms:
    """With alpha 0 a class is ruled out by a feature that it lacks; see `exclusion_terms`.

    Ratios are taken as differences of logs, so that no alpha is small enough to overflow.
    """
    variant, alpha = settings.variant, settings.alpha
    counts, sizes = vocabulary.counts(variant), vocabulary.table.class_documents
    totals = vocabulary.class_sums(counts)
    smoothing = alpha * max(len(vocabulary), 1)
    if variant in COMPLEMENTS:
        everywhere = vocabulary.for_each_row(run_sums(counts, vocabulary.offsets))
        base = np.log(totals.sum() - totals + smoothing)
        lift = np.log(everywhere + alpha) - np.log(everywhere - counts + alpha)
        return Terms(np.zeros(len(sizes)), base, lift)
    bias = log_prior(settings.prior, vocabulary.table)
    lift = np.log(counts + alpha) - np.log(alpha or 1)
    if variant == "bernoulli":
        # The bias has every feature absent; a feature that is present takes its absence back.
        base = -np.log(sizes + alpha)
        absence = np.log(sizes[vocabulary.classes] - counts + alpha) + base[vocabulary.classes]
        bias += len(vocabulary) * np.log1p(-alpha / (sizes + 2 * alpha))
        bias += vocabulary.class_sums(absence)
        return Terms(bias, base, lift - absence)
    if variant == "presence":
        return Terms(bias, -np.log(sizes + 2 * alpha), lift)
    return Terms(bias, -log_of_total(totals + smoothing), lift)


def log_of_total(totals: Floats) -> Floats:
    """0 for a total of nothing, whose class or document is settled in another way."""
    return np.log(np.where(totals > 0, totals, 1))


def exclusion_terms(vocabulary: Vocabulary) -> Terms:
    """Terms that sum to minus the number of features that a class has never seen."""
    zeros = np.zeros(len(vocabulary.table.classes))
    return Terms(zeros, zeros - 1, np.ones(len(vocabulary.table)), relative=False)


def focus_scales(vocabulary: Vocabulary, focus: float) -> Floats:
    """For each bucket, how much it favours some classes, to the power of `focus`."""
    n_classes = len(vocabulary.table.classes)
    if not focus or n_classes < 2 or not len(vocabulary):
        return np.ones(len(vocabulary))
    documents, starts = vocabulary.table.documents, vocabulary.offsets[:-1]
    frequency = vocabulary.bucket_documents
    # `shares` is q for the classes that have seen the bucket; `floor` is q for the others.
    floor = 1 / n_classes / (frequency + 1)
    shares = documents / vocabulary.class_sums(documents)[vocabulary.classes]
    shares *= vocabulary.for_each_row(frequency / (frequency + 1) / np.add.reduceat(shares, starts))
    shares += vocabulary.for_each_row(floor)
    information = np.add.reduceat(shares * np.log(shares), starts)
    information += (n_classes - np.diff(vocabulary.offsets)) * floor * np.log(floor)
    scales: Floats = np.maximum(1 + information / np.log(n_classes), 0) ** focus
    return scales
