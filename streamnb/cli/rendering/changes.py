"""The results of commands that change a model."""

from typing import TYPE_CHECKING

from streamnb.cli.rendering.layout import Lines, flags, rows_read
from streamnb.errors import some
from streamnb.strings import counted

if TYPE_CHECKING:
    from streamnb.jobs.prune import Pruned
    from streamnb.jobs.summaries import Change, Learned, NewClass


def change(result: "Change") -> Lines:
    yield _headline(result)
    if not result.changed:
        return
    for status in dict.fromkeys(batch.status for batch in result.batches):
        names = dict.fromkeys(batch.name for batch in result.batches if batch.status == status)
        yield f"{'Batch' if len(names) == 1 else 'Batches'} {status}: {some(names, 5)}"
    if result.tuning and result.tuning.documents:
        yield (
            f"Tuned to {result.settings.describe()}: about {result.tuning.accuracy:.1%} accurate, "
            f"against {result.tuning.textbook_accuracy:.1%} for the textbook model "
            f"(estimated on {result.tuning.documents:,} documents)."
        )
    elif result.tuning:
        yield f"Not tuned: {result.settings.describe()}."


def _headline(result: "Change") -> str:
    size = f"{counted(result.documents, 'document')} in {counted(result.n_classes, 'class')}"
    summary = result.summary[:1].upper() + result.summary[1:]  # The rest may hold a user's names.
    if not result.changed:
        return f"{summary}. {result.model} stays at version {result.version}: {size}."
    if result.dry_run:
        version = f"Version {result.version + 1} of {result.model}"
        return f"Dry run ({result.summary}). {version} would have {size}."
    return f"{summary}. {result.model} is now version {result.version}: {size}."


def learned(result: "Learned") -> Lines:
    yield from change(result)
    if read_with := flags(result.input):
        yield f"Read with {read_with}"
    yield from rows_read(result, "learned")
    notes = {
        "Skipped, as already known": result.skipped,
        "Kept out, as taken out earlier (see `history` and --relearn)": result.kept_out,
        "An unfinished last line waits in": result.waiting,
        "Labels that differ only by case": [" / ".join(group) for group in result.similar_labels],
        "New classes": [_new_class(label, new) for label, new in result.new_classes.items()],
    }
    yield from (f"{note}: {some(items, 5)}" for note, items in notes.items() if items)
    if result.previous_accuracy is not None:
        yield (
            f"The previous version got {result.previous_accuracy:.1%} right, "
            "on a sample of the new documents in classes that it had."
        )
    if result.check:
        before, after = result.check["before"], result.check["after"]
        yield f"Holdout accuracy: {before:.2%} before, {after:.2%} after."


def _new_class(label: str, new: "NewClass") -> str:
    recall = "" if new.recall is None else f", recall about {new.recall:.0%}"
    return f"{label} ({counted(new.documents, 'document')}{recall})"


def pruned(result: "Pruned") -> Lines:
    action = "Dry run: would prune" if result.dry_run else "Pruned"
    versions = counted(len(result.pruned_versions), "version")
    files = f"{counted(result.deleted_files, 'file')} ({result.freed_bytes / 1e6:,.1f} MB)"
    yield f"{action} {versions} and {files}. Versions kept: {some(result.kept_versions, 20)}."
