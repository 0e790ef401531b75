"""The columns that say which document a row of output is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamnb.errors import StreamnbError
from streamnb.kernels.arrays import Ints
from streamnb.sources.columns import TEXT, as_type, common_type
from streamnb.sources.fields import Field
from streamnb.sources.planning import Partition
from streamnb.sources.rows import Rows

CATEGORY = pa.dictionary(pa.int32(), pa.string())
_RESERVED = ("source", "position", "prediction", "probability", "known_features", "top")


class NarrowColumnError(StreamnbError):
    """A file has values that a column's planned type cannot hold. The job starts again."""

    def __init__(self, name: str, wider: pa.DataType) -> None:
        super().__init__(name, wider)
        self.name, self.wider = name, wider


def categories(codes: Ints, names: pa.Array) -> pa.Array:
    """A negative code is null."""
    missing = codes < 0
    indices = pa.array(codes.astype(np.int32), mask=missing if missing.any() else None)
    return pa.DictionaryArray.from_arrays(indices, names, safe=False)


class Sources:
    """The path of each row's file."""

    def __init__(self, partition: Partition) -> None:
        paths = {part.number: part.file.path for part in partition}
        self._numbers = np.array(sorted(paths))
        self._paths = pa.array([paths[number] for number in sorted(paths)], pa.string())

    def of(self, rows: Rows) -> pa.Array:
        return categories(self._numbers.searchsorted(rows.files), self._paths)


@dataclass(frozen=True)
class Passed:
    """Input columns that are copied to the output: the id, if there is one, and `--keep`."""

    id: Field | None
    kept: tuple[Field, ...]
    types: Mapping[str, pa.DataType]
    """Empty if the output needs no single schema."""

    @property
    def fields(self) -> list[Field]:
        return [*filter(None, [self.id]), *self.kept]

    def typed(self) -> "Passed":
        """Text for any column whose type could not be found, as in a stream."""
        return replace(self, types={f.name: self.types.get(f.name, TEXT) for f in self.fields})

    def untyped(self) -> "Passed":
        return replace(self, types={})

    def widened(self, error: NarrowColumnError) -> "Passed":
        return replace(self, types={**self.types, error.name: error.wider})

    def schema(self, middle: Sequence[pa.Field]) -> pa.Schema:
        """The id, `source`, `position`, then `middle`, then the kept columns."""
        passed = [pa.field(output_name(f.name), self.types.get(f.name, TEXT)) for f in self.fields]
        origin = [pa.field("source", CATEGORY), pa.field("position", pa.int64())]
        n_ids = bool(self.id)
        return pa.schema([*passed[:n_ids], *origin, *middle, *passed[n_ids:]])

    def batch(self, rows: Rows, sources: Sources, middle: Mapping[str, pa.Array]) -> pa.RecordBatch:
        passed = [
            (output_name(field.name), self._column(field.name, rows)) for field in self.fields
        ]
        origin = [("source", sources.of(rows)), ("position", pa.array(rows.positions))]
        n_ids = bool(self.id)
        if self.id and not self.types and passed[0][1].null_count == len(rows):
            passed, n_ids = passed[1:], 0
        return pa.record_batch(dict([*passed[:n_ids], *origin, *middle.items(), *passed[n_ids:]]))

    def _column(self, name: str, rows: Rows) -> pa.Array:
        column = rows.values[name]
        kind = self.types.get(name, column.type)
        if kind != column.type and column.null_count < len(column):
            if (wider := common_type({kind, column.type})) != kind:
                raise NarrowColumnError(name, wider)
        return as_type(column, kind)


def output_name(name: str) -> str:
    return f"input_{name}" if name in _RESERVED else name
