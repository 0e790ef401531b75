"""List a model's versions and batches."""

from dataclasses import dataclass

from streamnb.jobs.command import command
from streamnb.jobs.summaries import BatchSummary
from streamnb.options.commands import HistoryOptions
from streamnb.results import Result
from streamnb.store.records import Manifest
from streamnb.store.version import Version, with_newest


@dataclass(frozen=True)
class VersionSummary:
    version: int
    created: str
    action: str
    summary: str
    documents: int
    counts_digest: str
    pruned: bool

    @classmethod
    def of(cls, manifest: Manifest, pruned: bool) -> "VersionSummary":
        return cls(
            version=manifest.version,
            created=manifest.created,
            action=manifest.action,
            summary=manifest.summary,
            documents=manifest.documents,
            counts_digest=manifest.counts_digest,
            pruned=pruned,
        )


@dataclass(frozen=True)
class History(Result):
    model: str
    versions: list[VersionSummary]
    batches: list[BatchSummary]
    """As of the newest version, with those that are kept out."""


@command(HistoryOptions)
def history(options: HistoryOptions) -> History:
    return with_newest(options.model, _history)


def _history(newest: Version) -> History:
    batches = [
        BatchSummary.of(batch)
        for batch in newest.ledger.batches.values()
        if batch.status != "superseded"
    ]
    directory, pruned = newest.directory, newest.directory.versions().pruned
    versions = [
        VersionSummary.of(directory.manifest(number), number in pruned)
        for number in range(1, newest.number + 1)
    ]
    return History(directory.location, versions, batches)
