"""Weights laid out for the scoring kernel."""

from dataclasses import dataclass

import numpy as np

from streamnb.bayes.variants import Terms, focus_scales
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.kernels import scoring
from streamnb.kernels.arrays import (
    Flags,
    Float32s,
    Floats,
    Ints,
    UInt32s,
    UInt64s,
    aligned_zeros,
    offsets_of,
)
from streamnb.kernels.vectors import LANES

_Lists = tuple[UInt32s, Ints]

_DENSE_SHARE = 12
"""A bucket gets a full row if one class in this many has it, so memory follows the pairs."""


@dataclass(frozen=True, eq=False)
class Weights:
    """See `kernels.scoring.score`."""

    distinct: bool
    bias: Floats
    dense_index: UInt64s
    dense: Float32s
    sparse_index: UInt64s
    sparse_offsets: Ints
    sparse_classes: UInt32s
    sparse: Floats
    scales: Floats
    base: Floats

    @classmethod
    def lay_out(
        cls, vocabulary: Vocabulary, terms: Terms, focus: float, distinct: bool, hash_bits: int
    ) -> "Weights":
        padding = (0, -len(terms.bias) % LANES)
        base, sizes = np.pad(terms.base, padding), np.diff(vocabulary.offsets)
        sparse_offsets = offsets_of(sizes[~_is_dense(sizes, base)])
        n_sparse, n_entries = len(sparse_offsets) - 1, sparse_offsets[-1]
        del sizes
        weights = cls(
            distinct,
            np.pad(terms.bias, padding, constant_values=-np.inf),
            np.zeros(1 << hash_bits - 5, np.uint64),
            aligned_zeros((len(vocabulary) - n_sparse) * len(base), np.float32),
            np.zeros(1 << hash_bits - 5, np.uint64),
            sparse_offsets,
            np.empty(n_entries, np.uint32),
            np.empty(n_entries),
            np.empty(n_sparse),
            base,
        )
        filled = 0, 0
        for piece in vocabulary.pieces():
            filled = weights._fill(piece, terms, focus_scales(piece, vocabulary, focus), *filled)
        for index in (weights.dense_index, weights.sparse_index):
            scoring.add_ranks(index)
        return weights

    def _fill(
        self, piece: Vocabulary, terms: Terms, scales: Floats, n_dense: int, n_sparse: int
    ) -> tuple[int, int]:
        """Takes and returns how many buckets of each kind are filled."""
        sizes, lifts = np.diff(piece.offsets), terms.lift(piece)
        is_dense = _is_dense(sizes, self.base)
        chosen, others = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
        scoring.fill_dense(
            piece.offsets,
            chosen,
            piece.classes,
            lifts,
            scales,
            self.base,
            terms.relative,
            n_dense,
            np.empty_like(self.base),
            self.dense,
        )
        rows, past = np.flatnonzero(piece.for_each_row(~is_dense)), n_sparse + len(others)
        entries = slice(self.sparse_offsets[n_sparse], self.sparse_offsets[past])
        self.scales[n_sparse:past] = scales[others]
        self.sparse_classes[entries] = piece.classes[rows]
        self.sparse[entries] = lifts[rows] * np.repeat(scales[others], sizes[others])
        scoring.mark_buckets(piece.buckets[chosen], self.dense_index)
        scoring.mark_buckets(piece.buckets[others], self.sparse_index)
        return n_dense + len(chosen), past

    def score(self, hashes: UInt32s, offsets: Ints) -> tuple[Floats, Ints]:
        """Scores as (documents, classes padded to whole vectors), and known occurrences."""
        width = len(self.bias)
        n_dense = len(self.dense) // width
        dense, others = self._find(hashes, offsets, self.dense_index, n_dense)
        times = np.ones(dense[1][-1])
        if width > scoring.PANEL and not self.distinct:
            scoring.fold_repeats(*dense, np.empty(n_dense, np.uint32), times)
        sparse, unknown = self._find(*others, self.sparse_index, len(self.scales))
        scores = np.empty((len(offsets) - 1, width))
        scoring.score(
            *dense,
            times,
            *sparse,
            self.bias,
            self.base,
            self.dense,
            self.scales,
            self.sparse_offsets,
            self.sparse_classes,
            self.sparse,
            scores.ravel(),
        )
        known = offsets - unknown[1]
        return scores, known[1:] - known[:-1]

    def _find(
        self, hashes: UInt32s, offsets: Ints, index: UInt64s, n_rows: int
    ) -> tuple[_Lists, _Lists]:
        """The rows of the hashes that are in the index, and the other hashes."""
        size = offsets[-1] - offsets[0] + 1
        found = np.empty(size, np.uint32), np.empty_like(offsets)
        missing = np.empty(size, np.uint32), np.empty_like(offsets)
        seen = np.zeros(n_rows // 64 + 1 if self.distinct else 1, np.uint64)
        scoring.find_rows(hashes, offsets, index, self.distinct, seen, *found, *missing)
        return found, missing


def _is_dense(sizes: Ints, base: Floats) -> Flags:
    return sizes >= len(base) / _DENSE_SHARE
