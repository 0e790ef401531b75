"""Lay a document's evidence over its text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamnb.features.documents import features_of, folded
from streamnb.model import Model
from streamnb.options.groups import FeatureOptions
from streamnb.report.evidence import Evidence, Mistake, weigh_mistakes
from streamnb.strings import printable

_SHADES = 4


class Piece(NamedTuple):
    """A stretch of an excerpt."""

    text: str
    odds: float = 0.0
    """Log odds for the prediction, against the label."""
    shade: int = 0
    """From 1 for faint evidence to 4 for the document's strongest; 0 is not highlighted."""


class _Word(NamedTuple):
    spelling: str
    start: int
    end: int


def highlight_mistakes(model: Model, mistakes: Sequence[Mistake]) -> Iterator[list[Piece]]:
    for mistake, evidence in zip(mistakes, weigh_mistakes(model, mistakes), strict=True):
        yield highlight(mistake["text"] or "", evidence, model.features)


def highlight(text: str, evidence: Evidence, options: FeatureOptions) -> list[Piece]:
    """The whole text, in pieces."""
    if evidence.is_ready_made:
        words = [_Word(match[0], *match.span()) for match in re.finditer(r"\S+", text)]
        odds = [evidence.odds.get(word.spelling, 0.0) for word in words]
    else:
        text = unicodedata.normalize("NFC", text)
        words = list(_locate_words(text, options))
        odds = _word_odds(words, evidence.odds, options)
    strongest = max([*map(abs, odds), 1e-6])
    pieces, done = [], 0
    for word, gap in zip(words, odds, strict=True):
        if shade := round(_SHADES * abs(gap) / strongest):
            pieces.append(Piece(_shown(text[done : word.start])))
            pieces.append(Piece(_shown(text[word.start : word.end]), gap, shade))
            done = word.end
    return [*pieces, Piece(_shown(text[done:]))]


def _locate_words(text: str, options: FeatureOptions) -> Iterator[_Word]:
    """The tokeniser says what the words are; they are then looked for in order."""
    words_only = options.model_copy(update={"ngrams": 1, "char_ngrams": None})
    (spellings,) = _spelt_features([text], words_only)
    # Folding may lengthen a letter, as it does İ, so each folded letter remembers its place.
    letters = [folded(letter, options) for letter in text]
    places = [place for place, letter in enumerate(letters) for _ in letter]
    haystack, done = "".join(letters), 0
    for spelling, parts in zip(spellings, _spelt_features(spellings, words_only), strict=True):
        is_pair = len(parts) > 1  # Of two characters, which are words in their own right.
        if not is_pair and (start := haystack.find(spelling, done)) >= 0:
            done = start + len(spelling)
            yield _Word(spelling, places[start], places[done - 1] + 1)


def _word_odds(words: list[_Word], odds: dict[str, float], options: FeatureOptions) -> list[float]:
    """A word has its own evidence, its character n-grams', and a share of each longer feature's."""
    spellings = [word.spelling for word in words]
    within_words = options.model_copy(update={"ngrams": min(options.ngrams, 1)})
    totals = [
        sum((odds.get(feature, 0.0) for feature in features), 0.0)
        for features in _spelt_features(spellings, within_words)
    ]
    for feature, run in _longer_features(words, options.ngrams):
        for number in run:
            totals[number] += odds.get(feature, 0.0) / len(run)
    return totals


def _longer_features(words: list[_Word], ngrams: int) -> Iterator[tuple[str, range]]:
    """Word n-grams, and the pairs of scripts without spaces, with the words that each covers."""
    for size in range(2, ngrams + 1):
        for first in range(len(words) - size + 1):
            run = range(first, first + size)
            yield " ".join(words[number].spelling for number in run), run
    for first, (one, other) in enumerate(pairwise(words)):
        if one.end == other.start:
            yield one.spelling + other.spelling, range(first, first + 2)


def _spelt_features(texts: Sequence[str], options: FeatureOptions) -> list[list[str]]:
    features = features_of(texts, options)
    spellings = features.spell(np.arange(len(features.hashes))).to_pylist()
    return [spellings[start:end] for start, end in pairwise(features.offsets.tolist())]


def _shown(text: str) -> str:
    """Line breaks and tabs are layout; any other control character is spelt out."""
    return re.sub(r"[^\t\r\n]+", lambda line: printable(line[0]), text)
