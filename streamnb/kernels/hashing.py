"""MurmurHash3 (x86, 32 bits) of many spans at once, equal to `mmh3.hash(span, seed, False)`."""

from numba import int64, uint32, uint64

from streamnb.kernels.arrays import Bytes, Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import STRIDE, copy_16_bytes, mask_above, trailing_zeros

_GROUP = 512
HASH_SCRATCH = 8 * _GROUP


@helper
def _rotate(value: int, bits: int) -> int:
    return uint32(value << uint32(bits) | value >> uint32(32 - bits))  # type: ignore[no-any-return]


@helper
def _absorb(state: int, block: int, left: int) -> int:
    """Take in four bytes, of which `left` may be fewer or none. Selects, so it vectorises."""
    keep = uint32((uint32(1) << uint32(8 * min(left, 3))) - uint32(1))
    block = block if left >= 4 else uint32(block & keep)
    block = _rotate(uint32(block * uint32(0xCC9E2D51)), 15)
    state = uint32(state ^ uint32(block * uint32(0x1B873593)))
    return uint32(_rotate(state, 13) * uint32(5) + uint32(0xE6546B64)) if left >= 4 else state


@helper
def _less(left: int, used: int) -> int:
    return uint32(max(left, uint32(used)) - uint32(used))  # type: ignore[no-any-return]


@helper
def _finish(state: int, size: int) -> int:
    state = uint32(state ^ size)
    state = uint32(uint32(state ^ state >> uint32(16)) * uint32(0x85EBCA6B))
    state = uint32(uint32(state ^ state >> uint32(13)) * uint32(0xC2B2AE35))
    return uint32(state ^ state >> uint32(16))  # type: ignore[no-any-return]


@helper
def _round(
    blocks: UInt32s, states: UInt32s, sizes: UInt32s, hashes: UInt32s, count: int, done: int
) -> None:
    """Absorb 16 more bytes of each span, and finish each as though they were its last."""
    for i in range(count):
        left = uint32(sizes[i] - uint32(done))
        state = _absorb(states[i], blocks[4 * i], left)
        state = _absorb(state, blocks[4 * i + 1], _less(left, 4))
        state = _absorb(state, blocks[4 * i + 2], _less(left, 8))
        state = _absorb(state, blocks[4 * i + 3], _less(left, 12))
        states[i], hashes[i] = state, _finish(state, sizes[i])


@helper
def _keep_longer(numbers: UInt32s, states: UInt32s, sizes: UInt32s, count: int, done: int) -> int:
    kept = uint64(0)
    for first in range(0, count, STRIDE):
        longer = mask_above(sizes, first, done)
        longer &= uint64(-1) >> uint64(max(first + STRIDE - count, 0))
        while longer:
            i = uint64(first + trailing_zeros(longer))
            numbers[kept], states[kept], sizes[kept] = numbers[i], states[i], sizes[i]
            kept, longer = kept + uint64(1), longer & longer - uint64(1)
    return int64(kept)  # type: ignore[no-any-return]


@kernel
def hash_spans(
    text: Bytes, edges: UInt32s, seed: int, scratch: Out[UInt32s], hashes: Out[UInt32s]
) -> None:
    """Hash spans side by side, 16 bytes a round. `text` needs 16 spare bytes."""
    blocks, states = scratch[: 4 * _GROUP], scratch[4 * _GROUP : 5 * _GROUP]
    sizes, unfinished = scratch[5 * _GROUP : 6 * _GROUP], scratch[6 * _GROUP : 7 * _GROUP]
    later = scratch[7 * _GROUP :]
    for first in range(0, len(hashes), _GROUP):
        count = min(_GROUP, len(hashes) - first)
        group, results = edges[2 * first :], hashes[first:]
        longest = uint32(0)
        for i in range(count):
            sizes[i], states[i], unfinished[i] = group[2 * i + 1] - group[2 * i], seed, i
            longest = max(longest, sizes[i])
        for i in range(count):
            copy_16_bytes(text, group[2 * i], blocks, 4 * i)
        _round(blocks, states, sizes, results, count, 0)
        for done in range(16, int64(longest), 16):
            count = _keep_longer(unfinished, states, sizes, count, done)
            for i in range(count):
                copy_16_bytes(text, group[uint64(2 * unfinished[i])] + done, blocks, 4 * i)
            _round(blocks, states, sizes, later, count, done)
            for i in range(count):
                results[unfinished[i]] = later[i]


@helper
def scramble(value: int) -> int:
    """The SplitMix64 finaliser: every bit of the result depends on every bit given."""
    value = (value ^ value >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    value = (value ^ value >> uint64(27)) * uint64(0x94D049BB133111EB)
    return value ^ value >> uint64(31)  # type: ignore[no-any-return]


@kernel
def hash_bags(hashes: UInt32s, offsets: Ints, keys: Out[UInt64s]) -> None:
    """A 64-bit key for each document, equal for documents with the same features."""
    for doc in range(len(keys)):
        total, features = uint64(0x9E3779B97F4A7C15), hashes[offsets[doc] : offsets[doc + 1]]
        for i in range(len(features)):
            total += uint64(features[i]) * uint64(features[i] ^ uint32(0xA511E9B3))
        keys[doc] = scramble(total + uint64(len(features)))
