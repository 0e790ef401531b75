"""Every batch that a model has learned or keeps out, indexed by content."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import mmh3

from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.sources.files import UNKNOWN_SIZE
from streamnb.sources.selection import Selection
from streamnb.store.records import Batch, Piece

Span = tuple[int, int]
"""A range of a content's bytes."""


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    left = list(spans)
    for low, high in holes:
        parts = (part for a, b in left for part in ((a, min(b, low)), (max(a, high), b)))
        left = [(a, b) for a, b in parts if a < b]
    return left


class Entry(NamedTuple):
    """One of a batch's pieces, or a part of one."""

    batch: Batch
    piece: Piece

    def __hash__(self) -> int:
        return hash((self.batch.id, self.piece))

    def __eq__(self, other: object) -> bool:
        """Comparing whole batches would take time in their number of files."""
        if not isinstance(other, Entry):
            return False
        return self.batch.id == other.batch.id and self.piece == other.piece

    @property
    def selection(self) -> Selection | None:
        return self.batch.selection(self.piece)

    def within(self, start: int, end: int) -> "Entry | None":
        low, high = max(start, self.piece.start), min(end, self.piece.end)
        return Entry(self.batch, self.piece.cut(low, high)) if low < high else None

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
        """Records of one content may know different earlier lengths of it. The longest wins."""
        links = [(e.piece.digest, e.piece.parent) for e in self.entries() if e.piece.parent]
        return dict(sorted(links, key=lambda link: self.size_of(link[1])))

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for digest, parent in self._parents.items():
            children[parent].append(digest)
        return dict(children)

    def size_of(self, digest: str) -> int:
        """0 for content that is not recorded."""
        return self.by_digest[digest][0].piece.size if digest in self.by_digest else 0

    def lineage(self, digest: str) -> list[str]:
        """The content, then each shorter one that it is known to start with."""
        chain = [digest]
        while chain[-1] in self._parents:
            chain.append(self._parents[chain[-1]])
        return chain

    def entries_of(self, digests: Iterable[str]) -> list[Entry]:
        return [entry for digest in digests for entry in self.by_digest.get(digest, ())]

    def shared_sizes(self, lineage: Sequence[str]) -> dict[str, int]:
        """How many of its first bytes each known content has in common with `lineage[0]`."""
        shared = dict.fromkeys(lineage, UNKNOWN_SIZE)
        for fork in lineage:
            branches = list(self._children.get(fork, ()))
            while branches:
                if (digest := branches.pop()) not in shared:
                    shared[digest] = self.size_of(fork)
                    branches += self._children.get(digest, ())
        return shared

    def entries_within(self, sizes: Mapping[str, int]) -> list[Entry]:
        """The entries of each content, cut to its first so many bytes."""
        parts = (entry.within(0, sizes[entry.piece.digest]) for entry in self.entries_of(sizes))
        return [part for part in parts if part]

    def overlaps(self, ours: Iterable[Entry], theirs: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
        """The pairs that hold some of the same rows, ours cut to the bytes that both have."""
        ours_by_digest, pairs = defaultdict(list), []
        for entry in ours:
            ours_by_digest[entry.piece.digest].append(entry)
        for other in theirs:
            for digest, size in self.shared_sizes(self.lineage(other.piece.digest)).items():
                for mine in ours_by_digest.get(digest, ()):
                    part = mine.within(other.piece.start, min(other.piece.end, size))
                    if part and part.shares_rows_with(other):
                        pairs.append((part, other))
        return pairs

    def shared_parts(self, ours: Iterable[Entry], theirs: Iterable[Entry]) -> list[Entry]:
        return list(dict.fromkeys(part for part, _ in self.overlaps(ours, theirs)))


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
