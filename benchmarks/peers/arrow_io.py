"""Share a corpus among workers, read it in batches and write predictions, with pyarrow."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.peers.job import CORES

Piece = tuple[str, int | None]
"""A file, and one of its row groups or None for all of it."""

BATCH_BYTES = 8 * 10**6
_WORTH_SPLITTING_BYTES = 16 * 10**6


def shares(files: Sequence[str]) -> list[list[Piece]]:
    """One share of the corpus for each core, as far as it can be split."""
    pieces: list[Piece] = []
    for file in files:
        if file.endswith(".parquet") and os.path.getsize(file) > _WORTH_SPLITTING_BYTES:
            pieces += [(file, group) for group in range(pq.read_metadata(file).num_row_groups)]
        else:
            pieces.append((file, None))
    return [pieces[core::CORES] for core in range(min(CORES, len(pieces)))]


def decode(piece: Piece, columns: list[str], n_bytes: int) -> Iterator[pa.RecordBatch]:
    """Batches of about `n_bytes`, on this thread alone."""
    path, group = piece
    if path.endswith(".parquet"):
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
        groups = range(file.num_row_groups) if group is None else [group]
        for number in groups:
            sizes = file.metadata.row_group(number)
            n_rows = max(1, sizes.num_rows * n_bytes // max(sizes.total_byte_size, 1))
            yield from file.iter_batches(min(n_rows, 50_000), [number], columns, use_threads=False)
        return
    from pyarrow import json

    schema = pa.schema(dict.fromkeys(columns, pa.string()))
    yield from json.open_json(
        pa.input_stream(path),
        json.ReadOptions(use_threads=False, block_size=n_bytes),
        json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def batches(share: Iterable[Piece], columns: list[str]) -> Iterator[pa.RecordBatch]:
    """Small files are joined, so that a tool's cost for each call does not count against it."""
    pending, n_bytes = [], 0
    for piece in share:
        for batch in decode(piece, columns, BATCH_BYTES):
            pending.append(batch)
            n_bytes += batch.nbytes
            if n_bytes >= BATCH_BYTES // 2:
                yield pa.concat_batches(pending) if len(pending) > 1 else batch
                pending, n_bytes = [], 0
    if pending:
        yield pa.concat_batches(pending)


def write_part(tables: Iterator[pa.Table], directory: Path, number: int) -> None:
    if (first := next(tables, None)) is None:
        return
    with pq.ParquetWriter(directory / f"part-{number}.parquet", first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
