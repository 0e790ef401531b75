"""Parse many JSONL lines at once with pyarrow, where that is sure to match `json_line`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamnb.kernels.arrays import Bytes, Flags, Ints
from streamnb.kernels.json_shapes import MOST_KEYS, find_shapes, key_mark
from streamnb.sources.fields import Field
from streamnb.sources.json_line import Found
from streamnb.sources.raw import column_at

LONGEST_LINE_BYTES = 999_000
"""pyarrow refuses a longer record."""

_PADDING = r"(?:\s|\\[tnr]|\\u00a0|\xc2\xa0)*"
_TYPES = {
    str: pa.large_string(),
    type(None): pa.large_string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
}


def shapes_of(text: Bytes, offsets: Ints, fields: Sequence[Field]) -> Ints:
    """Lines of one shape are likely to fit one layout."""
    keys = {key for field in fields for key in (field.name, *field.name.split(".")) if key}
    marks = sorted({key_mark(key.encode()) for key in keys})[:MOST_KEYS]
    shapes = np.empty(len(offsets) - 1, np.int64)
    find_shapes(text, offsets, np.array(marks, np.int64), shapes)
    return shapes


class Layout:
    """Where the fields are and what types they have, going by one line."""

    def __init__(self, fields: Sequence[Field], example: Sequence[Found | None]) -> None:
        self._fields, self._paths = fields, list[tuple[str, ...]]()
        tree: dict[str, Any] = {}
        self._is_usable = True
        for field, found in zip(fields, example, strict=True):
            path, value = found or Found((field.name,), None)
            is_list = field.role == "text" and isinstance(value, list)
            kind = pa.large_list(pa.large_string()) if is_list else _TYPES.get(type(value))
            self._paths.append(path)
            self._is_usable &= kind is not None and _put(tree, path, kind)
        for field in fields:  # A line that has the exact name as well must not pass.
            tree.setdefault(field.name, pa.null())
        if self._is_usable:
            self._options = pyarrow.json.ParseOptions(
                pa.schema(_struct(tree)), unexpected_field_behavior="ignore"
            )

    def parse(self, lines: pa.Array) -> list[pa.Array] | None:
        """None if any line needs a closer look. Each must start with { and end with }."""
        if not self._is_usable:
            return None
        offsets = np.frombuffer(lines.buffers()[1], np.int64)[lines.offset :]
        text = lines.buffers()[2].slice(offsets[0], offsets[len(lines)] - offsets[0])
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=text.size + 1)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(text), reading, self._options)
        except pa.ArrowException:
            return None
        if len(table) != len(lines):
            return None
        (batch,) = table.combine_chunks().to_batches()
        columns = [column_at(batch, path) for path in self._paths]
        return None if any(map(_may_be_rounded, columns)) else columns

    def doubtful(self, columns: Sequence[pa.Array], lines: pa.Array) -> Flags:
        """The lines that came out null in a field that they may have under another spelling."""
        doubtful = np.zeros(len(lines), np.bool_)
        for field, path, column in zip(self._fields, self._paths, columns, strict=True):
            if column.null_count:
                nulls = np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False))
                chosen = lines if len(nulls) == len(lines) else lines.take(nulls)
                doubtful[nulls] |= _may_have(chosen, field.name, path)
        return doubtful


def _may_have(lines: pa.Array, name: str, tried: tuple[str, ...]) -> Flags:
    """Whether each line has a key like `name` that the path already tried would miss."""
    if not name.isascii():  # Writers escape such keys, and case folding is beyond a pattern.
        return np.ones(len(lines), np.bool_)
    key, holds_value = re.escape(name.rpartition(".")[2].strip()), r'"\s*:\s*[^\sn]'
    alike = f'(?i)[".]{_PADDING}{key}{_PADDING}{holds_value}'
    found: Flags = pc.match_substring_regex(lines, alike).to_numpy(zero_copy_only=False)
    if found.any() and tried == (name,) and "." not in name:
        # The exact key was tried, so where it occurs it belongs to an inner object.
        suspects = lines.filter(found)
        n_exact = pc.count_substring_regex(suspects, f'"{re.escape(name)}{holds_value}')
        found[found] = pc.count_substring_regex(suspects, alike).to_numpy() > n_exact.to_numpy()
    return found


def _may_be_rounded(column: pa.Array) -> bool:
    return bool(
        pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
    )


def _put(tree: Any, path: Sequence[str], kind: pa.DataType) -> bool:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
        if not isinstance(tree, dict):
            return False
    return bool(tree.setdefault(path[-1], kind) == kind)


def _struct(tree: dict[str, Any]) -> pa.DataType:
    return pa.struct({k: _struct(v) if isinstance(v, dict) else v for k, v in tree.items()})
