"""The count table, which is all that a model learns."""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, TypeVar

import mmh3
import numpy as np

from streamnb import limits
from streamnb.errors import InputError, ModelError
from streamnb.kernels.arrays import Flags, Ints
from streamnb.kernels.tables import CLASS_BITS, add_sorted, sum_rows

_CLASS_MASK = (1 << CLASS_BITS) - 1


class _Summable(Protocol):
    def __len__(self) -> int: ...
    def __add__(self, other: Self, /) -> Self: ...


Table = TypeVar("Table", bound=_Summable)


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
    def class_numbers(self) -> Ints:
        return self.keys & _CLASS_MASK

    def numbers_of(self, labels: Iterable[str | None]) -> Ints:
        """-1 for a label that is no class."""
        return np.array([self._numbers.get(label, -1) for label in labels], np.int64)

    @cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {label: number for number, label in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Flags) -> "CountTable":
        """Some of the rows, with all of the classes."""
        return CountTable(self.classes, *(column[rows] for column in self._columns))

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
        classes = add_classes(self.classes, other.classes)
        left, right = self._renumbered(classes), other._renumbered(classes)
        if not len(left) or not len(right):
            return (left if len(left) else right).without_empty_classes()
        columns = [np.empty(len(left) + len(right), np.int64) for _ in range(3)]
        length = add_sorted(*left._columns, *right._columns, *columns)
        for column in columns:
            column.resize(length, refcheck=False)
        return CountTable(classes, *columns).without_empty_classes()

    def __sub__(self, other: "CountTable") -> "CountTable":
        rest = self + -other
        if min(c.min(initial=0) for c in (rest.class_documents, *rest._columns[1:])) < 0:
            raise ModelError("Cannot take out counts that are not in the model.")
        return rest

    @property
    def _columns(self) -> tuple[Ints, Ints, Ints]:
        return self.keys, self.occurrences, self.documents

    def _renumbered(self, classes: Mapping[str, int]) -> "CountTable":
        keys = self.keys
        if len(classes) != len(self.classes):
            keys = class_moves(self.classes, classes).take(self.class_numbers)
            keys += self.keys
        return CountTable(classes, keys, self.occurrences, self.documents)

    def without_empty_classes(self) -> "CountTable":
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


def stack_table(stack: list[Table], table: Table) -> None:
    """Keep a sum as tables that at least halve in size, so that each row is copied few times."""
    while stack and 2 * len(table) > len(stack[-1]):
        table = stack.pop() + table
    stack.append(table)


def add_classes(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    labels = sorted({*one, *other})
    check_class_count(len(labels))
    return {label: one.get(label, 0) + other.get(label, 0) for label in labels}


def class_moves(before: Iterable[str], after: Iterable[str]) -> Ints:
    """What to add to each class's number. If both lists are sorted, rows stay in order."""
    numbers = {label: number for number, label in enumerate(after)}
    return np.array([numbers.get(label, old) - old for old, label in enumerate(before)], np.int64)


class TooManyClassesError(InputError):
    """The label column has more distinct values than a model can hold."""


def check_class_count(n_classes: int) -> None:
    if n_classes > limits.CLASSES:
        raise TooManyClassesError(f"more than the limit of {limits.CLASSES:,} classes")
