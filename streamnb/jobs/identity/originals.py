"""Find the files from which pieces were learned, to read them again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from streamnb import locations
from streamnb.errors import InputError, StorageError
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.recognition import Seen, source_of
from streamnb.jobs.reading.per_file import run_for_files
from streamnb.sources.content import measure
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice
from streamnb.store.draft import Draft
from streamnb.store.ledger import Entry, Ledger


class Originals:
    """Looks where each content was learned, where it was last seen, and among `listed`."""

    def __init__(self, draft: Draft, runner: Runner, listed: Sequence[Seen] = ()) -> None:
        self._draft, self._runner, self._listed = draft, runner, listed

    def slices(self, entries: Sequence[Entry]) -> list[Slice | None]:
        """None for a piece whose content is no longer at hand."""
        places = self._places(entries)
        now = locations.entries({path for found in places.values() for path in found})
        sources: dict[Entry, InputFile] = {}
        doubtful: dict[InputFile, list[Entry]] = defaultdict(list)
        for entry in entries:
            files = [
                (source_of(entry, found.size, found.stamp, path), found.stamp in stamps)
                for path, stamps in places[entry.piece.digest].items()
                if entry.piece.format and (found := now[path])
            ]
            if sure := [file for file, is_unchanged in files if is_unchanged]:
                sources[entry] = sure[0]
            for file, _ in () if sure else files:
                doubtful[file].append(entry)
        calls = [
            partial(_prefixes, file, {e.piece.size for e in doubtful[file]}) for file in doubtful
        ]
        results = run_for_files(calls, list(doubtful), self._runner, reads_whole=True)
        for (file, hopeful), prefixes in zip(doubtful.items(), results, strict=True):
            sources |= {e: file for e in hopeful if prefixes.get(e.piece.size) == e.piece.digest}
        return [_slice(sources[entry], entry) if entry in sources else None for entry in entries]

    def _places(self, entries: Sequence[Entry]) -> dict[str, dict[str, set[str]]]:
        """For each digest, the paths that held it, and their stamps at the time."""
        draft = self._draft
        before = draft.parent.ledger.batches if draft.parent else {}
        ledger = Ledger((before | draft.batches).values())
        held = [
            (e.piece.path, e.piece.stamp, e.piece.digest) for e in (*entries, *ledger.entries())
        ]
        held += [(path, s.stamp, s.digest) for path, s in draft.directory.sightings().items()]
        held += [(s.file.path, s.file.stamp, d) for s in self._listed for d in s.lineage]
        places: dict[str, dict[str, set[str]]] = {entry.piece.digest: {} for entry in entries}
        for path, stamp, longest in held:
            for digest in ledger.lineage(longest):
                if digest in places and stamp:
                    places[digest].setdefault(path, set()).add(stamp)
        return places


def _prefixes(file: InputFile, sizes: set[int]) -> dict[int, str]:
    try:
        measured = measure(file, sizes, whole=file.format != "jsonl")
    except (InputError, StorageError):
        return {}
    return measured.prefixes if file.format == "jsonl" else {measured.size: measured.digest}


def slice_of(
    file: InputFile, number: int, start: int, end: int | None, digested: bool = False
) -> Slice:
    """A plain file is taken to stop at `end`, so that no line runs past it."""
    if file.is_plain and end is not None:
        return Slice(replace(file, size=end), number, start, digested=digested)
    return Slice(file, number, start, end, digested=digested)


def _slice(file: InputFile, entry: Entry) -> Slice:
    return slice_of(file, entry.piece.number, entry.piece.start, entry.piece.end)
