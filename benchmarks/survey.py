"""Read a corpus once, which tells what is in it and brings it into the page cache."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow.compute as pc

from benchmarks.peers.arrow_io import Piece, batches, shares
from benchmarks.peers.job import CORES, files_in


@dataclass(frozen=True)
class Corpus:
    path: Path
    text_mb: float
    n_documents: int
    n_classes: int

    def __str__(self) -> str:
        return (
            f"{self.text_mb:,.1f} MB of text, {self.n_documents:,} documents, "
            f"{self.n_classes:,} classes"
        )


def survey(path: Path) -> Corpus:
    if not path.is_dir() or not (files := files_in(path)):
        raise SystemExit(f"{path} is not a directory of .parquet, .jsonl or .jsonl.gz files.")
    with ThreadPoolExecutor(CORES) as pool:
        n_bytes, n_documents, labels = zip(*pool.map(_tally, shares(files)), strict=True)
    return Corpus(path.resolve(), sum(n_bytes) / 1e6, sum(n_documents), len(set().union(*labels)))


def cache_files(path: Path) -> None:
    """One tool's run may push the corpus out of the page cache, to the cost of the next."""
    for name in files_in(path):
        with open(name, "rb", buffering=0) as file:
            while file.read(2**20):
                pass


def _tally(share: list[Piece]) -> tuple[int, int, set[str]]:
    n_bytes, n_documents, labels = 0, 0, set[str]()
    for batch in batches(share, ["label", "text"]):
        n_bytes += pc.sum(pc.binary_length(batch["text"]), min_count=0).as_py()
        n_documents += len(batch)
        labels.update(batch["label"].unique().to_pylist())
    return n_bytes, n_documents, labels
