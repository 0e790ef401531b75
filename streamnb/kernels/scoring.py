"""The one scoring loop that every variant shares, and the step from scores to probabilities.

Each stage is a short loop over a whole block of documents, so that the processor can have
many cache misses under way at once. One loop that did it all took three times as long.
"""

import math

from numba import uint64

from streamnb.kernels.arrays import Float32s, Floats, Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import LANES, count_ones, lanes_of, load_lanes, prefetch, store_lanes

_AHEAD = 32
_WIDE = 128
_TIE = 1e-6
"""Dense weights are float32, so scores this close are equal."""


@kernel
def find_rows(
    hashes: UInt32s,
    offsets: Ints,
    index: UInt64s,
    distinct: bool,
    seen: Out[UInt64s],
    rows: Out[UInt32s],
    row_offsets: Out[Ints],
    missing: Out[UInt32s],
    missing_offsets: Out[Ints],
) -> None:
    """List each document's rows in an index, and the hashes that are not in it.

    An index has a uint64 for each 32 buckets: how many buckets before them are present, above
    a bit for each of the 32. A bucket's row is its rank among those present. With `distinct`,
    a row is listed once in a document; `seen` has a clear bit for each row and one more.
    """
    mask, first, one = uint64(32 * len(index) - 1), offsets[0], uint64(1)
    hashes = hashes[first : offsets[len(offsets) - 1]]
    for i in range(len(hashes)):  # For now rows count from 1, and 0 is missing.
        prefetch(index, (hashes[uint64(min(i + 4 * _AHEAD, len(hashes) - 1))] & mask) >> uint64(5))
        entry, bit = index[(hashes[i] & mask) >> uint64(5)], hashes[i] & uint64(31)
        rank = (entry >> uint64(32)) + uint64(count_ones(entry & (one << bit) - one))
        rows[i] = (rank + one) * (entry >> bit & one)
    n_rows, n_missing = uint64(0), uint64(0)
    for doc in range(len(offsets) - 1):
        row_offsets[doc], missing_offsets[doc], start = n_rows, n_missing, n_rows
        seen[0] = 1
        for i in range(uint64(offsets[doc] - first), uint64(offsets[doc + 1] - first)):
            row = uint64(rows[i])
            is_missing = uint64(row == 0)
            missing[n_missing], rows[n_rows] = hashes[i], row - one
            n_missing += is_missing
            if distinct:
                word, bit = seen[row >> uint64(6)], row & uint64(63)
                seen[row >> uint64(6)] = word | one << bit
                n_rows += ~word >> bit & one
            else:
                n_rows += one - is_missing
        for i in range(start, n_rows if distinct else start):
            seen[uint64(rows[i]) + one >> uint64(6)] = 0
    row_offsets[len(offsets) - 1], missing_offsets[len(offsets) - 1] = n_rows, n_missing


@helper
def _add_rows(dense: Float32s, rows: UInt32s, first: int, past: int, scores: Floats) -> None:
    width, column, last = len(scores), 0, len(rows) - 1
    while column + 3 * LANES <= width:
        left, middle, right = lanes_of(0), lanes_of(0), lanes_of(0)
        for i in range(first, past):
            ahead = rows[uint64(min(i + _AHEAD, last))] * width + column
            prefetch(dense, ahead)
            prefetch(dense, ahead + 3 * LANES - 1)
            at = rows[uint64(i)] * width + column
            left += load_lanes(dense, at)
            middle += load_lanes(dense, at + LANES)
            right += load_lanes(dense, at + 2 * LANES)
        for total in (left, middle, right):
            store_lanes(scores, column, load_lanes(scores, column) + total)
            column += LANES
    for rest in range(column, width, LANES):
        total = load_lanes(scores, rest)
        for i in range(first, past):
            prefetch(dense, rows[uint64(min(i + _AHEAD, last))] * width + rest)
            total += load_lanes(dense, rows[uint64(i)] * width + rest)
        store_lanes(scores, rest, total)


@helper
def _add_wide_rows(dense: Float32s, rows: UInt32s, first: int, past: int, scores: Floats) -> None:
    """A few rows at a time from end to end, so that the processor follows each as a stream."""
    width = len(scores)
    for start in range(first, past - 3, 4):
        a, b = rows[start] * width, rows[start + 1] * width
        c, d = rows[start + 2] * width, rows[start + 3] * width
        for column in range(0, width, LANES):
            total = load_lanes(dense, a + column) + load_lanes(dense, b + column)
            total += load_lanes(dense, c + column) + load_lanes(dense, d + column)
            store_lanes(scores, column, load_lanes(scores, column) + total)
    for i in range(past - (past - first) % 4, past):
        for column in range(0, width, LANES):
            total = load_lanes(dense, rows[i] * width + column)
            store_lanes(scores, column, load_lanes(scores, column) + total)


@kernel
def score(
    dense_rows: UInt32s,
    dense_offsets: Ints,
    sparse_rows: UInt32s,
    sparse_offsets: Ints,
    bias: Floats,
    base: Floats,
    dense: Float32s,
    scales: Floats,
    entry_offsets: Ints,
    classes: UInt32s,
    lifts: Floats,
    scores: Out[Floats],
) -> None:
    """Fill each document's scores, `len(bias)` wide.

    A bucket that many classes have is a row of `dense`. Any other adds its scale times
    `base`, and its few entries of `lifts`.
    """
    width, last = len(bias), sparse_offsets[len(sparse_offsets) - 1] - 1
    for doc in range(len(dense_offsets) - 1):
        out, scale = scores[doc * width : (doc + 1) * width], 0.0
        for i in range(sparse_offsets[doc], sparse_offsets[doc + 1]):
            scale += scales[sparse_rows[uint64(i)]]
            far, near = (
                sparse_rows[uint64(min(i + 16, last))],
                sparse_rows[uint64(min(i + 8, last))],
            )
            prefetch(scales, far)
            prefetch(entry_offsets, far)
            prefetch(classes, entry_offsets[near])
            prefetch(lifts, entry_offsets[near])
        for column in range(0, width, LANES):
            start = load_lanes(bias, column) + lanes_of(scale) * load_lanes(base, column)
            store_lanes(out, column, start)
        if width > _WIDE:
            _add_wide_rows(dense, dense_rows, dense_offsets[doc], dense_offsets[doc + 1], out)
        else:
            _add_rows(dense, dense_rows, dense_offsets[doc], dense_offsets[doc + 1], out)
        for i in range(sparse_offsets[doc], sparse_offsets[doc + 1]):
            row = uint64(sparse_rows[uint64(i)])
            for entry in range(uint64(entry_offsets[row]), uint64(entry_offsets[row + uint64(1)])):
                out[classes[entry]] += lifts[entry]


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
