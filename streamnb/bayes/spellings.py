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
from streamnb.kernels.arrays import Flags, Ints, owners_of, run_offsets
from streamnb.kernels.counting import drop_marked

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
    def joined(cls, parts: Sequence["Spellings"]) -> "Spellings":
        """For parts that share no word."""
        words, *numbers = zip(*(vars(part).values() for part in (cls.empty(), *parts)), strict=True)
        return cls(pa.concat_arrays(words), *map(np.concatenate, numbers))

    @classmethod
    def union(cls, parts: Sequence["Spellings"], combine: np.ufunc = np.add) -> "Spellings":
        """Words stay in the order in which they were first met."""
        rows = cls.joined(parts)
        # Sorting two hashes of each takes a third of the time of Arrow's dictionary encoding.
        spans = Texts.from_arrow(rows.words).as_spans()
        keys = span_hashes(*spans).astype(np.int64) << 32 | span_hashes(*spans, seed=1)
        order = np.argsort(keys)
        starts = run_offsets(keys[order])[:-1]
        firsts, is_first = np.minimum.reduceat(order, starts), np.zeros(len(keys), np.bool_)
        rows.documents[firsts] = combine.reduceat(rows.documents[order], starts)
        rows.files[firsts] = np.bitwise_or.reduceat(rows.files[order], starts)
        is_first[firsts] = True
        return rows.where(is_first)

    def where(self, kept: Flags) -> "Spellings":
        if kept.all():
            return self
        return Spellings(self.words.filter(pa.array(kept)), self.documents[kept], self.files[kept])

    def bounded(self) -> "Spellings":
        """Drop the rarest words if there are too many. Of equals, those met first are commoner."""
        has_many_lone = np.count_nonzero(self.documents < 2) > MOST_LONE_WORDS
        kept = self.documents >= (2 if has_many_lone else 1)
        if len(self.words) > MOST_WORDS:
            kept[np.argsort(-self.documents, kind="stable")[MOST_WORDS:]] = False
        return self.where(kept)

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

    def __init__(self, hash_bits: int, is_small: bool) -> None:
        """A small task looks at every power of two, and keeps the words that it sees once.

        A large one takes a bucket's first word that it sights twice, and then looks no more.
        """
        self.milestones, self._is_small = _EVERY if is_small else _FEW, is_small
        self._is_spelt = np.zeros(1 << hash_bits - 3, np.uint8)
        self._tally = Tally(_STAMP_BITS, 2**18)
        self._found: list[Spellings] = []
        self._n_documents = 0

    def add(self, features: Features, sighted: Ints, file_numbers: Ints) -> None:
        """`sighted` are the features that reached one of `milestones`. It is overwritten."""
        sighted = sighted[: drop_marked(features.hashes, self._is_spelt, sighted)]
        edges = features.edges_of(sighted)
        owners = owners_of(sighted.searchsorted(features.offsets))
        # Two hashes tell strings apart. A stamp that wraps can only undercount.
        keys = features.hashes.take(sighted).astype(np.int64) << 32
        keys |= span_hashes(features.text, edges, seed=1) | 1 << _STAMP_BITS
        keys &= -1 << _STAMP_BITS
        keys |= owners + self._n_documents & (1 << _STAMP_BITS) - 1
        chosen, sightings = self._tally.add(keys.view(np.uint64), _EVERY if self._is_small else 2)
        is_short = edges[2 * chosen + 1] - edges[2 * chosen] <= LONGEST_WORD_BYTES
        chosen = chosen[is_short]
        words, files = features.spell(sighted[chosen]), file_bits(file_numbers[owners[chosen]])
        self._found.append(Spellings(words, sightings[is_short], files))
        self._n_documents += len(file_numbers)
        if not self._is_small:
            self._mark(keys[chosen] >> 32)
        if len(self._tally) > _MOST_IN_A_TASK:  # As with n-grams: look only at commoner ones.
            found = self.finish()
            if self._is_small:  # From here on no word is found twice.
                found = found.where(found.documents > 1)
                self._mark(Texts.from_arrow(found.words).hashes(0).astype(np.int64))
            self._found, self._tally = [found], Tally(_STAMP_BITS, 2**18)
            self.milestones, self._is_small = 4 * self.milestones & _EVERY, False

    def finish(self) -> Spellings:
        if self._is_small:
            return Spellings.union(self._found, np.maximum).bounded()
        return Spellings.joined(self._found).bounded()

    def _mark(self, hashes: Ints) -> None:
        buckets = hashes & 8 * len(self._is_spelt) - 1
        np.bitwise_or.at(self._is_spelt, buckets >> 3, (1 << (buckets & 7)).astype(np.uint8))
