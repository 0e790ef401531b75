"""The task that labels a part of the input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.bayes.classifier import Posterior
from streamnb.features.extraction import extract
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.parts import Part
from streamnb.model import Model
from streamnb.options.commands import PredictionOptions
from streamnb.options.groups import InputOptions
from streamnb.outputs.columns import CATEGORY, Passed, Sources, categories
from streamnb.outputs.writers import Provenance
from streamnb.sources.columns import TEXT
from streamnb.sources.reader import Request
from streamnb.sources.selection import Selection

_TOP = pa.list_(pa.struct({"label": pa.string(), "probability": pa.float64()}))


def provenance_of(model: Model) -> Provenance:
    return Provenance(model.path, model.id, model.version)


def identity_of(input: InputOptions, options: PredictionOptions) -> dict[str, Any]:
    """The options on which the rows depend."""
    reading = input.model_dump(mode="json", exclude={"label", "format", "on_bad_row"})
    return reading | options.model_dump(mode="json")


@dataclass(frozen=True)
class Predicting:
    model: Model
    input: InputOptions
    options: PredictionOptions
    passed: Passed

    @property
    def request(self) -> Request:
        features = self.model.features
        return Request.for_documents(self.input, features, *self.passed.fields, labelled=False)

    @property
    def schema(self) -> pa.Schema:
        middle = {"prediction": CATEGORY, "probability": pa.float64(), "known_features": pa.int64()}
        if self.options.top:
            middle["top"] = _TOP
        return self.passed.schema(pa.schema(middle))

    @property
    def identity(self) -> dict[str, Any]:
        return identity_of(self.input, self.options)

    def batches(self, part: Part, account: Account, *inputs: Any) -> Iterator[pa.RecordBatch]:
        selection, sources = Selection.of(self.input), Sources(part.slices)
        labels = pa.array(self.model.classifier.labels, pa.string())
        for rows in part.selected(self.request, selection, account, *inputs):
            predictions = self._predict(rows.text_columns(selection), labels)
            yield self.passed.batch(rows, sources, predictions)

    def warm_up(self) -> None:
        """Load the model and the kernels, which otherwise waits for the first document."""
        labels = pa.array(self.model.classifier.labels, pa.string())
        for text in ("plain words", "Déjà vu"):
            self._predict([pa.array([text], TEXT) for _ in self.input.text], labels)

    def collect(self, part: Part, *inputs: Any) -> tuple[list[pa.RecordBatch], Account]:
        account = Account()
        return list(self.batches(part, account, *inputs)), account

    def _predict(self, texts: list[pa.Array], labels: pa.Array) -> dict[str, pa.Array]:
        features = extract(texts, self.model.features)
        posteriors = self.model.classifier.posteriors(features.hashes, features.offsets)
        blocks = [self._reduce(posterior) for _, posterior in posteriors]
        best, confidence, known, *top = map(np.concatenate, zip(*blocks, strict=True))
        chosen = np.where(confidence < self.options.min_probability, -1, best)
        columns = {
            "prediction": categories(chosen, labels),
            "probability": pa.array(confidence, mask=best < 0 if best.min() < 0 else None),
            "known_features": pa.array(known),
        }
        if top:
            columns["top"] = _top_column(top[0], top[1], labels)
        return columns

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
