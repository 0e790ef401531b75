"""scikit-learn's HashingVectorizer, in one process for each core.

Sparse sums stand in for `MultinomialNB.partial_fit`, which takes the logarithm of its whole
table at every call, and SciPy for `predict_proba`, which copies that table.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from benchmarks.peers.arrow_io import Piece, batches, shares, write_part
from benchmarks.peers.forking import in_forks
from benchmarks.peers.job import BUCKETS, Job, run
from benchmarks.peers.weights import Weights


def _vectorise(batch: pa.RecordBatch, job: Job) -> sparse.csr_array:
    texts = batch["text"].fill_null("").to_pylist()
    as_counts = {"n_features": BUCKETS, "alternate_sign": False, "norm": None, "dtype": np.float32}
    words = HashingVectorizer(token_pattern=r"\w\w+", ngram_range=(1, job.ngrams), **as_counts)
    if not job.char_sizes:
        return words.transform(texts)
    sizes = job.char_sizes[0], job.char_sizes[-1]
    runs = HashingVectorizer(analyzer="char_wb", ngram_range=sizes, **as_counts)
    return words.transform(texts) + runs.transform(texts)


def _count(share: list[Piece], job: Job) -> pa.Table:
    documents, total = Counter[str](), sparse.csr_array((0, BUCKETS))
    for batch in batches(share, ["label", "text"]):
        labels = batch["label"].to_pylist()
        documents.update(labels)
        row_of = {label: row for row, label in enumerate(documents)}
        places = [row_of[label] for label in labels], np.arange(len(labels))
        members = sparse.csr_array((np.ones(len(labels)), places), (len(row_of), len(labels)))
        total.resize(len(row_of), BUCKETS)
        total = total + members @ _vectorise(batch, job)
    pairs = total.tocoo()
    return pa.table(
        {
            "label": pa.array(list(documents)).take(np.r_[pairs.row, : len(documents)]),
            "bucket": np.r_[pairs.col, [-1] * len(documents)],
            "n": np.r_[pairs.data, list(documents.values())],
        }
    )


def train(job: Job) -> None:
    work = shares(job.files)
    counts = pa.concat_tables(in_forks(lambda number: _count(work[number], job), len(work)))
    total = counts.group_by(["label", "bucket"]).aggregate([("n", "sum")])
    pq.write_table(total.rename_columns({"n_sum": "n"}), job.model / "counts.parquet")


def classify(job: Job) -> None:
    weights, work = Weights(job.model / "counts.parquet"), shares(job.files)

    def label(number: int) -> None:
        read = batches(work[number], ["id", "text"])
        tables = (weights.predict(batch["id"], _vectorise(batch, job)) for batch in read)
        write_part(tables, job.output, number)

    in_forks(label, len(work))


if __name__ == "__main__":
    run(train, classify)
