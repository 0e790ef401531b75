"""Predict for documents in memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamnb.bayes.classifier import Classifier, Posterior
from streamnb.features.documents import Document, feature_batches
from streamnb.kernels.arrays import Floats, Ints
from streamnb.options.groups import FeatureOptions


def predict_classes(
    classifier: Classifier, options: FeatureOptions, documents: Iterable[Document]
) -> Ints:
    """Each document's class number, or -1 if every class is ruled out."""
    parts = [found.best for found in _posteriors(classifier, options, documents)]
    return np.concatenate(parts or [np.zeros(0, np.int64)])


def predict_probabilities(
    classifier: Classifier, options: FeatureOptions, documents: Iterable[Document]
) -> Floats:
    parts = [found.probabilities for found in _posteriors(classifier, options, documents)]
    return np.concatenate(parts or [np.zeros((0, len(classifier.labels)))])


def _posteriors(
    classifier: Classifier, options: FeatureOptions, documents: Iterable[Document]
) -> Iterator[Posterior]:
    for features in feature_batches(documents, options):
        yield from (found for _, found in classifier.posteriors(features.hashes, features.offsets))
