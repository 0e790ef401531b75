"""Counts as tasks hold, merge and save them (see `kernels.packing`)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamnb.bayes.table import CountTable, add_classes, class_moves
from streamnb.kernels import packing
from streamnb.kernels.arrays import UInt64s


@dataclass(frozen=True, eq=False)
class PackedTable:
    """A `CountTable` in a third of the memory, which can only be added to."""

    classes: Mapping[str, int]
    rows: UInt64s

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "PackedTable") -> "PackedTable":
        classes = add_classes(self.classes, other.classes)
        rows = np.empty(len(self) + len(other), np.uint64)
        length = packing.add_rows(self._renumbered(classes), other._renumbered(classes), rows)
        rows.resize(length, refcheck=False)
        return PackedTable(classes, rows)

    def unpack(self) -> CountTable:
        columns = [np.empty(len(self), np.int64) for _ in range(3)]
        length = packing.unpack_rows(self.rows, *columns)
        table = CountTable(self.classes, *(column[:length] for column in columns))
        return table.without_empty_classes()

    def _renumbered(self, classes: Mapping[str, int]) -> UInt64s:
        if len(classes) == len(self.classes):
            return self.rows
        rows = np.empty_like(self.rows)
        packing.renumber_rows(self.rows, class_moves(self.classes, classes), rows)
        return rows
