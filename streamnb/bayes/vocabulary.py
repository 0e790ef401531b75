"""A count table seen bucket by bucket."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from streamnb.bayes.table import CountTable
from streamnb.kernels.arrays import Floats, Ints, run_sums
from streamnb.kernels.tables import CLASS_BITS, add_by_class, find_bucket_starts

_ROWS_IN_A_PIECE = 2**16


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The rows of a table that count as seen, grouped by bucket."""

    table: CountTable
    offsets: Ints

    @classmethod
    def of(cls, table: CountTable, min_documents: int) -> "Vocabulary":
        offsets = np.empty(len(table) + 1, np.int64)
        offsets.resize(find_bucket_starts(table.keys, offsets) + 1, refcheck=False)
        whole = cls(table, offsets)
        if min_documents == 1:
            return whole
        return cls.of(table[whole.for_each_row(whole.bucket_documents >= min_documents)], 1)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def pieces(self) -> Iterator["Vocabulary"]:
        """Arithmetic on a few buckets at a time stays in cache, and needs little memory."""
        starts = self.offsets.searchsorted(np.arange(0, len(self.table), _ROWS_IN_A_PIECE))
        for first, past in pairwise(dict.fromkeys([*starts.tolist(), len(self)])):
            offsets = self.offsets[first : past + 1]
            yield Vocabulary(self.table[offsets[0] : offsets[-1]], offsets - offsets[0])

    @cached_property
    def buckets(self) -> Ints:
        buckets = self.table.keys.take(self.offsets[:-1])
        buckets >>= CLASS_BITS
        return buckets

    @cached_property
    def classes(self) -> Ints:
        return self.table.class_numbers

    @cached_property
    def bucket_documents(self) -> Ints:
        return run_sums(self.table.documents, self.offsets)

    @cached_property
    def class_presences(self) -> Floats:
        """For each class, the documents of all its rows."""
        return self.class_sums(self.table.documents)

    def find(self, buckets: Ints) -> Ints:
        """Each bucket's place in the vocabulary, or -1."""
        if not len(self):
            return np.full(len(buckets), -1)
        places = self.buckets[:-1].searchsorted(buckets)
        return np.where(self.buckets.take(places) == buckets, places, -1)

    def class_sums(self, values: Ints | Floats) -> Floats:
        sums = np.zeros(len(self.table.classes))
        for start in range(0, len(values), _ROWS_IN_A_PIECE):
            rows = slice(start, start + _ROWS_IN_A_PIECE)
            add_by_class(self.table.keys[rows], values[rows].astype(np.float64), sums)
        return sums

    def for_each_row(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.offsets))
