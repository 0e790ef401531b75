"""The words of a model: their counts, their odds, and drawing from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import mmh3
import numpy as np

from streamnb.bayes.spellings import Spellings
from streamnb.bayes.variants import Vocabulary, counts_documents
from streamnb.errors import UsageError, some
from streamnb.kernels.arrays import Floats, Ints, run_sums
from streamnb.options.settings import Settings


@dataclass(frozen=True)
class WordInClass:
    occurrences: int
    documents: int
    probability: float


@dataclass(frozen=True)
class WordFacts:
    word: str | None
    """None if the model kept no spelling for the bucket."""
    bucket: int
    occurrences: int
    documents: int
    favours: str | None
    odds: float | None
    """Its probability in the class that it favours, over that in all others together."""
    classes: dict[str, WordInClass]


class Lexicon:
    """Probabilities are the variant's own estimate; for a complement, its plain counterpart."""

    def __init__(
        self, vocabulary: Vocabulary, spellings: Spellings, settings: Settings, hash_bits: int
    ) -> None:
        self._vocabulary, self._table, self._alpha = vocabulary, vocabulary.table, settings.alpha
        self._mask = (1 << hash_bits) - 1
        self._counts = vocabulary.counts(settings.variant)
        if settings.variant in ("bernoulli", "presence"):
            self._sizes, self._n_outcomes = self._table.class_documents.astype(np.float64), 2
        else:
            self._sizes, self._n_outcomes = vocabulary.class_sums(self._counts), len(vocabulary)
        self._by_document = counts_documents(settings.variant)
        # Where words collide, the one in the most documents is written last, and stays.
        order = np.argsort(spellings.documents, kind="stable")
        self._words, self._spelling = spellings.words, np.full(len(vocabulary) + 1, -1)
        self._spelling[vocabulary.find(spellings.buckets(hash_bits))[order]] = order
        self._spelling = self._spelling[:-1]

    def look_up(self, words: Sequence[Sequence[str]], label: str | None) -> list[WordFacts]:
        """Each word comes as the spellings that may be meant; the first known one is used."""
        facts, number = [], None if label is None else self._class_number(label)
        for spellings in words:
            buckets = [mmh3.hash(word, 0, signed=False) & self._mask for word in spellings]
            places = self._vocabulary.find(np.array(buckets))
            best = int(np.argmax(places >= 0))
            if places[best] < 0:
                facts.append(WordFacts(spellings[best], buckets[best], 0, 0, None, None, {}))
            else:
                facts.append(self._facts(places[best], spellings[best], number))
        return facts

    def most_informative(self, label: str | None, top: int) -> list[WordFacts]:
        """Chosen by the low end of the odds' 95% interval, so that no fluke makes the list."""
        vocabulary, number = self._vocabulary, None if label is None else self._class_number(label)
        if not len(vocabulary):
            return []
        # Counted in documents, since one document that repeats a word is one piece of evidence.
        within, sizes = self._table.documents, vocabulary.class_sums(self._table.documents)
        elsewhere = vocabulary.for_each_row(vocabulary.bucket_documents) - within + 0.5
        share = (sizes / np.maximum(sizes.sum() - sizes, 1))[vocabulary.classes]
        merit = within / elsewhere / share * np.exp(-2 * np.sqrt(1 / within + 1 / elsewhere))
        if number is not None:
            merit[vocabulary.classes != number] = 0
        merit = np.maximum.reduceat(merit, vocabulary.offsets[:-1])
        merit[(vocabulary.bucket_documents < 2) & (merit > 0)] *= 1e-12
        chosen = np.argsort(-merit, kind="stable")[:top]
        facts = [self._facts(p, self._spell(p), number) for p in chosen[merit[chosen] > 0].tolist()]
        return sorted(facts, key=lambda word: (word.documents < 2, -(word.odds or 0)))

    def draw(self, label: str, count: int, seed: int | None) -> list[str]:
        """Among the words that have a spelling, if any has."""
        in_class = self._vocabulary.classes == self._class_number(label)
        if not len(self._vocabulary):
            return []
        occurrences = run_sums(self._table.occurrences * in_class, self._vocabulary.offsets)
        weights, is_spelt = occurrences + self._alpha, self._spelling >= 0
        weights = weights * is_spelt if (occurrences * is_spelt).any() else weights
        if not weights.any():
            return []
        drawn = np.random.default_rng(seed).choice(len(weights), count, p=weights / weights.sum())
        return [self._spell(p) or f"#{self._vocabulary.buckets[p]}" for p in drawn.tolist()]

    def _spell(self, place: int) -> str | None:
        return self._words[self._spelling[place]].as_py() if self._spelling[place] >= 0 else None

    def _class_number(self, label: str) -> int:
        if label not in self._table.classes:
            raise UsageError(
                f"The model has no class '{label}' (it has: {some(self._table.labels)})."
            )
        return self._table.labels.index(label)

    def _estimate(self, counts: Ints, sizes: Floats) -> Floats:
        estimates: Floats = (counts + self._alpha) / np.maximum(
            sizes + self._alpha * self._n_outcomes, 1e-300
        )
        return estimates

    def _facts(self, place: int, word: str | None, number: int | None) -> WordFacts:
        rows = slice(*self._vocabulary.offsets[place : place + 2])
        occurrences, documents = np.zeros((2, len(self._sizes)), np.int64)
        occurrences[self._vocabulary.classes[rows]] = self._table.occurrences[rows]
        documents[self._vocabulary.classes[rows]] = self._table.documents[rows]
        counts = documents if self._by_document else occurrences
        within = self._estimate(counts, self._sizes)
        elsewhere = self._estimate(counts.sum() - counts, self._sizes.sum() - self._sizes)
        odds = np.divide(within, elsewhere, out=np.full(len(within), math.inf), where=elsewhere > 0)
        number = int(np.argmax(np.where(counts > 0, odds, 0))) if number is None else number
        columns = zip(occurrences.tolist(), documents.tolist(), within.tolist(), strict=True)
        return WordFacts(
            word,
            self._vocabulary.buckets[place].item(),
            occurrences.sum().item(),
            documents.sum().item(),
            self._table.labels[number],
            odds[number].item() if len(odds) > 1 else None,
            {c: WordInClass(*row) for c, row in zip(self._table.labels, columns, strict=True)},
        )
