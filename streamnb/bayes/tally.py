"""A growing hash table that counts stamped keys (see `kernels.counting`)."""

import numpy as np

from streamnb.kernels import counting, packing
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

        `wanted` has a bit for each of the milestones 1, 2, 3, 5, 9, 17...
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

    def drain(self, moves: UInt64s, n_occurrences: int) -> UInt64s:
        """Start afresh, and return the counts as sorted rows (see `kernels.packing`)."""
        n_higher_digits = min(3 * len(self), n_occurrences // 256)
        rows = np.empty(len(self) + n_higher_digits + 1, np.uint64)
        rows = rows[: packing.pack_slots(self._slots, self._stamp_bits, moves, rows)]
        rows.sort()
        self._room = len(self._slots) // 4
        return rows
