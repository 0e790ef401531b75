"""What every format's reader gives: columns as they were saved."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.kernels.arrays import Ints
from streamnb.sources.fields import match_name

BATCH_BYTES = 4 * 2**20
"""Smaller batches spend more time in Python, and larger ones only take more memory."""

BATCH_ROWS = 2**15


class Raw(NamedTuple):
    columns: list[pa.Array]
    """One for each field."""
    positions: Ints
    stored_bytes: int = 0
    """How much of the file it stands for."""


def find_column(name: str, columns: Sequence[pa.Field]) -> list[str] | None:
    """The path to a column: its whole name, or else its dotted parts through structs."""
    types = {column.name: column.type for column in columns}
    if exact := match_name(name, types):
        return [exact]
    outer, _, inner = name.partition(".")
    found = match_name(outer, types)
    if found and inner and pa.types.is_struct(types[found]):
        rest = find_column(inner, types[found].fields)
        return rest and [found, *rest]
    return None


def column_at(batch: pa.RecordBatch, path: Sequence[str] | None) -> pa.Array:
    if path is None:
        return pa.nulls(len(batch))
    column = batch.column(path[0])
    return pc.struct_field(column, path[1:]) if path[1:] else column


def respelt(column: pa.Array, spell: Callable[..., str | None]) -> pa.Array:
    """Apply `spell` to each distinct value."""
    encoded = column.dictionary_encode()
    spellings = [spell(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(spellings, pa.large_string()).take(encoded.indices)
