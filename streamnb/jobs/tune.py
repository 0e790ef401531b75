"""Choose and publish scoring settings."""

from streamnb.bayes.sample import Sample
from streamnb.bayes.tuning import FEWEST_DOCUMENTS
from streamnb.errors import InputError, UsageError
from streamnb.execution.runner import Runner
from streamnb.jobs.changing import change_model, conclude
from streamnb.jobs.command import command
from streamnb.jobs.identity.membership import Membership
from streamnb.jobs.identity.originals import Originals
from streamnb.jobs.learning.retuning import retune, with_given
from streamnb.jobs.learning.sampling import Sampling, gather, sample_learned
from streamnb.jobs.reading.bad_rows import check_bad_rows_file, list_bad_rows
from streamnb.jobs.reading.checks import check_visible, watching
from streamnb.jobs.reading.inputs import Inputs, input_options
from streamnb.jobs.reading.parts import bad_rows_in, parts_of
from streamnb.jobs.summaries import Change
from streamnb.options.commands import TuneOptions
from streamnb.sources.planning import whole_slices
from streamnb.sources.selection import Selection
from streamnb.store.draft import Draft
from streamnb.store.version import Version


@command(TuneOptions)
def tune(options: TuneOptions) -> Change:
    return change_model(options, _tune)


def _tune(options: TuneOptions, runner: Runner, draft: Draft) -> Change:
    previous = draft.previous
    with_given(draft, options, options.afresh, tune=True)
    has_input = not isinstance(options.inputs, list | tuple) or bool(options.inputs)
    if not draft.recipe.given.tune:
        if has_input:
            raise UsageError("--no-tune sets options without reading documents. Drop it, or INPUT.")
        sample = Sample.empty()
    elif has_input:
        sample = _sample_inputs(options, previous, runner)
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
    check_bad_rows_file(options, inputs)
    files = inputs.find().files
    check_visible(runner, [file.path for file in files])
    membership = Membership.of(files, version, Selection.of(inputs.options), runner)
    sampling = Sampling(inputs.options, version.recipe.features, membership)
    slices = whole_slices(files)
    parts, runner = parts_of(inputs, slices, sampling.request, runner, options.partition_mb)
    with watching(files):
        sample, account = gather([sampling.step(part) for part in parts], runner)
    list_bad_rows(bad_rows_in(account, parts, slices, sampling.request), options, None)
    return sample
