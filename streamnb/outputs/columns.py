"""The columns that say which document a row of output is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from streamnb.errors import StreamnbError, UsageError
from streamnb.kernels.arrays import Ints
from streamnb.outputs.column_types import converted, widest
from streamnb.sources.columns import TEXT
from streamnb.sources.fields import Field
from streamnb.sources.planning import Partition
from streamnb.sources.rows import Rows

CATEGORY = pa.dictionary(pa.int32(), pa.string())
_RESERVED = {
    *("source", "position", "prediction", "probability", "known_features", "top"),
    *("previous", "model_id", "model_version"),
}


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
    possible_id: Field | None = None
    """Watched for where the start of the input had no id, since a later row may have one."""

    def __post_init__(self) -> None:
        names = [output_name(field.name) for field in self.fields]
        if clashes := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"Two output columns would be named '{clashes[0]}'. Keep only one.")

    @property
    def fields(self) -> list[Field]:
        """What to read."""
        return [*filter(None, [self.id or self.possible_id]), *self.kept]

    def untyped(self) -> "Passed":
        return Untyped(self.id, self.kept, {}, self.possible_id)

    def widened(self, name: str, kind: pa.DataType) -> "Passed":
        passed = replace(self, types={**self.types, name: kind})
        is_id_found = self.possible_id and self.possible_id.name == name
        return replace(passed, id=self.possible_id, possible_id=None) if is_id_found else passed

    def schema(self, middle: Sequence[pa.Field]) -> pa.Schema:
        """The id, `source`, `position`, then `middle`, then the kept columns."""
        ids = [self._output_field(self.id)] if self.id else []
        origin = [pa.field("source", CATEGORY), pa.field("position", pa.int64())]
        return pa.schema([*ids, *origin, *middle, *map(self._output_field, self.kept)])

    def batch(self, rows: Rows, sources: Sources, middle: Mapping[str, pa.Array]) -> pa.RecordBatch:
        ids = {output_name(field.name): self._column(field, rows) for field in self._ids(rows)}
        origin = {"source": sources.of(rows), "position": pa.array(rows.positions)}
        kept = {output_name(field.name): self._column(field, rows) for field in self.kept}
        return pa.record_batch({**ids, **origin, **middle, **kept})

    def _output_field(self, field: Field) -> pa.Field:
        return pa.field(output_name(field.name), self.types.get(field.name, TEXT))

    def _ids(self, rows: Rows) -> list[Field]:
        if self.possible_id and not self.id:
            found = rows.values[self.possible_id.name]
            if found.null_count < len(rows):
                raise NarrowColumnError(self.possible_id.name, widest([found.type]))
        return [self.id] if self.id else []

    def _column(self, field: Field, rows: Rows) -> pa.Array:
        column, kind = rows.values[field.name], self.types[field.name]
        is_other = kind != column.type and column.null_count < len(column)
        if is_other and (wider := widest([kind, column.type])) != kind:
            raise NarrowColumnError(field.name, wider)
        if (result := converted(column, kind)) is None:
            raise NarrowColumnError(field.name, TEXT)
        return result


class Untyped(Passed):
    """For JSONL, where each value keeps its own type, so that the job never starts again."""

    def _ids(self, rows: Rows) -> list[Field]:
        if self.possible_id:
            has_any = rows.values[self.possible_id.name].null_count < len(rows)
            return [self.possible_id] if has_any else []
        return [self.id] if self.id else []

    def _column(self, field: Field, rows: Rows) -> pa.Array:
        return rows.values[field.name]


def output_name(name: str) -> str:
    return f"input_{name}" if name in _RESERVED else name
