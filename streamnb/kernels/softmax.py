"""From scores to probabilities."""

import math
from typing import Any

from streamnb.kernels.arrays import Floats, Ints, Out
from streamnb.kernels.compiler import helper, kernel
from streamnb.kernels.vectors import (
    LANES,
    lanes_above,
    lanes_of,
    larger_lanes,
    largest_lane,
    load_lanes,
    low_bits_to_exponent,
    store_lanes,
    sum_lanes,
    trailing_zeros,
)

_TIE = 1e-6
"""Dense weights are float32, so scores this close are equal."""

_EXPONENT_BIAS = 1023
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@helper
def _exp(values: Any) -> Any:
    """Of values that are at most 0; NaN gives 0. LLVM would call the library once for each."""
    powers = larger_lanes(values * lanes_of(1 / math.log(2)), lanes_of(-_EXPONENT_BIAS))
    rounder = lanes_of(2**52 + _EXPONENT_BIAS)  # Leaves a float's exponent in the low bits.
    rounded = powers + rounder
    rest, series = (powers - (rounded - rounder)) * lanes_of(math.log(2)), lanes_of(0)
    for coefficient in _TAYLOR:
        series = series * rest + lanes_of(coefficient)
    return series * low_bits_to_exponent(rounded)


@kernel
def softmax(scores: Floats, temperatures: Floats, shares: Out[Floats], best: Out[Ints]) -> None:
    """Rows are padded with minus infinity to whole vectors. `best` is -1 if all are ruled out."""
    width = len(scores) // max(len(best), 1)
    for doc in range(len(best)):
        start, end = doc * width, (doc + 1) * width
        tops, total, winner = lanes_of(-math.inf), lanes_of(0), -1
        for at in range(start, end, LANES):
            tops = larger_lanes(load_lanes(scores, at), tops)
        top, sharpness = lanes_of(largest_lane(tops)), lanes_of(1 / temperatures[doc])
        for at in range(end - LANES, start - 1, -LANES):
            gaps = load_lanes(scores, at) - top
            ties, odds = lanes_above(gaps, lanes_of(-_TIE)), _exp(gaps * sharpness)
            winner = at - start + trailing_zeros(ties) if ties else winner
            store_lanes(shares, at, odds)
            total += odds
        share = lanes_of(1 / max(sum_lanes(total), 1.0))
        for at in range(start, end, LANES):
            store_lanes(shares, at, load_lanes(shares, at) * share)
        best[doc] = winner
