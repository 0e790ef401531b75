"""Sum models."""

from collections import defaultdict
from functools import partial
from itertools import combinations

from streamnb.errors import ModelError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.changing import change_model, conclude
from streamnb.jobs.command import command
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.identity.overlap import check_no_overlap
from streamnb.jobs.learning.removal import Remover, divide
from streamnb.jobs.learning.retuning import retune_if_due, with_given
from streamnb.jobs.summaries import Change
from streamnb.options.commands import MergeOptions
from streamnb.options.parsing import flag_of
from streamnb.progress import log
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft
from streamnb.store.ledger import Entry, Ledger
from streamnb.store.records import KEPT_OUT, Batch
from streamnb.store.version import Version
from streamnb.strings import counted

_CHECKED = ("learned", "forgotten")
"""The statuses of the batches that must not overlap."""


@command(MergeOptions)
def merge(options: MergeOptions) -> Change:
    ModelDirectory(options.model).check_is_free()
    sources = [Version.open(location) for location in options.models]
    return change_model(options, partial(_merge, sources))


def _merge(sources: list[Version], options: MergeOptions, runner: Runner, draft: Draft) -> Change:
    versions = [*filter(None, [draft.parent]), *sources]
    _check_features(versions)
    _check_shards(versions)
    draft.recipe = versions[0].recipe.model_copy(update={"shard": None})
    originals = Originals(draft, runner)
    origins = _add_batches(draft, sources, Remover(draft, runner, originals, sources))
    check_no_overlap(draft.ledger, origins, originals, runner)

    is_forced, tuning = with_given(draft, options), None
    if draft.has_changed:
        tuning = retune_if_due(draft, originals, runner, is_forced, previous=versions[0])
    summary = f"merged {counted(len(sources), 'model')}" if draft.has_changed else "nothing new"
    return Change(**conclude(draft, "merge", summary), tuning=tuning)


def _add_batches(draft: Draft, sources: list[Version], remover: Remover) -> dict[str, int]:
    """Returns the number of the model from which each batch came; the target's is 0."""
    ledgers = [draft.ledger, *(source.ledger for source in sources)]
    records = [batch for ledger in ledgers for batch in ledger.batches.values()]
    every = Ledger(records)
    forgotten = [entry for ledger in ledgers for entry in ledger.entries("forgotten")]
    corrected = _corrections(ledgers, every)
    # What any model forgot or corrected stays out, and so does all that the target keeps out.
    barred = [*forgotten, *corrected, *_still_out(ledgers[0], *KEPT_OUT)]

    own = every.shared_parts(ledgers[0].entries("learned"), [*forgotten, *corrected])
    remover.take_out(own, "superseded")  # The sources' own records will tell why it is out.
    origins = {batch.id: 0 for batch in draft.batches.values() if batch.status in _CHECKED}
    for number, source in enumerate(sources, 1):
        divisions = divide(every.shared_parts(source.ledger.entries("learned"), barred))
        if left_out := {piece.path for d in divisions.values() for piece in d.going}:
            log.warning(
                f"Kept out of {source.directory.location}, as forgotten, rolled back, replaced "
                f"or aged out: {some(sorted(left_out), 5)}."
            )
        for batch in source.ledger.learned():
            if batch.id in divisions:
                division = divisions[batch.id]._replace(batch=_as_newest(batch))
                remover.bring_in_rest(division, source)
            elif not draft.has_learned(batch.id):
                draft.bring_in(_as_newest(batch), source)
        for batch in source.ledger.batches.values():
            if _is_news(batch, draft):
                draft.keep_out(_as_newest(batch), batch.status)
        origins = {
            batch.id: origins.get(batch.id, number)
            for batch in draft.batches.values()
            if batch.status in _CHECKED
        }
    return origins


def _is_news(record: Batch, draft: Draft) -> bool:
    """Whether it keeps content out more firmly than the draft does."""
    twin = draft.batches.get(record.id)
    if record.status in ("learned", "superseded"):
        return record.status == "superseded" and not twin
    return not twin or twin.status == "superseded" or record.status == "forgotten"


def _still_out(ledger: Ledger, *statuses: str) -> list[Entry]:
    """Less what a rollback has since brought back in another batch."""
    returned = ledger.shared_parts(ledger.entries(*statuses), ledger.entries("learned"))
    divisions = divide(returned)
    return [
        Entry(batch, piece)
        for batch in ledger.batches.values()
        if batch.status in statuses
        for piece in (divisions[batch.id].staying if batch.id in divisions else batch.pieces)
    ]


def _corrections(ledgers: list[Ledger], every: Ledger) -> list[Entry]:
    """What the models have replaced. Of two that corrected one path, one must know the other's."""
    replaced = [_still_out(ledger, "replaced") for ledger in ledgers]
    correctors = [(ledger, out) for ledger, out in zip(ledgers, replaced, strict=True) if out]
    for (one, ours), (other, theirs) in combinations(correctors, 2):
        for path in sorted({e.piece.path for e in ours} & {e.piece.path for e in theirs}):
            mine, yours = one.latest_at.get(path), other.latest_at.get(path)
            if not mine or not yours or _is_one_correction(mine, yours, every):
                continue
            if bool(every.overlaps([mine], theirs)) == bool(every.overlaps([yours], ours)):
                raise ModelError(
                    f"The models have corrected {path} in different ways. Update each from the "
                    "right file with --on-changed replace, then merge."
                )
    return [entry for entries in replaced for entry in entries]


def _is_one_correction(mine: Entry, yours: Entry, every: Ledger) -> bool:
    """It may since have grown in one of the models."""
    one, other = mine.piece.digest, yours.piece.digest
    is_in_line = one in every.lineage(other) or other in every.lineage(one)
    return is_in_line and mine.selection == yours.selection


def _as_newest(batch: Batch) -> Batch:
    return batch.model_copy(update={"order": 0})


def _check_features(versions: list[Version]) -> None:
    first = versions[0]
    for other in versions[1:]:
        ours, theirs = first.recipe.features.model_dump(), other.recipe.features.model_dump()
        differing = [
            f"{flag_of(k)} {ours[k]} and {theirs[k]}" for k in ours if ours[k] != theirs[k]
        ]
        if differing:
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
