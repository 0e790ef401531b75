"""Label documents."""

import contextlib
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

from streamnb import locations, progress
from streamnb.errors import InputError
from streamnb.execution import running
from streamnb.jobs.command import command
from streamnb.jobs.labelling.classification import Classification
from streamnb.jobs.labelling.filling import fill
from streamnb.jobs.labelling.passing import widening
from streamnb.jobs.labelling.predicting import provenance_of
from streamnb.jobs.labelling.returning import predictions_frame
from streamnb.jobs.labelling.streaming import stream_predictions
from streamnb.jobs.reading.bad_rows import list_bad_rows
from streamnb.options.commands import ClassifyOptions
from streamnb.outputs.columns import Passed
from streamnb.outputs.guards import check_replaceable
from streamnb.outputs.run_directory import RunDirectory
from streamnb.outputs.writers import STDOUT, is_file_output, writing
from streamnb.results import Result
from streamnb.store.checkpoints import Checkpoints


@dataclass(frozen=True, kw_only=True)
class Classified(Result):
    """`rows` is the sum of `documents`, `not_selected` and `bad_rows`."""

    model: str
    version: int
    output: str
    rows: int
    documents: int
    """In the output."""
    scored: int
    """By this run; the rest were there already."""
    not_selected: int
    without_text: int
    bad_rows: int
    bad_rows_file: str | None
    passed_over: list[str]


@command(ClassifyOptions)
def classify(options: ClassifyOptions) -> Any:
    output = options.output
    if output and output != STDOUT:
        output = locations.absolute(output)
    with running(options) as runner:
        job = Classification(options, runner, output)
        if output is None:
            return widening(job.passed, partial(predictions_frame, job))
        if output == STDOUT:
            return _to_stdout(job)
        if is_file_output(output):
            check_replaceable(output, options.overwrite)
            passed = job.passed if output.lower().endswith(".parquet") else job.passed.untyped()
            return widening(passed, partial(_to_file, job, output))
        filled = fill(job, RunDirectory(output), options.overwrite)
    return Classified(**job.summary(output, filled.account, filled.scored, filled.bad_rows_file))


def _to_stdout(job: Classification) -> Classified:
    predicting = job.predicting(job.passed.untyped())
    # Rows that go to a terminal, or through a pipe to one, would be mixed up with a bar.
    is_file = sys.stdout.seekable() and not sys.stdout.isatty()
    display = contextlib.nullcontext() if is_file else progress.without_bars()
    with display, writing(STDOUT, predicting.schema, provenance_of(job.model)) as write:
        account, bad_rows = stream_predictions(job, predicting, write, None)
    bad_rows_file = list_bad_rows(bad_rows, job.options, None)
    return Classified(**job.summary(STDOUT, account, account.documents, bad_rows_file))


def _to_file(job: Classification, output: str, passed: Passed) -> Classified:
    predicting = job.predicting(passed)
    folder, _, name = output.rpartition("/")
    checkpoints = Checkpoints(f"{folder}/.{name}.streamnb-work")
    try:
        with writing(output, predicting.schema, provenance_of(job.model)) as write:
            account, bad_rows = stream_predictions(job, predicting, write, checkpoints)
    except InputError:  # The inputs have to change, so there is nothing to resume.
        checkpoints.clear()
        raise
    checkpoints.clear()
    locations.remove_abandoned(folder, name)
    beside_output = f"{folder}/_{name}.bad-rows.jsonl"
    locations.remove(beside_output)
    bad_rows_file = list_bad_rows(bad_rows, job.options, beside_output)
    return Classified(**job.summary(output, account, account.documents, bad_rows_file))
