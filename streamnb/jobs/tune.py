"""Choose and publish scoring settings."""

from functools import partial

from streamnb import locations
from streamnb.bayes.sample import Sample
from streamnb.bayes.tuning import FEWEST_DOCUMENTS
from streamnb.errors import InputError, UsageError
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.command import command
from streamnb.jobs.identity.membership import Membership
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.learning.retuning import Sampling, gather, retune, sample_learned, with_given
from streamnb.jobs.reading.inputs import (
    Inputs,
    check_visible,
    input_options,
    list_bad_rows,
    watching,
)
from streamnb.jobs.reading.parts import bad_rows_in, parts_of
from streamnb.jobs.summaries import Change, conclude
from streamnb.options.commands import TuneOptions
from streamnb.outputs.writers import check_outside_models
from streamnb.sources.planning import Slice
from streamnb.sources.selection import Selection
from streamnb.store.directory import ModelDirectory
from streamnb.store.draft import Draft, with_retries
from streamnb.store.version import Version, no_model


@command(TuneOptions)
def tune(options: TuneOptions) -> Change:
    with running(options) as runner:
        change = partial(_tune, options, runner)
        return with_retries(ModelDirectory(options.model), options.dry_run, change)


def _tune(options: TuneOptions, runner: Runner, draft: Draft) -> Change:
    if not draft.parent:
        raise no_model(draft.directory)
    with_given(draft, options, options.afresh, tune=True)
    has_input = not isinstance(options.inputs, list | tuple) or bool(options.inputs)
    if not draft.recipe.given.tune:
        if has_input:
            raise UsageError("--no-tune sets options without reading documents. Drop it, or INPUT.")
        sample = Sample.empty()
    elif has_input:
        sample = _sample_inputs(options, draft.parent, runner)
    else:
        sample = sample_learned(draft, Originals(draft, runner), runner)
    tuning = retune(draft, sample, runner, is_forced=True)
    assert tuning
    if draft.recipe.given.tune and not tuning.documents:
        where = "in the input" if has_input else "at hand; give some as INPUT"
        raise InputError(
            f"Tuning needs two classes and {FEWEST_DOCUMENTS} different labelled documents, and "
            f"there are not that many {where}. To set options without tuning, add --no-tune."
        )
    summary = f"chose {tuning.settings.describe()}"
    return Change(**conclude(draft, "tune", summary, always=True), tuning=tuning)


def _sample_inputs(options: TuneOptions, version: Version, runner: Runner) -> Sample:
    inputs = Inputs.of(options.inputs, input_options(options, version.recipe))
    if options.bad_rows:
        inputs.check_apart("--bad-rows file", locations.absolute(options.bad_rows))
        check_outside_models(locations.absolute(options.bad_rows), version.directory.location)
    files = inputs.find().files
    check_visible(runner, [file.path for file in files])
    membership = Membership.of(files, version, Selection.of(inputs.options), runner)
    sampling = Sampling(inputs.options, version.recipe.features, membership)
    slices = [Slice(file, number) for number, file in enumerate(files)]
    parts, runner = parts_of(inputs, slices, sampling.request, runner, options.partition_mb)
    with watching(files):
        sample, account = gather([sampling.step(part) for part in parts], runner)
    list_bad_rows(bad_rows_in(account, parts, slices, sampling.request), options, None)
    return sample
