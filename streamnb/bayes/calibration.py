"""Fit the temperature that makes probabilities honest."""

from typing import NamedTuple

import numpy as np

from streamnb.kernels.arrays import Float32s, Floats, Ints

_PENALTY = np.array([0.01, 1.0])
_PRIOR = np.array([0.0, 0.5])
"""The fit adds `0.005 (ln a)**2 + (b - 0.5)**2 / 2` to the summed log loss."""

WORST_GAP = 1e4
"""A class that is ruled out stands this far below the best."""


class Fit(NamedTuple):
    temperature: tuple[float, float]
    losses: Floats


class _Point(NamedTuple):
    objective: float
    losses: Floats
    gradient: Floats
    curvature: Floats


def fit_temperature(gaps: Float32s, truth: Ints, known: Ints, weights: Floats) -> Fit:
    """Minimise log loss by Newton's method. `gaps` is (classes, documents), at most 0."""
    true_gaps = gaps[truth, np.arange(len(truth))].astype(np.float64)
    # A document that the model cannot get right at any temperature says nothing about it.
    counted = weights * (true_gaps > -WORST_GAP)
    inputs = np.stack([known > 0, np.log(np.maximum(known, 1))])

    def measure(parameters: Floats) -> _Point:
        sharpness = np.exp(-parameters @ inputs)
        odds = np.exp(np.maximum(gaps * sharpness.astype(np.float32), -60))
        total = odds.sum(0)
        odds *= gaps
        mean = odds.sum(0) / total
        variance = np.einsum("ij,ij->j", odds, gaps) / total - mean**2
        losses = np.log(total) - sharpness * true_gaps
        slope = sharpness * (true_gaps - mean)
        bend = np.maximum(sharpness**2 * variance + np.maximum(-slope, 0), 0)
        offset = parameters - _PRIOR
        return _Point(
            counted @ losses + _PENALTY @ offset**2 / 2,
            losses * (true_gaps > -WORST_GAP),
            inputs @ (counted * slope) + _PENALTY * offset,
            inputs * (counted * bend) @ inputs.T + np.diag(_PENALTY),
        )

    # Start where the typical runner-up is a few nats behind.
    spread = -np.maximum(gaps, -WORST_GAP).mean(0) / np.sqrt(np.maximum(known, 1))
    parameters = np.array([np.log(np.clip(np.median(spread) / 5, 1e-3, 1e3)), 0.5])
    point, length = measure(parameters), 1.0
    for _ in range(40):
        step = np.linalg.solve(point.curvature, point.gradient)
        if length * (step @ point.gradient) < 1e-2:
            break
        step *= length / max(np.abs(step @ inputs).max() / 1.5, 1)
        trial = measure(parameters - step)
        if trial.objective < point.objective:
            parameters, point, length = parameters - step, trial, 1.0
        else:
            length /= 2
    return Fit(
        (float(f"{np.exp(parameters[0]):.4g}"), round(parameters[1].item(), 3)), point.losses
    )
