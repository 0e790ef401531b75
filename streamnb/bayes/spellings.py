"""The words behind the buckets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamnb.bayes.table import CountTable
from streamnb.features.texts import Texts, span_hashes
from streamnb.kernels.arrays import Bytes, Flags, Ints, UInt32s, run_offsets

MOST_WORDS = 1_000_000
MOST_LONE_WORDS = 200_000


def file_bits(file_numbers: Ints) -> Ints:
    return 1 << file_numbers % 63


def word_keys(text: Bytes, edges: UInt32s, hashes: UInt32s) -> Ints:
    """64 bits that tell words apart: each one's hash, above that of all but its first byte.

    A second seed would not do, since short words that collide under one often do under another.
    """
    tails = edges.copy()
    tails[::2] += 1
    return hashes.astype(np.int64) << 32 | span_hashes(text, tails)


@dataclass(frozen=True, eq=False)
class Spellings:
    words: pa.Array
    documents: Ints
    """A lower bound, which still ranks the words that share a bucket."""
    files: Ints
    """Bits of the files in which each word was sighted, so that forgetting one can drop it."""

    @classmethod
    def empty(cls) -> "Spellings":
        return cls(Texts.from_bytes([]).to_arrow(), np.zeros(0, np.int64), np.zeros(0, np.int64))

    @classmethod
    def union(cls, parts: Sequence["Spellings"], combine: np.ufunc = np.add) -> "Spellings":
        """Words stay in the order in which they were first met."""
        words, *numbers = zip(*(vars(part).values() for part in (cls.empty(), *parts)), strict=True)
        rows = cls(pa.concat_arrays(words), *map(np.concatenate, numbers))
        # Sorting keys takes a third of the time of Arrow's dictionary encoding.
        spans = Texts.from_arrow(rows.words).as_spans()
        keys = word_keys(*spans, span_hashes(*spans))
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
