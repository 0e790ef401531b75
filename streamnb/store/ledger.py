"""Every batch that a model has learned or keeps out, indexed by content."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import mmh3

from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.sources.selection import Selection
from streamnb.store.records import Batch, Piece


class Entry(NamedTuple):
    batch: Batch
    piece: Piece

    def __hash__(self) -> int:
        return hash((self.batch.id, self.piece))

    def __eq__(self, other: object) -> bool:
        """Comparing whole batches would take time in their number of files."""
        return isinstance(other, Entry) and (self.batch.id, self.piece) == (
            other.batch.id,
            other.piece,
        )

    @property
    def selection(self) -> Selection | None:
        return self.batch.selection(self.piece)

    def shares_rows_with(self, other: "Entry") -> bool:
        """For two pieces of the same or continued content."""
        if self.piece.end <= other.piece.start or other.piece.end <= self.piece.start:
            return False
        mine, theirs = self.selection, other.selection
        return not (mine and theirs and mine.is_apart_from(theirs))


class Ledger:
    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self.batches = {batch.id: batch for batch in sorted(batches, key=lambda b: b.order)}

    def learned(self) -> list[Batch]:
        return [batch for batch in self.batches.values() if batch.status == "learned"]

    def entries(self, *statuses: str) -> Iterator[Entry]:
        """Oldest first; of every status unless some are named."""
        for batch in self.batches.values():
            if not statuses or batch.status in statuses:
                yield from (Entry(batch, piece) for piece in batch.pieces)

    @cached_property
    def by_digest(self) -> dict[str, list[Entry]]:
        index = defaultdict(list)
        for entry in self.entries():
            index[entry.piece.digest].append(entry)
        return dict(index)

    @cached_property
    def latest_at(self) -> dict[str, Entry]:
        """What was last learned from each path."""
        return {entry.piece.path: entry for entry in self.entries("learned")}

    @cached_property
    def _parents(self) -> dict[str, str]:
        return {e.piece.digest: e.piece.parent for e in self.entries() if e.piece.parent}

    def lineage(self, digest: str) -> list[str]:
        """The content, then each shorter one that it is known to start with."""
        chain = [digest]
        while chain[-1] in self._parents:
            chain.append(self._parents[chain[-1]])
        return chain

    def entries_of(self, digests: Iterable[str]) -> list[Entry]:
        return [entry for digest in digests for entry in self.by_digest.get(digest, ())]

    def overlaps(self, ours: Iterable[Entry], theirs: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
        """The pairs of entries that hold some of the same rows."""
        families = defaultdict(list)
        for entry in theirs:
            families[self.lineage(entry.piece.digest)[-1]].append(entry)
        return [
            (mine, other)
            for mine in (ours if families else ())
            for other in families.get(self.lineage(mine.piece.digest)[-1], ())
            if mine.shares_rows_with(other) and self._in_line(mine.piece, other.piece)
        ]

    def _in_line(self, one: Piece, other: Piece) -> bool:
        return one.digest in self.lineage(other.digest) or other.digest in self.lineage(one.digest)


def batch_id(
    pieces: Iterable[Piece], options: InputOptions | None, features: FeatureOptions | None
) -> str:
    """`features` is None for a record that only keeps content out."""
    selection = options and Selection.of(options)
    parts = sorted(
        f"{piece.digest} {piece.start} {piece.end} {selection and _spell(selection.at(piece.path))}"
        for piece in pieces
    )
    text = "\n".join([features.model_dump_json() if features else "", *parts])
    return mmh3.mmh3_x64_128_digest(text.encode()).hex()[:16]


def _spell(selection: Selection) -> str:
    """Stored ids depend on this, so it must not follow changes to the class."""
    return ascii((selection.text, selection.label, selection.where, selection.split))
