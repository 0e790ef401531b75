"""Bring a column of any saved type to the one form that its role has."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.errors import InputError
from streamnb.sources.fields import Field
from streamnb.sources.labels import label_text
from streamnb.sources.raw import respelt
from streamnb.strings import encodable

TEXT, FEATURES = pa.large_string(), pa.large_list(pa.large_string())
_STRINGS = {pa.string(), pa.large_string(), pa.string_view()}
_BINARIES = {pa.binary(), pa.large_binary(), pa.binary_view()}


def plain(column: pa.Array) -> pa.Array:
    """Without dictionaries, and with one type for strings."""
    kind = column.type
    if isinstance(kind, pa.DictionaryType):
        return plain(column.dictionary).take(column.indices)
    if isinstance(kind, pa.BaseExtensionType) and kind.storage_type in _STRINGS:
        return plain(column.storage)
    return column.cast(TEXT) if kind != TEXT and kind in _STRINGS else column


def as_role(column: pa.Array, field: Field, source: str) -> pa.Array:
    """Text becomes TEXT or FEATURES, and a key any flat type. UTF-8 is not checked."""
    column = plain(column)
    kind = column.type
    if field.role == "value" or kind == TEXT:
        return column
    if kind in _BINARIES:
        return column.cast(pa.large_binary()).view(TEXT)
    if column.null_count == len(column):
        return pa.nulls(len(column), TEXT)
    if field.role == "key" and not pa.types.is_nested(kind):
        # Widening float32 directly would turn 0.1 into 0.10000000149.
        return column.cast(TEXT).cast(pa.float64()) if kind == pa.float32() else column
    if field.role == "text" and hasattr(kind, "value_type"):
        inner = getattr(kind.value_type, "value_type", kind.value_type)
        if inner in _STRINGS | _BINARIES | {pa.null()} and not pa.types.is_nested(kind.value_type):
            return column.cast(pa.large_list(pa.large_binary())).view(FEATURES)
    wanted = "text or lists of strings" if field.role == "text" else "single values"
    raise InputError(
        f"{source}: field '{field.name}' holds {kind}, not {wanted}. "
        f"Name another with {field.flag}."
    )


def array_of(values: Sequence[Any], field: Field, source: str) -> pa.Array:
    """A column from Python values."""
    if field.role == "key":
        return pa.array([label_text(value) for value in values], TEXT)
    kinds = {type(value) for value in values} - {type(None)}
    if field.role == "text":
        if len(kinds) > 1 and kinds != {bytes, str}:
            raise _mixed_text(field, source)
        if bytes in kinds and kinds <= {bytes, str}:
            return _long_texts(values)
        return pa.array(values, FEATURES if list in kinds else TEXT if kinds else pa.null())
    if len(kinds) < 2 or kinds == {int, float}:
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            return plain(pa.array(values))
    return pa.array([_value_text(value) for value in values], TEXT)


def _long_texts(values: Sequence[str | bytes | None]) -> pa.Array:
    """Arrow's own builder would copy them each time that it grows."""
    encoded = [value.encode() if isinstance(value, str) else value or b"" for value in values]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, encoded)]))
    is_valid = pa.array([value is not None for value in values]).buffers()[1]
    data = pa.py_buffer(b"".join(encoded))
    return pa.Array.from_buffers(TEXT, len(values), [is_valid, offsets, data])


def concatenate(columns: Sequence[pa.Array], field: Field, source: str) -> pa.Array:
    """Join parts of a JSON field, whose type may change from line to line."""
    if len(columns) == 1:
        return columns[0]
    kinds = {column.type for column in columns if column.null_count < len(column)}
    if len(kinds) > 1 and field.role == "text":
        raise _mixed_text(field, source)
    if len(kinds) > 1 and field.role == "key":
        return pa.concat_arrays([respelt(column, label_text) for column in columns])
    kind = common_type(kinds)
    return pa.concat_arrays([as_type(column, kind) for column in columns])


def common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """The narrowest type that holds them all; text holds anything."""
    schemas = [pa.schema({"": kind}) for kind in kinds - {pa.null()}]
    with contextlib.suppress(pa.ArrowException):
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return TEXT


def as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if kind == TEXT and pa.types.is_nested(column.type):
        return pa.array([_value_text(value) for value in column.to_pylist()], TEXT)
    return column.cast(kind, safe=False)


def _value_text(value: Any) -> str | None:
    if value is None:
        return None
    return encodable(value if isinstance(value, str) else json.dumps(value, default=str))


def _mixed_text(field: Field, source: str) -> InputError:
    return InputError(
        f"{source}: field '{field.name}' holds text in some rows and lists in others. Use one."
    )
