"""Counts packed into one sorted array of uint64s, a third of the size of a table.

From the top, a row has 28 bits of bucket, 17 of class, a place, and the digits in base 256 that
the pair's occurrences and documents have at that place. So most pairs take one row.
"""

from numba import int64, uint64

from streamnb.kernels.arrays import Ints, Out, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.tables import CLASS_BITS

LABEL_BITS = 17
_PAIR_SHIFT, _PLACE_SHIFT = 19, 16
_LAST = 2**64 - 1
"""Above every row, since no class has the highest number."""


@helper
def _row(head: int, occurrences: int, documents: int) -> int:
    """`head` is the pair above the place. Takes each count's lowest digit."""
    digits = (occurrences & uint64(255)) << uint64(8) | documents & uint64(255)
    return head << uint64(_PLACE_SHIFT) | digits  # type: ignore[no-any-return]


@helper
def _digits(row: int) -> tuple[int, int]:
    return row >> uint64(8) & uint64(255), row & uint64(255)


@kernel
def pack_slots(slots: Out[UInt64s], stamp_bits: int, moves: UInt64s, rows: Out[UInt64s]) -> int:
    """Empty a tally into unsorted rows, which need a spare one. Returns how many there are.

    Adding `moves[low bits of a key]` to an entry makes its key a bucket above a class number.
    """
    count, bits = uint64(0), uint64(stamp_bits)
    for slot in range(uint64(len(slots) // 2)):
        entry, counts = slots[uint64(2 * slot)], slots[uint64(2 * slot + 1)]
        slots[uint64(2 * slot)] = slots[uint64(2 * slot + 1)] = 0
        pair = entry + moves[entry >> bits & uint64((1 << LABEL_BITS) - 1)] >> bits
        head = pair << uint64(_PAIR_SHIFT - _PLACE_SHIFT)
        occurrences, documents = counts & uint64(0xFFFFFFFF), counts >> uint64(32)
        rows[count] = _row(head, occurrences, documents)
        count += uint64(entry != 0)
        while occurrences > 255:
            occurrences, documents = occurrences >> uint64(8), documents >> uint64(8)
            head += uint64(1)
            rows[count] = _row(head, occurrences, documents)
            count += uint64(1)
    return int64(count)  # type: ignore[no-any-return]


@kernel
def add_rows(left: UInt64s, right: UInt64s, rows: Out[UInt64s]) -> int:
    """Add two arrays of rows. Returns the length, which is at most their sum."""
    a, b, count, one, last = uint64(0), uint64(0), uint64(0), uint64(1), uint64(_LAST)
    end_a, end_b, shift = uint64(len(left)), uint64(len(right)), uint64(_PLACE_SHIFT)
    while a < end_a or b < end_b:
        row_a = left[a] if a < end_a else last
        row_b = right[b] if b < end_b else last
        # Masks, because which side comes next cannot be predicted.
        take_a, take_b = row_a >> shift <= row_b >> shift, row_b >> shift <= row_a >> shift
        a, b, head = a + uint64(take_a), b + uint64(take_b), min(row_a, row_b) >> shift
        n_a, m_a = _digits(row_a & uint64(-int64(take_a)))
        n_b, m_b = _digits(row_b & uint64(-int64(take_b)))
        occurrences, documents = n_a + n_b, m_a + m_b
        rows[count], count = _row(head, occurrences, documents), count + one
        while occurrences | documents > 255:
            head += one
            occurrences, documents = occurrences >> uint64(8), documents >> uint64(8)
            if a < end_a and left[a] >> shift == head:
                (n_a, m_a), a = _digits(left[a]), a + one
                occurrences, documents = occurrences + n_a, documents + m_a
            if b < end_b and right[b] >> shift == head:
                (n_b, m_b), b = _digits(right[b]), b + one
                occurrences, documents = occurrences + n_b, documents + m_b
            rows[count], count = _row(head, occurrences, documents), count + one
    return int64(count)  # type: ignore[no-any-return]


@kernel
def renumber_rows(rows: UInt64s, moves: Ints, moved: Out[UInt64s]) -> None:
    for i in range(len(rows)):
        move = moves[rows[i] >> uint64(_PAIR_SHIFT) & uint64((1 << LABEL_BITS) - 1)]
        moved[i] = rows[i] + uint64(move << _PAIR_SHIFT)


@kernel
def unpack_rows(
    rows: UInt64s, keys: Out[Ints], occurrences: Out[Ints], documents: Out[Ints]
) -> int:
    """Fill a table's columns, which are as long as `rows`. Returns the number of pairs."""
    count = 0
    for row in rows:
        place, (n, m) = row >> uint64(_PLACE_SHIFT) & uint64(7), _digits(row)
        if place:  # A pair always starts with a row at place 0.
            occurrences[count - 1] += int64(n << uint64(8) * place)
            documents[count - 1] += int64(m << uint64(8) * place)
            continue
        pair, at = int64(row >> uint64(_PAIR_SHIFT)), uint64(count)
        keys[at] = pair >> LABEL_BITS << CLASS_BITS | pair & (1 << LABEL_BITS) - 1
        occurrences[at], documents[at], count = n, m, count + 1
    return count
