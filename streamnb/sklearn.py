"""A scikit-learn estimator on raw texts, held in memory. Needs the `sklearn` extra."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d

from streamnb.bayes.classifier import Classifier
from streamnb.bayes.counter import Counter, Labels
from streamnb.bayes.prediction import predict_classes, predict_probabilities
from streamnb.bayes.sample import Sample
from streamnb.bayes.sampler import Sampler
from streamnb.bayes.table import CountTable
from streamnb.bayes.tuning import choose_settings
from streamnb.errors import InputError, UsageError, some
from streamnb.features.documents import Document, feature_batches
from streamnb.kernels.arrays import Floats, Ints
from streamnb.options.groups import FeatureOptions, ScoringOptions, Variant
from streamnb.options.parsing import parse
from streamnb.options.settings import Settings
from streamnb.sources.labels import label_text

__all__ = ["TextClassifier"]


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Naive Bayes on raw texts, tuned and calibrated as by `streamnb.train`.

    The parameters are `train`'s feature and scoring options. Once fitted, it has `classes_`,
    the count table `counts_`, and the scoring settings in use, `settings_`.

    >>> model = TextClassifier().fit(["win cash now", "lunch at noon?"], [1, 0])
    >>> model.predict(["cash prize"])
    array([1])
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        *,
        ngrams: int = 1,
        char_ngrams: tuple[int, int] | None = None,
        punctuation: bool = False,
        lowercase: bool = True,
        hash_bits: int = 24,
        variant: Variant | None = None,
        alpha: float | None = None,
        focus: float | None = None,
        prior: str | Mapping[Any, float] | None = None,
        min_documents: int = 1,
        tune: bool = True,
    ) -> None:
        self.ngrams = ngrams
        self.char_ngrams = char_ngrams
        self.punctuation = punctuation
        self.lowercase = lowercase
        self.hash_bits = hash_bits
        self.variant = variant
        self.alpha = alpha
        self.focus = focus
        self.prior = prior
        self.min_documents = min_documents
        self.tune = tune

    def fit(self, X: Iterable[Document], y: ArrayLike) -> Self:
        """Learn these documents, and forget any learned before."""
        self._learn(X, y, None, [])
        self.settings_  # noqa: B018  Tune now, so that predicting is quick from the start.
        return self

    def partial_fit(
        self, X: Iterable[Document], y: ArrayLike, classes: ArrayLike | None = None
    ) -> Self:
        """Learn these documents too. The result is that of one `fit` on all of them.

        New classes are welcome at any time, so `classes` is optional. One that it names has
        probability 0 until it has a document. Tuning waits for the next prediction.
        """
        earlier = getattr(self, "_learned", None)
        others = [self.classes_] if earlier else []
        self._learn(X, y, earlier, others if classes is None else [*others, np.asarray(classes)])
        return self

    def predict(self, X: Iterable[Document]) -> NDArray[Any]:
        """Each document's label, one of `classes_`."""
        check_is_fitted(self)
        classifier = self._learned.classifier
        best = predict_classes(classifier, self._learned.features, X)
        # An array of labels has no null for a document that every class rules out.
        best[best < 0] = classifier.log_prior.argmax()
        return self.classes_[self._columns[best]]

    def predict_proba(self, X: Iterable[Document]) -> Floats:
        """(documents, classes), in the order of `classes_`. Each row sums to 1."""
        check_is_fitted(self)
        classifier = self._learned.classifier
        found = predict_probabilities(classifier, self._learned.features, X)
        found[~found.any(axis=1)] = np.exp(classifier.log_prior)
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self._columns] = found
        return probabilities

    @property
    def counts_(self) -> CountTable:
        check_is_fitted(self)
        return self._learned.table

    @property
    def settings_(self) -> Settings:
        check_is_fitted(self)
        return self._learned.settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _learn(
        self,
        documents: Iterable[Document],
        y: ArrayLike,
        earlier: "_Learned | None",
        other_classes: list[NDArray[Any]],
    ) -> None:
        """The estimator changes only once nothing can fail."""
        features, scoring = self._options()
        if earlier and earlier.features != features:
            raise UsageError("The feature options have changed since the last fit. Call fit.")
        given = column_or_1d(y, warn=True)
        unique_labels(given, *other_classes)  # Refuses fractions, NaN, and a mix of types.
        present, codes = np.unique(given, return_inverse=True)
        table, sample = _count(documents, Labels(_names(present), codes), features)
        if earlier:
            table, sample = earlier.table + table, Sample.union([earlier.sample, sample])
        if not table.n_documents:
            raise InputError("There are no documents to learn.")
        if isinstance(scoring.prior, dict) and (lacking := table.classes.keys() - scoring.prior):
            raise UsageError(f"The prior gives no weight to {some(sorted(lacking))}.")
        classes = np.unique(np.concatenate([c for c in (present, *other_classes) if len(c)]))
        columns = {name: column for column, name in enumerate(_names(classes))}
        self.classes_, self._learned = classes, _Learned(features, scoring, table, sample)
        # The table sorts labels as text, so 10 comes before 2 there.
        self._columns: Ints = np.array([columns[name] for name in table.labels])

    def _options(self) -> tuple[FeatureOptions, ScoringOptions]:
        given = self.get_params()
        if isinstance(self.prior, Mapping):
            given["prior"] = {_name(label): weight for label, weight in self.prior.items()}
        return (
            parse(FeatureOptions, {name: given[name] for name in FeatureOptions.model_fields}),
            parse(ScoringOptions, {name: given[name] for name in ScoringOptions.model_fields}),
        )


@dataclass(frozen=True)
class _Learned:
    """Counts and the tuning sample, and what follows from them once it is asked for."""

    features: FeatureOptions
    scoring: ScoringOptions
    table: CountTable
    sample: Sample

    @cached_property
    def settings(self) -> Settings:
        return choose_settings(self.table, self.sample, self.scoring).settings

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier(self.table, self.settings, self.features.hash_bits)

    def __getstate__(self) -> dict[str, Any]:
        """Weights are large, and quick to derive again."""
        return {name: value for name, value in vars(self).items() if name != "classifier"}


def _count(
    documents: Iterable[Document], labels: Labels, options: FeatureOptions
) -> tuple[CountTable, Sample]:
    counter, sampler = Counter(options.hash_bits, expected_bytes=0), Sampler(options.hash_bits)
    end, n_labels = 0, len(labels.codes)
    for features in feature_batches(documents, options):
        start, end = end, end + len(features.offsets) - 1
        if end > n_labels:
            raise InputError(f"X has more documents than y has labels ({n_labels:,}).")
        batch_labels = Labels(labels.names, labels.codes[start:end])
        counter.add(features, batch_labels)
        sampler.add(features, batch_labels)
    if end < n_labels:
        raise InputError(f"X has fewer documents ({end:,}) than y has labels ({n_labels:,}).")
    return counter.finish().unpack(), sampler.finish().unordered()


def _names(classes: NDArray[Any]) -> list[str]:
    return [_name(label) for label in classes]


def _name(label: Any) -> str:
    """As `train` spells it, except that strings which differ at all stay different classes."""
    value = label.item() if isinstance(label, np.generic) else label
    return value if isinstance(value, str) else str(label_text(value))
