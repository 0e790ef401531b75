"""Write rows to a Parquet or JSONL file that records which model made them."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from streamnb import locations
from streamnb.errors import StorageError, UsageError
from streamnb.outputs.json_lines import encode_json_lines
from streamnb.sources.files import format_of

STDOUT = "-"
FILE_SUFFIXES = (".parquet", ".jsonl", ".ndjson")
METADATA_KEY = "streamnb"
_GROUP_BYTES = 32 * 2**20

Write = Callable[[pa.RecordBatch], None]


class Provenance(NamedTuple):
    model: str
    model_id: str
    model_version: int

    @property
    def in_each_line(self) -> dict[str, Any]:
        """JSONL has nowhere else to keep it."""
        return {"model_id": self.model_id, "model_version": self.model_version}


def is_file_output(location: str) -> bool:
    """Otherwise it is a directory of parts."""
    name = location.rpartition("/")[2].lower()
    if name.endswith(FILE_SUFFIXES):
        return True
    if format_of(name):
        raise UsageError(
            f"Cannot write {location}: outputs are .parquet or .jsonl, or a directory."
        )
    return False


def read_metadata(location: str) -> dict[str, Any] | None:
    """None unless a whole Parquet file of streamnb's is there."""
    unreadable = StorageError, pa.ArrowException, OSError, KeyError, ValueError
    with contextlib.suppress(*unreadable), locations.open_file(location) as file:
        return dict(json.loads((pq.read_metadata(file).metadata or {})[METADATA_KEY.encode()]))
    return None


@contextlib.contextmanager
def writing(
    location: str, schema: pa.Schema, provenance: Provenance, notes: Mapping[str, Any] = {}
) -> Iterator[Write]:
    """The file appears when the block ends. Parquet keeps `notes` as they are by then."""
    if location == STDOUT:
        yield lambda batch: _print_lines(batch, provenance)
        return
    with locations.replacing(location) as file:
        if not location.lower().endswith(".parquet"):
            yield lambda batch: _write_lines(file, batch, provenance)
            return
        categories = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        # Without Arrow's own schema, dictionary columns read back as plain strings.
        with pq.ParquetWriter(
            file, schema, use_dictionary=categories, store_schema=False
        ) as writer:
            file.flush()  # An empty temporary file is not at once known to be abandoned.
            groups = _RowGroups(writer)
            yield groups.add
            groups.flush()
            writer.add_key_value_metadata(
                {METADATA_KEY: json.dumps({**provenance._asdict(), **notes})}
            )


def _print_lines(batch: pa.RecordBatch, provenance: Provenance) -> None:
    if hasattr(sys.stdout, "buffer"):
        _write_lines(sys.stdout.buffer, batch, provenance)
    else:  # A notebook's takes only text.
        sys.stdout.write(str(encode_json_lines(batch, provenance.in_each_line), "utf-8"))


def _write_lines(file: IO[bytes], batch: pa.RecordBatch, provenance: Provenance) -> None:
    data = encode_json_lines(batch, provenance.in_each_line)
    while data:  # Unbuffered standard output may take only a part.
        data = data[file.write(data) :]
    file.flush()


class _RowGroups:
    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer, self._batches, self._n_bytes = writer, list[pa.RecordBatch](), 0

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._n_bytes += batch.get_total_buffer_size()
        if self._n_bytes > _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._batches:
            self._writer.write_table(pa.Table.from_batches(self._batches).combine_chunks())
        self._batches, self._n_bytes = [], 0
