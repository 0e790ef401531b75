"""Weights laid out for the scoring kernel."""

from dataclasses import dataclass

import numpy as np

from streamnb.bayes.variants import Terms, Vocabulary
from streamnb.kernels import scoring
from streamnb.kernels.arrays import Float32s, Floats, Ints, UInt32s, UInt64s, offsets_of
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
        cls, vocabulary: Vocabulary, terms: Terms, scales: Floats, distinct: bool, hash_bits: int
    ) -> "Weights":
        padding = (0, -len(terms.bias) % LANES)
        base = np.pad(terms.base, padding)
        sizes = np.diff(vocabulary.offsets)
        is_dense = sizes * _DENSE_SHARE >= len(base)
        chosen = np.flatnonzero(is_dense)
        dense = np.empty(len(chosen) * len(base), np.float32)
        scoring.fill_dense(
            vocabulary.offsets,
            chosen,
            vocabulary.classes,
            terms.lift,
            scales,
            base,
            terms.relative,
            np.empty_like(base),
            dense,
        )
        sparse_rows = vocabulary.for_each_row(~is_dense)
        sparse = terms.lift[sparse_rows]
        sparse_scales = scales[~is_dense]
        sparse *= np.repeat(sparse_scales, sizes[~is_dense])
        return cls(
            distinct,
            np.pad(terms.bias, padding),
            _index(vocabulary.buckets[is_dense], hash_bits),
            dense,
            _index(vocabulary.buckets[~is_dense], hash_bits),
            offsets_of(sizes[~is_dense]),
            vocabulary.classes[sparse_rows].astype(np.uint32),
            sparse,
            sparse_scales,
            base,
        )

    def score(self, hashes: UInt32s, offsets: Ints) -> tuple[Floats, Ints]:
        """Scores as (documents, classes padded to whole vectors), and known occurrences."""
        width = len(self.bias)
        dense, others = self._find(hashes, offsets, self.dense_index, len(self.dense) // width)
        sparse, unknown = self._find(*others, self.sparse_index, len(self.scales))
        scores = np.empty((len(offsets) - 1, width))
        scoring.score(
            *dense,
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


def _index(buckets: Ints, hash_bits: int) -> UInt64s:
    """See `kernels.scoring.find_rows`."""
    index = np.zeros(1 << hash_bits - 5, np.int64)
    np.add.at(index, buckets >> 5, 1 << (buckets & 31))
    index |= offsets_of(np.bitwise_count(index))[:-1] << 32
    return index.view(np.uint64)
