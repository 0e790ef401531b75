"""Describe a model, list its past, and check its files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from streamnb.errors import DamagedModelError, ModelError, StorageError
from streamnb.jobs.command import command
from streamnb.jobs.summaries import BatchSummary
from streamnb.options.commands import HistoryOptions, InfoOptions, VerifyOptions
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.options.settings import Settings
from streamnb.results import Result
from streamnb.store.directory import ModelDirectory
from streamnb.store.records import Manifest
from streamnb.store.version import PrunedError, Version, no_model, with_newest
from streamnb.strings import counted

_MOST_FAULTS_SHOWN = 50


@dataclass(frozen=True)
class Info(Result):
    model: str
    version: int
    id: str
    created: str
    format_version: int
    documents: int
    classes: dict[str, int]
    """Each label's documents."""
    counts_digest: str
    """Equal for equal counts, however they were reached."""
    buckets: int
    pairs: int
    batches: int
    input: InputOptions
    features: FeatureOptions
    settings: Settings


@command(InfoOptions)
def info(options: InfoOptions) -> Info:
    if options.at:
        return _describe(Version.open(options.model, options.at))
    return with_newest(options.model, _describe)


def _describe(version: Version) -> Info:
    from streamnb.bayes.vocabulary import Vocabulary

    manifest, table, recipe = version.manifest, version.table, version.recipe
    return Info(
        model=version.directory.location,
        version=manifest.version,
        id=manifest.id,
        created=manifest.created,
        format_version=manifest.format_version,
        documents=table.n_documents,
        classes=dict(table.classes),
        counts_digest=table.digest(),
        buckets=len(Vocabulary.of(table, 1)),
        pairs=len(table),
        batches=len({batch.name for batch in version.ledger.learned()}),
        input=recipe.input,
        features=recipe.features,
        settings=recipe.settings,
    )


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


@dataclass(frozen=True)
class Verified(Result):
    model: str
    versions: int
    files: int


@command(VerifyOptions)
def verify(options: VerifyOptions) -> Verified:
    directory = ModelDirectory(options.model)
    listed = directory.versions()
    if not listed.newest:
        raise no_model(directory)
    audit = _Audit(directory)
    for number in range(1, listed.newest + 1):
        audit.check_version(number, is_pruned=number in listed.pruned)
    with audit.noting_faults():
        directory.checked_sightings()
    audit.raise_faults()
    with_newest(options.model, _check_sum)
    return Verified(directory.location, listed.newest, listed.newest + len(audit.checked))


def _check_sum(version: Version) -> None:
    of_batches = version.sum_of(batch.counts for batch in version.ledger.learned() if batch.counts)
    if not of_batches.digest() == version.table.digest() == version.manifest.counts_digest:
        raise DamagedModelError(
            f"The counts of version {version.number} of {version.directory.location} are not the "
            "sum of its batches. Roll back to an earlier version."
        )


class _Audit:
    """Reads each file once, and goes on after a fault so as to name them all."""

    def __init__(self, directory: ModelDirectory) -> None:
        self._directory = directory
        self._faults: dict[str, None] = {}
        self.checked: set[str] = set()

    @contextlib.contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except PrunedError:
            pass  # Since the versions were listed.
        except (ModelError, StorageError) as error:
            self._faults[str(error)] = None

    def check_version(self, number: int, is_pruned: bool) -> None:
        with self.noting_faults():
            version = Version(self._directory, self._directory.manifest(number))
            if not is_pruned:
                # Apart and first, since finding the other files needs a whole ledger.
                self._check_files(version, version.layer_files)
                self._check_files(version, version.files)

    def raise_faults(self) -> None:
        shown = list(self._faults)[:_MOST_FAULTS_SHOWN]
        if n_more := len(self._faults) - len(shown):
            shown.append(f"And {counted(n_more, 'more fault')}.")
        if shown:
            raise DamagedModelError(" ".join(shown))

    def _check_files(self, version: Version, names: set[str]) -> None:
        for name in sorted(names - self.checked):
            with self.noting_faults():
                version.read(name)
                self.checked.add(name)
