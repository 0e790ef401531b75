"""A sample set against a model: its texts in the model's terms, cut to a work budget."""

from dataclasses import dataclass

import numpy as np

from streamnb.bayes.leave_out import Bags, Copies
from streamnb.bayes.sample import Sample
from streamnb.bayes.variants import Vocabulary
from streamnb.kernels.arrays import Floats, Ints, owners_of, run_offsets, run_sums

MOST_SCORES = 500_000
"""Documents times classes."""

MOST_ENTRIES = 8_000_000
"""For each document and feature, the classes that have seen the feature."""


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
        numbers = {label: number for number, label in enumerate(vocabulary.table.labels)}
        truth = np.array([numbers.get(c, -1) for c in sample.rows["label"].to_pylist()], np.int64)
        rows, truth = sample.rows.filter(truth >= 0), truth[truth >= 0]
        cases = run_offsets(rows["key"].to_numpy())[: MOST_SCORES // len(numbers) + 1]
        bags = Bags.of(*Sample(rows.take(cases[:-1])).buckets(), vocabulary)
        entries = np.cumsum(bags.sums(np.diff(vocabulary.offsets)[bags.words]))
        n_texts = int(entries.searchsorted(MOST_ENTRIES, "right"))
        cases = cases[: n_texts + 1]
        copies, learned = (rows[name].to_numpy()[: cases[-1]] for name in ("copies", "learned"))
        texts, truth = owners_of(cases), truth[: cases[-1]]
        weights = copies / run_sums(copies, cases)[texts]
        return cls(
            bags.part(slice(0, n_texts)), Copies(cases, truth, learned), texts, truth, weights
        )

    def __len__(self) -> int:
        return len(self.bags.offsets) - 1
