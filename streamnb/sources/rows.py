"""The one kind of batch that every source is read into."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.features.texts import Texts
from streamnb.kernels.arrays import Flags, Ints
from streamnb.sources.columns import FEATURES, TEXT
from streamnb.sources.selection import SPLIT_SEED, WHOLE, Selection


@dataclass(frozen=True)
class Keys:
    """Row i has the value `names[codes[i]]`, which may be None."""

    names: list[str | None]
    codes: Ints

    def among(self, allowed: tuple[str, ...]) -> Flags:
        return np.array([name in allowed for name in self.names])[self.codes]

    def present(self) -> Flags:
        return np.array([name is not None for name in self.names])[self.codes]


@dataclass(frozen=True)
class Rows:
    texts: dict[str, pa.Array]
    keys: dict[str, Keys]
    values: dict[str, pa.Array]
    files: Ints
    """The number of each row's slice."""
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def where(self, kept: Flags) -> "Rows":
        if kept.all():
            return self
        mask = pa.array(kept)
        return Rows(
            {name: column.filter(mask) for name, column in self.texts.items()},
            {name: Keys(keys.names, keys.codes[kept]) for name, keys in self.keys.items()},
            {name: column.filter(mask) for name, column in self.values.items()},
            self.files[kept],
            self.positions[kept],
        )

    def text_columns(self, selection: Selection) -> list[pa.Array]:
        return [self.texts[name] for name in selection.text]

    def whole_text(self, selection: Selection) -> pa.Array:
        """Lists joined by spaces, and columns by newlines."""
        space, newline = pa.scalar(" ", TEXT), pa.scalar("\n", TEXT)
        columns = [
            pc.binary_join(_without_nulls(column), space) if column.type == FEATURES else column
            for column in self.text_columns(selection)
        ]
        if len(columns) == 1:
            return columns[0]
        return pc.binary_join_element_wise(*columns, newline, null_handling="replace")

    def selected_by(self, selection: Selection) -> Flags:
        selected = np.ones(len(self), np.bool_)
        for column, allowed in selection.where:
            selected &= self.keys[column].among(allowed)
        if selection.split != WHOLE:
            hashes = Texts.from_arrow(self.whole_text(selection)).hashes(SPLIT_SEED)
            selected &= (selection.split[0] <= hashes) & (hashes < selection.split[1])
        return selected


def _without_nulls(lists: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(lists.offsets, lists.values.fill_null(""))
