"""The second stage of tokenising: find each feature's first and past-the-end byte.

Feature i is `text[edges[2 * i] : edges[2 * i + 1]]`.
"""

import numpy as np
from numba import int64, uint64

from streamnb.kernels.arrays import Bytes, Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.folding import PAIR
from streamnb.kernels.vectors import STRIDE, add_to_8_bytes, copy_16_bytes, count_ones, mask_above

EDGE_SLACK = 8
"""Entries that `list_edges` may write past the last."""

_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_SET_BITS = np.argsort(-_BITS, kind="stable").astype(np.uint8).ravel()
"""Eight entries for each byte, starting with the places of its set bits."""


@kernel
def mark_edges(folded: Bytes, folded_offsets: Ints, marks: Out[UInt64s], offsets: Out[Ints]) -> int:
    """Set a bit wherever a word starts or ends; fill each document's offset, in words."""
    carry, total, doc = uint64(0), 0, 0
    for block in range(len(marks)):
        inside = mask_above(folded, block * STRIDE, PAIR)
        edges = inside ^ (inside << uint64(1) | carry)
        marks[block], carry = edges, inside >> uint64(63)
        while doc < len(offsets) and folded_offsets[doc] < (block + 1) * STRIDE:
            before = (uint64(1) << uint64(folded_offsets[doc] % STRIDE)) - uint64(1)
            offsets[doc] = (total + count_ones(edges & before)) // 2
            doc += 1
        total += count_ones(edges)
    return total


@kernel
def list_edges(marks: Bytes, edges: Out[UInt32s]) -> None:
    """Turn the bits into positions. Writing eight for every byte spares a branch."""
    total = 0
    for block in range(0, len(marks), 8):
        for place in range(8):
            bits = marks[uint64(block + place)]
            add_to_8_bytes(_SET_BITS, 8 * bits, edges, total, 8 * (block + place))
            total += count_ones(bits)


@helper
def _copy(source: Bytes, start: int, end: int, target: Bytes, to: int) -> int:
    """Returns where the copy ends. Both arrays need 16 spare bytes."""
    for done in range(0, end - start, 16):
        copy_16_bytes(source, start + done, target, to + done)
    return to + end - start


@helper
def _add(edges: UInt32s, count: int, start: int, end: int) -> int:
    if 2 * count < len(edges):
        edges[uint64(2 * count)], edges[uint64(2 * count + 1)] = start, end
    return count + 1


@helper
def _next_character(text: Bytes, at: int, end: int) -> int:
    at += 1
    while at < end and text[uint64(at)] & 0xC0 == 0x80:
        at += 1
    return at


@kernel
def list_ngrams(
    folded: Bytes,
    words: UInt32s,
    word_offsets: Ints,
    ngrams: int,
    shortest: int,
    longest: int,
    recent: Out[Ints],
    text: Out[Bytes],
    edges: Out[UInt32s],
    offsets: Out[Ints],
) -> int:
    """List word n-grams up to `ngrams` long, and character n-grams of each `<word>`.

    `text` gets the words joined by spaces, and from its second third on, pairs and marked
    words: it needs `3 * len(folded)` bytes and one more for each word. `recent` is scratch
    for `ngrams` positions. Returns the number of features, even if `edges` cannot hold them.
    """
    joined, apart, count = 0, len(folded), 0
    for doc in range(len(word_offsets) - 1):
        offsets[doc], run = count, 0
        for word in range(word_offsets[doc], word_offsets[doc + 1]):
            start, end = int64(words[uint64(2 * word)]), int64(words[uint64(2 * word + 1)])
            if folded[uint64(start - 1)] == PAIR:
                count = _add(edges, count, apart, apart + end - start)
                apart = _copy(folded, start, end, text, apart)
                continue
            run = min(run + 1, ngrams)
            first, joined = joined, _copy(folded, start, end, text, joined)
            for back in range(run):
                count = _add(edges, count, first, joined)
                first, recent[back] = recent[back], first
            text[uint64(joined)] = ord(" ")
            joined += 1
            if longest:
                opening, closing = apart, _copy(folded, start, end, text, apart + 1)
                text[opening], text[closing] = ord("<"), ord(">")
                first, apart = opening, closing + 1
                while first < closing:
                    last, size = first, 0
                    while size < longest and last < apart:
                        last, size = _next_character(text, last, apart), size + 1
                        if size >= shortest and last > opening + 1:
                            count = _add(edges, count, first, last)
                    first = _next_character(text, first, apart)
    offsets[len(word_offsets) - 1] = count
    return count


@kernel
def gather_spans(text: Bytes, edges: UInt32s, out: Out[Bytes]) -> None:
    """Copy the spans one after another. Both arrays need 16 spare bytes."""
    to = 0
    for span in range(len(edges) // 2):
        to = _copy(text, int64(edges[2 * span]), int64(edges[2 * span + 1]), out, to)


@kernel
def gather_runs(values: UInt32s, starts: Ints, sizes: Ints, mask: int, out: Out[UInt32s]) -> None:
    """Copy runs of values one after another, keeping the bits in `mask`."""
    to = 0
    for run in range(len(starts)):
        source, target = values[starts[run] :], out[to:]
        for i in range(sizes[run]):
            target[i] = source[i] & mask
        to += sizes[run]
