"""Decide what of each file to learn, so that nothing is learned twice (docs/updating.md)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamnb.errors import ModelError
from streamnb.jobs.recognition import Seen
from streamnb.sources.selection import Selection
from streamnb.store.ledger import Entry, Ledger
from streamnb.store.records import KEPT_OUT, Sighting

Range = tuple[int, int]

UNKNOWN_SIZE = 2**62


class New(NamedTuple):
    seen: Seen
    start: int
    end: int


@dataclass
class Intake:
    new: list[New] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    kept_out: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Files whose last line is not finished."""
    matched: list[Entry] = field(default_factory=list)
    """The learned pieces that the files hold."""
    replaced: list[Entry] = field(default_factory=list)
    relearned: list[Entry] = field(default_factory=list)


class Triage:
    def __init__(
        self,
        ledger: Ledger,
        sightings: Mapping[str, Sighting],
        selection: Selection,
        on_changed: str,
        relearn: bool,
    ) -> None:
        self._ledger, self._selection = ledger, selection
        self._on_changed, self._relearn = on_changed, relearn
        self._intake = Intake()
        self._planned: dict[tuple[str, Selection], list[Range]] = defaultdict(list)
        self._places: dict[str, set[str]] = defaultdict(set)
        for path, sighting in sightings.items():
            for digest in ledger.lineage(sighting.digest):
                self._places[digest].add(path)

    def sort(self, files: Sequence[Seen]) -> Intake:
        for seen in files:
            for digest in seen.lineage:
                self._places[digest].add(seen.file.path)
        # Shortest first, so that a log is met before any longer copy of it.
        for seen in sorted(files, key=lambda seen: seen.size or 0):
            self._sort_file(seen)
        order = {seen.file.path: place for place, seen in enumerate(files)}
        self._intake.new.sort(key=lambda new: order[new.seen.file.path])
        return self._intake

    def _sort_file(self, seen: Seen) -> None:
        intake, path, mine = self._intake, seen.file.path, self._selection.at(seen.file.path)
        if seen.stored_size < seen.file.size:
            intake.waiting.append(path)
        related = [
            entry
            for entry in self._ledger.entries_of(dict.fromkeys(seen.lineage + seen.longer))
            if not (entry.selection and entry.selection.is_apart_from(mine))
        ]
        learned = [entry for entry in related if entry.batch.status == "learned"]
        same = [entry for entry in learned if entry.selection == mine]
        intake.matched += same
        size = seen.size or (seen.stored_size if seen.file.is_plain else UNKNOWN_SIZE)
        planned = (
            span for digest in seen.lineage for span in self._planned.get((digest, mine), ())
        )
        unlearned = _without([(0, size or 1)], [*map(_span, same), *planned])

        clashes = _touching(unlearned, (entry for entry in learned if entry.selection != mine))
        replaced = self._settle_clashes(path, mine, clashes)
        barriers = _touching(unlearned, (e for e in related if e.batch.status in KEPT_OUT))
        is_reverted = any(entry.batch.status == "replaced" for entry in barriers)
        if (
            _without(unlearned, map(_span, barriers))
            or is_reverted
            or self._on_changed == "replace"
        ):
            replaced += self._settle_path(seen, related)
        lifted = [
            entry
            for entry in barriers
            if self._relearn or (replaced and entry.batch.status != "forgotten")
        ]
        new = _without(unlearned, (_span(entry) for entry in barriers if entry not in lifted))

        intake.replaced += replaced
        intake.relearned += lifted
        intake.new += [New(seen, start, end) for start, end in new]
        if seen.digest:
            self._planned[seen.digest, mine] += new
        if new != unlearned:
            intake.kept_out.append(path)
        elif not new:
            intake.skipped.append(path)

    def _settle_clashes(self, path: str, mine: Selection, clashes: list[Entry]) -> list[Entry]:
        """The same content was learned in another way. Returns what is to be replaced."""
        if self._on_changed == "replace":
            return clashes
        for entry in clashes:
            theirs = entry.selection
            assert theirs
            moved = f" as {entry.piece.path}" if entry.piece.path != path else ""
            how = "another --where or --split, and the two may overlap"
            if not theirs.has_columns_of(mine):
                how = "other columns, or another label in its path"
            raise ModelError(
                f"{path} was learned{moved} in batch '{entry.batch.name}' with {how}. "
                "To learn it this way instead, give --on-changed replace."
            )
        return []

    def _settle_path(self, seen: Seen, related: list[Entry]) -> list[Entry]:
        """Other content was learned from this path. Returns what is to be replaced."""
        path, latest = seen.file.path, self._ledger.latest_at.get(seen.file.path)
        if not latest or latest.piece.digest in seen.lineage or self._on_changed == "add":
            return []
        before = self._ledger.lineage(latest.piece.digest)
        has_moved_here = (
            any(e.piece.path != path for e in related) and before[-1] not in seen.lineage
        )
        is_rotated = (
            seen.can_grow
            and self._places[latest.piece.digest] - {path}
            and latest.piece.head not in seen.heads
        )
        if has_moved_here or is_rotated:
            return []
        if self._on_changed != "replace":
            raise ModelError(
                f"{path} has changed since batch '{latest.batch.name}' learned it. If it is new "
                "data under an old name, give --on-changed add; if it is a correction, "
                "--on-changed replace."
            )
        stale = self._ledger.entries_of(digest for digest in before if digest not in seen.lineage)
        return [entry for entry in stale if entry.batch.status == "learned"]


def _span(entry: Entry) -> Range:
    return entry.piece.start, entry.piece.end


def _touching(spans: list[Range], entries: Iterable[Entry]) -> list[Entry]:
    return [e for e in entries if any(a < e.piece.end and e.piece.start < b for a, b in spans)]


def _without(spans: list[Range], holes: Iterable[Range]) -> list[Range]:
    for low, high in holes:
        parts = (part for a, b in spans for part in ((a, min(b, low)), (max(a, high), b)))
        spans = [(a, b) for a, b in parts if a < b]
    return spans
