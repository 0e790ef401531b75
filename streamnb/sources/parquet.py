"""Stream the row groups of a Parquet slice in small batches."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamnb import locations
from streamnb.errors import InputError, StreamnbError, reason
from streamnb.sources.columns import plain
from streamnb.sources.content import Digester
from streamnb.sources.fields import missing_field
from streamnb.sources.raw import BATCH_BYTES, Raw, column_at, find_column
from streamnb.sources.reports import Reading

_READ_AT_ONCE_BYTES = 4 * 2**20
_FIRST_BATCH_BYTES = 128 * 2**20
_GROWTH = 16
_MOST_BATCH_ROWS = 4096
"""Long documents may follow short ones without warning."""


def read_parquet(reading: Reading) -> Iterator[Raw]:
    try:
        with _opened(reading) as source:
            # With its default buffering, pyarrow holds whole row groups in memory.
            file = pq.ParquetFile(
                source,
                pre_buffer=False,
                buffer_size=2**16 if locations.is_local(reading.file.path) else 2**23,
                page_checksum_verification=True,
            )
            yield from _read_groups(file, reading)
    except StreamnbError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, KeyError) as error:
        raise InputError(
            f"Cannot read {reading.file.path} as Parquet: {reason(error)}. "
            "Replace the file, or leave it out."
        ) from error


@contextlib.contextmanager
def _opened(reading: Reading) -> Iterator[Any]:
    part, file, report = reading.part, reading.file, reading.report
    digester, report.size = Digester(part.start, part.end), file.size
    if file.size <= _READ_AT_ONCE_BYTES:
        data = locations.read(file.path)
        if part.digested:
            digester.feed(0, data)
            report.digest = digester.total()
        yield pa.BufferReader(data)
        return
    opener = pa.OSFile if locations.is_local(file.path) else locations.open_file
    with opener(file.path) as source:
        yield source
    if part.digested:
        with locations.open_file(file.path, read_ahead=True) as stored:
            report.digest = digester.finish(stored, file.size)


def _read_groups(file: pq.ParquetFile, reading: Reading) -> Iterator[Raw]:
    schema = list(file.schema_arrow)
    paths = [find_column(field.name, schema) for field in reading.fields]
    for field, path in zip(reading.fields, paths, strict=True):
        if path is None and field.flag and file.metadata.num_rows:
            raise missing_field(reading.file.path, field, file.schema_arrow.names)
    groups, position, n_rows = _groups_in_slice(file.metadata, reading)
    if not n_rows:
        return
    names = list({".".join(path) for path in paths if path})
    for group in groups:
        for columns in _read_group(file, group, names, paths):
            size = len(columns[0])
            reading.report.rows += size
            yield Raw(
                columns, np.arange(position, position + size), reading.part.n_bytes * size // n_rows
            )
            position += size


def _read_group(
    file: pq.ParquetFile, group: int, names: list[str], paths: list[list[str] | None]
) -> Iterator[list[pa.Array]]:
    sizes = file.metadata.row_group(group)
    first_size = _safe_batch_rows(sizes)
    if first_size >= sizes.num_rows:  # In one call, since each hands the GIL back and forth.
        for batch in file.read_row_group(group, names, use_threads=False).to_batches():
            yield [_expanded(column_at(batch, path)) for path in paths]
        return
    for batch in file.iter_batches(first_size, [group], names, use_threads=False):
        yield (columns := [_expanded(column_at(batch, path)) for path in paths])
        n_bytes = sum(column.get_total_buffer_size() for column in columns)
        fitting = len(batch) * BATCH_BYTES // (n_bytes + 1)
        file.reader.set_batch_size(max(min(fitting, _GROWTH * len(batch), _MOST_BATCH_ROWS), 1))


def _expanded(column: pa.Array) -> pa.Array:
    """A dictionary would hide how large its rows are."""
    return plain(column) if isinstance(column, pa.DictionaryArray) else column


def _safe_batch_rows(group: pq.RowGroupMetaData) -> int:
    """How many rows to read first. What they decode to sets the size of the next batch.

    The metadata understates dictionary-encoded text: each row may repeat all of the group's bytes.
    """
    worst_row_bytes: int = max(group.total_byte_size, 1)
    return max(min(_FIRST_BATCH_BYTES // worst_row_bytes, _MOST_BATCH_ROWS), 1)


def _groups_in_slice(metadata: pq.FileMetaData, reading: Reading) -> tuple[list[int], int, int]:
    """The row groups, the row at which they start, and how many rows they have.

    Groups are placed by their share of the rows, which needs no column metadata.
    """
    part, size = reading.part, reading.file.size
    if part.n_bytes == size:
        return list(range(metadata.num_row_groups)), 0, metadata.num_rows
    sizes = np.array([metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)])
    middles = (np.cumsum(sizes) - sizes / 2) / max(sizes.sum(), 1) * (size - 1)
    first, past = middles.searchsorted([part.start, part.start + part.n_bytes]).tolist()
    return list(range(first, past)), int(sizes[:first].sum()), int(sizes[first:past].sum())
