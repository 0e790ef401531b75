"""How far each feature of a mistaken document pulled it from its label."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamnb.bayes.classifier import Classifier
from streamnb.bayes.counter import Counter, Labels
from streamnb.bayes.explanation import Explanation, explain_features
from streamnb.bayes.table import CountTable
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.features.documents import features_of
from streamnb.features.extraction import Features
from streamnb.model import Model

Mistake = Mapping[str, Any]

_MOST_PAIRS_REBUILT = 4_000_000
_CERTAIN = 20.0
"""Stands for the infinite log odds that a feature may have without smoothing."""


class Evidence(NamedTuple):
    odds: dict[str, float]
    """The log odds that one occurrence of a feature adds for the prediction, against the label."""
    is_ready_made: bool


def weigh_mistakes(model: Model, mistakes: Sequence[Mistake]) -> Iterator[Evidence]:
    """A learned document is taken out first, or its rare words would all vouch for its label."""
    # That means deriving the weights again, so a large model takes several out at once.
    step = max(len(mistakes) * len(model.table) // _MOST_PAIRS_REBUILT, 1)
    for start in range(0, len(mistakes), step):
        group = mistakes[start : start + step]
        readings = [_read(model, mistake["text"] or "") for mistake in group]
        learned = [
            (mistake["label"], features)
            for mistake, (features, _) in zip(group, readings, strict=True)
            if mistake["left_out"] and mistake["label"] in model.table.classes
        ]
        classifier, vocabulary = _without(model, learned)
        for mistake, (features, is_ready_made) in zip(group, readings, strict=True):
            found = explain_features(features, classifier, vocabulary, model.features.hash_bits)
            yield Evidence(_odds(found, mistake["prediction"], mistake["label"]), is_ready_made)


def _read(model: Model, excerpt: str) -> tuple[Features, bool]:
    """An excerpt is prose, or ready-made features joined by spaces: whichever the model knows."""
    prose, listed = (features_of([form], model.features) for form in (excerpt, excerpt.split()))
    in_prose, in_list = (model.classifier.scores(f.hashes, f.offsets)[1] for f in (prose, listed))
    return (listed, True) if in_list[0] > in_prose[0] else (prose, False)


def _without(
    model: Model, documents: Sequence[tuple[str, Features]]
) -> tuple[Classifier, Vocabulary]:
    if not documents:
        return model.classifier, model.vocabulary
    counter = Counter(model.features.hash_bits, expected_bytes=0)
    for label, features in documents:
        counter.add(features, Labels([label], np.zeros(1, np.int64)))
    own = counter.finish().unpack()
    # Every class stays, even one that had no other document.
    classes = dict.fromkeys(own.classes, 0)
    rest = model.table + CountTable(classes, own.keys, -own.occurrences, -own.documents)
    # An excerpt may end in half a word, which was never counted.
    table = rest[(rest.documents > 0) & (rest.occurrences > 0)]
    return (
        Classifier(table, model.settings, model.features.hash_bits),
        Vocabulary.of(table, model.settings.min_documents),
    )


def _odds(explanation: Explanation, prediction: str | None, label: str) -> dict[str, float]:
    """Against the runner-up, if the model lacks the label."""
    odds = {}
    for word in explanation.words:
        is_comparable = prediction in word.terms and label in word.terms
        gap = word.terms[prediction or ""] - word.terms[label] if is_comparable else word.evidence
        if not math.isnan(gap):
            odds[word.word] = min(max(gap / word.count, -_CERTAIN), _CERTAIN)
    return odds
