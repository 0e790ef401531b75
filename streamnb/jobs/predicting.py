"""The task that labels a part of the input."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from streamnb.bayes.classifier import Posterior
from streamnb.features.extraction import extract
from streamnb.jobs.inputs import Inputs
from streamnb.jobs.parts import Account, Part
from streamnb.model import Model
from streamnb.options.commands import PredictionOptions
from streamnb.options.groups import InputOptions
from streamnb.outputs.columns import CATEGORY, NarrowColumnError, Passed, Sources, categories
from streamnb.outputs.writers import Provenance
from streamnb.sources import frames
from streamnb.sources.columns import common_type
from streamnb.sources.fields import Field
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice
from streamnb.sources.reader import Request, read_partition
from streamnb.sources.selection import Selection

T = TypeVar("T")

_FILES_PROBED = 4
_TOP = pa.list_(pa.struct({"label": pa.string(), "probability": pa.float64()}))


def provenance_of(model: Model) -> Provenance:
    return Provenance(model.path, model.id, model.version)


@dataclass(frozen=True)
class Predicting:
    model: Model
    input: InputOptions
    options: PredictionOptions
    passed: Passed

    @property
    def request(self) -> Request:
        return Request.of(
            self.input, Selection.of(self.input).fields(labelled=False) + self.passed.fields
        )

    @property
    def schema(self) -> pa.Schema:
        middle = {"prediction": CATEGORY, "probability": pa.float64(), "known_features": pa.int64()}
        return self.passed.schema(
            pa.schema({**middle, **({"top": _TOP} if self.options.top else {})})
        )

    @property
    def identity(self) -> dict[str, Any]:
        """The options on which the rows depend."""
        reading = self.input.model_dump(mode="json", exclude={"label", "format", "on_bad_row"})
        return reading | self.options.model_dump(mode="json")

    def batches(self, part: Part, account: Account, *inputs: Any) -> Iterator[pa.RecordBatch]:
        classifier, selection = self.model.classifier, Selection.of(self.input)
        labels, sources = pa.array(classifier.labels, pa.string()), Sources(part.slices)
        for rows in part.selected(self.request, selection, account, *inputs):
            features = extract(rows.text_columns(selection), self.model.features)
            found = [
                self._reduce(p) for _, p in classifier.posteriors(features.hashes, features.offsets)
            ]
            best, confidence, known, *top = map(np.concatenate, zip(*found, strict=True))
            middle = {
                "prediction": categories(
                    np.where(confidence < self.options.min_probability, -1, best), labels
                ),
                "probability": pa.array(confidence, mask=best < 0 if best.min() < 0 else None),
                "known_features": pa.array(known),
            }
            if top:
                middle["top"] = _top_column(top[0], top[1], labels)
            yield self.passed.batch(rows, sources, middle)

    def collect(self, part: Part, *inputs: Any) -> tuple[list[pa.RecordBatch], Account]:
        account = Account()
        return list(self.batches(part, account, *inputs)), account

    def _reduce(self, found: Posterior) -> tuple[np.ndarray, ...]:
        """Keep only what is written, so that memory does not follow the number of classes."""
        columns = found.best, found.confidence(), found.known
        if not self.options.top:
            return columns
        ranked = found.probabilities.copy()
        ranked[np.arange(len(ranked)), found.best] += found.best >= 0  # It may have won a near tie.
        order = np.argsort(-ranked, axis=1, kind="stable")[:, : self.options.top]
        return *columns, order, np.take_along_axis(found.probabilities, order, 1)


def _top_column(classes: np.ndarray, probabilities: np.ndarray, labels: pa.Array) -> pa.Array:
    entries = [labels.take(classes.ravel()), pa.array(probabilities.ravel())]
    offsets = np.arange(len(classes) + 1, dtype=np.int32) * classes.shape[1]
    return pa.ListArray.from_arrays(
        offsets, pa.StructArray.from_arrays(entries, fields=_TOP.value_type)
    )


def passed_columns(
    inputs: Inputs, files: Sequence[InputFile], keep: Sequence[str], is_id_given: bool
) -> Passed:
    """Find from the start of a few files whether there is an id, and what types to plan for."""
    identifier = Field(inputs.options.id or "id", "value", "--id" if is_id_given else None)
    kept = tuple(
        Field(name, "value", "--keep") for name in dict.fromkeys(keep) if name != identifier.name
    )
    if inputs.is_stdin:
        return Passed(identifier, kept, {})
    texts = Selection.of(inputs.options).fields(labelled=False)[:1]
    request, kinds = Request((*texts, identifier, *kept), skips_bad_rows=True), defaultdict(set)
    if inputs.frame is not None:
        starts = [frames.read_frame(frames.example_of(inputs.frame), 0, request, [])]
    else:
        filled = [file for file in files if file.size]
        step = max(len(filled) // _FILES_PROBED, 1)
        probed = dict.fromkeys([*filled[::step][:_FILES_PROBED], *filled[-1:]])
        starts = [read_partition((Slice(file, 0),), request, []) for file in probed]
    for batches in starts:
        with contextlib.closing(batches):  # type: ignore[type-var]
            for rows, _ in batches:
                for name, column in rows.values.items():
                    kinds[name] |= {column.type} if column.null_count < len(column) else set()
                break
    has_id = is_id_given or kinds[identifier.name] or identifier.name in keep
    passed = Passed(identifier if has_id else None, kept, {})
    return Passed(
        passed.id, kept, {field.name: common_type(kinds[field.name]) for field in passed.fields}
    )


def widening(passed: Passed, job: Callable[[Passed], T]) -> T:
    """Run a job again whenever a file proves a column's type too narrow."""
    while True:
        try:
            return job(passed)
        except NarrowColumnError as error:
            passed = passed.widened(error)
