"""The read-only floor: pyarrow decodes the columns that a job needs, on every core."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.peers.arrow_io import Piece, decode, shares
from benchmarks.peers.job import CORES, Job, run

_BATCH_BYTES = 2**21  # Small enough to stay in the cache.


def _read(job: Job, columns: list[str]) -> None:
    def count_rows(share: list[Piece]) -> int:
        return sum(len(batch) for piece in share for batch in decode(piece, columns, _BATCH_BYTES))

    with ThreadPoolExecutor(CORES) as pool:
        print(sum(pool.map(count_rows, shares(job.files))))


def train(job: Job) -> None:
    _read(job, ["label", "text"])


def classify(job: Job) -> None:
    _read(job, ["id", "text"])


if __name__ == "__main__":
    run(train, classify)
