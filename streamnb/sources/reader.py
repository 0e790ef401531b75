"""Read a partition, in whatever formats, as batches of rows of an even size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamnb import limits
from streamnb.features.texts import Texts
from streamnb.kernels.arrays import Flags, Ints
from streamnb.options.groups import InputOptions
from streamnb.sources.columns import FEATURES, TEXT, as_role
from streamnb.sources.fields import Field, match_name
from streamnb.sources.files import STDIN, path_values
from streamnb.sources.labels import label_text, untyped_label
from streamnb.sources.planning import Partition
from streamnb.sources.raw import BATCH_BYTES, BATCH_ROWS, Raw
from streamnb.sources.reports import Reading, SliceReport
from streamnb.sources.rows import Keys, Rows


@dataclass(frozen=True)
class Request:
    fields: tuple[Field, ...]
    skips_bad_rows: bool

    @classmethod
    def of(cls, options: InputOptions, fields: Iterable[Field]) -> "Request":
        """Of several fields with one name and role, the first stands."""
        distinct: dict[tuple[str, str], Field] = {}
        for field in fields:
            distinct.setdefault((field.name, field.role), field)
        return cls(tuple(distinct.values()), options.on_bad_row == "skip")


Read = tuple[Reading, Raw]


def read_partition(
    partition: Partition, request: Request, reports: list[SliceReport]
) -> Iterator[tuple[Rows, int]]:
    """Each batch, with the stored bytes that it stands for. Fills `reports` on the way."""
    return even_batches(_read_slices(partition, request, reports), request.fields)


def _read_slices(
    partition: Partition, request: Request, reports: list[SliceReport]
) -> Iterator[Read]:
    for part in partition:
        values = path_values(part.file.origin or part.file.path)
        from_path = {
            field: untyped_label(values[key]) if field.role == "key" else values[key]
            for field in (request.fields if values else ())
            if field.role != "text" and (key := match_name(field.name, values))
        }
        fields = [field for field in request.fields if field not in from_path]
        reading = Reading(part, fields, request.skips_bad_rows)
        reports.append(reading.report)
        for raw in _read_format(reading):
            if from_path:
                stored = iter(raw.columns)
                columns = [
                    pa.repeat(pa.scalar(from_path[field], TEXT), len(raw.positions))
                    if field in from_path
                    else next(stored)
                    for field in request.fields
                ]
                raw = raw._replace(columns=columns)
            yield reading, raw


def _read_format(reading: Reading) -> Iterator[Raw]:
    # Imported here so that a job pays the start-up of only the formats that it meets.
    if reading.file.format == "parquet":
        from streamnb.sources.parquet import read_parquet

        return read_parquet(reading)
    if reading.file.format == "jsonl":
        from streamnb.sources.jsonl import read_jsonl

        return read_jsonl(reading)
    from streamnb.sources.csv import read_csv

    return read_csv(reading)


def even_batches(reads: Iterable[Read], fields: Sequence[Field]) -> Iterator[tuple[Rows, int]]:
    """Join the reads of small files, and cut large ones."""
    held, held_kind, n_bytes, n_rows = list[Read](), None, 0, 0
    for reading, raw in reads:
        if not len(raw.positions):
            continue
        kind = reading.file.format, [column.type for column in raw.columns]
        if held and kind != held_kind:
            yield from _batches(held, fields)
            held, n_bytes, n_rows = [], 0, 0
        held.append((reading, raw))
        held_kind, n_rows = kind, n_rows + len(raw.positions)
        n_bytes += sum(column.get_total_buffer_size() for column in raw.columns)
        if n_bytes > BATCH_BYTES // 2 or n_rows > BATCH_ROWS // 2 or reading.file.path == STDIN:
            yield from _batches(held, fields)
            held, n_bytes, n_rows = [], 0, 0
    if held:
        yield from _batches(held, fields)


def _batches(held: list[Read], fields: Sequence[Field]) -> Iterator[tuple[Rows, int]]:
    readings = {reading.part.number: reading for reading, _ in held}
    first, raws = held[0][0], [raw for _, raw in held]
    columns = [
        as_role(parts[0] if len(parts) == 1 else pa.concat_arrays(parts), field, first.file.path)
        for field, *parts in zip(fields, *(raw.columns for raw in raws), strict=True)
    ]
    positions = np.concatenate([raw.positions for raw in raws])
    files = np.repeat([r.part.number for r, _ in held], [len(raw.positions) for raw in raws])
    if first.file.format != "jsonl" and (faults := _faults(columns, fields)):
        for row, cause in sorted(faults.items()):
            readings[files[row]].reject(int(positions[row]), cause)
        kept = np.ones(len(positions), np.bool_)
        kept[list(faults)] = False
        columns, positions, files = [c.filter(kept) for c in columns], positions[kept], files[kept]
    spell = untyped_label if first.file.format in ("csv", "tsv") else label_text
    stored_bytes = sum(raw.stored_bytes for raw in raws)
    for cut in _cuts(_text_ends(columns, fields)):
        by_role: dict[str, dict[str, pa.Array]] = {"text": {}, "key": {}, "value": {}}
        for field, column in zip(fields, columns, strict=True):
            by_role[field.role][field.name] = column[cut]
        keys = {}
        for name, column in by_role["key"].items():
            encoded = column.dictionary_encode(null_encoding="encode")
            names = [spell(value) for value in encoded.dictionary.to_pylist()]
            keys[name] = Keys(names, encoded.indices.to_numpy().astype(np.int64))
        rows = Rows(by_role["text"], keys, by_role["value"], files[cut], positions[cut])
        yield rows, stored_bytes * len(rows) // len(positions)


def _faults(columns: Sequence[pa.Array], fields: Sequence[Field]) -> dict[int, str]:
    """The rows that are too large, or not UTF-8: neither Parquet nor the CSV parser checks."""
    oversize = np.flatnonzero(np.diff(_text_ends(columns, fields)) > limits.DOCUMENT_BYTES)
    cause = f"larger than the limit of {limits.DOCUMENT_BYTES >> 20} MiB"
    faults = dict.fromkeys(oversize.tolist(), cause)
    for field, column in zip(fields, columns, strict=True):
        if column.type in (TEXT, FEATURES):
            for row in np.flatnonzero(_invalid(column)).tolist() if not _is_valid(column) else ():
                faults[row] = f"field '{field.name}' is not UTF-8 (see --encoding)"
    return faults


def _is_valid(column: pa.Array) -> bool:
    if column.type == TEXT:
        data, offsets = Texts.from_arrow(column)
        if data[offsets[0] : offsets[-1]].max(initial=0) < 128:
            return True
    try:
        (column if column.type == TEXT else column.flatten()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _invalid(column: pa.Array) -> Flags:
    return np.array([not _is_valid(column[row : row + 1]) for row in range(len(column))])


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


def _cuts(ends: Ints) -> Iterator[slice]:
    start = 0
    while start < len(ends) - 1:
        fitting = int(ends.searchsorted(ends[start] + 2 * BATCH_BYTES, "right")) - 1
        stop = min(max(fitting, start + 1), start + BATCH_ROWS)
        yield slice(start, stop)
        start = stop
