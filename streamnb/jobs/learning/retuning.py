"""Choose a draft's scoring settings, from a sample of what it has learned."""

from collections.abc import Sequence
from typing import Any

from streamnb.bayes.sample import Sample
from streamnb.bayes.tuning import FEWEST_DOCUMENTS, Tuning, choose_settings
from streamnb.errors import UsageError, some
from streamnb.execution.runner import Runner
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.learning.sampling import READ_WHOLE_BYTES, sample_learned
from streamnb.options.groups import ScoringOptions
from streamnb.options.parsing import parse
from streamnb.progress import log
from streamnb.store.draft import Draft
from streamnb.store.version import Version


def with_given(
    draft: Draft, options: ScoringOptions, afresh: bool = False, **defaults: Any
) -> bool:
    """Lay this run's scoring options over the stored ones. Returns whether they changed."""
    stored = draft.recipe.given
    kept = {} if afresh else stored.model_dump(exclude_none=True)
    given = parse(ScoringOptions, kept | defaults | ScoringOptions.given_in(options))
    draft.recipe = draft.recipe.model_copy(update={"given": given})
    return given != stored


def _is_outgrown(draft: Draft, previous: Version | None) -> bool:
    """Settings stay, so that labels do not churn, until they may have become wrong."""
    table, tuned_on = draft.table, draft.recipe.tuned_on
    before = previous.table.classes if previous else {}
    has_gained_class = not table.classes.keys() <= before.keys()
    has_resized = not tuned_on / 2 < table.n_documents < tuned_on * 2
    return draft.recipe.given.tune and (has_gained_class or has_resized)


def retune(draft: Draft, sample: Sample, runner: Runner, is_forced: bool) -> Tuning | None:
    """Without a sample that is large enough, settings change only if `is_forced`."""
    table, given = draft.table, draft.recipe.given
    if is_forced and isinstance(given.prior, dict) and not draft.recipe.shard:
        _check_prior(given.prior, table.labels)
    tuning = choose_settings(table, sample, given, runner.local_map)
    could_tune = given.tune and table.n_documents >= FEWEST_DOCUMENTS and len(table.classes) > 1
    if could_tune and not tuning.documents and not is_forced:
        log.warning("Kept the scoring settings: too few of the learned documents are at hand.")
        return None
    tuned_on = table.n_documents if tuning.documents else 0
    draft.recipe = draft.recipe.model_copy(
        update={"settings": tuning.settings, "tuned_on": tuned_on}
    )
    return tuning


def retune_if_due(
    draft: Draft,
    originals: Originals,
    runner: Runner,
    is_forced: bool = False,
    fresh: Sample | None = None,
    fresh_batches: Sequence[str] = (),
    previous: Version | None = None,
    is_due: bool = False,
) -> Tuning | None:
    """`fresh` is the sample of some batches that were just counted.

    `previous` is the version whose settings the draft has, if that is not its parent.
    """
    if not (is_forced or is_due or _is_outgrown(draft, previous or draft.parent)):
        return None
    if not draft.recipe.given.tune:
        return retune(draft, Sample.empty(), runner, is_forced)
    # Samples mix fairly only if both are of all their files, so a large model's is read anew.
    n_bytes = sum(piece.end - piece.start for _, piece in draft.ledger.entries("learned"))
    frames = [i for i in fresh_batches if not draft.batches[i].pieces[0].format]
    reused = fresh_batches if n_bytes <= READ_WHOLE_BYTES else frames
    samples = [sample_learned(draft, originals, runner, reused)]
    if fresh and reused:
        samples.append(fresh)
    return retune(draft, Sample.union(samples), runner, is_forced)


def _check_prior(prior: dict[str, float], labels: Sequence[str]) -> None:
    if prior.keys() != set(labels):
        raise UsageError(
            f"--prior must give a weight to each class, and to no other (classes: {some(labels)}; "
            f"given: {some(prior)})."
        )
