"""Make a model."""

from functools import partial

from streamnb.errors import InputError, ModelError
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.changing import conclude
from streamnb.jobs.command import command
from streamnb.jobs.learning.ingestion import Ingestion
from streamnb.jobs.learning.retuning import retune
from streamnb.jobs.summaries import Learned
from streamnb.options.commands import TrainOptions
from streamnb.options.groups import FeatureOptions, InputOptions, ScoringOptions
from streamnb.options.settings import Settings
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.store.records import TOKENISER_VERSION, Recipe
from streamnb.strings import counted


@command(TrainOptions)
def train(options: TrainOptions) -> Learned:
    directory = ModelDirectory(options.model)
    directory.check_is_free()
    with running(options) as runner:
        ingestion = Ingestion(options, runner, options.shard)
        return with_retries(directory, options.dry_run, partial(_train, options, ingestion, runner))


def _train(options: TrainOptions, ingestion: Ingestion, runner: Runner, draft: Draft) -> Learned:
    given = ScoringOptions.within(options)
    recipe = Recipe(
        input=InputOptions.within(options),
        features=FeatureOptions.within(options),
        tokeniser=TOKENISER_VERSION,
        keep_words=options.keep_words,
        given=given,
        settings=Settings.textbook(given),
        tuned_on=0,
        shard=options.shard,
    )
    if draft.parent and not options.replace:
        _check_is_repeat(recipe, ingestion, draft)
        summary = "already trained on this content"
        return Learned(**conclude(draft, "train", summary), **ingestion.finish(draft))

    _start_again(draft, recipe)
    ingestion.plan(draft, draft.ledger, recipe.input, "refuse", is_update=False)
    harvest = ingestion.learn(draft)
    if not harvest.batches and not options.shard:
        if ingestion.intake.kept_out:
            raise InputError("The inputs were forgotten. To learn them again, give --relearn.")
        raise InputError("There is nothing to learn: the inputs have no rows.")
    tuning = None if options.shard else retune(draft, harvest.sample, runner, is_forced=True)
    summary = f"learned {counted(harvest.account.documents, 'document')}"
    change = conclude(draft, "train", summary, always=True)
    return Learned(**change, **ingestion.finish(draft), tuning=tuning)


def _start_again(draft: Draft, recipe: Recipe) -> None:
    """Only what was forgotten stays out."""
    draft.start_from(None)
    draft.recipe, draft.is_founding = recipe, True
    for batch in [batch for batch in draft.batches.values() if batch.status != "forgotten"]:
        del draft.batches[batch.id]
        draft.keep_out(batch, "superseded")


def _check_is_repeat(recipe: Recipe, ingestion: Ingestion, draft: Draft) -> None:
    outcomes = {"settings", "tuned_on", "input"}
    ledger, stored = draft.ledger, draft.recipe
    why = "other options"
    if recipe.model_dump(exclude=outcomes) == stored.model_dump(exclude=outcomes):
        why = "other content"
        ingestion.plan(draft, ledger, recipe.input, "replace", is_update=False)
        founding = {entry for entry in ledger.entries("learned") if entry.batch.founding}
        if founding <= set(ingestion.intake.matched) and not ingestion.has_rows_to_learn(draft):
            return
    raise ModelError(
        f"{draft.directory.location} is a model with {why}. To add to it, use `streamnb update`; "
        "to start it again, give --replace."
    )
