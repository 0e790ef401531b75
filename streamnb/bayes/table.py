"""The count table, which is all that a model learns."""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import mmh3
import numpy as np

from streamnb import limits
from streamnb.errors import InputError, ModelError
from streamnb.kernels.arrays import Ints
from streamnb.kernels.counting import CLASS_BITS, add_sorted, sum_rows

_CLASS_MASK = (1 << CLASS_BITS) - 1


@dataclass(frozen=True, eq=False)
class CountTable:
    """Occurrences and documents of each (bucket, class) pair seen, sorted by bucket then class.

    Tables add and subtract exactly, and are never changed in place.
    """

    classes: Mapping[str, int]
    """Documents of each label, in sorted order; a class's number is its place here."""
    keys: Ints
    occurrences: Ints
    documents: Ints

    @classmethod
    def empty(cls) -> "CountTable":
        nothing = np.zeros(0, np.int64)
        return cls({}, nothing, nothing, nothing)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.classes)

    @cached_property
    def class_documents(self) -> Ints:
        return np.fromiter(self.classes.values(), np.int64, len(self.classes))

    @property
    def n_documents(self) -> int:
        return sum(self.classes.values())

    @property
    def buckets(self) -> Ints:
        return self.keys >> CLASS_BITS

    @property
    def class_numbers(self) -> Ints:
        return self.keys & _CLASS_MASK

    def __len__(self) -> int:
        return len(self.keys)

    def rows_of(self, buckets: Ints) -> tuple[Ints, Ints]:
        """The first row of each bucket, and the row past its last."""
        return (
            self.keys.searchsorted(buckets << CLASS_BITS),
            self.keys.searchsorted(buckets + 1 << CLASS_BITS),
        )

    def digest(self) -> str:
        """Equal for equal counts, however they were reached."""
        parts = []
        for seed in (1, 2):
            salts = [mmh3.hash64(label, seed, signed=False)[0] for label in self.labels]
            rows = sum_rows(self.keys, self.occurrences, self.documents, np.array(salts, np.uint64))
            parts.append((rows, salts, list(self.classes.values())))
        return f"{mmh3.hash128(repr(parts), signed=False):032x}"

    def __neg__(self) -> "CountTable":
        classes = {label: -count for label, count in self.classes.items()}
        return CountTable(classes, self.keys, -self.occurrences, -self.documents)

    def __add__(self, other: "CountTable") -> "CountTable":
        labels = sorted({*self.classes, *other.classes})
        check_class_count(len(labels))
        classes = {c: self.classes.get(c, 0) + other.classes.get(c, 0) for c in labels}
        left, right = self._renumbered(classes), other._renumbered(classes)
        if not len(left) or not len(right):
            return (left if len(left) else right)._without_empty_classes()
        columns = [np.empty(len(left) + len(right), np.int64) for _ in range(3)]
        length = add_sorted(*left._columns, *right._columns, *columns)
        for column in columns:
            column.resize(length, refcheck=False)
        return CountTable(classes, *columns)._without_empty_classes()

    def __sub__(self, other: "CountTable") -> "CountTable":
        rest = self + -other
        if min(c.min(initial=0) for c in (rest.class_documents, *rest._columns[1:])) < 0:
            raise ModelError("Cannot take out counts that are not in the model.")
        return rest

    @property
    def _columns(self) -> tuple[Ints, Ints, Ints]:
        return self.keys, self.occurrences, self.documents

    def _renumbered(self, classes: Mapping[str, int]) -> "CountTable":
        """Both label lists are sorted, so the rows stay in order."""
        keys = self.keys
        if len(classes) != len(self.classes):
            numbers = {label: number for number, label in enumerate(classes)}
            moves = [numbers.get(label, old) - old for old, label in enumerate(self.labels)]
            keys = np.array(moves, np.int64).take(self.class_numbers)
            keys += self.keys
        return CountTable(classes, keys, self.occurrences, self.documents)

    def _without_empty_classes(self) -> "CountTable":
        if all(self.classes.values()):
            return self
        # In a difference of tables, a class's documents may cancel while its rows do not.
        rows = np.bincount(self.class_numbers, minlength=len(self.classes))
        kept = zip(self.classes.items(), rows, strict=True)
        return self._renumbered({label: count for (label, count), n in kept if count or n})


def add_tables(tables: Iterable[CountTable]) -> CountTable:
    """Add the smallest first, so that a large table is copied once."""
    heap = [(len(table), number, table) for number, table in enumerate(tables)]
    heapq.heapify(heap)
    while len(heap) > 1:
        total = heapq.heappop(heap)[2] + heap[0][2]
        heapq.heapreplace(heap, (len(total), heap[0][1], total))
    return heap[0][2] if heap else CountTable.empty()


class TooManyClassesError(InputError):
    """The label column has more distinct values than a model can hold."""


def check_class_count(n_classes: int) -> None:
    if n_classes > limits.CLASSES:
        raise TooManyClassesError(f"more than the limit of {limits.CLASSES:,} classes")
