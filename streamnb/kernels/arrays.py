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
Number = TypeVar("Number", bound=np.generic)
Out: TypeAlias = Annotated[Array, "written"]


def aligned_zeros(size: int, kind: type[Number]) -> NDArray[Number]:
    """Starting at a cache line, since vectors that straddle two are slow."""
    spare = np.zeros(size + 64, kind)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size]


def offsets_of(lengths: NDArray[np.integer]) -> Ints:
    """Where each run starts, and where the last ends, for runs of these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: Ints) -> Ints:
    """For each element, the number of the run that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def run_offsets(*columns: NDArray[np.integer]) -> Ints:
    """The offsets of the runs of equal rows."""
    edges = np.ones(len(columns[0]) + 1, np.bool_)
    edges[1:-1] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(edges)


def run_sums(values: Ints, offsets: Ints) -> Ints:
    """The sum of each run; none may be empty."""
    sums: Ints = np.add.reduceat(values, offsets[:-1])
    return sums
