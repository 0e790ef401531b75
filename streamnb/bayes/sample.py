"""The tuning sample: the texts with the lowest hashes, whatever the partitioning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.kernels.arrays import (
    Flags,
    Ints,
    UInt32s,
    offsets_of,
    owners_of,
    run_offsets,
    run_sums,
)
from streamnb.kernels.spans import gather_runs

MOST_TEXTS = 5_000
MOST_FEATURES = 4_000_000
_NO_CUTOFF = 2**63 - 1
_SORTED_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each (text, label), sorted by the text's key."""

    keys: Ints
    labels: np.ndarray
    copies: Ints
    learned: Ints
    """How many of the copies the model has learned."""
    sizes: Ints
    buckets: UInt32s
    """Of one row after another, with repeats."""
    cutoff: int = _NO_CUTOFF
    """Every text read whose key is below this is here, and no other."""

    @classmethod
    def empty(cls) -> "Sample":
        none = np.zeros(0, np.int64)
        return cls(none, np.zeros(0, object), none, none, none, np.zeros(0, np.uint32))

    @classmethod
    def union(cls, parts: Sequence["Sample"]) -> "Sample":
        """The parts need not be sorted, and may repeat rows."""
        columns = zip(*(part._columns for part in (cls.empty(), *parts)), strict=True)
        joined: list[Any] = [np.concatenate(column) for column in columns]
        rows = cls(*joined)
        codes = pa.array(rows.labels, pa.string()).dictionary_encode().indices.to_numpy()
        order = np.lexsort((codes, rows.keys))
        cutoff = min([rows._first_key_too_many(order), *(part.cutoff for part in parts)])
        order = order[rows.keys[order] < cutoff]
        runs = run_offsets(rows.keys[order], codes[order])
        copies, learned = (run_sums(column[order], runs) for column in (rows.copies, rows.learned))
        return replace(rows[order[runs[:-1]]], copies=copies, learned=learned, cutoff=cutoff)

    @classmethod
    def from_arrow(cls, table: pa.Table, cutoff: int) -> "Sample":
        columns = (column.combine_chunks().flatten() for column in table.columns)
        return replace(cls(*(c.to_numpy(zero_copy_only=False) for c in columns)), cutoff=cutoff)

    def to_arrow(self) -> pa.Table:
        """One row of lists, since the columns differ in length."""
        lists = [pa.LargeListArray.from_arrays([0, len(c)], pa.array(c)) for c in self._columns]
        return pa.table(lists, names=list(vars(self))[: len(lists)])

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, chosen: slice | Ints | Flags) -> "Sample":
        rows = np.arange(len(self))[chosen]
        keys, labels, copies, learned, sizes = (column[rows] for column in self._columns[:-1])
        buckets = gather(self.buckets, self.offsets[rows], sizes)
        return Sample(keys, labels, copies, learned, sizes, buckets, self.cutoff)

    @property
    def offsets(self) -> Ints:
        return offsets_of(self.sizes)

    def unordered(self) -> "Sample":
        """Sort each text's buckets, so that no sentence can be read back from them."""
        copy = replace(self, buckets=self.buckets.copy())
        for buckets, offsets in copy.groups(_SORTED_AT_ONCE):
            buckets[:] = np.sort(owners_of(offsets) << 32 | buckets)
        return copy

    def groups(self, n_features: int) -> Iterator[tuple[UInt32s, Ints]]:
        """Views of the buckets and offsets of whole texts, about `n_features` at a time."""
        offsets = self.offsets
        for start, end in pairwise(run_offsets(offsets[:-1] // n_features).tolist()):
            yield self.buckets[offsets[start] : offsets[end]], offsets[start : end + 1]

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.keys, self.labels, self.copies, self.learned, self.sizes, self.buckets

    def _first_key_too_many(self, order: Ints) -> int:
        texts = order[run_offsets(self.keys[order])[:-1]]
        n_fitting = np.cumsum(self.sizes[texts]).searchsorted(MOST_FEATURES, "right")
        return int(self.keys[texts[min(MOST_TEXTS, n_fitting) :]].min(initial=_NO_CUTOFF))


def gather(values: UInt32s, starts: Ints, sizes: Ints, mask: int = 2**32 - 1) -> UInt32s:
    gathered = np.empty(sizes.sum(), np.uint32)
    gather_runs(values, starts, sizes, mask, gathered)
    return gathered
