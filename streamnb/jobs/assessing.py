"""The task that measures a model on a part of the input."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.bayes.classifier import Posterior, blocks
from streamnb.bayes.counter import Labels
from streamnb.bayes.leave_out import Bags, Copies
from streamnb.bayes.metrics import Outcomes
from streamnb.features.extraction import Features, extract
from streamnb.jobs.membership import Membership
from streamnb.jobs.parts import Account, Part
from streamnb.kernels.arrays import Ints
from streamnb.model import Model
from streamnb.options.groups import InputOptions
from streamnb.outputs.columns import CATEGORY, Passed, Sources, categories
from streamnb.sources.reader import Request
from streamnb.sources.rows import Rows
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


@dataclass(frozen=True)
class Assessing:
    model: Model
    input: InputOptions
    membership: Membership
    passed: Passed
    most_mistakes: int

    @property
    def request(self) -> Request:
        fields = Selection.of(self.input).fields(labelled=True)
        return Request.of(self.input, fields + self.membership.fields() + self.passed.fields)

    @property
    def mistake_schema(self) -> pa.Schema:
        return self.passed.schema(_MISTAKE)

    def assess(self, part: Part, *inputs: Any) -> Assessed:
        assessed, selection, sources = Assessed(), Selection.of(self.input), Sources(part.slices)
        classes = self.model.table.labels
        numbers = {label: number for number, label in enumerate(classes)}
        names = pa.array(classes, pa.string())
        for rows, labels in part.labelled(self.request, selection, assessed.account, *inputs):
            truth = np.array([numbers.get(name, -1) for name in labels.names])[labels.codes]
            learned_as = self.membership.learned_as(rows)
            learned = np.array([numbers.get(name or "", -1) for name in learned_as.names])[
                learned_as.codes
            ]
            best, confidence, of_truth = np.empty(len(rows), np.int64), *np.empty((2, len(rows)))
            for chosen, found in self._posteriors(rows, selection, learned):
                best[chosen], confidence[chosen] = found.best, found.confidence()
                of_truth[chosen] = found.probabilities[np.arange(len(chosen)), truth[chosen]]
            of_truth[truth < 0] = 0
            for outcomes, among in (
                (assessed.held_out, learned < 0),
                (assessed.left_out, learned >= 0),
            ):
                if among.any():
                    facts = truth[among], best[among], confidence[among], of_truth[among]
                    outcomes.add(Labels(labels.names, labels.codes[among]), classes, *facts)
            wrong = (best != truth) | (best < 0)
            if self.most_mistakes and wrong.any():
                mistaken = rows.where(wrong)
                columns = [
                    pa.array(labels.names, pa.string()).take(labels.codes[wrong]),
                    categories(best[wrong], names),
                    pa.array(confidence[wrong]),
                    pa.array(learned[wrong] >= 0),
                    pc.utf8_slice_codeunits(mistaken.whole_text(selection), 0, EXCERPT_CHARACTERS),
                ]
                middle = dict(zip(_MISTAKE.names, columns, strict=True))
                assessed.mistakes.append(self.passed.batch(mistaken, sources, middle))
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
        buckets = features.hashes & np.uint32((1 << self.model.features.hash_bits) - 1)
        bags = Bags.of(buckets, features.offsets, model.vocabulary)
        copies = Copies(np.arange(len(classes) + 1), classes, np.ones_like(classes))
        for block in blocks(len(classes), 16 * len(self.model.table.labels)):
            yield block, model.posterior(bags.part(block), copies.part(block))
