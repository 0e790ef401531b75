"""Describe a model, list its past, and check its files."""

from dataclasses import dataclass

from streamnb.errors import DamagedModelError, ModelError, some
from streamnb.jobs.command import command
from streamnb.jobs.summaries import BatchSummary
from streamnb.options.commands import HistoryOptions, InfoOptions, VerifyOptions
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.options.settings import Settings
from streamnb.results import Result
from streamnb.store.directory import ModelDirectory
from streamnb.store.version import PrunedError, Version, no_model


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
    from streamnb.bayes.variants import Vocabulary

    version = Version.open(options.model, options.at)
    manifest, table, recipe = version.manifest, version.table, version.recipe
    return Info(
        version.directory.location,
        manifest.version,
        manifest.id,
        manifest.created,
        manifest.format_version,
        table.n_documents,
        dict(table.classes),
        table.digest(),
        len(Vocabulary.of(table, 1)),
        len(table),
        len({batch.name for batch in version.ledger.learned()}),
        recipe.input,
        recipe.features,
        recipe.settings,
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


@dataclass(frozen=True)
class History(Result):
    model: str
    versions: list[VersionSummary]
    batches: list[BatchSummary]
    """As of the newest version, with those that are kept out."""


@command(HistoryOptions)
def history(options: HistoryOptions) -> History:
    newest = Version.open(options.model)
    directory, pruned = newest.directory, newest.directory.versions().pruned
    manifests = map(directory.manifest, range(1, newest.number + 1))
    versions = [
        VersionSummary(
            m.version,
            m.created,
            m.action,
            m.summary,
            m.documents,
            m.counts_digest,
            m.version in pruned,
        )
        for m in manifests
    ]
    batches = (batch for batch in newest.ledger.batches.values() if batch.status != "superseded")
    return History(directory.location, versions, list(map(BatchSummary.of, batches)))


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
    with audit:
        directory.checked_sightings()
    if audit.faults:
        raise DamagedModelError(some(audit.faults, 50).replace("., ", ". "))
    newest = Version.open(options.model)
    of_batches = newest.sum_of(batch.counts for batch in newest.ledger.learned() if batch.counts)
    if not of_batches.digest() == newest.table.digest() == newest.manifest.counts_digest:
        raise DamagedModelError(
            f"The counts of version {newest.number} of {directory.location} are not the sum of "
            "its batches. Roll back to an earlier version."
        )
    return Verified(directory.location, listed.newest, listed.newest + len(audit.checked))


class _Audit:
    """As a context manager, notes a fault and goes on."""

    def __init__(self, directory: ModelDirectory) -> None:
        self._directory = directory
        self.faults: dict[str, None] = {}
        self.checked: set[str] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, ModelError) and not isinstance(error, PrunedError):
            self.faults[str(error)] = None
        return isinstance(error, ModelError)

    def check_version(self, number: int, is_pruned: bool) -> None:
        with self:
            version = Version(self._directory, self._directory.manifest(number))
            if not is_pruned:
                layers = (*version.manifest.counts, *version.manifest.ledger)
                self._check_files(version, {layer.file for layer in layers})
                self._check_files(version, version.files)

    def _check_files(self, version: Version, names: set[str]) -> None:
        for name in sorted(names - self.checked):
            self.checked.add(name)
            with self:
                version.read(name)
