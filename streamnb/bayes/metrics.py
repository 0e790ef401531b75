"""Measures of predictions that add up across partitions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamnb.bayes.counter import Labels
from streamnb.kernels.arrays import Floats, Ints

BINS = 15
SMALLEST_PROBABILITY = 1e-15
"""Log loss counts a smaller probability, or a label that the model lacks, as this."""


@dataclass(frozen=True)
class ClassMetrics:
    documents: int
    predicted: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    label: str
    prediction: str | None
    documents: int


@dataclass(frozen=True)
class ReliabilityBin:
    """The documents whose top probability fell in one of 15 equal bins."""

    documents: int
    probability: float
    accuracy: float


@dataclass(frozen=True)
class Metrics:
    documents: int
    accuracy: float
    macro_f1: float
    log_loss: float
    calibration_error: float
    classes: dict[str, ClassMetrics]
    confusions: list[Confusion]
    """Mistakes only, commonest first."""
    reliability: list[ReliabilityBin]


@dataclass
class Outcomes:
    """Running totals, from which every metric follows."""

    pairs: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    loss: float = 0.0
    bins: Floats = field(default_factory=lambda: np.zeros((3, BINS)))
    """Documents, summed probability and hits."""

    def __add__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(self.pairs + other.pairs, self.loss + other.loss, self.bins + other.bins)

    def add(
        self,
        labels: Labels,
        classes: Sequence[str],
        truth: Ints,
        best: Ints,
        confidence: Floats,
        of_truth: Floats,
    ) -> None:
        """`truth` and `best` are class numbers or -1; the others are their probabilities."""
        pairs, counts = np.unique(labels.codes << 32 | best + 1, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            code, predicted = divmod(pair, 1 << 32)
            self.pairs[labels.names[code], classes[predicted - 1] if predicted else None] += count
        self.loss -= np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)).sum().item()
        hits = (best == truth) & (truth >= 0)
        bins = np.minimum((confidence * BINS).astype(np.int64), BINS - 1)
        self.bins += [np.bincount(bins, weights, BINS) for weights in (None, confidence, hits)]

    def metrics(self) -> Metrics | None:
        total = self.pairs.total()
        if not total:
            return None
        actual, predicted = Counter[str](), Counter[str]()
        for (label, prediction), count in self.pairs.items():
            actual[label] += count
            if prediction is not None:
                predicted[prediction] += count
        classes = {
            label: _class_metrics(self.pairs[label, label], actual[label], predicted[label])
            for label in sorted(actual | predicted)
        }
        mistakes = [Confusion(*pair, n) for pair, n in self.pairs.items() if pair[0] != pair[1]]
        return Metrics(
            total,
            self.bins[2].sum().item() / total,
            sum(measures.f1 for measures in classes.values()) / len(classes),
            self.loss / total,
            np.abs(self.bins[1] - self.bins[2]).sum().item() / total,
            classes,
            sorted(mistakes, key=lambda m: (-m.documents, m.label, m.prediction or "")),
            [ReliabilityBin(int(n), p / n, hits / n) for n, p, hits in self.bins.T.tolist() if n],
        )


def _class_metrics(hits: int, actual: int, predicted: int) -> ClassMetrics:
    precision, recall = hits / max(predicted, 1), hits / max(actual, 1)
    return ClassMetrics(actual, predicted, precision, recall, 2 * hits / (actual + predicted))
