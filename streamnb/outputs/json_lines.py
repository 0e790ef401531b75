"""Turn a batch into JSONL with Arrow's string functions, since it has no JSON writer."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.features.texts import Texts
from streamnb.outputs.column_types import as_text, json_values
from streamnb.sources.columns import TEXT

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_NEEDS_ESCAPING = r'["\\\x00-\x1f\x7f-\x9f\x{2028}\x{2029}]'
# JSON allows these raw, but they steer terminals or split lines in some readers.
_ALSO_ESCAPED = {point: f"\\u{point:04x}" for point in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def encode_json_lines(batch: pa.RecordBatch, constants: Mapping[str, Any]) -> memoryview:
    """`constants` are added to every line."""
    if not len(batch):
        return memoryview(b"")
    parts: list[Any] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        parts += [f"{', ' if parts else '{'}{_dump(name)}: ", _values(column)]
    ending = "".join(f", {_dump(key)}: {_dump(value)}" for key, value in constants.items())
    data, offsets = Texts.from_arrow(_join(*parts, ending + "}\n", null="null"))
    return data[offsets[0] : offsets[-1]].data


def _join(*parts: Any, null: str | None = None) -> pa.Array:
    columns = (pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    nulls = {"null_handling": "replace", "null_replacement": null} if null else {}
    return pc.binary_join_element_wise(*columns, **nulls)


def _values(column: pa.Array) -> pa.Array:
    """Each value as JSON text, or null."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        if len(column.dictionary) > len(column):
            return _values(column.dictionary_decode())
        return _values(column.dictionary).take(column.indices)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(TEXT)
    if kind == pa.float64():
        text = pc.if_else(pc.is_finite(column), column.cast(TEXT), None)
        # Arrow writes 1.0 as 1, which would make readers take the column for integers.
        is_whole = pc.and_(pc.equal(pc.trunc(column), column), pc.less(pc.abs(column), 1e9))
        return pc.if_else(is_whole, _join(text, ".0"), text)
    if pa.types.is_temporal(kind):
        return _values(as_text(column))
    is_text = kind in (pa.string(), TEXT)
    if is_text and not pc.any(pc.match_substring_regex(column, _NEEDS_ESCAPING)).as_py():
        return _join('"', column.cast(TEXT), '"')
    values = column.to_pylist() if is_text else json_values(column)
    return pa.array([_dump(value) for value in values], TEXT)


def _dump(value: Any) -> str:
    text = _ENCODER.encode(value)
    return text if text.isascii() and "\x7f" not in text else text.translate(_ALSO_ESCAPED)
