"""Label documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa

from streamnb import locations
from streamnb.errors import InputError, UsageError
from streamnb.execution import running
from streamnb.execution.runner import Runner
from streamnb.jobs.command import command
from streamnb.jobs.filling import Filled, Filler
from streamnb.jobs.inputs import Inputs, check_visible, input_options, list_bad_rows
from streamnb.jobs.parts import SMALL_BYTES, Account, Part, bad_rows_in, parts_of
from streamnb.jobs.predicting import Predicting, passed_columns, provenance_of, widening
from streamnb.model import Model
from streamnb.options.commands import ClassifyOptions, PredictionOptions, ReclassifyOptions
from streamnb.outputs.columns import CATEGORY, Passed
from streamnb.outputs.run_directory import RunDirectory
from streamnb.outputs.writers import (
    STDOUT,
    Write,
    check_outside_models,
    check_replaceable,
    is_file_output,
    writing,
)
from streamnb.progress import log
from streamnb.results import Result
from streamnb.sources import frames
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice
from streamnb.store.checkpoints import Checkpoints, key_of
from streamnb.store.directory import version_name
from streamnb.store.version import Version

_FEWEST_PARTS_TO_RESUME = 8

Scored = tuple[list[pa.RecordBatch], Account]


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
    bad_rows: int
    bad_rows_file: str | None
    passed_over: list[str]


class Classification:
    """What `classify` and `reclassify` both do."""

    def __init__(
        self, options: ClassifyOptions | ReclassifyOptions, runner: Runner, output: str | None
    ) -> None:
        self.options, self.runner = options, runner
        self.model = Model.of(Version.open(options.model, options.at))
        self.inputs = Inputs.of(options.inputs, input_options(options, self.model.stored.recipe))
        if output and output != STDOUT:
            self.inputs.check_apart("output", output)
            check_outside_models(output, self.model.path)
        self._listing = self.inputs.find()
        self.files = self._listing.files
        if self.files or frames.is_dask(self.inputs.frame):
            manifest = self.model.stored.directory.path(version_name(self.model.version))
            check_visible(runner, [*(file.path for file in self.files), manifest])
        self.passed = passed_columns(self.inputs, self.files, options.keep, options.id is not None)

    def predicting(self, passed: Passed) -> Predicting:
        return Predicting(
            self.model, self.inputs.options, PredictionOptions.within(self.options), passed
        )

    def fill(self, location: str, overwrite: bool) -> Filled:
        if not self.inputs.paths:
            raise UsageError(
                "A directory of parts needs files as input. Write to a .parquet or .jsonl file."
            )
        filler = Filler(RunDirectory(location), self.inputs, self.options, self.runner, overwrite)
        return widening(
            self.passed, lambda passed: filler.fill(self.predicting(passed), self.files)
        )

    def summary(
        self, output: str, account: Account, scored: int, bad_rows_file: str | None
    ) -> dict[str, Any]:
        totals = account.totals()
        del totals["unlabelled"]
        return totals | {
            "model": self.model.path,
            "version": self.model.version,
            "output": output,
            "documents": account.documents,
            "scored": scored,
            "bad_rows_file": bad_rows_file,
            "passed_over": self._listing.passed_over,
        }


@command(ClassifyOptions)
def classify(options: ClassifyOptions) -> Any:
    output = options.output
    output = locations.absolute(output) if output and output != STDOUT else output
    with running(options) as runner:
        job = Classification(options, runner, output)
        if output is None:
            return widening(job.passed.typed(), partial(_to_memory, job))
        if output == STDOUT:
            return _to_file(job, output, job.passed.untyped())
        if is_file_output(output):
            check_replaceable(output, options.overwrite)
            is_typed = output.lower().endswith(".parquet")
            passed = job.passed.typed() if is_typed else job.passed.untyped()
            return widening(passed, partial(_to_file, job, output))
        filled = job.fill(output, options.overwrite)
        return Classified(
            **job.summary(output, filled.account, filled.scored, filled.bad_rows_file)
        )


def _to_file(job: Classification, output: str, passed: Passed) -> Classified:
    predicting = job.predicting(passed)
    directory, _, name = output.rpartition("/")
    checkpoints = None if output == STDOUT else Checkpoints(f"{directory}/.{name}.streamnb-work")
    default = None if output == STDOUT else f"{directory}/_{name}.bad-rows.jsonl"
    try:
        with writing(output, predicting.schema, provenance_of(job.model)) as write:
            account, bad_rows_file = _stream(job, predicting, write, checkpoints, default)
    except InputError:
        if checkpoints:
            checkpoints.clear()
        raise
    if checkpoints:
        checkpoints.clear()
        locations.remove_abandoned(directory, name)
    return Classified(**job.summary(output, account, account.documents, bad_rows_file))


def _stream(
    job: Classification,
    predicting: Predicting,
    write: Write,
    checkpoints: Checkpoints | None = None,
    bad_rows_file: str | None = None,
) -> tuple[Account, str | None]:
    """Pass every batch of predictions to `write`, in order."""
    slices, total = [Slice(file, number) for number, file in enumerate(job.files)], Account()
    parts, runner = parts_of(
        job.inputs, slices, predicting.request, job.runner, job.options.partition_mb, SMALL_BYTES
    )

    def consume(scored: Scored) -> None:
        for batch in scored[0]:
            write(batch)
        total.add(scored[1])

    if _is_unbounded(parts):
        for part in parts:
            for batch in predicting.batches(part, total):
                write(batch)
    elif checkpoints and slices and len(parts) >= _FEWEST_PARTS_TO_RESUME:
        if checkpoints.keys():
            log.info("Resuming from the finished work of an earlier run.")
        resumable = partial(_collect_once, predicting, checkpoints)
        runner.each("Classifying", [part.step(resumable) for part in parts], consume)
    else:
        runner.each("Classifying", [part.step(predicting.collect) for part in parts], consume)
    bad_rows = bad_rows_in(total, parts, slices, predicting.request)
    return total, list_bad_rows(bad_rows, job.options, bad_rows_file)


def _is_unbounded(parts: Sequence[Part]) -> bool:
    """Whether a part's predictions might not fit in memory, so that they must flow straight out."""
    files: list[InputFile] = [piece.file for part in parts for piece in part.slices]
    return any(f.path == "-" or (not f.is_splittable and f.size > 16 * SMALL_BYTES) for f in files)


def _collect_once(predicting: Predicting, checkpoints: Checkpoints, part: Part) -> Scored:
    key = key_of(predicting.model.id, predicting.identity, predicting.passed, part.key)
    if saved := checkpoints.load(key):
        return [batch for table in saved[1] for batch in table.to_batches()], Account.from_json(
            saved[0]
        )
    batches, account = predicting.collect(part)
    runs = groupby(batches, lambda batch: batch.schema)
    checkpoints.save(key, account.to_json(), [pa.Table.from_batches(run) for _, run in runs])
    return batches, account


def _to_memory(job: Classification, passed: Passed) -> Any:
    predicting, frame = job.predicting(passed), job.inputs.frame
    if frames.is_dask(frame):
        meta = _classify_partition(frames.example_of(frame), predicting).iloc[:0]
        return frame.map_partitions(partial(_classify_partition, predicting=predicting), meta=meta)
    batches: list[pa.RecordBatch] = []
    _stream(job, predicting, batches.append)
    return _like(frame, batches, predicting.schema)


def _classify_partition(frame: Any, predicting: Predicting) -> Any:
    part = Part(partial(frames.read_frame, frame, 0), (Slice(frames.FRAME, 0),), 0)
    return _like(frame, predicting.collect(part)[0], predicting.schema)


def _like(frame: Any, batches: list[pa.RecordBatch], schema: pa.Schema) -> Any:
    """The predictions in the library of `frame`; a pandas result has the frame's own index."""
    plain = pa.schema(
        field.with_type(pa.string()) if field.type == CATEGORY else field for field in schema
    )
    table = pa.Table.from_batches([batch.cast(plain) for batch in batches], plain)
    if hasattr(frame, "iloc"):
        return table.to_pandas().set_axis(frame.index[table["position"].to_numpy()])
    return type(frame)(table) if frames.library_of(frame) == "polars" else table
