"""Take data out of a model, and keep it out."""

from functools import partial

from streamnb import locations
from streamnb.errors import InputError, ModelError, some
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.command import command
from streamnb.jobs.originals import Originals
from streamnb.jobs.recognition import Seen, recognise, run_for_files
from streamnb.jobs.removal import Remover
from streamnb.jobs.retuning import retune_if_due
from streamnb.jobs.summaries import Change, conclude
from streamnb.options.commands import ForgetOptions
from streamnb.options.groups import InputOptions
from streamnb.sources.content import measure
from streamnb.sources.files import InputFile
from streamnb.sources.listing import find_files
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.store.ledger import Entry, Ledger, batch_id
from streamnb.store.records import Batch, Piece
from streamnb.store.version import no_model
from streamnb.strings import counted


@command(ForgetOptions)
def forget(options: ForgetOptions) -> Change:
    with running(options) as runner:
        change = partial(_forget, options, runner)
        return with_retries(ModelDirectory(options.model), options.dry_run, change)


def _forget(options: ForgetOptions, runner: Runner, draft: Draft) -> Change:
    if not draft.parent:
        raise no_model(draft.directory)
    ledger, named, files = draft.ledger, list[Entry](), list[InputFile]()
    for target in options.targets:
        entries, found = _resolve(target, ledger, draft.recipe.input)
        named, files = named + entries, files + found
    at_hand = recognise(files, ledger, draft.directory.sightings(), runner)
    named += [entry for seen in at_hand for entry in ledger.entries_of(seen.lineage)]
    doomed = {entry for entry in named if entry.batch.status != "forgotten"}

    originals = Originals(draft, runner, at_hand)
    # Content that was named by an old record may since have been learned in another batch.
    doomed |= {twin for _, twin in ledger.overlaps(doomed, ledger.entries("learned"))}
    Remover(draft, runner, originals).take_out(doomed, "forgotten")
    _keep_out_whole(at_hand, draft, runner)
    n_documents, tuning = 0, None
    if doomed:
        draft.flatten()
        n_documents = draft.parent.manifest.documents - draft.table.n_documents
        tuning = retune_if_due(draft, originals, runner) if n_documents else None
    summary = (
        f"forgot {counted(n_documents, 'document')}" if draft.has_changed else "already forgotten"
    )
    return Change(**conclude(draft, "forget", summary), tuning=tuning)


def _resolve(
    target: str, ledger: Ledger, read_as: InputOptions
) -> tuple[list[Entry], list[InputFile]]:
    """The entries that a name or path stands for, and the files that are there now."""
    by_name = [entry for entry in ledger.entries() if target in (entry.batch.name, entry.batch.id)]
    current = [entry for entry in by_name if entry.batch.status != "superseded"]
    path = locations.absolute(target)
    if current and target != path:
        return current, []
    below = (e for e in ledger.entries() if f"{e.piece.path}/".startswith(f"{path}/"))
    by_path = current + list(below)
    # A log that was learned under one name and rotated to another is one file.
    earlier = {d for entry in by_path for d in ledger.lineage(entry.piece.digest)[1:]}
    try:
        files = find_files(
            [target], by_path[0].batch.input or read_as if by_path else read_as
        ).files
    except InputError:
        if not by_path and not by_name:
            names = dict.fromkeys(batch.name for batch in reversed(ledger.learned()))
            raise ModelError(
                f"'{target}' is neither a batch nor a file. The batches are: {some(names, 30)}."
            ) from None
        files = []
    return by_path + ledger.entries_of(earlier), files


def _keep_out_whole(files: list[Seen], draft: Draft, runner: Runner) -> None:
    """Record each file, so that no part of it is learned later under any selection."""
    unmeasured = [seen for seen in files if not seen.digest]
    calls = [partial(measure, seen.finished) for seen in unmeasured]
    results = run_for_files(calls, [seen.file for seen in unmeasured], runner, reads_whole=True)
    for seen, measured in zip(unmeasured, results, strict=True):
        seen.size, seen.digest = measured.size, measured.digest
    out = {e.piece.digest for e in draft.ledger.entries("forgotten") if e.batch.input is None}
    pieces = {
        seen.digest: seen.piece(0, seen.size or 0) for seen in files if seen.digest not in out
    }
    if pieces:
        whole: tuple[Piece, ...] = tuple(pieces.values())
        name = whole[0].path if len(whole) == 1 else f"{counted(len(whole), 'file')} kept out"
        batch = Batch(id=batch_id(whole, None, None), name=name, input=None, pieces=whole)
        draft.keep_out(batch, "forgotten")
