"""Counting keys in an open-addressing table, and adding sorted tables.

A slot is two uint64s. The first is a key above a stamp, which is the number of the last
document that held the key; it is zero in an empty slot. The second is the count of
documents above the count of occurrences, 32 bits each.
"""

from numba import int64, uint64

from streamnb.kernels.arrays import Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.hashing import scramble
from streamnb.kernels.vectors import count_ones, prefetch

_AHEAD = 192
CLASS_BITS = 32
"""A table's key is a bucket above this many bits of class number."""


@helper
def _shift(slots: UInt64s) -> int:
    return uint64(64 - count_ones(len(slots) - 1))  # type: ignore[no-any-return]


@helper
def _home(key: int, shift: int) -> int:
    return key * uint64(0x9E3779B97F4A7C15) >> shift & ~uint64(1)  # type: ignore[no-any-return]


@helper
def _find(slots: UInt64s, key: int, stamp_bits: int, shift: int) -> int:
    """The slot that holds the key, or the empty one where it belongs."""
    slot = _home(key, shift)
    while slots[slot] >> stamp_bits != key and slots[slot] != 0:
        slot = slot + uint64(2) & uint64(len(slots) - 1)
    return slot


@kernel
def stamp_features(
    hashes: UInt32s, offsets: Ints, tags: UInt64s, hash_bits: int, stamped: Out[UInt64s]
) -> None:
    """Put each feature's bucket in the top bits, above its document's tag."""
    for doc in range(len(tags)):
        tag, features = tags[doc], hashes[offsets[doc] : offsets[doc + 1]]
        out = stamped[offsets[doc] :]
        for i in range(len(features)):
            out[i] = uint64(features[i]) << uint64(64 - hash_bits) | tag


@kernel
def tally(
    stamped: UInt64s,
    start: int,
    stamp_bits: int,
    room: int,
    slots: Out[UInt64s],
    wanted: int,
    milestones: Out[Ints],
    found: int,
) -> tuple[int, int, int]:
    """Count `stamped[start:]`, stopping early if `room` new keys are used up.

    When a key's documents reach a power of two whose bit is in `wanted`, `milestones[found]`
    gets that count above the entry's index. Returns where it stopped, the room, and `found`.
    """
    bits, shift, last = uint64(stamp_bits), _shift(slots), len(stamped) - 1
    for i in range(start, len(stamped)):
        prefetch(slots, _home(stamped[uint64(min(i + _AHEAD, last))] >> bits, shift))
        entry = stamped[uint64(i)]
        slot = _home(entry >> bits, shift)
        if slots[slot] >> bits != entry >> bits:
            slot = _find(slots, entry >> bits, bits, shift)
            room -= slots[slot] == 0
            if room < 0:
                return i, 0, found
        is_new = uint64(slots[slot] != entry)
        counts = slots[slot + uint64(1)] + (is_new << uint64(32)) + uint64(1)
        slots[slot], slots[slot + uint64(1)] = entry, counts
        documents = int64(counts >> uint64(32))
        if documents & ~wanted == 0:  # Rare, so predicted; a branch on `is_new` would not be.
            milestones[uint64(found)] = documents << 32 | i
            found += int64(is_new & uint64(documents & documents - 1 == 0))
    return len(stamped), room, found


@kernel
def move_slots(slots: UInt64s, stamp_bits: int, larger: Out[UInt64s]) -> None:
    bits, shift = uint64(stamp_bits), _shift(larger)
    for old in range(0, len(slots), 2):
        if slots[old]:
            new = _find(larger, slots[old] >> bits, bits, shift)
            larger[new], larger[new + uint64(1)] = slots[old], slots[old + 1]


@kernel
def list_keys(slots: UInt64s, stamp_bits: int, keys: Out[UInt64s]) -> None:
    """`keys` needs one spare entry."""
    count = uint64(0)
    for slot in range(0, len(slots), 2):
        keys[count] = slots[slot] >> uint64(stamp_bits)
        count += uint64(slots[slot] != 0)


@kernel
def read_counts(
    slots: UInt64s, stamp_bits: int, keys: UInt64s, occurrences: Out[Ints], documents: Out[Ints]
) -> None:
    bits, shift = uint64(stamp_bits), _shift(slots)
    for i in range(len(keys)):
        prefetch(slots, _home(keys[min(i + _AHEAD, len(keys) - 1)], shift))
        counts = slots[_find(slots, keys[i], bits, shift) + uint64(1)]
        occurrences[i], documents[i] = counts & uint64(0xFFFFFFFF), counts >> uint64(32)


@kernel
def add_sorted(
    keys_a: Ints,
    occurrences_a: Ints,
    documents_a: Ints,
    keys_b: Ints,
    occurrences_b: Ints,
    documents_b: Ints,
    keys: Out[Ints],
    occurrences: Out[Ints],
    documents: Out[Ints],
) -> int:
    """Add two non-empty tables sorted by key, dropping rows that cancel. Returns the length."""
    a, b, count = uint64(0), uint64(0), uint64(0)
    end_a, end_b, one, past = uint64(len(keys_a)), uint64(len(keys_b)), uint64(1), 1 << 62
    while a < end_a or b < end_b:
        row_a, row_b = min(a, end_a - one), min(b, end_b - one)
        key_a = keys_a[row_a] if a < end_a else past
        key_b = keys_b[row_b] if b < end_b else past
        # Masks, because which side comes next cannot be predicted.
        take_a, take_b = -int64(key_a <= key_b), -int64(key_b <= key_a)
        n = (occurrences_a[row_a] & take_a) + (occurrences_b[row_b] & take_b)
        m = (documents_a[row_a] & take_a) + (documents_b[row_b] & take_b)
        keys[count], occurrences[count], documents[count] = min(key_a, key_b), n, m
        a, b, count = a + uint64(-take_a), b + uint64(-take_b), count + uint64(n | m != 0)
    return int64(count)  # type: ignore[no-any-return]


@kernel
def sum_rows(keys: Ints, occurrences: Ints, documents: Ints, salts: UInt64s) -> int:
    """A checksum that does not depend on row order or on class numbers, only on their salts."""
    total = uint64(0)
    for i in range(len(keys)):
        pair = scramble(salts[keys[i] & (1 << CLASS_BITS) - 1] + uint64(keys[i] >> CLASS_BITS))
        total += scramble(scramble(pair + uint64(occurrences[i])) + uint64(documents[i]))
    return total  # type: ignore[no-any-return]
