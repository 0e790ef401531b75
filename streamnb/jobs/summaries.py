"""What the commands that change a model return."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamnb.options.groups import InputOptions
from streamnb.options.settings import Settings
from streamnb.results import Result
from streamnb.store.draft import Draft
from streamnb.store.records import Batch, Status

if TYPE_CHECKING:
    from streamnb.bayes.tuning import Tuning


@dataclass(frozen=True)
class BatchSummary:
    name: str
    status: Status
    founding: bool
    version: int
    created: str
    documents: int
    files: list[str]

    @classmethod
    def of(cls, batch: Batch) -> "BatchSummary":
        files = list(dict.fromkeys(piece.path for piece in batch.pieces))
        return cls(
            batch.name,
            batch.status,
            batch.founding,
            batch.version,
            batch.created,
            batch.documents,
            files,
        )


@dataclass(frozen=True, kw_only=True)
class Change(Result):
    model: str
    version: int
    """The newest version now."""
    published: bool
    changed: bool
    """In a dry run, whether a real run would publish."""
    dry_run: bool
    summary: str
    documents: int
    """In the whole model."""
    n_classes: int
    counts_digest: str
    settings: Settings
    tuning: "Tuning | None" = None
    """None if the settings were kept."""
    batches: list[BatchSummary] = field(default_factory=list)
    """Those that were learned, or taken out, by this change."""


@dataclass(frozen=True)
class NewClass:
    documents: int
    recall: float | None
    """Leave-one-out, on the sample; None if that has none of its documents."""


@dataclass(frozen=True, kw_only=True)
class Learned(Change):
    """`rows` is the sum of `learned`, `not_selected`, `unlabelled` and `bad_rows`."""

    input: InputOptions
    rows: int = 0
    learned: int = 0
    not_selected: int = 0
    without_text: int = 0
    unlabelled: int = 0
    bad_rows: int = 0
    bad_rows_file: str | None = None
    skipped: list[str] = field(default_factory=list)
    """Files whose content is already known."""
    kept_out: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Files with a last line that is not finished."""
    passed_over: list[str] = field(default_factory=list)
    similar_labels: list[list[str]] = field(default_factory=list)
    """Classes that differ only by case."""
    new_classes: dict[str, NewClass] = field(default_factory=dict)
    previous_accuracy: float | None = None
    """Of the previous version, on a sample of the new documents in classes that it had."""
    check: dict[str, float] | None = None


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
    return [
        batch
        for batch in draft.batches.values()
        if batch.status != "superseded"
        and not (batch.id in before and before[batch.id].status == batch.status)
        and not (batch.status == "learned" and (batch.name, batch.order) in standing)
    ]


def similar_labels(labels: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[label.casefold()].append(label)
    return [group for group in groups.values() if len(group) > 1]
