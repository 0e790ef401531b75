"""The words of a model: their counts, their odds, and drawing from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import mmh3
import numpy as np

from streamnb.bayes.spellings import Spellings
from streamnb.bayes.variants import counts_documents, counts_of
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.errors import UsageError, some
from streamnb.kernels.arrays import Flags, Floats, Ints, run_sums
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
        self._counts = counts_of(self._table, settings.variant)
        if settings.variant in ("bernoulli", "presence"):
            self._sizes, self._n_outcomes = self._table.class_documents.astype(np.float64), 2
        else:
            self._sizes, self._n_outcomes = vocabulary.class_sums(self._counts), len(vocabulary)
        self._by_document = counts_documents(settings.variant)
        self._words = spellings.words
        self._spelling = _commonest_spellings(vocabulary, spellings, hash_bits)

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
        """Words that favour the class, or any class: the `top` surest, by falling odds."""
        number = None if label is None else self._class_number(label)
        if not len(self._vocabulary):
            return []
        merit = self._merits(number)
        chosen = np.argsort(-merit, kind="stable")[:top]
        places = chosen[merit[chosen] > 0].tolist()
        facts = [self._facts(place, self._spell(place), number) for place in places]
        return sorted(facts, key=lambda word: (word.documents < 2, -(word.odds or 0)))

    def _merits(self, number: int | None) -> Floats:
        """The low end of each word's odds' 95% interval, so that no fluke makes the list.

        It is counted in documents, since one that repeats a word is one piece of evidence.
        A word that is not to be listed gets 0.
        """
        vocabulary, within = self._vocabulary, self._table.documents
        sizes = vocabulary.class_presences
        least = _least_share(within, vocabulary.for_each_row(vocabulary.bucket_documents))
        odds_by_chance = sizes / np.maximum(sizes.sum() - sizes, 1)
        merit = least / (1 - least) / odds_by_chance[vocabulary.classes]
        if number is not None:
            merit[(vocabulary.classes != number) | ~self._is_favoured()] = 0
        merits: Floats = np.maximum.reduceat(merit, vocabulary.offsets[:-1])
        # A word of one document comes last, or not at all if it would be a bare number.
        is_lone = vocabulary.bucket_documents < 2
        merits[is_lone] *= 1e-12
        if len(self._words):
            merits[is_lone & (self._spelling < 0)] = 0
        return merits

    def _is_favoured(self) -> Flags:
        """For each row, whether its word is at least as frequent in its class as in the rest."""
        vocabulary = self._vocabulary
        everywhere = vocabulary.for_each_row(run_sums(self._counts, vocabulary.offsets))
        sizes = self._sizes[vocabulary.classes]
        favoured: Flags = self._counts * self._sizes.sum() >= everywhere * sizes
        return favoured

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
        totals = sizes + self._alpha * self._n_outcomes
        estimates: Floats = (counts + self._alpha) / np.where(totals > 0, totals, 1)
        return estimates

    def _facts(self, place: int, word: str | None, number: int | None) -> WordFacts:
        rows = slice(*self._vocabulary.offsets[place : place + 2])
        occurrences, documents = np.zeros((2, len(self._sizes)), np.int64)
        occurrences[self._vocabulary.classes[rows]] = self._table.occurrences[rows]
        documents[self._vocabulary.classes[rows]] = self._table.documents[rows]
        counts = documents if self._by_document else occurrences
        within = self._estimate(counts, self._sizes)
        elsewhere = self._estimate(counts.sum() - counts, self._sizes.sum() - self._sizes)
        with np.errstate(divide="ignore", over="ignore"):
            odds = within / elsewhere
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


def _least_share(part: Ints, whole: Ints) -> Floats:
    """The low end of Wilson's interval for `part / whole`, at two standard errors."""
    least: Floats = (part + 2 - 2 * np.sqrt(part * (1 - part / whole) + 1)) / (whole + 4)
    return least


def _commonest_spellings(vocabulary: Vocabulary, spellings: Spellings, hash_bits: int) -> Ints:
    """For each place in the vocabulary, the number of its spelling, or -1."""
    # Where words collide, the one in the most documents is written last, and stays.
    order = np.argsort(spellings.documents, kind="stable")
    places = vocabulary.find(spellings.buckets(hash_bits))[order]
    numbers = np.full(len(vocabulary), -1)
    numbers[places[places >= 0]] = order[places >= 0]
    return numbers
