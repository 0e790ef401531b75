"""Measure a model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from streamnb import locations
from streamnb.bayes.metrics import Metrics
from streamnb.errors import InputError, UsageError
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.execution.steps import merge_tree
from streamnb.jobs.command import command
from streamnb.jobs.identity.membership import Membership
from streamnb.jobs.labelling.assessing import Assessed, Assessing
from streamnb.jobs.labelling.passing import passed_columns, widening
from streamnb.jobs.labelling.predicting import provenance_of
from streamnb.jobs.reading.bad_rows import check_bad_rows_file, list_bad_rows
from streamnb.jobs.reading.checks import check_visible, watching
from streamnb.jobs.reading.inputs import Inputs, input_options
from streamnb.jobs.reading.parts import SMALL_BYTES, bad_rows_in, parts_of
from streamnb.model import Model
from streamnb.options.commands import EvaluateOptions
from streamnb.outputs.columns import Passed
from streamnb.outputs.guards import check_replaceable
from streamnb.outputs.writers import FILE_SUFFIXES, writing
from streamnb.progress import log
from streamnb.results import Result
from streamnb.sources.files import InputFile
from streamnb.sources.planning import whole_slices
from streamnb.sources.reports import BadRow
from streamnb.sources.selection import Selection
from streamnb.store.directory import check_outside_models, version_name

MOST_MISTAKES = 100_000
_MISTAKES_IN_REPORT = 20


@dataclass(frozen=True)
class Evaluation(Metrics, Result):
    """The metrics of all documents. `rows` adds those not selected, unlabelled or bad."""

    model: str
    version: int
    held_out: Metrics | None
    left_out: Metrics | None
    """Of the rows that the model learned, each scored as though it had not."""
    unknown_labels: list[str]
    rows: int
    not_selected: int
    without_text: int
    unlabelled: int
    bad_rows: int
    bad_rows_file: str | None
    passed_over: list[str]
    errors_file: str | None
    report_file: str | None


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluation:
    model = Model.open(options)
    inputs = Inputs.of(options.inputs, input_options(options, model.stored.recipe))
    errors_file, report_file = _checked_outputs(options, inputs, model)
    listing, passed = inputs.find(), Passed(None, (), {})
    if errors_file or report_file:
        passed = passed_columns(inputs, listing.files, (), options.id is not None)
    with running(options) as runner:
        job = partial(_assess, options, model, inputs, listing.files, runner)
        assessing, assessed, bad_rows = widening(passed, job)
    totals, metrics = assessed.account.totals(), (assessed.held_out + assessed.left_out).metrics()
    if metrics is None:
        raise InputError(
            f"There is nothing to evaluate: of {totals['rows']:,} rows, "
            f"{totals['not_selected']:,} are not selected (--where, --split) and "
            f"{totals['unlabelled']:,} have no label (--label)."
        )
    figures: dict[str, Any] = vars(metrics) | totals
    evaluation = Evaluation(
        **figures,
        model=model.path,
        version=model.version,
        held_out=assessed.held_out.metrics(),
        left_out=assessed.left_out.metrics(),
        unknown_labels=[label for label in metrics.classes if label not in model.table.classes],
        bad_rows_file=list_bad_rows(bad_rows, options, None),
        passed_over=listing.passed_over,
        errors_file=errors_file,
        report_file=report_file,
    )
    mistakes = pa.Table.from_batches(assessing.worst(assessed.mistakes), assessing.mistake_schema)
    if errors_file:
        _write_errors(errors_file, mistakes, model, metrics)
    if report_file:
        from streamnb.report import render_report

        worst = mistakes[:_MISTAKES_IN_REPORT].to_pylist()
        page = render_report(model, metrics, evaluation.held_out, evaluation.left_out, worst)
        locations.write(report_file, page.encode())
    return evaluation


def _checked_outputs(options: EvaluateOptions, inputs: Inputs, model: Model) -> list[str | None]:
    """Where --errors and --report go, checked before any work is done."""
    outputs = [name and locations.absolute(name) for name in (options.errors, options.report)]
    errors_file, report_file = outputs
    if errors_file and not errors_file.lower().endswith(FILE_SUFFIXES):
        raise UsageError(f"--errors {options.errors}: should end in .parquet or .jsonl.")
    if errors_file and errors_file == report_file:
        raise UsageError(f"--errors and --report name the same file, {errors_file}.")
    for output in filter(None, outputs):
        inputs.check_apart("output", output)
        check_outside_models(output, model.path)
        check_replaceable(output, options.overwrite)
    check_bad_rows_file(options, inputs)
    if options.report:
        try:
            import streamnb.report  # noqa: F401
        except ImportError as error:
            raise UsageError(
                f"--report needs {error.name}. Install streamnb's report extra: "
                "pip install '.[report]', in its checkout."
            ) from None
    return outputs


def _assess(
    options: EvaluateOptions,
    model: Model,
    inputs: Inputs,
    files: list[InputFile],
    runner: Runner,
    passed: Passed,
) -> tuple[Assessing, Assessed, list[BadRow]]:
    manifest = model.stored.directory.path(version_name(model.version))
    if files:
        check_visible(runner, [*(file.path for file in files), manifest])
    membership = Membership.of(files, model.stored, Selection.of(inputs.options), runner)
    n_mistakes = MOST_MISTAKES if options.errors else _MISTAKES_IN_REPORT * bool(options.report)
    assessing = Assessing(model, inputs.options, membership, passed, n_mistakes)
    slices = whole_slices(files)
    parts, runner = parts_of(
        inputs, slices, assessing.request, runner, options.partition_mb, SMALL_BYTES
    )
    if not parts:
        return assessing, Assessed(), []
    steps = [
        part.step(replace(assessing, membership=membership.within(part.slices)).assess)
        for part in parts
    ]
    merge = replace(assessing, membership=Membership({})).merge
    with watching(files):
        (assessed,) = runner.compute("Evaluating", [merge_tree(steps, merge)])
    return assessing, assessed, bad_rows_in(assessed.account, parts, slices, assessing.request)


def _write_errors(location: str, mistakes: pa.Table, model: Model, metrics: Metrics) -> None:
    with writing(location, mistakes.schema, provenance_of(model)) as write:
        for batch in mistakes.to_batches(4096):
            write(batch)
    if (total := sum(confusion.documents for confusion in metrics.confusions)) > len(mistakes):
        log.warning(f"{location} has the {len(mistakes):,} most confident of {total:,} mistakes.")
