"""Parse many JSONL lines at once with pyarrow, where that is sure to match `json_line`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamnb.kernels.arrays import Flags
from streamnb.sources.fields import Field
from streamnb.sources.json_line import Found
from streamnb.sources.raw import column_at

LONGEST_LINE_BYTES = 999_000
"""pyarrow refuses a longer record."""

_TYPES = {
    str: pa.large_string(),
    type(None): pa.large_string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
}


class Layout:
    """Where the fields are and what types they have, going by one line."""

    def __init__(self, fields: Sequence[Field], example: Sequence[Found | None]) -> None:
        self._fields, self._paths = fields, list[tuple[str, ...]]()
        tree: dict[str, Any] = {}
        self.is_usable = True
        for field, found in zip(fields, example, strict=True):
            path, value = found or Found((field.name,), None)
            is_list = field.role == "text" and isinstance(value, list)
            kind = pa.large_list(pa.large_string()) if is_list else _TYPES.get(type(value))
            self._paths.append(path)
            self.is_usable &= kind is not None and _put(tree, path, kind)
        for field in fields:  # A line that has the exact name as well must not pass.
            tree.setdefault(field.name, pa.null())
        if self.is_usable:
            self._options = pyarrow.json.ParseOptions(
                pa.schema(_struct(tree)), unexpected_field_behavior="ignore"
            )

    def parse(self, lines: pa.Buffer, n_lines: int) -> list[pa.Array] | None:
        """None if any line needs a closer look. Each must start with { and end with }."""
        if not self.is_usable:
            return None
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=lines.size + 1)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(lines), reading, self._options)
        except pa.ArrowException:
            return None
        if len(table) != n_lines:
            return None
        (batch,) = table.combine_chunks().to_batches()
        columns = [column_at(batch, path) for path in self._paths]
        return None if any(map(_may_be_rounded, columns)) else columns

    def doubtful(self, columns: Sequence[pa.Array], lines: pa.Array) -> Flags:
        """The lines that came out null in a field that they may have under another spelling."""
        doubtful = np.zeros(len(lines), np.bool_)
        for field, column in zip(self._fields, columns, strict=True):
            if column.null_count:
                nulls = np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False))
                name = re.escape(field.name.rpartition(".")[2].strip())
                pattern = rf'(?i)[".]\s*{name}\s*"\s*:\s*[^\sn]'
                matches = pc.match_substring_regex(lines.take(nulls), pattern)
                doubtful[nulls] |= matches.to_numpy(zero_copy_only=False)
        return doubtful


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
