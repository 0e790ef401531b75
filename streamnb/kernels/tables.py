"""Sums over count tables, whose rows are sorted by key."""

from numba import int64, uint64

from streamnb.kernels.arrays import Floats, Ints, Out, UInt64s
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.hashing import scramble

CLASS_BITS = 32
"""A table's key is a bucket above this many bits of class number."""


@helper
def class_of(key: int) -> int:
    return uint64(key & (1 << CLASS_BITS) - 1)  # type: ignore[no-any-return]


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
        pair = scramble(salts[class_of(keys[i])] + uint64(keys[i] >> CLASS_BITS))
        total += scramble(scramble(pair + uint64(occurrences[i])) + uint64(documents[i]))
    return total  # type: ignore[no-any-return]


@kernel
def add_by_class(keys: Ints, values: Floats, sums: Out[Floats]) -> None:
    for row in range(len(keys)):
        sums[class_of(keys[row])] += values[row]


@kernel
def find_bucket_starts(keys: Ints, starts: Out[Ints]) -> int:
    """List each bucket's first row, then the number of rows. Returns the number of buckets."""
    count, previous = uint64(0), -1
    for row in range(len(keys)):
        starts[count], bucket = row, keys[row] >> CLASS_BITS
        count, previous = count + uint64(bucket != previous), bucket
    starts[count] = len(keys)
    return int64(count)  # type: ignore[no-any-return]
