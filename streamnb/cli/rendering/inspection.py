"""The results of `info`, `history` and `verify`."""

from typing import TYPE_CHECKING

from streamnb.cli.rendering.layout import Cell, Lines, Right, flags, table
from streamnb.errors import some
from streamnb.strings import counted

if TYPE_CHECKING:
    from streamnb.jobs.history import History
    from streamnb.jobs.info import Info
    from streamnb.jobs.summaries import BatchSummary
    from streamnb.jobs.verify import Verified


def info(result: "Info") -> Lines:
    settings = result.settings
    prior = settings.prior if isinstance(settings.prior, str) else "given"
    scale, power = settings.temperature
    size = f"{counted(result.buckets, 'bucket')}, {counted(result.pairs, 'pair')}"
    yield f"Version {result.version} of {result.model}, published {result.created}"
    yield f"Holds     {counted(result.documents, 'document')} in {counted(result.batches, 'batch')}"
    yield f"Counts    {size}, digest {result.counts_digest}"
    yield f"Input     {flags(result.input) or 'defaults'}"
    yield f"Features  {flags(result.features) or 'defaults'}"
    yield f"Scoring   {settings.describe()}, {prior} prior, temperature {scale:g} * k ** {power:g}"
    yield from table(["class", Right("documents")], result.classes.items())


def history(result: "History") -> Lines:
    versions = []
    for one in result.versions:
        summary = f"{one.summary} (pruned)" if one.pruned else one.summary
        versions.append((one.version, one.created, one.action, one.documents, summary))
    yield result.model
    yield from table(
        [Right("version"), "published", "by", Right("documents"), "what"], versions, most=None
    )
    yield from table(
        ["batch", "status", Right("version"), Right("documents"), "files"],
        map(_batch_row, result.batches),
        most=None,
    )


def _batch_row(batch: "BatchSummary") -> tuple[Cell, ...]:
    status = f"{batch.status}, founding" if batch.founding else batch.status
    return batch.name, status, batch.version, batch.documents or None, some(batch.files, 1)


def verified(result: "Verified") -> Lines:
    checked = f"{counted(result.files, 'file')} in {counted(result.versions, 'version')}"
    yield f"{result.model} is sound: {checked}."
