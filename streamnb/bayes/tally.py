"""A growing hash table that counts stamped keys (see `kernels.counting`)."""

import numpy as np

from streamnb.kernels import counting
from streamnb.kernels.arrays import Ints, UInt64s


class Tally:
    def __init__(self, stamp_bits: int, expected_keys: int) -> None:
        self._stamp_bits = stamp_bits
        # At most half full, so that frequent keys are found at the first try.
        self._room = 1 << max(expected_keys, 64).bit_length()
        self._slots = np.zeros(4 * self._room, np.uint64)

    def __len__(self) -> int:
        return len(self._slots) // 4 - self._room

    def add(self, stamped: UInt64s, wanted: int) -> tuple[Ints, Ints]:
        """Returns the entries at which a key's documents reached a milestone, and which.

        The milestones are the powers of two whose bits are in `wanted`.
        """
        milestones, done, found = np.empty(len(stamped), np.int64), 0, 0
        while True:
            done, self._room, found = counting.tally(
                stamped, done, self._stamp_bits, self._room, self._slots, wanted, milestones, found
            )
            if done == len(stamped):
                return milestones[:found] & 0xFFFFFFFF, milestones[:found] >> 32
            self._grow()

    def _grow(self) -> None:
        larger = np.zeros(2 * len(self._slots), np.uint64)
        counting.move_slots(self._slots, self._stamp_bits, larger)
        self._room, self._slots = len(self._slots) // 4, larger

    def keys(self) -> UInt64s:
        keys = np.empty(len(self) + 1, np.uint64)
        counting.list_keys(self._slots, self._stamp_bits, keys)
        return keys[:-1]

    def counts(self, keys: UInt64s) -> tuple[Ints, Ints]:
        """Occurrences and documents of each key."""
        occurrences, documents = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
        counting.read_counts(self._slots, self._stamp_bits, keys, occurrences, documents)
        return occurrences, documents
