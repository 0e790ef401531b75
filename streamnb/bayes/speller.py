"""Gather spellings while counting.

A word is sighted only when a count of its bucket reaches certain milestones, so this
costs little.
"""

import numpy as np

from streamnb.bayes.spellings import Spellings, file_bits, word_keys
from streamnb.bayes.tally import Tally
from streamnb.features.extraction import Features
from streamnb.kernels.arrays import Ints, owners_of
from streamnb.kernels.counting import drop_marked

_LONGEST_WORD_BYTES = 200
_MOST_IN_A_TASK = 500_000
_STAMP_BITS = 10
_EVERY, _FEW = 2**31 - 1, 1 | 2 | 2**6 | 2**11
"""The milestones at which to look (see `Tally`): all, or 1, 2, 33 and 1,025 documents."""

_RECURRING_OR_SURE, _SURE = 2 | 2**6, 33
"""A large task records a bucket's 2nd and 33rd sightings, and then looks at it no more."""


class Speller:
    def __init__(self, hash_bits: int, is_small: bool) -> None:
        """A small task looks at every milestone, and keeps the words that it sees once."""
        self.milestones = _EVERY if is_small else _FEW
        self._sightings = _EVERY if is_small else _RECURRING_OR_SURE
        self._is_settled = np.zeros(1 << hash_bits - 3, np.uint8)
        self._tally = Tally(_STAMP_BITS, 2**18)
        self._found: list[Spellings] = []
        self._n_documents = 0

    def add(self, features: Features, sighted: Ints, file_numbers: Ints) -> None:
        """`sighted` are the features that reached one of `milestones`. It is overwritten."""
        sighted = sighted[: drop_marked(features.hashes, self._is_settled, sighted)]
        edges = features.edges_of(sighted)
        owners = owners_of(sighted.searchsorted(features.offsets))
        keys = word_keys(features.text, edges, features.hashes.take(sighted))
        keys |= 1 << _STAMP_BITS
        keys &= -1 << _STAMP_BITS
        keys |= owners + self._n_documents & (1 << _STAMP_BITS) - 1  # A wrap can only undercount.
        chosen, sightings = self._tally.add(keys.view(np.uint64), self._sightings)
        if self._sightings != _EVERY:
            self._settle(keys[chosen[sightings == _SURE]] >> 32)
        is_short = edges[2 * chosen + 1] - edges[2 * chosen] <= _LONGEST_WORD_BYTES
        chosen = chosen[is_short]
        words, files = features.spell(sighted[chosen]), file_bits(file_numbers[owners[chosen]])
        self._found.append(Spellings(words, sightings[is_short], files))
        self._n_documents += len(file_numbers)
        if len(self._tally) > _MOST_IN_A_TASK:  # As with n-grams: look only at commoner ones.
            self._found, self._tally = [self.finish()], Tally(_STAMP_BITS, 2**18)
            self.milestones, self._sightings = 4 * self.milestones & _EVERY, _RECURRING_OR_SURE

    def finish(self) -> Spellings:
        return Spellings.union(self._found, np.maximum).bounded()

    def _settle(self, hashes: Ints) -> None:
        buckets = hashes & 8 * len(self._is_settled) - 1
        np.bitwise_or.at(self._is_settled, buckets >> 3, (1 << (buckets & 7)).astype(np.uint8))
