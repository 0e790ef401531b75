"""Exact leave-one-out: score documents as a model trained without them would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamnb.bayes.classifier import Posterior, blocks
from streamnb.bayes.variants import (
    absence_sums,
    counts_documents,
    counts_of,
    log_of_total,
    prior_weights,
)
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.kernels import leave_out as kernels
from streamnb.kernels.arrays import (
    Flags,
    Floats,
    Ints,
    UInt32s,
    aligned_zeros,
    offsets_of,
    owners_of,
    run_offsets,
)
from streamnb.kernels.vectors import LANES
from streamnb.options.groups import COMPLEMENTS, Variant
from streamnb.options.settings import Settings

_RULED_OUT = 1e12
"""Stands for an infinite log, and dwarfs any sum of real ones."""

_FAMILIES = {
    "bernoulli": kernels.BERNOULLI,
    "presence": kernels.PRESENCE,
    **dict.fromkeys(COMPLEMENTS, kernels.COMPLEMENT),
}


class Bags(NamedTuple):
    """Documents as runs of distinct vocabulary entries, each with its repeats."""

    offsets: Ints
    words: Ints
    repeats: Ints

    @classmethod
    def of(cls, buckets: UInt32s, offsets: Ints, vocabulary: Vocabulary) -> "Bags":
        # Looking buckets up in sorted order is several times faster.
        pairs = np.sort(buckets.astype(np.int64) << 32 | owners_of(offsets))
        runs = run_offsets(pairs)
        pairs = pairs[runs[:-1]]
        words = vocabulary.find(pairs >> 32)
        known = np.flatnonzero(words >= 0)
        owners = pairs[known] & 0xFFFFFFFF
        order = np.sort(owners << 32 | known) & 0xFFFFFFFF
        sizes = np.bincount(owners, minlength=len(offsets) - 1)
        return cls(offsets_of(sizes), words[order], np.diff(runs)[order])

    @classmethod
    def joined(cls, parts: Sequence["Bags"]) -> "Bags":
        columns = [(np.diff(part.offsets), part.words, part.repeats) for part in parts]
        sizes, words, repeats = map(
            np.concatenate, zip(np.zeros((3, 0), np.int64), *columns, strict=True)
        )
        return cls(offsets_of(sizes), words, repeats)

    def part(self, block: slice) -> "Bags":
        offsets = self.offsets[block.start : block.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        return Bags(offsets - offsets[0], self.words[entries], self.repeats[entries])

    def sums(self, values: np.ndarray) -> Floats:
        sums, is_filled = np.zeros(len(self.offsets) - 1), np.diff(self.offsets) > 0
        sums[is_filled] = np.add.reduceat(values, self.offsets[:-1][is_filled], dtype=np.float64)
        return sums


class Copies(NamedTuple):
    """For each document, a run of classes and how many copies of it each has learned."""

    offsets: Ints
    classes: Ints
    copies: Ints

    def part(self, block: slice) -> "Copies":
        return self._replace(offsets=self.offsets[block.start : block.stop + 1])


@dataclass(frozen=True)
class Absent:
    """A block of documents, and what the model looks like without each."""

    bags: Bags
    copies: Copies
    favour: Floats
    """Each word's g, or -1 if it is no longer seen."""
    sizes: Ints
    """(documents, classes): the documents left in each class."""
    known: Ints
    n_words: Floats
    """The size of the vocabulary."""
    log_prior: Floats

    @property
    def is_gone(self) -> Flags:
        return self.sizes <= 0


class LeaveOut:
    """`without` takes documents out once, and `scores` then tries any settings on them."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        """`vocabulary` must have applied the `min_documents` of `settings`."""
        self.vocabulary, self._settings = vocabulary, settings
        self._sizes = vocabulary.table.class_documents
        self._occurrences = vocabulary.class_sums(vocabulary.table.occurrences)
        self._absences: dict[tuple[int, bytes], Floats] = {}

    def without(self, bags: Bags, copies: Copies, focused: bool) -> Absent:
        vocabulary, n_classes = self.vocabulary, len(self._sizes)
        favour = np.empty(len(bags.words))
        kernels.survey(
            bags.offsets,
            bags.words,
            *copies,
            vocabulary.offsets,
            vocabulary.table.keys,
            vocabulary.table.documents,
            vocabulary.class_presences,
            self._sizes,
            self._settings.min_documents,
            focused,
            np.empty(n_classes, np.int64),
            np.empty(n_classes),
            favour,
        )
        sizes = np.tile(self._sizes, (len(bags.offsets) - 1, 1))
        entries = slice(copies.offsets[0], copies.offsets[-1])
        places = owners_of(copies.offsets), copies.classes[entries]
        np.subtract.at(sizes, places, copies.copies[entries])
        weights, share = prior_weights(self._settings.prior, vocabulary.table)
        with np.errstate(divide="ignore"):
            log_prior = np.log(np.where(sizes > 0, weights + share * sizes, 0))
        known = bags.sums(bags.repeats * (favour >= 0)).astype(np.int64)
        n_words = len(vocabulary) - bags.sums(favour < 0)
        return Absent(bags, copies, favour, sizes, known, n_words, log_prior)

    def posterior(self, bags: Bags, copies: Copies) -> Posterior:
        """Under the model's own settings."""
        settings = self._settings
        absent = self.without(bags, copies, bool(settings.focus))
        scores = self.scores(absent, settings.variant, [settings.alpha], [settings.focus])
        scores = np.ascontiguousarray(scores[:, :, 0, 0])
        return Posterior.of(scores, absent.known, len(self._sizes), settings)

    def posteriors(self, bags: Bags, copies: Copies) -> Iterator[tuple[slice, Posterior]]:
        """In small blocks, since leaving out takes many numbers for each class."""
        for block in blocks(len(bags.offsets) - 1, 16 * len(self._sizes)):
            yield block, self.posterior(bags.part(block), copies.part(block))

    def scores(
        self, absent: Absent, variant: Variant, alphas: Sequence[float], focuses: Sequence[float]
    ) -> Floats:
        """(documents, classes, focuses, alphas). Alphas must be one, or positive and small."""
        lanes = np.resize(np.array(alphas, np.float64), LANES)
        powers = np.resize(np.array(focuses, np.float64), kernels.FOCUSES)
        favour = np.abs(absent.favour)
        scales = np.copysign([favour**power for power in powers.tolist()], absent.favour)
        # With alpha 0 the log of nothing stands as 0, and `_excluded` rules classes out.
        logs = log_of_total(np.arange(kernels.LOG_TABLE_ROWS)[:, None] + lanes)
        lifts, lost = self._sum_terms(absent, variant, scales, lanes, logs)
        scores = lifts[:, :, : len(focuses), : len(alphas)]
        bias, base = self._bias_and_base(absent, variant, lanes[: len(alphas)], lost)
        repeats = self._repeats(absent, variant)
        for focus in range(len(focuses)):
            length = absent.bags.sums(repeats * np.maximum(scales[focus], 0))
            scores[:, :, focus] += length[:, None, None] * base + bias
        if alphas[0] == 0:
            scores[self._excluded(absent)] = -np.inf
        scores[absent.known == 0] = absent.log_prior[absent.known == 0, :, None, None]
        return scores

    def _bias_and_base(
        self, absent: Absent, variant: Variant, alphas: Floats, lost: Floats
    ) -> tuple[Floats, Floats]:
        """As in `variants.Terms`; both broadcast to (documents, classes, alphas)."""
        n_words = absent.n_words[:, None, None]
        sizes, bias = np.maximum(absent.sizes, 1)[:, :, None], absent.log_prior[:, :, None]
        if variant == "bernoulli":
            bias = bias + n_words * np.log1p(-alphas / (sizes + 2 * alphas))
            return bias + self._absence_sums(absent, alphas), -np.log(sizes + alphas)
        if variant == "presence":
            return bias, -np.log(sizes + 2 * alphas)
        totals = self.vocabulary.class_presences if counts_documents(variant) else self._occurrences
        totals = (totals - lost)[:, :, None]
        if variant in COMPLEMENTS:
            elsewhere = totals.sum(1, keepdims=True) - totals
            bias = np.where(absent.is_gone[:, :, None], -np.inf, 0)
            return bias, log_of_total(elsewhere + alphas * n_words)
        return bias, -log_of_total(totals + alphas * n_words)

    @staticmethod
    def _repeats(absent: Absent, variant: Variant) -> Ints:
        repeats = absent.bags.repeats
        return np.ones_like(repeats) if counts_documents(variant) else repeats

    def _sum_terms(
        self, absent: Absent, variant: Variant, scales: Floats, alphas: Floats, logs: Floats
    ) -> tuple[Floats, Floats]:
        """The summed lifts, and what each class's total loses with each document."""
        sums = aligned_zeros(absent.sizes.size * kernels.FOCUSES * LANES, np.float64)
        lost = np.zeros(absent.sizes.shape)
        kernels.sum_terms(
            absent.bags.offsets,
            absent.bags.words,
            self._repeats(absent, variant),
            scales.ravel(),
            *absent.copies,
            self.vocabulary.offsets,
            self.vocabulary.table.keys,
            counts_of(self.vocabulary.table, variant),
            self._sizes,
            _FAMILIES.get(variant, kernels.MULTINOMIAL),
            alphas,
            logs.ravel(),
            np.empty(len(self._sizes), np.int64),
            lost.ravel(),
            sums,
        )
        return sums.reshape(*absent.sizes.shape, kernels.FOCUSES, LANES), lost

    def _excluded(self, absent: Absent) -> Flags:
        """Where a class lacks a word. Each word that it has lifts it by about _RULED_OUT."""
        is_kept = absent.favour >= 0
        scales = np.tile(np.where(is_kept, 1.0, -1.0), kernels.FOCUSES)
        logs = np.zeros((kernels.LOG_TABLE_ROWS, LANES))
        logs[0] = -_RULED_OUT
        sums, _ = self._sum_terms(absent, "presence", scales, np.zeros(LANES), logs)
        excluded: Flags = sums[:, :, 0, 0] < _RULED_OUT * (absent.bags.sums(is_kept)[:, None] - 0.5)
        return excluded

    def _absence_sums(self, absent: Absent, alphas: Floats) -> Floats:
        """What the words that each class has seen add to Bernoulli's bias by being absent."""
        removed = self._sizes - absent.sizes
        sums = np.empty((*removed.shape, len(alphas)))
        for count in np.unique(removed).tolist():
            key = count, alphas.tobytes()
            if key not in self._absences:
                sizes = np.maximum(self._sizes - count, 0)
                by_alpha = [absence_sums(self.vocabulary, sizes, alpha) for alpha in alphas]
                self._absences[key] = np.stack(by_alpha, 1)
            sums[removed == count] = self._absences[key][np.nonzero(removed == count)[1]]
        return sums
