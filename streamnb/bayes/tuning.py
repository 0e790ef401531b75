"""Choose variant, alpha, focus and temperature from a sample (docs/formulas.md)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from streamnb.bayes.calibration import WORST_GAP, Fit, fit_temperature
from streamnb.bayes.leave_out import LeaveOut
from streamnb.bayes.sample import Sample
from streamnb.bayes.table import CountTable
from streamnb.bayes.trial import Trial
from streamnb.bayes.vocabulary import Vocabulary
from streamnb.kernels.arrays import Floats, Ints
from streamnb.options.groups import COMPLEMENTS, WITHOUT_FOCUS, ScoringOptions, Variant
from streamnb.options.settings import Settings

FEWEST_DOCUMENTS = 30
_ALPHAS = (1.0, 10.0, 3.0, 0.3, 0.1, 0.03, 0.01, 0.001)
_FOCUSES = (0.0, 0.5, 1.0)
_SHORTLIST = 8
_SCORES_AT_ONCE = 2_500

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Tuning:
    """What tuning chose. The accuracies are estimates from the sample."""

    settings: Settings
    documents: int = 0
    accuracy: float | None = None
    textbook_accuracy: float | None = None


class _Grid(NamedTuple):
    """The settings to try. The first is the textbook's, changed only by what was given."""

    variants: Sequence[Variant]
    focuses: Sequence[float]
    alphas: Sequence[float]

    @classmethod
    def around(cls, given: ScoringOptions) -> "_Grid":
        variants: list[Variant] = ["multinomial", "binary"]
        if given.prior is None and given.alpha != 0:
            variants += COMPLEMENTS
        focuses = (0.0,) if given.variant in WITHOUT_FOCUS else _FOCUSES
        return cls(
            [given.variant] if given.variant else variants,
            focuses if given.focus is None else [given.focus],
            _ALPHAS if given.alpha is None else [given.alpha],
        )


def choose_settings(
    table: CountTable, sample: Sample, given: ScoringOptions, parallel_map: Map = map
) -> Tuning:
    textbook = Settings.textbook(given)
    if not given.tune or len(table.classes) < 2 or len(sample) < FEWEST_DOCUMENTS:
        return Tuning(textbook)
    vocabulary = Vocabulary.of(table, given.min_documents)
    trial, grid = Trial.of(sample, vocabulary), _Grid.around(given)
    if len(trial) < FEWEST_DOCUMENTS:
        return Tuning(textbook)
    scored = _ScoredGrid(LeaveOut(vocabulary, textbook), trial, grid, parallel_map)
    hits = (scored.best[trial.texts] == trial.truth[:, None]).T * trial.weights
    candidates = sorted({0, *_shortlist(hits)})
    fits = dict(zip(candidates, parallel_map(scored.fit, candidates), strict=True))

    def surest(numbers: Iterable[int]) -> int:
        return min(numbers, key=lambda number: trial.weights @ fits[number].losses)

    choices, winner = list(product(*grid)), surest(candidates)
    gains = hits[winner] - hits[0], trial.weights * (fits[0].losses - fits[winner].losses)
    if max(map(_paired_z, gains)) < 2:
        winner = surest(n for n in candidates if choices[n][::2] == choices[0][::2])
    chosen = dict(zip(("variant", "focus", "alpha"), choices[winner], strict=True))
    settings = textbook.model_copy(update={**chosen, "temperature": fits[winner].temperature})
    accuracy, textbook_accuracy = (hits[[winner, 0]].sum(1) / len(trial)).tolist()
    return Tuning(settings, len(trial), accuracy, textbook_accuracy)


class _ScoredGrid:
    """Leave-one-out scores of every text under every setting, less each text's best."""

    def __init__(self, model: LeaveOut, trial: Trial, grid: _Grid, parallel_map: Map) -> None:
        self._model, self._trial, self._grid = model, trial, grid
        n_classes, n_settings = len(model.vocabulary.table.classes), len(grid[1]) * len(grid[2])
        self._gaps = np.empty((len(grid.variants), len(trial), n_classes, n_settings), np.float32)
        self._known: Ints = np.empty(len(trial), np.int64)
        best = np.empty((len(trial), len(grid.variants), n_settings), np.int64)
        step = max(_SCORES_AT_ONCE // n_classes, 1)
        blocks = [slice(i, min(i + step, len(trial))) for i in range(0, len(trial), step)]
        for block, winners in zip(blocks, parallel_map(self._score, blocks), strict=True):
            best[block] = winners
        self.best = best.reshape(len(trial), -1)

    def _score(self, block: slice) -> Ints:
        grid, trial = self._grid, self._trial
        absent = self._model.without(
            trial.bags.part(block), trial.copies.part(block), any(grid.focuses)
        )
        self._known[block] = absent.known
        for number, variant in enumerate(grid.variants):
            gaps = self._gaps[number, block]
            scores = self._model.scores(absent, variant, grid.alphas, grid.focuses)
            scores = scores.reshape(gaps.shape)
            np.subtract(scores, np.maximum(scores.max(1, keepdims=True), -1e300), out=gaps)
        gaps = self._gaps[:, block]
        winners: Ints = gaps.argmax(2)
        if grid.alphas[0] == 0:  # A text that every class rules out has no label.
            winners[gaps.max(2) == -np.inf] = -1
        return winners.transpose(1, 0, 2)

    def fit(self, setting: int) -> Fit:
        variant, rest = divmod(setting, self._gaps.shape[3])
        texts = self._trial.texts
        gaps = np.maximum(self._gaps[variant, texts, :, rest].T, -WORST_GAP, order="C")
        gaps -= gaps.max(0)
        return fit_temperature(gaps, self._trial.truth, self._known[texts], self._trial.weights)


def _shortlist(hits: Floats) -> list[int]:
    """The most accurate settings among those that the sample cannot tell from the best."""
    totals = hits.sum(1)
    ranking = np.argsort(-totals, kind="stable")
    disagreements = np.abs(hits - hits[ranking[0]]).sum(1)
    is_close = totals[ranking[0]] - totals <= np.sqrt(disagreements)
    shortlist: list[int] = ranking[is_close[ranking]][:_SHORTLIST].tolist()
    return shortlist


def _paired_z(gains: Floats) -> float:
    return float(gains.mean() / max(gains.std(ddof=1) / np.sqrt(len(gains)), 1e-12))
