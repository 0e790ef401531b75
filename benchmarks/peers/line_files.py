"""Convert a corpus to the tokenised lines that fastText and Vowpal Wabbit read. Never timed."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.peers.arrow_io import batches, shares
from benchmarks.peers.job import Job


def write_lines(job: Job, labelled: str, unlabelled: str) -> None:
    """Write train.txt, and for each share of the corpus N.txt and its ids in N.parquet.

    The two templates take `words` and `label`, a number from 1.
    """
    numbers: dict[str, int] = {}
    for stale in job.converted.iterdir():
        stale.unlink()
    with open(job.converted / "train.txt", "w", encoding="utf-8") as training:
        for part, share in enumerate(shares(job.files)):
            ids = []
            with open(job.converted / f"{part}.txt", "w", encoding="utf-8") as lines:
                for batch in batches(share, ["id", "label", "text"]):
                    ids.append(batch["id"])
                    for label, words in zip(batch["label"].to_pylist(), _words(batch), strict=True):
                        number = numbers.setdefault(label, len(numbers) + 1)
                        print(labelled.format(label=number, words=words), file=training)
                        print(unlabelled.format(words=words), file=lines)
            table = pa.table({"id": pa.chunked_array(ids)})
            pq.write_table(table, job.converted / f"{part}.parquet")
    (job.converted / "labels.json").write_text(json.dumps(list(numbers)))


def _words(batch: pa.RecordBatch) -> Iterator[str]:
    lower = pc.utf8_lower(batch["text"].fill_null(""))
    for text in pc.replace_substring_regex(lower, r"[^\pL\pN_ ]+", " ").to_pylist():
        yield " ".join([word for word in text.split() if len(word) > 1])


def labels_in(directory: Path) -> list[str]:
    return json.loads((directory / "labels.json").read_text())


def count_parts(job: Job) -> int:
    return len(list(job.converted.glob("*.parquet")))


def ids_of(job: Job, part: int, n_rows: int) -> Iterator[pa.Array]:
    for batch in pq.ParquetFile(job.converted / f"{part}.parquet").iter_batches(n_rows):
        yield batch["id"]
