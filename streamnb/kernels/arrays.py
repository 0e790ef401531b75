"""Array annotations. A kernel only reads its plain arrays, and writes those marked `Out`."""

from typing import Annotated, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]
UInt16s: TypeAlias = NDArray[np.uint16]
UInt32s: TypeAlias = NDArray[np.uint32]
UInt64s: TypeAlias = NDArray[np.uint64]
Ints: TypeAlias = NDArray[np.int64]
Float32s: TypeAlias = NDArray[np.float32]
Floats: TypeAlias = NDArray[np.float64]

Array = TypeVar("Array")
Out: TypeAlias = Annotated[Array, "written"]


def offsets_of(lengths: NDArray[np.integer]) -> Ints:
    """Where each run starts, and where the last ends, for runs of these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: Ints) -> Ints:
    """For each element, the number of the run that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def run_offsets(values: NDArray[np.integer]) -> Ints:
    """The offsets of the runs of equal values."""
    edges = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=edges[1:-1])
    return np.flatnonzero(edges)


def run_sums(values: Ints, offsets: Ints) -> Ints:
    """The sum of each run; none may be empty."""
    sums: Ints = np.add.reduceat(values, offsets[:-1])
    return sums
