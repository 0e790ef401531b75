"""Publish an earlier version's state again."""

from streamnb.execution.runner import Runner
from streamnb.jobs.changing import change_model, conclude
from streamnb.jobs.command import command
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.learning.removal import Remover, divide
from streamnb.jobs.summaries import Change
from streamnb.options.commands import RollbackOptions
from streamnb.store.draft import Draft, LostRaceError
from streamnb.store.ledger import Ledger
from streamnb.store.records import KEPT_OUT, Batch
from streamnb.store.version import Version


@command(RollbackOptions)
def rollback(options: RollbackOptions) -> Change:
    return change_model(options, _roll_back)


def _roll_back(options: RollbackOptions, runner: Runner, draft: Draft) -> Change:
    target, current = Version.open(options.model, options.version), draft.ledger
    if not draft.parent or target.number > draft.parent.number:
        raise LostRaceError
    both = Ledger([*target.ledger.batches.values(), *current.batches.values()])
    forgotten = list(current.entries("forgotten"))
    divisions = divide(both.shared_parts(target.ledger.entries("learned"), forgotten))
    # The target's summed tables may hold what was forgotten since, even if it had aged out.
    is_reusable = not divisions and set(forgotten) <= set(target.ledger.entries("forgotten"))

    draft.start_from(target if is_reusable else None)
    draft.recipe = target.recipe
    draft.batches = {batch.id: batch for batch, _ in forgotten}
    remover = Remover(draft, runner, Originals(draft, runner))
    for batch in target.ledger.learned():
        if batch.id in divisions:
            remover.bring_in_rest(divisions[batch.id], target)
        elif _is_same_record(batch, current.batches.get(batch.id)):
            draft.bring_in(current.batches[batch.id], draft.parent, counted=is_reusable)
        else:
            draft.bring_in(batch, target, counted=is_reusable)
    _keep_the_rest_out(draft, current, target.ledger)
    summary = f"back to version {target.number}" if draft.has_changed else "already in that state"
    return Change(**conclude(draft, "rollback", summary))


def _is_same_record(batch: Batch, other: Batch | None) -> bool:
    """But for the names of their files. Equal ids may have been learned under two names."""
    if not other:
        return False
    return other == batch.model_copy(update={"counts": other.counts, "spellings": other.spellings})


def _keep_the_rest_out(draft: Draft, current: Ledger, target: Ledger) -> None:
    for batch in current.batches.values():
        draft.keep_out(batch, "rolled back" if batch.status == "learned" else batch.status)
    # What the target kept out is out again, and for the same reason.
    for batch in target.batches.values():
        if batch.status == "forgotten":  # Unless it is still forgotten, it was relearned since.
            draft.keep_out(batch, "rolled back")
        elif batch.status in KEPT_OUT:
            draft.keep_out(batch, batch.status)
    # A record keeps nothing out if all of it is back, in a batch that was cut otherwise.
    ledger = draft.ledger
    pairs = ledger.overlaps(ledger.entries("rolled back", "replaced"), ledger.entries("learned"))
    returned = divide(part for part, learned in pairs if part.selection == learned.selection)
    for batch, staying, _ in returned.values():
        if not staying:
            draft.keep_out(batch, "superseded")
