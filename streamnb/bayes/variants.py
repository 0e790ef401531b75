"""Each kind of Naive Bayes as a bias and a sum of weights (docs/formulas.md)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.bayes.table import CountTable
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.kernels.arrays import Floats, Ints, run_sums
from streamnb.options.groups import COMPLEMENTS, Prior, Variant
from streamnb.options.settings import Settings


def counts_documents(variant: Variant) -> bool:
    """Whether a feature counts once in a document, however often it occurs."""
    return variant not in ("multinomial", "complement")


def counts_of(table: CountTable, variant: Variant) -> Ints:
    return table.documents if counts_documents(variant) else table.occurrences


class Terms(NamedTuple):
    """A feature adds `base[c]` to class c's score, plus `lift[row]` if c has seen it.

    Whatever would be added to every class alike is left out.
    """

    bias: Floats
    base: Floats
    lift: Callable[[Vocabulary], Floats]
    """Of each row of a piece of the vocabulary."""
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
    totals = vocabulary.class_sums(counts_of(vocabulary.table, variant))
    sizes, smoothing = vocabulary.table.class_documents, alpha * max(len(vocabulary), 1)

    def lift(piece: Vocabulary) -> Floats:
        counts = counts_of(piece.table, variant)
        if variant in COMPLEMENTS:
            everywhere = piece.for_each_row(run_sums(counts, piece.offsets))
            lifts: Floats = np.log(everywhere + alpha) - np.log(everywhere - counts + alpha)
        else:
            lifts = np.log(counts + alpha) - np.log(alpha or 1)
        return lifts - _absence(piece, sizes, alpha) if variant == "bernoulli" else lifts

    if variant in COMPLEMENTS:
        return Terms(np.zeros(len(sizes)), np.log(totals.sum() - totals + smoothing), lift)
    bias = log_prior(settings.prior, vocabulary.table)
    if variant == "bernoulli":
        # The bias has every feature absent; a feature that is present takes its absence back.
        bias += len(vocabulary) * np.log1p(-alpha / (sizes + 2 * alpha))
        bias += absence_sums(vocabulary, sizes, alpha)
        return Terms(bias, -np.log(sizes + alpha), lift)
    if variant == "presence":
        return Terms(bias, -np.log(sizes + 2 * alpha), lift)
    return Terms(bias, -log_of_total(totals + smoothing), lift)


def _absence(piece: Vocabulary, sizes: Ints, alpha: float) -> Floats:
    """For each row, what Bernoulli's absent feature adds, beside one that the class never saw."""
    sizes = sizes[piece.classes]
    lacking = np.maximum(sizes - piece.table.documents, 0)
    absences: Floats = np.log(lacking + alpha) - np.log(sizes + alpha)
    return absences


def absence_sums(vocabulary: Vocabulary, sizes: Ints, alpha: float) -> Floats:
    sums = (piece.class_sums(_absence(piece, sizes, alpha)) for piece in vocabulary.pieces())
    return sum(sums, np.zeros(len(sizes)))


def log_of_total(totals: Floats) -> Floats:
    """0 for a total of nothing, whose class or document is settled in another way."""
    return np.log(np.where(totals > 0, totals, 1))


def exclusion_terms(vocabulary: Vocabulary) -> Terms:
    """Terms that sum to minus the number of features that a class has never seen."""
    zeros = np.zeros(len(vocabulary.table.classes))
    return Terms(zeros, zeros - 1, lambda piece: np.ones(len(piece.table)), relative=False)


def focus_scales(piece: Vocabulary, whole: Vocabulary, focus: float) -> Floats:
    """For each bucket, how much it favours some classes, to the power of `focus`."""
    n_classes = len(whole.table.classes)
    if not focus or n_classes < 2:
        return np.ones(len(piece))
    starts, frequency = piece.offsets[:-1], piece.bucket_documents
    # `shares` is q for the classes that have seen the bucket; `floor` is q for the others.
    floor = 1 / n_classes / (frequency + 1)
    shares = piece.table.documents / whole.class_presences[piece.classes]
    shares *= piece.for_each_row(frequency / (frequency + 1) / np.add.reduceat(shares, starts))
    shares += piece.for_each_row(floor)
    information = np.add.reduceat(shares * np.log(shares), starts)
    information += (n_classes - np.diff(piece.offsets)) * floor * np.log(floor)
    scales: Floats = np.maximum(1 + information / np.log(n_classes), 0) ** focus
    return scales
