"""Sum models."""

from collections import defaultdict
from functools import partial

from streamnb.errors import ModelError, some
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.command import command
from streamnb.jobs.originals import Originals
from streamnb.jobs.overlap import check_no_overlap
from streamnb.jobs.removal import Remover, by_batch
from streamnb.jobs.retuning import retune_if_due, with_given
from streamnb.jobs.summaries import Change, conclude
from streamnb.options.commands import MergeOptions
from streamnb.options.parsing import flag_of
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.store.ledger import Ledger
from streamnb.store.records import KEPT_OUT, Batch
from streamnb.store.version import Version
from streamnb.strings import counted


@command(MergeOptions)
def merge(options: MergeOptions) -> Change:
    directory = ModelDirectory(options.model)
    directory.check_is_free()
    sources = [Version.open(location) for location in options.models]
    with running(options) as runner:
        return with_retries(directory, options.dry_run, partial(_merge, options, sources, runner))


def _merge(options: MergeOptions, sources: list[Version], runner: Runner, draft: Draft) -> Change:
    versions = [*filter(None, [draft.parent]), *sources]
    _check_features(versions)
    _check_shards(versions)
    draft.recipe = versions[0].recipe.model_copy(update={"shard": None})
    records = [batch for version in versions for batch in version.ledger.batches.values()]
    every = Ledger(records)
    forgotten = [entry for version in versions for entry in version.ledger.entries("forgotten")]
    # The target's own choices stand, and so does a correction that any of the models made.
    barred = {batch.id for batch in records if batch.status == "replaced"}
    barred |= {batch.id for batch in draft.batches.values() if batch.status in KEPT_OUT}

    originals = Originals(draft, runner)
    remover = Remover(draft, runner, originals, sources)
    if own := every.overlaps(draft.ledger.entries("learned"), forgotten):
        remover.take_out({entry for entry, _ in own}, "forgotten")
        draft.flatten()
    origins = dict.fromkeys(draft.batches, 0)
    for number, source in enumerate(sources, 1):
        overlaps = every.overlaps(source.ledger.entries("learned"), forgotten)
        gone = {batch.id: pieces for batch, pieces in by_batch(entry for entry, _ in overlaps)}
        for batch in source.ledger.learned():
            if batch.id in gone:
                remover.bring_in_without(_as_newest(batch), gone[batch.id], source)
            elif batch.id not in barred and not draft.has_learned(batch.id):
                draft.bring_in(_as_newest(batch), source)
        origins = {b.id: origins.get(b.id, number) for b in draft.ledger.learned()}
    for batch in records:
        is_news = batch.id not in draft.batches or batch.status == "forgotten"
        if batch.status != "learned" and is_news:
            draft.keep_out(_as_newest(batch), batch.status)
    check_no_overlap(draft.ledger, origins, originals, runner)

    is_forced, tuning = with_given(draft, options), None
    if draft.has_changed:
        tuning = retune_if_due(draft, originals, runner, is_forced, previous=versions[0])
    summary = f"merged {counted(len(sources), 'model')}" if draft.has_changed else "nothing new"
    return Change(**conclude(draft, "merge", summary), tuning=tuning)


def _as_newest(batch: Batch) -> Batch:
    return batch.model_copy(update={"order": 0})


def _check_features(versions: list[Version]) -> None:
    first = versions[0]
    for other in versions[1:]:
        ours, theirs = first.recipe.features.model_dump(), other.recipe.features.model_dump()
        if differing := [
            f"{flag_of(k)} {ours[k]} and {theirs[k]}" for k in ours if ours[k] != theirs[k]
        ]:
            raise ModelError(
                f"{first.directory.location} and {other.directory.location} have different "
                f"features ({some(differing)}), so their counts cannot be added."
            )


def _check_shards(versions: list[Version]) -> None:
    arrays = defaultdict(set)
    for version in versions:
        if version.recipe.shard:
            arrays[version.recipe.shard[1]].add(version.recipe.shard[0])
    for size, present in arrays.items():
        if missing := sorted(set(range(size)) - present):
            names = (
                f"{n}/{size}" if n else f"0/{size} (the same as {size}/{size})" for n in missing
            )
            raise ModelError(f"Shards are missing: {some(names, 30)}. Train them, then merge all.")
