"""What the commands that change a model return."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamnb.options.groups import InputOptions
from streamnb.options.settings import Settings
from streamnb.results import Result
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
