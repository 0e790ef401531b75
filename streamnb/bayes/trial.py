"""A sample set against a model: its texts in the model's terms, cut to a work budget."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamnb.bayes.leave_out import Bags, Copies
from streamnb.bayes.sample import Sample
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.kernels.arrays import Floats, Ints, owners_of, run_offsets, run_sums

MOST_SCORES = 500_000
"""Documents times classes."""

MOST_ENTRIES = 8_000_000
"""For each document and feature, the classes that have seen the feature."""

_FEATURES_AT_ONCE = 2**17


@dataclass(frozen=True)
class Trial:
    """Each text counts once; one with several labels has a case for each, by its share."""

    bags: Bags
    copies: Copies
    texts: Ints
    """The text of each case."""
    truth: Ints
    weights: Floats

    @classmethod
    def of(cls, sample: Sample, vocabulary: Vocabulary) -> "Trial":
        """Rows with a label that the model lacks are passed over."""
        truth, n_classes = vocabulary.table.numbers_of(sample.labels), len(vocabulary.table.classes)
        rows = np.flatnonzero(truth >= 0)
        cases = run_offsets(sample.keys[rows])[: MOST_SCORES // n_classes + 1]
        bags = Bags.joined(list(_affordable_bags(sample[rows[cases[:-1]]], vocabulary)))
        cases = cases[: len(bags.offsets)]
        rows, texts = rows[: cases[-1]], owners_of(cases)
        truth, copies = truth[rows], sample.copies[rows]
        weights = copies / run_sums(copies, cases)[texts]
        return cls(bags, Copies(cases, truth, sample.learned[rows]), texts, truth, weights)

    def __len__(self) -> int:
        return len(self.bags.offsets) - 1


def _affordable_bags(texts: Sample, vocabulary: Vocabulary) -> Iterator[Bags]:
    """A few texts at a time, so that none is looked up far past the budget."""
    budget = float(MOST_ENTRIES)
    for buckets, offsets in texts.groups(_FEATURES_AT_ONCE):
        bags = Bags.of(buckets, offsets, vocabulary)
        sizes = vocabulary.offsets.take(bags.words + 1) - vocabulary.offsets.take(bags.words)
        entries = np.cumsum(bags.sums(sizes))
        yield bags.part(slice(0, int(entries.searchsorted(budget, "right"))))
        if (budget := budget - entries[-1]) < 0:
            return
