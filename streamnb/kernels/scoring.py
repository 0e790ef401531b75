"""The one scoring loop that every variant shares.

Each stage is a short loop over a whole block of documents, so that the processor can have
many cache misses under way at once. One loop that did it all took three times as long.
"""

import math

from numba import uint64

from streamnb.kernels.arrays import Float32s, Floats, Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import LANES, count_ones, lanes_of, load_lanes, prefetch, store_lanes

_AHEAD = 128
PANEL = 4 * LANES
"""Dense weights are stored this many classes at a time, so that a panel's common rows stay in
cache while a block of documents is summed."""


@kernel
def mark_buckets(buckets: Ints, index: Out[UInt64s]) -> None:
    for bucket in buckets:
        index[uint64(bucket >> 5)] |= uint64(1 << (bucket & 31))


@kernel
def add_ranks(index: Out[UInt64s]) -> None:
    """Finish an index (see `find_rows`) whose buckets are marked."""
    rank = 0
    for i in range(len(index)):
        index[i], rank = index[i] | uint64(rank << 32), rank + count_ones(index[i])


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
        prefetch(index, (hashes[uint64(min(i + _AHEAD, len(hashes) - 1))] & mask) >> uint64(5))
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


@kernel
def fold_repeats(
    rows: Out[UInt32s], offsets: Out[Ints], places: Out[UInt32s], times: Out[Floats]
) -> None:
    """List a row once in each document, with how often it was there. `places` may hold anything."""
    count, past = 0, 0
    for doc in range(len(offsets) - 1):
        first, past, start = past, offsets[doc + 1], count
        for row in rows[first:past]:
            place = places[row]
            if start <= place < count and rows[place] == row:
                times[place] += 1
            else:
                rows[count], times[count], places[row], count = row, 1, count, count + 1
        offsets[doc + 1] = count


@helper
def _add_panel(
    panel: Float32s,
    width: int,
    rows: UInt32s,
    offsets: Ints,
    times: Floats,
    stride: int,
    scores: Floats,
) -> None:
    last = offsets[len(offsets) - 1] - 1
    for doc in range(len(offsets) - 1):
        for column in range(0, width, LANES):
            prefetch(scores, (doc + 2) * stride + column)
        a, b, c, d = lanes_of(0), lanes_of(0), lanes_of(0), lanes_of(0)
        for i in range(offsets[doc], offsets[doc + 1]):
            ahead, at = rows[uint64(min(i + _AHEAD, last))] * width, rows[uint64(i)] * width
            prefetch(panel, ahead)
            factor = lanes_of(times[uint64(i)])
            a += factor * load_lanes(panel, at)
            if width > LANES:
                b += factor * load_lanes(panel, at + LANES)
            if width > 2 * LANES:
                prefetch(panel, ahead + width - 1)
                c += factor * load_lanes(panel, at + 2 * LANES)
            if width > 3 * LANES:
                d += factor * load_lanes(panel, at + 3 * LANES)
        at = doc * stride
        for total in (a, b, c, d):
            if at < doc * stride + width:
                store_lanes(scores, at, load_lanes(scores, at) + total)
            at += LANES


@kernel
def score(
    dense_rows: UInt32s,
    dense_offsets: Ints,
    times: Floats,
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

    A bucket that many classes have is a row of `dense`, added so many `times`. Any other adds
    its scale times `base`, and its few entries of `lifts`.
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
        for i in range(sparse_offsets[doc], sparse_offsets[doc + 1]):
            row = uint64(sparse_rows[uint64(i)])
            for entry in range(uint64(entry_offsets[row]), uint64(entry_offsets[row + uint64(1)])):
                out[classes[entry]] += lifts[entry]
    for first in range(0, width, PANEL):
        panel, n_columns = dense[first * (len(dense) // width) :], min(PANEL, width - first)
        _add_panel(panel, n_columns, dense_rows, dense_offsets, times, width, scores[first:])


@kernel
def fill_dense(
    offsets: Ints,
    chosen: Ints,
    classes: Ints,
    values: Floats,
    scales: Floats,
    base: Floats,
    centre: bool,
    first_row: int,
    row: Out[Floats],
    dense: Out[Float32s],
) -> None:
    """Spell out the chosen buckets' weights; with `centre`, less their largest."""
    n_rows = len(dense) // len(base)
    for number in range(len(chosen)):
        bucket = chosen[number]
        for column in range(len(base)):
            row[column] = base[column]
        largest = -math.inf
        for entry in range(offsets[bucket], offsets[bucket + 1]):
            row[uint64(classes[entry])] += values[entry]
            largest = max(largest, row[uint64(classes[entry])])
        origin, scale = largest if centre else 0.0, scales[bucket]
        for first in range(0, len(base), PANEL):
            values_in_panel = row[first : first + PANEL]
            out = dense[first * n_rows + (first_row + number) * len(values_in_panel) :]
            for column in range(len(values_in_panel)):
                out[column] = scale * (values_in_panel[column] - origin)
