"""Learn whatever is new."""

import shlex
from functools import partial
from typing import TYPE_CHECKING, Any

from streamnb.errors import CheckFailedError
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.changing import conclude
from streamnb.jobs.command import command
from streamnb.jobs.learning.ingestion import Ingestion
from streamnb.jobs.reading.inputs import input_options
from streamnb.jobs.summaries import Learned
from streamnb.options.commands import UpdateOptions
from streamnb.options.groups import ScoringOptions
from streamnb.progress import log
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.strings import counted

if TYPE_CHECKING:
    from streamnb.jobs.learning.learner import Harvest

_SUSPICIOUS_GAP = 0.25


@command(UpdateOptions)
def update(options: UpdateOptions) -> Learned:
    with running(options) as runner:
        change = partial(_update, options, Ingestion(options, runner), runner)
        return with_retries(ModelDirectory(options.model), options.dry_run, change)


def _update(options: UpdateOptions, ingestion: Ingestion, runner: Runner, draft: Draft) -> Learned:
    read_as = input_options(options, draft.previous.recipe, also=("where", "split"))
    ingestion.plan(draft, draft.ledger, read_as, options.on_changed, is_update=True)
    for holdout in options.check:
        ingestion.inputs.check_apart("holdout", holdout)
    harvest = ingestion.learn(draft) if ingestion.has_news else None
    if options.keep_batches:
        _age_out(draft, options.keep_batches)
    findings: dict[str, Any] = {}
    if draft.has_changed or ScoringOptions.given_in(options):
        findings = _review(options, ingestion, harvest, runner, draft)
    n_learned = harvest.account.documents if harvest else 0
    summary = f"learned {counted(n_learned, 'document')}" if draft.has_changed else "nothing new"
    return Learned(**conclude(draft, "update", summary), **ingestion.finish(draft), **findings)


def _age_out(draft: Draft, n_kept: int) -> None:
    """Batches that share a name, as after a night's late file, count as one."""
    batches = [batch for batch in draft.ledger.learned() if not batch.founding]
    kept = list(dict.fromkeys(batch.name for batch in reversed(batches)))[:n_kept]
    for batch in batches:
        if batch.name not in kept:
            draft.unlearn(batch)
            draft.keep_out(batch, "aged out")


def _review(
    options: UpdateOptions,
    ingestion: Ingestion,
    harvest: "Harvest | None",
    runner: Runner,
    draft: Draft,
) -> dict[str, Any]:
    from streamnb.jobs.learning import review
    from streamnb.jobs.learning.retuning import retune_if_due, with_given

    is_forced = with_given(draft, options)
    if not draft.has_changed:
        return {}
    fresh = [batch.id for batch in harvest.batches] if harvest else []
    sample = harvest.sample if harvest and all(map(draft.has_learned, fresh)) else None
    originals = ingestion.originals(draft)
    tuning = retune_if_due(draft, originals, runner, is_forced, sample, fresh if sample else [])
    findings: dict[str, Any] = {"tuning": tuning}
    if harvest and not ingestion.intake.replaced:  # It would have learned most of a correction.
        findings["previous_accuracy"] = review.previous_accuracy(draft, harvest.sample)
    if harvest:
        findings["new_classes"] = review.new_classes(draft, sample)
    if options.check:
        before, after = review.holdout_accuracies(draft, options, runner)
        findings["check"] = {"before": before, "after": after}
        if before - after > options.max_drop + 1e-12:
            ingestion.abandon()
            raise _failed_check(before, after, options, _forget_targets(ingestion, draft))
        _warn_if_unlike_holdout(findings.get("previous_accuracy"), before)
    return findings


def _warn_if_unlike_holdout(on_new: float | None, on_holdout: float) -> None:
    """Bad labels among enough good ones can pass the check."""
    if on_new is not None and on_holdout - on_new > _SUSPICIOUS_GAP:
        log.warning(
            f"The previous version got {on_new:.0%} of the new documents right, against "
            f"{on_holdout:.0%} of the holdout. Check their labels."
        )


def _forget_targets(ingestion: Ingestion, draft: Draft) -> list[str]:
    """What to give `forget` to keep the new content out, and leave all that is learned."""
    ledger, targets = draft.previous.ledger, dict[str, str]()
    for seen, start, *_ in ingestion.intake.new:
        path = seen.file.path
        is_only_new = not start and path not in ledger.latest_at
        targets.setdefault(path, path if is_only_new else f"{path}@{start}")
    return list(targets.values())


def _failed_check(
    before: float, after: float, options: UpdateOptions, files: list[str]
) -> CheckFailedError:
    forget = shlex.join(["streamnb", "forget", *files, "--model", options.model])
    advice = f" To keep these files out of later updates, run: {forget}" if files else ""
    if len(files) > 1:
        advice = f" Some new files may be sound: try each alone, with --dry-run.{advice}"
    return CheckFailedError(
        f"Accuracy on the holdout would fall from {before:.2%} to {after:.2%}, by more than "
        f"--max-drop {options.max_drop:g}. Nothing was published.{advice}"
    )
