"""The one scoring loop that every variant shares, and the step from scores to probabilities.

A bucket index has a uint64 for each 32 buckets: how many buckets before them are present,
above a bit for each of the 32. Looking a bucket up gives its rank among those present.
"""

import math

from numba import int64, uint64

from streamnb.kernels.arrays import Float32s, Floats, Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import LANES, count_ones, lanes_of, load_lanes, prefetch, store_lanes

_AHEAD = 24
_CHUNK = 256
_TIE = 1e-6
"""Weights are float32, so scores this close are equal."""


@helper
def _rank(index: UInt64s, bucket: int) -> tuple[int, int]:
    """A bucket's rank, and 1 if it is present."""
    entry, bit = index[bucket >> uint64(5)], bucket & uint64(31)
    below = entry & (uint64(1) << bit) - uint64(1)
    return (entry >> uint64(32)) + uint64(count_ones(below)), entry >> bit & uint64(1)


@helper
def _distinct(rows: UInt32s, count: int, seen: UInt64s) -> int:
    """Drop repeats in place. `seen` is all zeros before and after."""
    kept = uint64(0)
    for i in range(count):
        row = uint64(rows[i])
        word, bit = seen[row >> uint64(6)], row & uint64(63)
        seen[row >> uint64(6)] = word | uint64(1) << bit
        rows[kept] = row
        kept += ~word >> bit & uint64(1)
    for i in range(int64(kept)):
        seen[rows[i] >> 6] = 0
    return int64(kept)  # type: ignore[no-any-return]


@helper
def _add_dense(dense: Float32s, rows: UInt32s, scores: Floats) -> None:
    width, column = len(scores), 0
    while column + 3 * LANES <= width:
        first, second, third = lanes_of(0), lanes_of(0), lanes_of(0)
        for i in range(len(rows)):
            at = rows[i] * width + column
            first += load_lanes(dense, at)
            second += load_lanes(dense, at + LANES)
            third += load_lanes(dense, at + 2 * LANES)
        for total in (first, second, third):
            store_lanes(scores, column, load_lanes(scores, column) + total)
            column += LANES
    for rest in range(column, width, LANES):
        total = load_lanes(scores, rest)
        for i in range(len(rows)):
            total += load_lanes(dense, rows[i] * width + rest)
        store_lanes(scores, rest, total)


@kernel
def score(
    hashes: UInt32s,
    offsets: Ints,
    distinct: bool,
    bias: Floats,
    dense_index: UInt64s,
    dense: Float32s,
    sparse_index: UInt64s,
    sparse_offsets: Ints,
    sparse_classes: UInt32s,
    sparse: Float32s,
    scales: Float32s,
    base: Floats,
    seen: Out[UInt64s],
    dense_rows: Out[UInt32s],
    sparse_rows: Out[UInt32s],
    scores: Out[Floats],
    known: Out[Ints],
) -> None:
    """Fill each document's scores, `len(bias)` wide, and its number of known occurrences.

    A bucket that many classes have is a row of `dense`. Any other adds its scale times
    `base`, and its few entries of `sparse`. With `distinct`, a bucket counts once in a
    document. The row arrays are scratch, one longer than the longest document.
    """
    width, mask, last = len(bias), uint64(32 * len(dense_index) - 1), len(hashes) - 1
    # Wide rows are taken a few at a time, so that the processor can follow each as a stream.
    chunk = _CHUNK if width <= 128 else 8
    for doc in range(len(known)):
        n_dense, n_other = uint64(0), uint64(0)
        for i in range(offsets[doc], offsets[doc + 1]):
            prefetch(dense_index, (hashes[uint64(min(i + _AHEAD, last))] & mask) >> uint64(5))
            bucket = hashes[uint64(i)] & mask
            row, present = _rank(dense_index, bucket)
            prefetch(dense, int64(row) * width)
            prefetch(dense, int64(row) * width + width - 1)
            dense_rows[n_dense], sparse_rows[n_other] = row, bucket
            n_dense, n_other = n_dense + present, n_other + uint64(1) - present
        n_sparse = uint64(0)
        for i in range(int64(n_other)):
            row, present = _rank(sparse_index, uint64(sparse_rows[i]))
            sparse_rows[n_sparse] = row
            n_sparse += present
        dense_count, sparse_count = int64(n_dense), int64(n_sparse)
        known[doc] = dense_count + sparse_count
        if distinct:
            dense_count = _distinct(dense_rows, dense_count, seen)
            sparse_count = _distinct(sparse_rows, sparse_count, seen)

        out, scale = scores[doc * width : (doc + 1) * width], 0.0
        for i in range(sparse_count):
            scale += scales[sparse_rows[i]]
            prefetch(sparse, sparse_offsets[sparse_rows[i]])
            prefetch(sparse_classes, sparse_offsets[sparse_rows[i]])
        for column in range(width):
            out[column] = bias[column] + scale * base[column]
        for first in range(0, dense_count, chunk):
            _add_dense(dense, dense_rows[first : min(first + chunk, dense_count)], out)
        for i in range(sparse_count):
            row = sparse_rows[i]
            for entry in range(sparse_offsets[row], sparse_offsets[row + 1]):
                out[sparse_classes[uint64(entry)]] += sparse[uint64(entry)]


@kernel
def fill_dense(
    offsets: Ints,
    chosen: Ints,
    classes: Ints,
    values: Floats,
    scales: Floats,
    base: Floats,
    centre: bool,
    row: Out[Floats],
    dense: Out[Float32s],
) -> None:
    """Spell out the chosen buckets' weights; with `centre`, less their largest."""
    for number in range(len(chosen)):
        bucket = chosen[number]
        for column in range(len(base)):
            row[column] = base[column]
        largest = -math.inf
        for entry in range(offsets[bucket], offsets[bucket + 1]):
            row[uint64(classes[entry])] += values[entry]
            largest = max(largest, row[uint64(classes[entry])])
        out, origin, scale = dense[number * len(base) :], largest if centre else 0.0, scales[bucket]
        for column in range(len(base)):
            out[column] = scale * (row[column] - origin)


@kernel
def posterior(
    scores: Floats,
    n_classes: int,
    temperatures: Floats,
    probabilities: Out[Floats],
    best: Out[Ints],
) -> None:
    """Softmax of each row's first `n_classes` scores. `best` is -1 if all are ruled out."""
    width = len(scores) // max(len(best), 1)
    for doc in range(len(best)):
        row = scores[doc * width : doc * width + n_classes]
        out = probabilities[doc * n_classes : (doc + 1) * n_classes]
        top, total, winner = -math.inf, 0.0, -1
        for column in range(n_classes):
            top = max(top, row[column])
        sharpness = 1 / temperatures[doc]
        for column in range(n_classes - 1, -1, -1):
            gap = row[column] - top
            winner = column if gap > -_TIE else winner
            out[column] = math.exp(gap * sharpness) if gap * sharpness > -700 else 0.0
            total += out[column]
        share = 1 / max(total, 1.0)
        for column in range(n_classes):
            out[column] *= share
        best[doc] = winner
