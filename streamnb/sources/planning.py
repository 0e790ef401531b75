"""Cut and group files into partitions, from their sizes alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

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
    shared = max(
        total // max(4 * workers, 8), min(total // max(2 * workers, 4), _WORTH_A_TASK_BYTES)
    )
    if shared > largest:  # A multiple of four tasks leaves no core of a small machine idle last.
        shared = -(-total // (4 * math.ceil(total / largest / 4)))
    return max(shared, SMALLEST_BYTES, total // _MOST_PARTITIONS)


def plan_partitions(slices: Iterable[Slice], size: int) -> list[Partition]:
    """Partitions of about `size` bytes, in input order."""
    partitions: dict[int, list[Slice]] = defaultdict(list)
    before = 0
    for whole in slices:
        for part in _cut(whole, size):
            # Placing each by its middle keeps errors from adding up to one short last task.
            partitions[(before + part.cost // 2) // size].append(part)
            before += part.cost
    return [tuple(partition) for partition in partitions.values()]


def _cut(whole: Slice, size: int) -> list[Slice]:
    n_parts = round(whole.n_bytes / size)
    if n_parts < 2 or not whole.file.is_splittable:
        return [whole]
    edges = [whole.start + whole.n_bytes * part // n_parts for part in range(n_parts + 1)]
    return [
        replace(whole, start=edges[part], end=edges[part + 1], starts_line=not part)
        for part in range(n_parts)
    ]
