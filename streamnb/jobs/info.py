"""Describe one version."""

from dataclasses import dataclass

from streamnb.jobs.command import command
from streamnb.options.commands import InfoOptions
from streamnb.options.groups import FeatureOptions, InputOptions
from streamnb.options.settings import Settings
from streamnb.results import Result
from streamnb.store.version import Version, with_newest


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
