"""The words behind the buckets.

A word is sighted only when a count of its bucket reaches certain powers of two, so gathering
spellings costs little, and `documents` is a lower bound that still ranks colliding words.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamnb.bayes.table import CountTable
from streamnb.bayes.tally import Tally
from streamnb.features.extraction import Features
from streamnb.features.texts import Texts, span_hashes
from streamnb.kernels.arrays import Flags, Ints, owners_of

MOST_WORDS = 1_000_000
MOST_LONE_WORDS = 200_000
LONGEST_WORD_BYTES = 200
_MOST_IN_A_TASK = 500_000
_STAMP_BITS = 10
_EVERY, _FEW = 2**31 - 1, 1 | 2 | 2**5 | 2**10 | 2**15
"""The counts at which to look."""


def file_bits(file_numbers: Ints) -> Ints:
    return 1 << file_numbers % 63


@dataclass(frozen=True, eq=False)
class Spellings:
    words: pa.Array
    documents: Ints
    files: Ints
    """Bits of the files in which each word was sighted, so that forgetting one can drop it."""

    @classmethod
    def empty(cls) -> "Spellings":
        return cls(Texts.from_bytes([]).to_arrow(), np.zeros(0, np.int64), np.zeros(0, np.int64))

    @classmethod
    def union(cls, parts: Sequence["Spellings"], combine: np.ufunc = np.add) -> "Spellings":
        parts = [part for part in parts if len(part.words)] or [cls.empty()]
        encoded = pa.concat_arrays([part.words for part in parts]).dictionary_encode()
        places = encoded.indices.to_numpy()
        documents, files = np.zeros((2, len(encoded.dictionary)), np.int64)
        combine.at(documents, places, np.concatenate([part.documents for part in parts]))
        np.bitwise_or.at(files, places, np.concatenate([part.files for part in parts]))
        return cls(encoded.dictionary, documents, files)

    def where(self, kept: Flags) -> "Spellings":
        return Spellings(self.words.filter(pa.array(kept)), self.documents[kept], self.files[kept])

    def bounded(self) -> "Spellings":
        """Drop the rarest words if there are too many."""
        least = 2 if np.count_nonzero(self.documents < 2) > MOST_LONE_WORDS else 1
        if len(self.words) > MOST_WORDS:
            least = max(least, np.partition(self.documents, -MOST_WORDS)[-MOST_WORDS] + 1)
        return self.where(self.documents >= least) if least > 1 else self

    def buckets(self, hash_bits: int) -> Ints:
        return Texts.from_arrow(self.words).hashes(0).astype(np.int64) & (1 << hash_bits) - 1

    def in_table(self, table: CountTable, hash_bits: int) -> Flags:
        first, past = table.rows_of(self.buckets(hash_bits))
        return past > first

    def recurring(self, known: CountTable, hash_bits: int) -> "Spellings":
        """What may be stored: words in two documents, or in one and in the known counts."""
        kept = self.documents >= 2
        kept[~kept] = self.where(~kept).in_table(known, hash_bits)
        return self.where(kept)

    def without_files(self, file_numbers: Ints, counts: CountTable, hash_bits: int) -> "Spellings":
        """Keep what was sighted in some other file; `counts` are those of the files that go."""
        others = self.files & ~np.bitwise_or.reduce(file_bits(file_numbers))
        files = np.where(self.in_table(counts, hash_bits), others, self.files)
        return Spellings(self.words, self.documents, files).where(files != 0)


class Speller:
    """Gathers the spellings of one task."""

    def __init__(self, is_small: bool) -> None:
        """A small task looks at every power of two, and keeps the words that it sees once."""
        self.milestones = _EVERY if is_small else _FEW
        self._sightings = _EVERY if is_small else _FEW - 1
        self._tally = Tally(_STAMP_BITS, 2**18)
        self._found: list[Spellings] = []
        self._n_documents = 0

    def add(self, features: Features, sighted: Ints, file_numbers: Ints) -> None:
        """`sighted` are the features that reached one of `milestones`."""
        edges = features.edges_of(sighted)
        owners = owners_of(sighted.searchsorted(features.offsets))
        # Two hashes tell strings apart. A stamp that wraps can only undercount.
        keys = features.hashes.take(sighted).astype(np.int64) << 32
        keys |= span_hashes(features.text, edges, seed=1) | 1 << _STAMP_BITS
        keys &= -1 << _STAMP_BITS
        keys |= owners + self._n_documents & (1 << _STAMP_BITS) - 1
        chosen, sightings = self._tally.add(keys.view(np.uint64), self._sightings)
        is_short = edges[2 * chosen + 1] - edges[2 * chosen] <= LONGEST_WORD_BYTES
        chosen = chosen[is_short]
        words, files = features.spell(sighted[chosen]), file_bits(file_numbers[owners[chosen]])
        self._found.append(Spellings(words, sightings[is_short], files))
        self._n_documents += len(file_numbers)
        if len(self._tally) > _MOST_IN_A_TASK:  # As with n-grams: look only at commoner ones.
            self._found, self._tally = [self.finish()], Tally(_STAMP_BITS, 2**18)
            self.milestones, self._sightings = 4 * self.milestones & _EVERY, _FEW - 1

    def finish(self) -> Spellings:
        return Spellings.union(self._found, np.maximum).bounded()
