"""Publish an earlier version's state again."""

from functools import partial

from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.command import command
from streamnb.jobs.originals import Originals
from streamnb.jobs.removal import Remover, by_batch
from streamnb.jobs.summaries import Change, conclude
from streamnb.options.commands import RollbackOptions
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.store.ledger import Ledger
from streamnb.store.version import Version


@command(RollbackOptions)
def rollback(options: RollbackOptions) -> Change:
    with running(options) as runner:
        change = partial(_roll_back, options, runner)
        return with_retries(ModelDirectory(options.model), options.dry_run, change)


def _roll_back(options: RollbackOptions, runner: Runner, draft: Draft) -> Change:
    target, current = Version.open(options.model, options.version), draft.ledger
    both = Ledger([*target.ledger.batches.values(), *current.batches.values()])
    forgotten = list(current.entries("forgotten"))
    overlaps = both.overlaps(target.ledger.entries("learned"), forgotten)
    gone = {batch.id: pieces for batch, pieces in by_batch(entry for entry, _ in overlaps)}
    # The target's summed tables may hold what was forgotten since, even if it had aged out.
    is_reusable = set(forgotten) <= set(target.ledger.entries("forgotten"))

    draft.start_from(target if is_reusable else None)
    draft.recipe = target.recipe
    draft.batches = {batch.id: batch for batch, _ in by_batch(forgotten)}
    remover = Remover(draft, runner, Originals(draft, runner))
    for batch in target.ledger.learned():
        if batch.id in gone:
            remover.bring_in_without(batch, gone[batch.id], target)
        elif draft.parent and draft.parent.has_learned(batch.id):
            draft.bring_in(current.batches[batch.id], draft.parent, counted=is_reusable)
        else:
            draft.bring_in(batch, target, counted=is_reusable)
    for batch in current.batches.values():
        earlier = target.ledger.batches.get(batch.id)
        if batch.status == "learned":
            draft.keep_out(batch, "rolled back")
        elif (
            batch.status == "superseded"
            and earlier
            and earlier.status not in ("learned", "forgotten")
        ):
            draft.keep_out(batch, earlier.status)
        else:
            draft.keep_out(batch, batch.status)
    summary = f"back to version {target.number}" if draft.has_changed else "already in that state"
    return Change(**conclude(draft, "rollback", summary))
