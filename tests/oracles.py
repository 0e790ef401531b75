"""Slow, obvious versions of the tokeniser and the formulas, to hold the fast ones to."""

import math
import random
import re
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise

import mmh3
import numpy as np

from streamnb.bayes.counter import Counter as TableCounter
from streamnb.bayes.counter import Labels
from streamnb.features.documents import features_of
from streamnb.kernels import folding
from streamnb.options.groups import FeatureOptions
from tests.characters import kind_of

WORDS = FeatureOptions()
VARIANTS = ["multinomial", "binary", "bernoulli", "presence", "complement", "binary-complement"]

_KIND_LETTERS = {
    folding.LETTER: "L",
    folding.UNSPACED: "U",
    folding.PUNCTUATION: "P",
    folding.EMOJI: "E",
    folding.EMOJI_TAIL: "T",
    folding.JOINER: "J",
    folding.FLAG_HALF: "F",
}
_WORD = re.compile("L+|U|P|FF?|[ET](?:T|JE)*")


def plain_features(text, options=WORDS):
    characters = [c for c in unicodedata.normalize("NFC", text) if kind_of(c) != folding.IGNORED]
    kinds = "".join(_KIND_LETTERS.get(kind_of(c), " ") for c in characters)
    if not options.punctuation:
        kinds = kinds.replace("P", " ")
    if options.lowercase:
        characters = [c.lower().replace("ς", "σ") for c in characters]
    words = ["".join(characters[slice(*match.span())]) for match in _WORD.finditer(kinds)]
    features = [
        characters[i] + characters[i + 1]
        for i, pair in enumerate(pairwise(kinds))
        if pair == ("U", "U")
    ]
    for size in range(1, options.ngrams + 1):
        features += map(" ".join, _runs(words, size))
    shortest, longest = options.char_ngrams or (1, 0)
    for word in words:
        for size in range(shortest, longest + 1):
            features += _runs(word if size == 1 else f"<{word}>", size)
    return features


def _runs(items, size):
    return [items[start : start + size] for start in range(len(items) - size + 1)]


def bucket_of(feature, hash_bits=24):
    return mmh3.hash(feature, 0, signed=False) % 2**hash_bits


def random_corpus(seed, n_documents, n_classes, n_words=200, longest=12):
    """(label, text) pairs. Word frequencies fall off quickly, and each class has favourites."""
    chance, pairs = random.Random(seed), []
    for number in range(n_documents):
        label = number if number < n_classes else chance.randrange(n_classes)
        ranks = [int(n_words ** chance.random()) for _ in range(chance.randint(0, longest))]
        words = [f"w{(rank + 7 * label * (chance.random() < 0.4)) % n_words}" for rank in ranks]
        pairs.append((f"c{label:03}", " ".join(words)))
    return pairs


def labels_of(pairs):
    names, codes = np.unique([label for label, _ in pairs], return_inverse=True)
    return Labels(names.tolist(), codes)


def table_of(pairs, options=WORDS, batch_size=10_000):
    """The real count table, with no files."""
    counter = TableCounter(options.hash_bits, 0)
    for start in range(0, len(pairs), batch_size):
        batch = pairs[start : start + batch_size]
        counter.add(features_of([text for _, text in batch], options), labels_of(batch))
    return counter.finish().unpack()


class PlainModel:
    """docs/formulas.md, line by line, on texts of words separated by spaces."""

    def __init__(self, pairs, settings):
        self.settings = settings
        self.sizes = Counter(label for label, _ in pairs)
        self.labels = sorted(self.sizes)
        frequency = Counter(word for _, text in pairs for word in set(text.split()))
        self.seen = {w: n for w, n in frequency.items() if n >= settings.min_documents}
        self.occurrences, self.documents = defaultdict(Counter), defaultdict(Counter)
        for label, text in pairs:
            self.occurrences[label].update(self._known(text))
            self.documents[label].update(set(self._known(text)))

    def probabilities(self, text):
        words = self._known(text)
        scores = np.array([self._score(label, words) for label in self.labels])
        if scores.max() == -math.inf:
            return np.zeros(len(scores))
        odds = np.exp(scores - scores.max())
        return odds / odds.sum()

    def _known(self, text):
        return [word for word in text.split() if word in self.seen]

    def _prior(self, label):
        prior, size = self.settings.prior, self.sizes[label]
        if isinstance(prior, dict):
            return prior[label]
        return {"smoothed": size + 1, "empirical": size, "uniform": 1}[prior]

    def _score(self, label, words):
        variant, alpha = self.settings.variant, self.settings.alpha
        score = math.log(self._prior(label))
        if not words:
            return score
        if variant in ("bernoulli", "presence"):
            for word in self.seen:
                p = (self.documents[label][word] + alpha) / (self.sizes[label] + 2 * alpha)
                if word in words or variant == "bernoulli":
                    score += _log(p if word in words else 1 - p)
            return score
        counts = self.occurrences
        if "binary" in variant:
            counts, words = self.documents, set(words)
        among = [c for c in self.labels if (c == label) != ("complement" in variant)]
        total = sum(counts[c].total() for c in among) + alpha * len(self.seen)
        terms = 0
        for word in words:
            count = sum(counts[c][word] for c in among) + alpha
            if not count:
                return -math.inf
            terms += self._focus(word) * math.log(count / total)
        return -terms if "complement" in variant else score + terms

    def _focus(self, word):
        n_classes, frequency = len(self.labels), self.seen[word]
        if not self.settings.focus or n_classes < 2:
            return 1
        p = [self.documents[c][word] / max(self.documents[c].total(), 1) for c in self.labels]
        q = (frequency * np.array(p) / sum(p) + 1 / n_classes) / (frequency + 1)
        return max(1 + q @ np.log(q) / math.log(n_classes), 0) ** self.settings.focus


def _log(probability):
    return math.log(probability) if probability else -math.inf
