"""Counting keys in an open-addressing table.

A slot is two uint64s. The first is a key above a stamp, which is the number of the last
document that held the key; it is zero in an empty slot. The second is the count of
documents above the count of occurrences, 32 bits each.

A key's top bits are its home slot, so they must be well mixed. Hashing it here would delay
the address of every store, which made counting a third slower.
"""

from numba import int64, uint64

from streamnb.kernels.arrays import Bytes, Ints, Out, UInt32s, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import count_ones, prefetch

_AHEAD = 256


@helper
def _shift(slots: UInt64s) -> int:
    return uint64(64 - count_ones(len(slots) - 1))  # type: ignore[no-any-return]


@helper
def _find(slots: UInt64s, entry: int, stamps: int, shift: int) -> int:
    """The slot that holds the entry's key, or the empty one where it belongs."""
    slot = entry >> shift & ~uint64(1)
    while slots[slot] ^ entry >= stamps and slots[slot] != 0:
        slot = slot + uint64(2) & uint64(len(slots) - 1)
    return slot  # type: ignore[no-any-return]


@helper
def _promote(slots: UInt64s, slot: int, home: int) -> int:
    """Swap a key into its home slot if it is commoner than the one there. Returns its slot."""
    one = uint64(1)
    if slots[slot + one] <= slots[home + one]:
        return slot
    slots[slot], slots[home] = slots[home], slots[slot]
    slots[slot + one], slots[home + one] = slots[home + one], slots[slot + one]
    return home


@kernel
def stamp_features(
    hashes: UInt32s, offsets: Ints, tags: UInt64s, hash_bits: int, stamped: Out[UInt64s]
) -> None:
    """Put each feature's bucket in the top bits, and add its document's tag."""
    for doc in range(len(tags)):
        tag, features = tags[doc], hashes[offsets[doc] : offsets[doc + 1]]
        out = stamped[offsets[doc] :]
        for i in range(len(features)):
            out[i] = (uint64(features[i]) << uint64(64 - hash_bits)) + tag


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

    The milestones are 1, 2, 3, 5, 9, 17... documents, and `wanted` has a bit for each. When a
    key reaches one that is wanted, `milestones[found]` gets it above the entry's index. Returns
    where it stopped, the room, and `found`.
    """
    one, shift, last = uint64(1), _shift(slots), uint64(len(stamped) - 1)
    stamps, unwanted = one << uint64(stamp_bits), uint64(~(wanted >> 1) << 32)
    for i in range(uint64(start), uint64(len(stamped))):
        prefetch(slots, stamped[min(i + uint64(_AHEAD), last)] >> shift)
        entry = stamped[i]
        slot = entry >> shift & ~one
        difference = slots[slot] ^ entry
        if difference >= stamps:
            slot = _find(slots, entry, stamps, shift)
            difference, room = slots[slot] ^ entry, room - (slots[slot] == 0)
            if room < 0:
                return int64(i), 0, found
            slot = _promote(slots, slot, entry >> shift & ~one)
        counts, is_new = slots[slot + one], difference != 0
        slots[slot], slots[slot + one] = entry, counts + (uint64(is_new) << uint64(32)) + one
        if counts & unwanted == 0:  # Rare, so predicted; a branch on `is_new` would not be.
            before = int64(counts >> uint64(32))
            milestones[uint64(found)] = before + 1 << 32 | int64(i)
            found += is_new & (before & before - 1 == 0) & (max(2 * before, 1) & wanted != 0)
    return len(stamped), room, found


@kernel
def move_slots(slots: UInt64s, stamp_bits: int, larger: Out[UInt64s]) -> None:
    stamps, shift = uint64(1 << stamp_bits), _shift(larger)
    for old in range(0, len(slots), 2):
        if slots[old]:
            new = _find(larger, slots[old], stamps, shift)
            larger[new], larger[new + uint64(1)] = slots[old], slots[old + 1]


@kernel
def drop_marked(hashes: UInt32s, marks: Bytes, features: Out[Ints]) -> int:
    """Keep the features whose bucket has no bit in `marks`. Returns how many those are."""
    count, mask = uint64(0), uint64(8 * len(marks) - 1)
    for feature in features:
        bucket = hashes[uint64(feature)] & mask
        features[count] = feature
        count += ~marks[bucket >> uint64(3)] >> (bucket & uint64(7)) & uint64(1)
    return int64(count)  # type: ignore[no-any-return]
