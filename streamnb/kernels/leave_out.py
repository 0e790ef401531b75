"""Scores that a model would give a document had it never learned it, for many settings at once.

The eight lanes of a vector hold eight values of alpha. Document `doc` has the vocabulary
entries `words[offsets[doc] : offsets[doc + 1]]`, each `repeats` times, and leaves the model
`copies[i]` times from class `copy_classes[i]`, for i in its run of `copy_offsets`.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from streamnb.kernels.arrays import Floats, Ints, Out
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.tables import class_of
from streamnb.kernels.vectors import (
    LANES,
    lanes_of,
    leading_zeros,
    load_lanes,
    prefetch,
    store_lanes,
)

MULTINOMIAL, COMPLEMENT, BERNOULLI, PRESENCE = range(4)
FOCUSES = 3
LOG_TABLE_ROWS = 2048
_ROUND_BITS = 10
_ROUND_LOGS = np.log(np.arange(1 << _ROUND_BITS).clip(1))


@helper
def _set_removed(offsets: Ints, classes: Ints, copies: Ints, doc: int, removed: Ints) -> int:
    total = 0
    for column in range(len(removed)):
        removed[column] = 0
    for i in range(offsets[doc], offsets[doc + 1]):
        removed[classes[i]] += copies[i]
        total += copies[i]
    return total


@helper
def _word_total(words: Ints, i: int, rows: Ints, keys: Ints, counts: Ints) -> int:
    """Over all classes. Also starts fetching the rows of the words that follow."""
    prefetch(rows, words[min(i + 8, len(words) - 1)])
    ahead = rows[words[min(i + 4, len(words) - 1)]]
    for line in range(0, 24, 8):
        prefetch(keys, ahead + line)
        prefetch(counts, ahead + line)
    total = 0
    for row in range(rows[words[i]], rows[words[i] + 1]):
        total += counts[uint64(row)]
    return total


@kernel
def survey(
    offsets: Ints,
    words: Ints,
    copy_offsets: Ints,
    copy_classes: Ints,
    copies: Ints,
    rows: Ints,
    keys: Ints,
    documents: Ints,
    class_totals: Floats,
    class_sizes: Ints,
    min_documents: int,
    focused: bool,
    removed: Out[Ints],
    totals: Out[Floats],
    favour: Out[Floats],
) -> None:
    """Fill `favour` with each word's g without its document, or -1 if it is then unseen."""
    for doc in range(len(offsets) - 1):
        n_removed = _set_removed(copy_offsets, copy_classes, copies, doc, removed)
        n_classes, n_kept = 0, 0
        for column in range(len(totals)):
            totals[column] = class_totals[column]
            n_classes += class_sizes[column] > removed[column]
        for i in range(offsets[doc], offsets[doc + 1]):
            kept = _word_total(words, i, rows, keys, documents) - n_removed >= min_documents
            favour[i], n_kept = 1.0 if kept else -1.0, n_kept + kept
            for row in range(0 if kept else rows[words[i]], 0 if kept else rows[words[i] + 1]):
                totals[class_of(keys[row])] -= documents[row]
        if not focused or n_classes < 2:
            continue
        for column in range(len(totals)):
            totals[column] = 1 / max(totals[column] - removed[column] * n_kept, 1)
        for i in range(offsets[doc], offsets[doc + 1]):
            if favour[i] < 0:
                continue
            first, past, whole, frequency = rows[words[i]], rows[words[i] + 1], 0.0, 0
            for row in range(first, past):
                column = class_of(keys[uint64(row)])
                frequency += documents[uint64(row)]
                whole += max(documents[uint64(row)] - removed[column], 0) * totals[column]
            frequency -= n_removed
            floor, information, lacking = 1 / n_classes / (frequency + 1), 0.0, n_classes
            factor = frequency / (frequency + 1) / whole
            for row in range(first, past):
                column = class_of(keys[uint64(row)])
                left = documents[uint64(row)] - removed[column]
                if left > 0:
                    share = left * totals[column] * factor + floor
                    information, lacking = information + share * math.log(share), lacking - 1
            information += lacking * floor * math.log(floor)
            favour[i] = max(1 + information / math.log(n_classes), 0.0)


@helper
def _log(count: int, alphas: Floats, logs: Floats) -> Any:
    """log(count + alpha). Past the table, a series around a round number near the first."""
    if count < LOG_TABLE_ROWS:
        return load_lanes(logs, max(count, 0) * LANES)
    whole = count + int(alphas[0])
    shift = 64 - _ROUND_BITS - leading_zeros(whole)
    near = whole >> shift << shift
    step = (load_lanes(alphas, 0) + lanes_of(count - near)) * lanes_of(1 / near)
    series = lanes_of(-0.5) + step * (lanes_of(1 / 3) - step * lanes_of(0.25))
    start = _ROUND_LOGS[uint64(whole >> shift)] + shift * math.log(2)
    return lanes_of(start) + step + step * step * series


@helper
def _add(sums: Floats, column: int, scales: tuple[float, float, float], term: Any) -> None:
    for focus in range(FOCUSES):
        at = (column * FOCUSES + focus) * LANES
        store_lanes(sums, at, load_lanes(sums, at) + lanes_of(scales[focus]) * term)


@kernel
def sum_terms(
    offsets: Ints,
    words: Ints,
    repeats: Ints,
    scales: Floats,
    copy_offsets: Ints,
    copy_classes: Ints,
    copies: Ints,
    rows: Ints,
    keys: Ints,
    counts: Ints,
    class_sizes: Ints,
    family: int,
    alphas: Floats,
    logs: Floats,
    removed: Out[Ints],
    lost: Out[Floats],
    sums: Out[Floats],
) -> None:
    """Add each word's lift (see `bayes.variants.Terms`) to `sums[doc, class, focus, alpha]`.

    `scales[focus, i]` is negative for a word that is unseen without its document. What each
    class's total loses is added to `lost[doc, class]`. Bernoulli's lift also takes back the
    word's absence from the bias, whether or not the word stays.
    """
    n_classes, step = len(class_sizes), len(words)
    for doc in range(len(offsets) - 1):
        n_removed = _set_removed(copy_offsets, copy_classes, copies, doc, removed)
        out, losses = sums[doc * n_classes * FOCUSES * LANES :], lost[doc * n_classes :]
        kept_repeats = 0
        for i in range(offsets[doc], offsets[doc + 1]):
            times, first, past = repeats[i], rows[words[i]], rows[words[i] + 1]
            weights = times * scales[i], times * scales[step + i], times * scales[2 * step + i]
            kept = scales[i] >= 0
            total = _word_total(words, i, rows, keys, counts) - n_removed * times
            unseen = _log(total if family == COMPLEMENT else 0, alphas, logs)
            kept_repeats += times * kept
            for row in range(first, past):
                column, count = class_of(keys[uint64(row)]), counts[uint64(row)]
                left = count - removed[column] * times
                if family == BERNOULLI:
                    size = class_sizes[column] - removed[column]
                    lift = _log(size, alphas, logs) - _log(size - count, alphas, logs)
                    if kept:
                        lift += _log(left, alphas, logs) - unseen
                    _add(out, column, (1.0, 1.0, 1.0), lift)
                elif not kept:
                    losses[column] += count
                elif family == COMPLEMENT:
                    _add(out, column, weights, unseen - _log(total - left, alphas, logs))
                else:
                    _add(out, column, weights, _log(left, alphas, logs) - unseen)
        for column in range(n_classes):
            losses[column] += removed[column] * kept_repeats
