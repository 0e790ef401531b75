"""Cut and group files into partitions, from their sizes alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from streamnb.sources.files import InputFile

SMALLEST_BYTES = 8 * 2**20
_WORTH_A_TASK_BYTES = 256 * 2**20
"""Below this, what each task costs matters more than the balance between workers."""

_OPENING_COST_BYTES = 2**15
_COMPRESSION_RATIO = 3
_MOST_PARTITIONS = 10_000


@dataclass(frozen=True, slots=True)
class Slice:
    """The lines, or Parquet row groups, that start in a range of a file's content."""

    file: InputFile
    number: int
    """Tells the files of one job apart."""
    start: int = 0
    end: int | None = None
    """None for the end of the content, whose size may not be known."""
    starts_line: bool = True
    digested: bool = False

    @property
    def n_bytes(self) -> int:
        """As stored."""
        if not self.file.is_splittable:
            return self.file.size
        return (self.file.size if self.end is None else self.end) - self.start

    @property
    def cost(self) -> int:
        ratio = _COMPRESSION_RATIO if self.file.compression else 1
        return self.n_bytes * ratio + _OPENING_COST_BYTES


Partition = tuple[Slice, ...]


def whole_slices(files: Iterable[InputFile]) -> Partition:
    return tuple(Slice(file, number) for number, file in enumerate(files))


def bytes_in(slices: Iterable[Slice]) -> int:
    return sum(part.n_bytes for part in slices)


def partition_size(
    slices: Sequence[Slice], megabytes: float | None, largest: int, workers: int
) -> int:
    """Enough tasks to share out and to resume, but few enough to merge cheaply.

    A long job gets about `largest` with any workers, so it resumes on a cluster of another size.
    """
    if megabytes:
        return max(int(megabytes * 1e6), 1)
    total = sum(part.cost for part in slices)
    workers = max(workers, 2)
    tasks_each = min(max(round(total / workers / _WORTH_A_TASK_BYTES), 1), 4)
    shared = -(-total // (workers * tasks_each))
    if shared > largest:  # A multiple of four tasks leaves no core of a small machine idle last.
        shared = -(-total // (4 * math.ceil(total / largest / 4)))
    return max(shared, SMALLEST_BYTES, total // _MOST_PARTITIONS)


def plan_partitions(slices: Iterable[Slice], size: int) -> list[Partition]:
    """Partitions of about `size` bytes, in input order."""
    partitions: dict[int, list[Slice]] = defaultdict(list)
    before = 0
    for whole in slices:
        for part in _cut(whole, before, size):
            # Placing each by its middle keeps errors from adding up to one short last task.
            middle = part.start - whole.start + part.n_bytes // 2
            offset = whole.cost // 2 if part is whole else middle
            partitions[(before + offset) // size].append(part)
        before += whole.cost
    return [tuple(partition) for partition in partitions.values()]


def _cut(whole: Slice, before: int, size: int) -> list[Slice]:
    """Wherever a partition ends inside it, unless that is near one of its own ends."""
    margin = size // 8 + 1
    inner = range(margin + -(before + margin) % size, whole.n_bytes - margin, size)
    if not inner or not whole.file.is_splittable:
        return [whole]
    return [
        replace(whole, start=whole.start + start, end=whole.start + end, starts_line=not start)
        for start, end in pairwise([0, *inner, whole.n_bytes])
    ]
