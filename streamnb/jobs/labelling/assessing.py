"""The task that measures a model on a part of the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.bayes.classifier import Posterior
from streamnb.bayes.counter import Labels
from streamnb.bayes.leave_out import Bags, Copies
from streamnb.bayes.metrics import Outcomes
from streamnb.bayes.table import CountTable
from streamnb.features.extraction import Features, extract
from streamnb.jobs.identity.membership import Membership
from streamnb.jobs.reading.account import Account
from streamnb.jobs.reading.parts import Part
from streamnb.kernels.arrays import Flags, Floats, Ints
from streamnb.model import Model
from streamnb.options.groups import InputOptions
from streamnb.outputs.columns import CATEGORY, Passed, Sources, categories
from streamnb.sources.reader import Request
from streamnb.sources.rows import Keys, Rows
from streamnb.sources.selection import Selection

EXCERPT_CHARACTERS = 2_000
_MISTAKE = pa.schema(
    {
        "label": pa.string(),
        "prediction": CATEGORY,
        "probability": pa.float64(),
        "left_out": pa.bool_(),
        "text": pa.large_string(),
    }
)


@dataclass
class Assessed:
    held_out: Outcomes = field(default_factory=Outcomes)
    left_out: Outcomes = field(default_factory=Outcomes)
    account: Account = field(default_factory=Account)
    mistakes: list[pa.RecordBatch] = field(default_factory=list)


class _Scored(NamedTuple):
    """For each row. Classes are numbers, and -1 is none."""

    truth: Ints
    best: Ints
    confidence: Floats
    of_truth: Floats
    is_left_out: Flags

    @property
    def is_wrong(self) -> Flags:
        wrong: Flags = (self.best != self.truth) | (self.best < 0)
        return wrong

    def record(self, among: Flags, labels: Labels, classes: Sequence[str], into: Outcomes) -> None:
        if among.any():
            facts = (column[among] for column in (self.confidence, self.of_truth))
            chosen = Labels(labels.names, labels.codes[among])
            into.add(chosen, classes, self.truth[among], self.best[among], *facts)


@dataclass(frozen=True)
class Assessing:
    model: Model
    input: InputOptions
    membership: Membership
    passed: Passed
    most_mistakes: int

    @property
    def request(self) -> Request:
        others = *self.membership.fields(), *self.passed.fields
        return Request.for_documents(self.input, self.model.features, *others)

    @property
    def mistake_schema(self) -> pa.Schema:
        return self.passed.schema(_MISTAKE)

    def assess(self, part: Part, *inputs: Any) -> Assessed:
        assessed, selection, sources = Assessed(), Selection.of(self.input), Sources(part.slices)
        table, classes = self.model.table, self.model.table.labels
        names = pa.array(classes, pa.string())
        for rows, labels in part.labelled(self.request, selection, assessed.account, *inputs):
            truth = _class_numbers(labels, table)
            learned = _class_numbers(self.membership.learned_as(rows), table)
            scored = self._score(rows, selection, truth, learned)
            scored.record(~scored.is_left_out, labels, classes, assessed.held_out)
            scored.record(scored.is_left_out, labels, classes, assessed.left_out)
            if self.most_mistakes and scored.is_wrong.any():
                assessed.mistakes.append(self._mistakes(rows, labels, scored, names, sources))
                if sum(map(len, assessed.mistakes)) > 2 * self.most_mistakes:
                    assessed.mistakes = self.worst(assessed.mistakes)
        return assessed

    def merge(self, one: Assessed, other: Assessed) -> Assessed:
        return Assessed(
            one.held_out + other.held_out,
            one.left_out + other.left_out,
            Account.total([one.account, other.account]),
            self.worst(one.mistakes + other.mistakes),
        )

    def worst(self, mistakes: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
        """Most confident first; the sort is stable, so ties stay in input order."""
        if not mistakes:
            return []
        table = pa.Table.from_batches(mistakes).unify_dictionaries()
        order = np.argsort(-table["probability"].to_numpy(), kind="stable")[: self.most_mistakes]
        batches: list[pa.RecordBatch] = table.take(order).to_batches()
        return batches

    def _score(self, rows: Rows, selection: Selection, truth: Ints, learned: Ints) -> _Scored:
        best = np.empty(len(rows), np.int64)
        confidence, of_truth = np.empty((2, len(rows)))
        for chosen, found in self._posteriors(rows, selection, learned):
            best[chosen], confidence[chosen] = found.best, found.confidence()
            of_truth[chosen] = found.probabilities[np.arange(len(chosen)), truth[chosen]]
        of_truth[truth < 0] = 0
        return _Scored(truth, best, confidence, of_truth, learned >= 0)

    def _mistakes(
        self, rows: Rows, labels: Labels, scored: _Scored, classes: pa.Array, sources: Sources
    ) -> pa.RecordBatch:
        wrong = scored.is_wrong
        mistaken = rows.where(wrong)
        texts = mistaken.whole_text(Selection.of(self.input))
        columns = {
            "label": pa.array(labels.names, pa.string()).take(labels.codes[wrong]),
            "prediction": categories(scored.best[wrong], classes),
            "probability": pa.array(scored.confidence[wrong]),
            "left_out": pa.array(scored.is_left_out[wrong]),
            "text": pc.utf8_slice_codeunits(texts, 0, EXCERPT_CHARACTERS),
        }
        return self.passed.batch(mistaken, sources, columns)

    def _posteriors(
        self, rows: Rows, selection: Selection, learned: Ints
    ) -> Iterator[tuple[Ints, Posterior]]:
        """Block by block, with the rows that each is for."""
        for is_left_out in (False, True):
            among = (learned >= 0) == is_left_out
            if not among.any():
                continue
            chosen = np.flatnonzero(among)
            features = extract(rows.where(among).text_columns(selection), self.model.features)
            if is_left_out:
                found = self._left_out(features, learned[among])
            else:
                found = self.model.classifier.posteriors(features.hashes, features.offsets)
            yield from ((chosen[block], posterior) for block, posterior in found)

    def _left_out(self, features: Features, classes: Ints) -> Iterator[tuple[slice, Posterior]]:
        model = self.model.leave_out
        buckets = features.buckets(self.model.features.hash_bits)
        bags = Bags.of(buckets, features.offsets, model.vocabulary)
        copies = Copies(np.arange(len(classes) + 1), classes, np.ones_like(classes))
        return model.posteriors(bags, copies)


def _class_numbers(labels: Labels | Keys, table: CountTable) -> Ints:
    return table.numbers_of(labels.names)[labels.codes]
