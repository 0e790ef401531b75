"""One type for a copied column, whose type may differ from file to file."""

import json
import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.sources.columns import TEXT, common_type


def widest(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The narrowest type that holds them all and that Parquet can store. Text holds anything."""
    distinct = set(kinds)
    kind = TEXT if TEXT in distinct else common_type(distinct)
    return TEXT if _has_empty_struct(kind) else kind


def converted(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """None if a value would change, as a large integer does in becoming a float."""
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if kind == TEXT:
        return as_text(column)
    try:
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return None


def as_text(column: pa.Array) -> pa.Array:
    """Nested values become JSON."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        return pc.replace_substring(column.cast(TEXT), " ", "T")
    if kind == TEXT or pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column.cast(TEXT)
    texts = [
        value if value is None or isinstance(value, str) else json.dumps(value)
        for value in json_values(column)
    ]
    return pa.array(texts, TEXT)


def json_values(column: pa.Array) -> list[Any]:
    """The values as Python objects that JSON can hold. NaN and infinities become None."""
    return [_json_value(value) for value in column.cast(_convertible(column.type)).to_pylist()]


def _convertible(kind: pa.DataType) -> pa.DataType:
    """Python has no nanoseconds, and no `str` for bytes that are not UTF-8."""
    if pa.types.is_dictionary(kind):
        return _convertible(kind.value_type)
    if kind in (pa.string(), TEXT):
        return pa.large_binary()
    if pa.types.is_temporal(kind):
        return TEXT
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_convertible(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_convertible(kind.key_type), _convertible(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_convertible(kind.value_type))
    return kind


def _json_value(value: Any) -> Any:
    match value:
        case dict():
            return {key: _json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_json_value(item) for item in value]
        case bytes():
            return value.decode(errors="backslashreplace")
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
    return str(value)


def _has_empty_struct(kind: pa.DataType) -> bool:
    children = [kind.field(number).type for number in range(kind.num_fields)]
    return (pa.types.is_struct(kind) and not children) or any(map(_has_empty_struct, children))
