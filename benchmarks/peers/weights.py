"""Multinomial scoring as one SciPy product, which beats a join in DuckDB and in Polars."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from benchmarks.peers.job import BUCKETS


class Weights:
    """From a table of label, bucket and n, in which bucket -1 counts a label's documents.

    Bucket `BUCKETS` weighs nothing: mapping a non-word to it is cheaper than removing it.
    """

    def __init__(self, path: Path) -> None:
        counts = pq.ParquetFile(path).read()
        labels = pc.dictionary_encode(counts["label"].cast(pa.string()).combine_chunks())
        self._labels = labels.dictionary
        label, bucket, n = map(np.asarray, (labels.indices, counts["bucket"], counts["n"]))
        is_word, n_classes = bucket >= 0, len(self._labels)
        self._prior = np.log(np.bincount(label[~is_word], n[~is_word], n_classes))
        label, bucket, n = label[is_word], bucket[is_word], n[is_word]
        self._table = np.zeros((BUCKETS + 1, n_classes), np.float32)
        self._table[:BUCKETS] = -np.log(np.bincount(label, n, n_classes) + BUCKETS)
        self._table[bucket, label] += np.log1p(n)

    def predict(self, ids: pa.Array, documents: sparse.csr_array) -> pa.Table:
        scores = documents @ self._table[: documents.shape[1]] + self._prior
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        best = self._labels.take(scores.argmax(axis=1))
        return pa.table({"id": ids, "prediction": best, "probability": 1 / odds.sum(axis=1)})

    def predict_lists(self, batch: pa.RecordBatch) -> pa.Table:
        """For a batch of `id` and lists of `buckets`."""
        offsets = batch["buckets"].offsets.to_numpy()
        buckets = batch["buckets"].flatten().to_numpy()
        entries = np.ones(len(buckets), np.float32), buckets, (offsets - offsets[0]).astype("i4")
        return self.predict(batch["id"], sparse.csr_array(entries, (len(batch), BUCKETS + 1)))
