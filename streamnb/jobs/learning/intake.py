"""Decide what of each file to learn, so that nothing is learned twice (docs/updating.md)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from streamnb.errors import ModelError
from streamnb.jobs.identity.recognition import Seen
from streamnb.sources.files import UNKNOWN_SIZE, InputFile
from streamnb.sources.selection import Selection
from streamnb.store.ledger import Entry, Ledger, Span, without
from streamnb.store.records import KEPT_OUT, Sighting


class New(NamedTuple):
    seen: Seen
    start: int
    end: int
    corrects_founding: bool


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
        self._sightings, self._intake = sightings, Intake()
        self._planned: dict[tuple[str, Selection], list[Span]] = defaultdict(list)
        self._listed: dict[str, set[str]] = defaultdict(set)
        """For each digest, the paths among the inputs that start with that content."""
        self._sighted: dict[str, set[str]] = defaultdict(set)
        for path, sighting in sightings.items():
            for digest in ledger.lineage(sighting.digest):
                self._sighted[digest].add(path)

    def sort(self, files: Sequence[Seen]) -> Intake:
        for seen in files:
            for digest in seen.lineage:
                self._listed[digest].add(seen.file.path)
        # Shortest first, so that a log is met before any longer copy of it.
        for seen in sorted(files, key=lambda seen: seen.size or 0):
            self._sort_file(seen)
        intake, order = self._intake, {seen.file.path: place for place, seen in enumerate(files)}
        intake.new.sort(key=lambda new: order[new.seen.file.path])
        for paths in (intake.skipped, intake.kept_out, intake.waiting):
            paths.sort(key=order.__getitem__)
        return intake

    def _sort_file(self, seen: Seen) -> None:
        intake, path, mine = self._intake, seen.file.path, self._selection.at(seen.file.path)
        if seen.stored_size < seen.file.size:
            intake.waiting.append(path)
        related, same, otherwise = self._records_of(seen, mine)
        intake.matched += same
        unlearned = self._unlearned(seen, mine, same)
        # Under "replace", a file with nothing unlearned may be a log that was cut back.
        if not unlearned and self._on_changed != "replace":
            intake.skipped.append(path)
            return

        barriers = _touching(unlearned, (e for e in related if e.batch.status in KEPT_OUT))
        firm = [e for e in barriers if e.batch.status != "replaced" and not self._relearn]
        replaced = self._settle_clashes(path, mine, _touching(unlearned, otherwise))
        if without(unlearned, _spans(firm)) or not unlearned:
            replaced = replaced + self._settle_path(seen, related)
        # Content that was replaced returns when it is put back in its correction's place.
        standing = firm if replaced or self._relearn else barriers
        new = without(unlearned, _spans(standing))

        intake.replaced += replaced
        intake.relearned += [entry for entry in barriers if entry not in standing]
        corrects_founding = any(entry.batch.founding for entry in replaced)
        intake.new += [New(seen, start, end, corrects_founding) for start, end in new]
        self._plan(seen, mine, new)
        if new != unlearned:
            intake.kept_out.append(path)
        elif not new:
            intake.skipped.append(path)

    def _records_of(
        self, seen: Seen, mine: Selection
    ) -> tuple[list[Entry], list[Entry], list[Entry]]:
        """All that may share rows with the file; then those learned this way, and otherwise."""
        related, same, otherwise = list[Entry](), list[Entry](), list[Entry]()
        for entry in seen.entries_in(self._ledger):
            theirs = entry.selection
            is_same = theirs == mine
            if is_same or not (theirs and theirs.is_apart_from(mine)):
                related.append(entry)
                if entry.batch.status == "learned":
                    (same if is_same else otherwise).append(entry)
        return related, same, otherwise

    def _unlearned(self, seen: Seen, mine: Selection, same: list[Entry]) -> list[Span]:
        """What neither the model has, nor another file of this run brings."""
        size = seen.size or (seen.stored_size if seen.file.is_plain else UNKNOWN_SIZE)
        planned = [span for d in seen.lineage for span in self._planned.get((d, mine), ())]
        return without([(0, size or 1)], [*_spans(same), *planned])

    def _plan(self, seen: Seen, mine: Selection, new: list[Span]) -> None:
        """Note it under the known earlier lengths too, where another copy may have forked."""
        if seen.digest:
            self._planned[seen.digest, mine] += new
        for digest in seen.lineage[1:]:
            beyond = (self._ledger.size_of(digest), UNKNOWN_SIZE)
            self._planned[digest, mine] += without(new, [beyond])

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
        """If other content was learned from this path, returns what is to be replaced."""
        path, latest = seen.file.path, self._last_at(seen.file.path)
        if not latest or latest.piece.digest in seen.lineage:
            return []
        if self._on_changed != "replace":
            _check_encoding(seen.file, latest)
        if self._on_changed == "add":
            return []
        before = self._ledger.lineage(latest.piece.digest)
        is_known_elsewhere = any(entry.piece.path != path for entry in related)
        has_moved_here = is_known_elsewhere and before[-1] not in seen.lineage
        if has_moved_here or self._is_rotated(seen, latest) or self._follows_kept_out_log(seen):
            return []
        if self._on_changed != "replace":
            raise ModelError(
                f"{path} has changed since batch '{latest.batch.name}' learned it. If it is new "
                "data under an old name, give --on-changed add; if it is a correction, "
                "--on-changed replace."
            )
        stale = self._ledger.entries_of(digest for digest in before if digest not in seen.lineage)
        return [entry for entry in stale if entry.batch.status == "learned"]

    def _is_rotated(self, seen: Seen, earlier: Entry) -> bool:
        """Whether the file is a new log, and the earlier one at its path lives on elsewhere."""
        digest = earlier.piece.digest
        # A copy that is no longer among the inputs does not outweigh the word "replace".
        sighted = set() if self._on_changed == "replace" else self._sighted[digest]
        has_moved_on = bool((self._listed[digest] | sighted) - {seen.file.path})
        return seen.can_grow and has_moved_on and earlier.piece.head not in seen.heads

    def _follows_kept_out_log(self, seen: Seen) -> bool:
        """A log that was taken out may grow or rotate. That corrects nothing older at its path."""
        last = self._last_recorded_at.get(seen.file.path)
        if not last or last.batch.status == "learned" or self._relearn:
            return False
        return last.piece.digest in seen.lineage[1:] or self._is_rotated(seen, last)

    @cached_property
    def _last_recorded_at(self) -> dict[str, Entry]:
        entries = self._ledger.entries("learned", "forgotten", "rolled back", "aged out")
        return {entry.piece.path: entry for entry in entries}

    def _last_at(self, path: str) -> Entry | None:
        """The learned content that the path last held, be it learned there or moved there."""
        if sighting := self._sightings.get(path):
            entries = self._ledger.entries_of(self._ledger.lineage(sighting.digest))
            if entry := next((e for e in entries if e.batch.status == "learned"), None):
                was_copy = entry.piece.path != path and self._listed[entry.piece.digest] - {path}
                return None if was_copy else entry
        return self._ledger.latest_at.get(path)


def _check_encoding(file: InputFile, learned: Entry) -> None:
    """The same bytes in another encoding are other content, but not other documents."""
    before = learned.batch.input.encoding if learned.batch.input else file.encoding
    if before != file.encoding and learned.piece.stamp == file.stamp:
        raise ModelError(
            f"{file.path} was learned with --encoding {before}. Give that again, or "
            f"--on-changed replace to learn it as {file.encoding} instead."
        )


def _spans(entries: Iterable[Entry]) -> list[Span]:
    return [entry.piece.span for entry in entries]


def _touching(spans: list[Span], entries: Iterable[Entry]) -> list[Entry]:
    return [e for e in entries if any(a < e.piece.end and e.piece.start < b for a, b in spans)]
