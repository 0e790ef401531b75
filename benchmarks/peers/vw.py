"""Vowpal Wabbit, one pass, one against all. Its own C++ driver reads the files."""

import json
import shutil
from collections.abc import Iterator
from itertools import islice

from vowpalwabbit import Workspace

from benchmarks.peers.forking import in_forks
from benchmarks.peers.job import BUCKETS, Job, run

_MOST_BITS = 24


def _drive(*arguments: object) -> None:
    Workspace(arg_list=["--quiet", *map(str, arguments)]).finish()


def convert(job: Job) -> None:
    from benchmarks.peers.line_files import write_lines

    write_lines(job, "{label} | {words}", "| {words}")


def train(job: Job) -> None:
    labels = shutil.copyfile(job.converted / "labels.json", job.model / "labels.json")
    n_classes = len(json.loads(labels.read_text()))
    bits = min((BUCKETS * n_classes - 1).bit_length(), _MOST_BITS)  # The classes share one table.
    features = ["-b", bits, "--hash", "all", *(["--ngram", 2] if job.ngrams == 2 else [])]
    files = ["-d", job.converted / "train.txt", "-f", job.model / "model.vw"]
    _drive("--oaa", n_classes, "--loss_function", "logistic", *features, *files)


def classify(job: Job) -> None:
    import numpy as np
    import pyarrow as pa

    from benchmarks.peers.arrow_io import write_part
    from benchmarks.peers.line_files import count_parts, ids_of, labels_in

    names = labels_in(job.model)

    def predictions(part: int) -> Iterator[pa.Table]:
        scores = job.converted / f"{part}.scores"
        files = ["-i", job.model / "model.vw", "-d", job.converted / f"{part}.txt", "-p", scores]
        _drive("--testonly", "--probabilities", *files)
        with scores.open() as lines:
            for ids in ids_of(job, part, 500_000 // len(names) + 1):
                text = "".join(islice(lines, len(ids))).replace(":", " ")  # Of LABEL:PROBABILITY.
                rows = np.fromstring(text, sep=" ")[1::2].reshape(len(ids), -1)
                best = pa.array(names).take(rows.argmax(axis=1))
                yield pa.table({"id": ids, "prediction": best, "probability": rows.max(axis=1)})

    in_forks(lambda part: write_part(predictions(part), job.output, part), count_parts(job))


if __name__ == "__main__":
    run(convert, train, classify)
