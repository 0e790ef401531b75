"""Tell which known content each file is, or starts with, reading as little as possible."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from streamnb import locations
from streamnb.execution.runner import Runner
from streamnb.jobs.reading.per_file import run_for_files
from streamnb.sources.content import HEAD_BYTES, Measured, measure
from streamnb.sources.files import UNKNOWN_SIZE, InputFile
from streamnb.sources.peeking import Peek, parquet_peek, peek
from streamnb.store.ledger import Entry, Ledger
from streamnb.store.records import Piece, Sighting


@dataclass
class Seen:
    """A file's content. Size and digest are None if it is surely new, and was not measured."""

    file: InputFile
    heads: list[str]
    stored_size: int
    """Less a last line that is still being written."""
    size: int | None = None
    digest: str | None = None
    prefixes: dict[int, str] = field(default_factory=dict)
    lineage: list[str] = field(default_factory=list)
    """Its own digest, then those of the known contents that it starts with, longest first."""
    longer: list[str] = field(default_factory=list)
    """Known contents of which it is an earlier, shorter copy."""
    is_unchanged: bool = False

    @property
    def finished(self) -> InputFile:
        return replace(self.file, size=self.stored_size)

    def piece(self, start: int, end: int, number: int = 0) -> Piece:
        assert self.size is not None and self.digest
        return Piece(
            path=self.file.path,
            stamp=self.file.stamp,
            format=self.file.format,
            head=self.heads[-1],
            size=self.size,
            digest=self.digest,
            parent=self.lineage[1] if self.lineage[1:] else None,
            start=start,
            end=min(end, self.size),
            number=number,
        )

    def entries_in(self, ledger: Ledger) -> list[Entry]:
        """Every record of some of its bytes, cut to those bytes."""
        earlier_copy_of = dict.fromkeys(self.longer, self.size or 0)
        return ledger.entries_within(ledger.shared_sizes(self.lineage) | earlier_copy_of)

    @property
    def can_grow(self) -> bool:
        return self.file.format == "jsonl"

    @property
    def related_heads(self) -> list[str]:
        return self.heads if self.can_grow else self.heads[-1:]


def source_of(entry: Entry, size: int, stamp: str, path: str | None = None) -> InputFile:
    """A file to be read as the entry's was."""
    piece, encoding = entry.piece, entry.batch.input.encoding if entry.batch.input else "utf-8"
    assert piece.format
    return InputFile(path or piece.path, size, stamp, piece.format, encoding, origin=piece.path)


def recognise(
    files: Sequence[InputFile],
    ledger: Ledger,
    sightings: Mapping[str, Sighting],
    runner: Runner,
    waits_for_last_line: bool = True,
    among_themselves: bool = True,
) -> list[Seen]:
    """Empty files are left out."""
    unchanged = _unchanged(files, ledger, sightings)
    others = [file for file in files if file.path not in unchanged]
    peeks = _peek_all(others, runner, waits_for_last_line)
    fresh = [Seen(file, *peeks[file.path]) for file in others if peeks[file.path].heads]
    sizes: dict[str, set[int]] = defaultdict(set)
    for _, piece in ledger.entries():
        sizes[piece.head].add(piece.size)

    suspects = _suspects(fresh, sizes, among_themselves)
    _measure(suspects, sizes, runner, whole=True)
    for seen in suspects:
        sizes[seen.heads[-1]].add(seen.size or 0)
    bystanders = _longer_logs(suspects, unchanged, ledger)
    _measure([*suspects, *bystanders], sizes, runner, whole=False)
    _trace(suspects, bystanders, ledger)
    by_path = unchanged | {seen.file.path: seen for seen in fresh}
    return [by_path[file.path] for file in files if file.path in by_path]


def _known(file: InputFile, piece: Piece, ledger: Ledger) -> Seen:
    stored = piece.size if file.is_plain else file.size
    lineage = ledger.lineage(piece.digest)
    return Seen(
        file, [piece.head], stored, piece.size, piece.digest, lineage=lineage, is_unchanged=True
    )


def _unchanged(
    files: Sequence[InputFile], ledger: Ledger, sightings: Mapping[str, Sighting]
) -> dict[str, Seen]:
    stamped = {(entry.piece.path, entry.piece.stamp): entry for entry in ledger.entries()}
    for path, sighting in sightings.items():
        for entry in ledger.entries_of([sighting.digest])[:1]:
            stamped.setdefault((path, sighting.stamp), entry)
    found = ((file, stamped.get((file.path, file.stamp))) for file in files)
    return {
        file.path: _known(file, entry.piece, ledger)
        for file, entry in found
        if entry and file.encoding == (entry.batch.input or file).encoding
    }


def _peek_all(files: Sequence[InputFile], runner: Runner, waits: bool) -> dict[str, Peek]:
    peeks = {file.path: parquet_peek(file) for file in files if file.format == "parquet"}
    rest = [file for file in files if file.format != "parquet"]
    calls = [partial(peek, file, waits) for file in rest]
    found = run_for_files(calls, rest, runner, reads_whole=False)
    return peeks | {file.path: result for file, result in zip(rest, found, strict=True)}


def _suspects(
    fresh: list[Seen], known: Mapping[str, set[int]], among_themselves: bool
) -> list[Seen]:
    owners, sharers = defaultdict[str, int](int), defaultdict[str, int](int)
    for seen in fresh if among_themselves else ():
        owners[seen.heads[-1]] += 1
        for head in seen.related_heads:
            sharers[head] += 1
    return [
        seen
        for seen in fresh
        if sharers[seen.heads[-1]] > 1
        or any(head in known for head in seen.related_heads)
        or any(owners[head] for head in seen.related_heads[:-1])
    ]


def _measure(files: list[Seen], sizes: Mapping[str, set[int]], runner: Runner, whole: bool) -> None:
    """Digest each file at every size at which it may hold other content."""
    wanted = []
    for seen in files:
        known = {size for head in seen.heads if seen.can_grow for size in sizes.get(head, ())}
        stops = {
            size for size in known - seen.prefixes.keys() if size < (seen.size or UNKNOWN_SIZE)
        }
        if whole or stops:
            wanted.append((seen, partial(measure, seen.finished, stops, whole)))
    calls, sources = [call for _, call in wanted], [seen.file for seen, _ in wanted]
    results: list[Measured] = run_for_files(calls, sources, runner, reads_whole=True)
    for (seen, _), measured in zip(wanted, results, strict=True):
        seen.prefixes |= measured.prefixes
        if whole:
            seen.size, seen.digest = measured.size, measured.digest


def _longer_logs(suspects: list[Seen], unchanged: Mapping[str, Seen], ledger: Ledger) -> list[Seen]:
    """Known files, still at hand, of which a new file may be an earlier copy."""
    shortest: dict[str, int] = {}
    for seen in suspects:
        if seen.can_grow and (seen.size or 0) >= HEAD_BYTES and seen.digest not in ledger.by_digest:
            shortest[seen.heads[-1]] = min(
                shortest.get(seen.heads[-1], UNKNOWN_SIZE), seen.size or 0
            )
    logs = {
        path: seen
        for path, seen in unchanged.items()
        if (seen.size or 0) > shortest.get(seen.heads[-1], UNKNOWN_SIZE)
    }
    for entry in ledger.entries() if shortest else ():
        piece = entry.piece
        if piece.size > shortest.get(piece.head, UNKNOWN_SIZE) and piece.path not in logs:
            now = locations.entry(piece.path)
            if now and now.size >= piece.size * source_of(entry, 0, "").is_plain:
                logs[piece.path] = _known(source_of(entry, now.size, now.stamp), piece, ledger)
    return list(logs.values())


def _trace(suspects: list[Seen], bystanders: list[Seen], ledger: Ledger) -> None:
    new: dict[str | None, list[Seen]] = defaultdict(list)
    for seen in suspects:
        new[seen.digest].append(seen)
    for seen in suspects:
        assert seen.digest
        starts = (seen.prefixes[size] for size in sorted(seen.prefixes, reverse=True))
        found = [seen.digest, *(d for d in starts if d in new or d in ledger.by_digest)]
        seen.lineage = list(dict.fromkeys(found))
    for seen in (*suspects, *bystanders):
        for size, digest in seen.prefixes.items():
            for shorter in new.get(digest, ()) if size != seen.size else ():
                shorter.longer += [d for d in seen.lineage if d in ledger.by_digest]
