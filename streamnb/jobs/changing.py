"""How the commands that change a model begin and end."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.summaries import BatchSummary
from streamnb.options.commands import Changes
from streamnb.options.groups import ExecutionOptions
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.store.records import Batch

T = TypeVar("T")
C = TypeVar("C", bound=Changes)


def change_model(options: C, change: Callable[[C, Runner, Draft], T]) -> T:
    """`change` runs again, on a new draft, whenever another writer publishes first."""
    with running(ExecutionOptions.within(options)) as runner:
        directory = ModelDirectory(options.model)
        return with_retries(directory, options.dry_run, partial(change, options, runner))


def conclude(draft: Draft, action: str, summary: str, always: bool = False) -> dict[str, Any]:
    """Publish the draft if it changes anything. Returns the fields that every Change has."""
    parent, changed = draft.parent, always or draft.has_changed
    manifest = draft.publish(action, summary) if changed or not parent else parent.manifest
    return {
        "model": draft.directory.location,
        "version": draft.number - (draft.dry_run or not changed),
        "published": changed and not draft.dry_run,
        "changed": changed,
        "dry_run": draft.dry_run,
        "summary": summary,
        "documents": manifest.documents,
        "n_classes": manifest.n_classes,
        "counts_digest": manifest.counts_digest,
        "settings": manifest.recipe.settings,
        "batches": [BatchSummary.of(batch) for batch in _moved(draft)],
    }


def _moved(draft: Draft) -> list[Batch]:
    """The batches with a new status, but not what merely stays of one that lost a file."""
    before = draft.parent.ledger.batches if draft.parent else {}
    standing = {(b.name, b.order) for b in before.values() if b.status == "learned"}
    out = {
        (b.status, piece) for b in before.values() if b.status != "learned" for piece in b.pieces
    }
    return [
        batch
        for batch in draft.batches.values()
        if batch.status != "superseded"
        and not (batch.id in before and before[batch.id].status == batch.status)
        and not (batch.status == "learned" and (batch.name, batch.order) in standing)
        and not (batch.pieces and all((batch.status, piece) in out for piece in batch.pieces))
    ]
