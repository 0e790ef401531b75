"""A loaded model: one version, ready to predict and to explain."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from streamnb.bayes.classifier import Classifier
from streamnb.bayes.explanation import Explanation, explain_features
from streamnb.bayes.leave_out import LeaveOut
from streamnb.bayes.lexicon import Lexicon, WordFacts
from streamnb.bayes.prediction import predict_classes, predict_probabilities
from streamnb.bayes.table import CountTable
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.errors import ModelError
from streamnb.features.documents import Document, features_of, spellings_of
from streamnb.options.commands import GenerateOptions, Reads, WordsOptions
from streamnb.options.groups import FeatureOptions
from streamnb.options.parsing import parse
from streamnb.options.settings import Settings
from streamnb.sources.labels import label_text
from streamnb.store.version import Version

T = TypeVar("T")

_MODELS_PER_PROCESS = 2
_unpickled: OrderedDict[str, "Model"] = OrderedDict()
_unpickling = threading.Lock()


def load(path: str | PathLike[str], at: int | None = None) -> "Model":
    """Open a model's newest version, or version `at`."""
    model = Model.open(parse(Reads, {"model": path, "at": at}))
    model.classifier  # noqa: B018  Read now, so that a later `prune` cannot take it away.
    return model


class Model:
    """Immutable and safe to share between threads.

    It pickles as its path and version, and each process that receives it loads it once.
    A document is a string; or a list of ready-made features; or a tuple of those, one for
    each text column.
    """

    def __init__(self, path: str, version: int, manifest_id: str) -> None:
        # Nothing is read yet: a Dask scheduler unpickles tasks too, and may not see the files.
        self.path, self.version, self.id = path, version, manifest_id
        self._parts: dict[str, Any] = {}
        self._lock = threading.RLock()

    @classmethod
    def of(cls, stored: Version) -> "Model":
        model = cls(stored.directory.location, stored.number, stored.manifest.id)
        model._parts["stored"] = stored
        return model

    @classmethod
    def open(cls, options: Reads) -> "Model":
        return cls.of(Version.open(options.model, options.at))

    def __repr__(self) -> str:
        return f"<streamnb.Model {self.path!r} version {self.version}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.path, self.version, self.id)

    @property
    def classes(self) -> list[str]:
        """The labels, in sorted order, which is that of `predict_proba`'s columns."""
        return list(self.table.labels)

    @overload  # A string is also an iterable of strings, but means one document here.
    def predict(self, documents: str) -> str | None: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, documents: Iterable[Document]) -> list[str | None]: ...

    def predict(self, documents: str | Iterable[Document]) -> str | list[str | None] | None:
        """The label of one text, or a list of labels for many documents.

        A label is None only if every class rules the document out, which takes `alpha=0`.
        """
        if isinstance(documents, str):
            return self.predict([documents])[0]
        labels = self._once("labels", lambda: np.array([*self.table.labels, None], object))
        best = predict_classes(self.classifier, self.features, documents)
        predictions: list[str | None] = labels[best].tolist()
        return predictions

    def predict_proba(self, documents: str | Iterable[Document]) -> NDArray[np.float64]:
        """Each class's probability: one row for one text, or (documents, classes) for many."""
        if isinstance(documents, str):
            return self.predict_proba([documents]).ravel()
        return predict_probabilities(self.classifier, self.features, documents)

    def explain(self, document: Document) -> Explanation:
        """Why a document gets its label, word by word."""
        features = features_of([document], self.features)
        return explain_features(features, self.classifier, self.vocabulary, self.features.hash_bits)

    def words(
        self, words: str | Iterable[str] = (), *, class_: str | None = None, top: int = 20
    ) -> list[WordFacts]:
        """Counts and odds of the given words, or else of the `top` most informative."""
        given = {"model": self.path, "words": words, "class_": label_text(class_), "top": top}
        asked = parse(WordsOptions, given)
        if not asked.words:
            return self._lexicon.most_informative(asked.class_, asked.top)
        spellings = [spellings_of(word, self.features) for word in asked.words]
        return self._lexicon.look_up(spellings, asked.class_)

    def generate(self, class_: str, words: int = 20, *, seed: int | None = None) -> list[str]:
        """Draw words from a class's multinomial estimate."""
        given = {"model": self.path, "class_": label_text(class_), "words": words, "seed": seed}
        asked = parse(GenerateOptions, given)
        return self._lexicon.draw(asked.class_, asked.words, asked.seed)

    @property
    def stored(self) -> Version:
        return self._once("stored", self._open)

    @property
    def features(self) -> FeatureOptions:
        return self.stored.recipe.features

    @property
    def settings(self) -> Settings:
        return self.stored.recipe.settings

    @property
    def table(self) -> CountTable:
        return self._once("table", self._read_table)

    @property
    def classifier(self) -> Classifier:
        return self._once(
            "classifier", lambda: Classifier(self.table, self.settings, self.features.hash_bits)
        )

    @property
    def leave_out(self) -> LeaveOut:
        return self._once("leave_out", lambda: LeaveOut(self.vocabulary, self.settings))

    @property
    def vocabulary(self) -> Vocabulary:
        return self._once(
            "vocabulary", lambda: Vocabulary.of(self.table, self.settings.min_documents)
        )

    @property
    def _lexicon(self) -> Lexicon:
        def build() -> Lexicon:
            spellings = self.stored.spellings()
            return Lexicon(self.vocabulary, spellings, self.settings, self.features.hash_bits)

        return self._once("lexicon", build)

    def _open(self) -> Version:
        stored = Version.open(self.path, self.version)
        if stored.manifest.id != self.id:
            raise ModelError(f"{self.path} is no longer the model that was loaded. Load it again.")
        return stored

    def _read_table(self) -> CountTable:
        if not self.stored.manifest.documents:
            raise ModelError(
                f"Version {self.version} of {self.path} has no documents. Add some with `update`."
            )
        return self.stored.table

    def _once(self, name: str, build: Callable[[], T]) -> T:
        if name not in self._parts:
            with self._lock:
                if name not in self._parts:
                    self._parts[name] = build()
        part: T = self._parts[name]
        return part


def _unpickle(path: str, version: int, manifest_id: str) -> Model:
    """Every task that a process receives shares one model. The least recently used is dropped."""
    with _unpickling:
        key = f"{manifest_id} {path}"
        _unpickled.setdefault(key, Model(path, version, manifest_id))
        _unpickled.move_to_end(key)
        if len(_unpickled) > _MODELS_PER_PROCESS:
            _unpickled.popitem(last=False)
        return _unpickled[key]
