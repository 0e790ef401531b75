"""Take data out of a model, and keep it out."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from streamnb import locations
from streamnb.errors import InputError, ModelError, UsageError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.changing import change_model, conclude
from streamnb.jobs.command import command
from streamnb.jobs.identity.lineage import record_earlier_copies
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.identity.recognition import Seen, recognise
from streamnb.jobs.learning.removal import Remover
from streamnb.jobs.learning.retuning import retune_if_due
from streamnb.jobs.reading.per_file import run_for_files
from streamnb.jobs.summaries import Change
from streamnb.options.commands import ForgetOptions
from streamnb.options.groups import InputOptions
from streamnb.sources.content import chunks_of, measure, open_content
from streamnb.sources.files import UNKNOWN_SIZE, InputFile, format_of
from streamnb.sources.listing import find_files
from streamnb.sources.selection import WHOLE
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft
from streamnb.store.ledger import Entry, Ledger, batch_id, without
from streamnb.store.records import Batch, Piece, Sighting
from streamnb.strings import counted

_TAIL = re.compile(r"(.+)@(\d+)")
"""FILE@BYTE: only what the file holds now, from that byte on."""

_SHARE_THAT_SWAYS_TUNING = 0.1


class _Target(NamedTuple):
    entries: list[Entry]
    """The records that a name or path stands for."""
    files: list[InputFile]
    """The files that are there now."""
    start: int = 0


@command(ForgetOptions)
def forget(options: ForgetOptions) -> Change:
    return change_model(options, _forget)


def _forget(options: ForgetOptions, runner: Runner, draft: Draft) -> Change:
    ledger, sightings = draft.previous.ledger, draft.directory.sightings()
    targets = [_resolve(name, ledger, sightings, draft.recipe.input) for name in options.targets]
    starts = _starts(targets, draft.directory)
    at_hand = recognise(list(starts), ledger, sightings, runner)
    _measure_all(at_hand, runner)
    named = [entry for target in targets for entry in target.entries]
    for seen in at_hand:
        parts = (entry.within(starts[seen.file], UNKNOWN_SIZE) for entry in seen.entries_in(ledger))
        named += [part for part in parts if part and part.batch.status != "superseded"]
    # Content that was named by an old record may since have been learned in another batch.
    named += ledger.shared_parts(ledger.entries("learned"), named)

    originals = Originals(draft, runner, at_hand)
    Remover(draft, runner, originals).take_out(_not_yet_forgotten(named, ledger), "forgotten")
    _keep_files_out(at_hand, starts, draft)
    if draft.has_changed:
        record_earlier_copies(at_hand, draft)
    n_documents = draft.previous.manifest.documents - draft.table.n_documents
    is_much = n_documents >= _SHARE_THAT_SWAYS_TUNING * draft.recipe.tuned_on
    is_tainted = is_much and _led_to_the_settings(named, draft)
    tuning = retune_if_due(draft, originals, runner, is_due=is_tainted) if n_documents else None
    summary = f"forgot {counted(n_documents, 'document')}"
    if not n_documents:
        summary = "kept out from now on" if draft.has_changed else "already forgotten"
    return Change(**conclude(draft, "forget", summary), tuning=tuning)


def _led_to_the_settings(entries: list[Entry], draft: Draft) -> bool:
    """Whether the very update that learned one of them chose the settings in use."""
    for number in {batch.version for batch, _ in entries if batch.status == "learned"}:
        made = draft.directory.manifest(number)
        if made.action == "update":
            before = draft.directory.manifest(number - 1).recipe.settings
            if before != made.recipe.settings == draft.recipe.settings:
                return draft.recipe.given.tune
    return False


def _resolve(
    name: str, ledger: Ledger, sightings: Mapping[str, Sighting], read_as: InputOptions
) -> _Target:
    by_name = [entry for entry in ledger.entries() if name in (entry.batch.name, entry.batch.id)]
    by_name = [entry for entry in by_name if entry.batch.status != "superseded"] or by_name
    path = locations.absolute(name)
    if by_name and name != path:
        return _Target(by_name, [])
    entries = by_name + _recorded_under(path, ledger, sightings)
    read_as = next((entry.batch.input for entry in entries if entry.batch.input), read_as)
    try:
        return _Target(entries, find_files([name], read_as).files)
    except InputError:
        if entries:
            return _Target(entries, [])
        if locations.entry(path):  # It is there, but cannot be read as input.
            raise
    if (tail := _TAIL.fullmatch(name)) and locations.entry(locations.absolute(tail[1])):
        return _Target([], find_files([tail[1]], read_as).files, int(tail[2]))
    names = dict.fromkeys(batch.name for batch in reversed(ledger.learned()))
    raise ModelError(f"'{name}' is neither a batch nor a file. The batches are: {some(names, 30)}.")


def _recorded_under(path: str, ledger: Ledger, sightings: Mapping[str, Sighting]) -> list[Entry]:
    """Everything that came from a file, directory or glob, which may be gone by now."""
    places = [(piece.path, piece.digest) for _, piece in ledger.entries()]
    places += [(place, sighting.digest) for place, sighting in sightings.items()]
    held = {digest for place, digest in places if f"{place}/".startswith(f"{path}/")}
    if not held and glob.has_magic(path) and not locations.entry(path):
        from fsspec.utils import glob_translate

        pattern = re.compile(f"{glob_translate(path)}|{glob_translate(path + '/**')}")
        held = {digest for place, digest in places if pattern.match(place)}
    if format_of(path) == "jsonl" and locations.entry(path):
        # An earlier log that was rotated away from this name is now the file that it became.
        held -= {d for place, digest in places if place != path for d in ledger.lineage(digest)}
    return ledger.entries_of({d: None for digest in sorted(held) for d in ledger.lineage(digest)})


def _not_yet_forgotten(named: list[Entry], ledger: Ledger) -> Iterator[Entry]:
    """A superseded record needs forgetting only where no other record keeps its rows out."""
    superseded = [entry for entry in named if entry.batch.status == "superseded"]
    out = defaultdict(list)
    for _, piece in ledger.shared_parts(superseded, filter(_bars_every_row, ledger.entries())):
        out[piece.digest].append(piece.span)
    for batch, piece in named:
        if batch.status == "superseded":
            spans = without([piece.span], out[piece.digest])
            yield from (Entry(batch, piece.cut(a, b)) for a, b in spans if a < b)
        elif batch.status != "forgotten":
            yield Entry(batch, piece)


def _measure_all(files: list[Seen], runner: Runner) -> None:
    unmeasured = [seen for seen in files if not seen.digest]
    calls = [partial(measure, seen.finished) for seen in unmeasured]
    results = run_for_files(calls, [seen.file for seen in unmeasured], runner, reads_whole=True)
    for seen, measured in zip(unmeasured, results, strict=True):
        seen.size, seen.digest, seen.lineage = measured.size, measured.digest, [measured.digest]


def _starts(targets: list[_Target], directory: ModelDirectory) -> dict[InputFile, int]:
    """The first byte to forget of each file that is there now."""
    starts: dict[InputFile, int] = {}
    for _, files, start in targets:
        for file in files:
            if locations.contains(directory.location, file.path):
                raise UsageError(f"{file.path} is part of the model. Name a batch or its files.")
            if start and not (file.format == "jsonl" and _is_between_lines(file, start)):
                raise UsageError(f"Byte {start} of {file.path} does not start a line of JSONL.")
            starts[file] = min(start, starts.get(file, start))
    return starts


def _is_between_lines(file: InputFile, offset: int) -> bool:
    with open_content(file) as (content, _):
        n_skipped = sum(map(len, chunks_of(content, offset - 1)))
        around = content.read(3)
    ends_line = around.startswith(b"\n") or around[1:].startswith((b"\n", b"\r\n"))
    return n_skipped == offset - 1 and ends_line


def _keep_files_out(files: list[Seen], starts: Mapping[InputFile, int], draft: Draft) -> None:
    """Record whatever of the files could still be learned, under any selection."""
    ledger, pieces = draft.ledger, dict[tuple[str, int], Piece]()
    for seen in files:
        whole = seen.piece(0, UNKNOWN_SIZE)
        out = [entry.piece.span for entry in seen.entries_in(ledger) if _bars_every_row(entry)]
        for start, end in without([(starts[seen.file], whole.size)], out):
            pieces[whole.digest, start] = whole.cut(start, end)
    if kept_out := tuple(pieces.values()):
        paths = list(dict.fromkeys(piece.path for piece in kept_out))
        name = paths[0] if len(paths) == 1 else f"{counted(len(paths), 'file')} kept out"
        batch = Batch(id=batch_id(kept_out, None, None), name=name, input=None, pieces=kept_out)
        draft.keep_out(batch, "forgotten")


def _bars_every_row(entry: Entry) -> bool:
    selection = entry.selection
    is_unrestricted = not selection or (not selection.where and selection.split == WHOLE)
    return entry.batch.status == "forgotten" and is_unrestricted
