"""Turn what the formats' readers give into checked batches of an even size."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamnb import limits
from streamnb.errors import InputError, reason
from streamnb.features.texts import Texts
from streamnb.kernels.arrays import Ints
from streamnb.kernels.utf8 import are_utf8
from streamnb.sources.columns import TEXT, as_role
from streamnb.sources.fields import Field
from streamnb.sources.files import STDIN, InputFile
from streamnb.sources.labels import label_text, untyped_label
from streamnb.sources.raw import BATCH_BYTES, BATCH_ROWS, Raw
from streamnb.sources.reports import Reading
from streamnb.sources.rows import Keys, Rows

Read = tuple[Reading, Raw]

_REMEMBERED_LABEL_BYTES = 100
_remembering = functools.cache(functools.lru_cache(2**17, typed=True))
"""Every batch meets the same labels again."""


def even_batches(
    reads: Iterable[Read], fields: Sequence[Field], most_bytes: int
) -> Iterator[tuple[Rows, int]]:
    """Join the reads of small files, and cut large ones."""
    held, held_kind, n_bytes, n_rows = list[Read](), None, 0, 0
    for reading, raw in reads:
        if not len(raw.positions):
            continue
        kind = reading.file.format, [column.type for column in raw.columns]
        if held and kind != held_kind:
            yield from _batches(held, fields, most_bytes)
            held, n_bytes, n_rows = [], 0, 0
        held.append((reading, raw))
        held_kind, n_rows = kind, n_rows + len(raw.positions)
        n_bytes += sum(column.get_total_buffer_size() for column in raw.columns)
        if n_bytes > BATCH_BYTES // 2 or n_rows > BATCH_ROWS // 2 or reading.file.path == STDIN:
            yield from _batches(held, fields, most_bytes)
            held, n_bytes, n_rows = [], 0, 0
    if held:
        yield from _batches(held, fields, most_bytes)


def _batches(
    held: list[Read], fields: Sequence[Field], most_bytes: int
) -> Iterator[tuple[Rows, int]]:
    """`held` are of one format, and agree on their types."""
    file, raws = held[0][0].file, [raw for _, raw in held]
    columns = [
        as_role(parts[0] if len(parts) == 1 else pa.concat_arrays(parts), field, file.name)
        for field, *parts in zip(fields, *(raw.columns for raw in raws), strict=True)
    ]
    positions = np.concatenate([raw.positions for raw in raws])
    files = np.repeat([r.part.number for r, _ in held], [len(raw.positions) for raw in raws])
    text_ends = _text_ends(columns, fields)
    if file.format != "jsonl" and (faults := _faults(columns, fields, text_ends)):
        readings = {reading.part.number: reading for reading, _ in held}
        for row, cause in sorted(faults.items()):
            readings[files[row]].reject(int(positions[row]), cause)
        kept = np.ones(len(positions), np.bool_)
        kept[list(faults)] = False
        columns, positions, files = [c.filter(kept) for c in columns], positions[kept], files[kept]
        text_ends = _text_ends(columns, fields)
    stored_bytes = sum(raw.stored_bytes for raw in raws)
    for cut in _cuts(text_ends, most_bytes):
        rows = Rows({}, {}, {}, files[cut], positions[cut])
        for field, column in zip(fields, columns, strict=True):
            part = column if len(rows) == len(column) else column[cut]
            if field.role == "key":
                rows.keys[field.name] = _keys(part, field, file)
            else:
                (rows.texts if field.role == "text" else rows.values)[field.name] = part
        yield rows, stored_bytes * len(rows) // len(positions)


def _keys(column: pa.Array, field: Field, file: InputFile) -> Keys:
    try:
        encoded = column.dictionary_encode(null_encoding="encode")
        values = encoded.dictionary.to_pylist()
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(
            f"{file.name}: field '{field.name}' holds {column.type} that cannot be compared "
            f"({reason(error)}). Name another with {field.flag}."
        ) from error
    spell = untyped_label if file.format in ("csv", "tsv") else label_text
    if encoded.dictionary.get_total_buffer_size() < _REMEMBERED_LABEL_BYTES * len(values):
        spell = _remembering(spell)
    return Keys(list(map(spell, values)), encoded.indices.to_numpy().astype(np.int64))


def _faults(
    columns: Sequence[pa.Array], fields: Sequence[Field], text_ends: Ints
) -> dict[int, str]:
    """The rows that are too large, or not UTF-8: neither Parquet nor the CSV parser checks."""
    faults = {}
    if text_ends[-1] - text_ends[0] > limits.DOCUMENT_BYTES:
        for row in np.flatnonzero(np.diff(text_ends) > limits.DOCUMENT_BYTES).tolist():
            faults[row] = f"larger than the limit of {limits.DOCUMENT_BYTES >> 20} MiB"
    for field, column in zip(fields, columns, strict=True):
        if (column.type == TEXT or pa.types.is_nested(column.type)) and not _is_valid(column):
            cause = f"field '{field.name}' is not UTF-8 (see --encoding)"
            for row in range(len(column)):
                if not _is_valid(column.take([row])):  # A slice would keep all of a list's values.
                    faults[row] = cause
    return faults


def _is_valid(column: pa.Array) -> bool:
    if column.type == TEXT:
        return are_utf8(*Texts.from_arrow(column))
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _text_ends(columns: Sequence[pa.Array], fields: Sequence[Field]) -> Ints:
    """A running total of the bytes of text, from before the first row to after the last."""
    n_rows = len(columns[0])
    ends = np.zeros(n_rows + 1, np.int64)
    for field, column in zip(fields, columns, strict=True):
        if field.role == "text" and n_rows:
            strings = column if column.type == TEXT else column.values
            offsets = Texts.from_arrow(strings).offsets
            ends += offsets if column.type == TEXT else offsets[column.offsets.to_numpy()]
    return ends


def _cuts(ends: Ints, most_bytes: int) -> Iterator[slice]:
    start = 0
    while start < len(ends) - 1:
        fitting = int(ends.searchsorted(ends[start] + most_bytes, "right")) - 1
        stop = min(max(fitting, start + 1), start + BATCH_ROWS)
        yield slice(start, stop)
        start = stop
