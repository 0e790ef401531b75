"""Count tables and spellings as Parquet."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamnb.bayes.spellings import Spellings
from streamnb.bayes.table import CountTable
from streamnb.kernels.tables import CLASS_BITS
from streamnb.store.records import FORMAT_VERSION

_GROUP_ROWS = 2**20
_COUNTS = pa.schema(
    [
        pa.field("bucket", pa.int32(), nullable=False),
        pa.field("label", pa.dictionary(pa.int32(), pa.string()), nullable=False),
        pa.field("occurrences", pa.int64(), nullable=False),
        pa.field("documents", pa.int64(), nullable=False),
    ]
)


def _writer(sink: pa.NativeFile, schema: pa.Schema, **encodings: Any) -> pq.ParquetWriter:
    writer = pq.ParquetWriter(
        sink, schema, compression="zstd", write_statistics=False, store_schema=False, **encodings
    )
    writer.add_key_value_metadata({"format_version": str(FORMAT_VERSION)})
    return writer


def encode_counts(table: CountTable) -> bytes:
    sink, labels = pa.BufferOutputStream(), pa.array(table.labels, pa.string())
    deltas = dict.fromkeys(("bucket", "occurrences", "documents"), "DELTA_BINARY_PACKED")
    with _writer(sink, _COUNTS, use_dictionary=["label"], column_encoding=deltas) as writer:
        writer.add_key_value_metadata({"classes": json.dumps(table.classes)})
        for start in range(0, len(table), _GROUP_ROWS):
            rows = slice(start, start + _GROUP_ROWS)
            columns = [
                (table.keys[rows] >> CLASS_BITS).astype(np.int32),
                pa.DictionaryArray.from_arrays(table.keys[rows].astype(np.int32), labels),
                table.occurrences[rows],
                table.documents[rows],
            ]
            writer.write_batch(pa.record_batch(columns, schema=_COUNTS), _GROUP_ROWS)
    return bytes(sink.getvalue())


def decode_counts(data: bytes) -> CountTable:
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=["label"])
    classes = json.loads(file.metadata.metadata[b"classes"])
    labels = pa.array(list(classes), pa.string())
    keys, occurrences, documents = (np.empty(file.metadata.num_rows, np.int64) for _ in range(3))
    start = 0
    for batch in file.iter_batches(_GROUP_ROWS // 4):
        rows, start = slice(start, start + len(batch)), start + len(batch)
        numbers = pc.index_in(batch["label"].dictionary, labels).to_numpy()
        keys[rows] = batch["bucket"].to_numpy()
        keys[rows] <<= CLASS_BITS
        keys[rows] |= numbers.take(batch["label"].indices.to_numpy())
        occurrences[rows] = batch["occurrences"].to_numpy()
        documents[rows] = batch["documents"].to_numpy()
    return CountTable(classes, keys, occurrences, documents)


def encode_spellings(spellings: Spellings) -> bytes:
    table = pa.table(
        {"word": spellings.words, "documents": spellings.documents, "files": spellings.files}
    )
    sink = pa.BufferOutputStream()
    encodings = {"word": "DELTA_LENGTH_BYTE_ARRAY"}
    with _writer(
        sink, table.schema, use_dictionary=["documents", "files"], column_encoding=encodings
    ) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def decode_spellings(data: bytes) -> Spellings:
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    words = table["word"].cast(pa.large_string()).combine_chunks()
    return Spellings(words, table["documents"].to_numpy(), table["files"].to_numpy())
