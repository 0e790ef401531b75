"""fastText, one epoch. Its default dimension and rate are slower, and barely learn in one."""

import ctypes
import shutil
from collections.abc import Iterator
from itertools import islice

import fasttext

from benchmarks.peers.forking import in_forks
from benchmarks.peers.job import BUCKETS, CORES, Job, run

_M_MMAP_THRESHOLD = -3


def convert(job: Job) -> None:
    from benchmarks.peers.line_files import write_lines

    write_lines(job, "__label__{label} {words}", " {words}")


def train(job: Job) -> None:
    # fastText leaves part of its matrix uninitialised, and meets NaN unless it gets fresh pages.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**12)
    sizes = job.char_sizes or [0]
    model = fasttext.train_supervised(
        str(job.converted / "train.txt"),
        epoch=1,
        dim=16,
        lr=1.0,
        wordNgrams=job.ngrams,
        minn=sizes[0],
        maxn=sizes[-1],
        bucket=BUCKETS if job.ngrams > 1 or job.char_sizes else 0,
        thread=CORES,
        verbose=0,
    )
    model.save_model(str(job.model / "model.bin"))
    shutil.copy(job.converted / "labels.json", job.model)


def classify(job: Job) -> None:
    import numpy as np
    import pyarrow as pa

    from benchmarks.peers.arrow_io import write_part
    from benchmarks.peers.line_files import count_parts, ids_of, labels_in

    model = fasttext.load_model(str(job.model / "model.bin"))
    names = {f"__label__{n}": name for n, name in enumerate(labels_in(job.model), 1)}

    def predictions(part: int) -> Iterator[pa.Table]:
        with open(job.converted / f"{part}.txt", encoding="utf-8") as lines:
            for ids in ids_of(job, part, 4096):
                texts = list(islice(lines, len(ids)))
                labels, probabilities = model.f.multilinePredict(texts, 1, 0.0, "strict")
                best, top = [names[label] for (label,) in labels], np.concatenate(probabilities)
                yield pa.table({"id": ids, "prediction": best, "probability": top})

    in_forks(lambda part: write_part(predictions(part), job.output, part), count_parts(job))


if __name__ == "__main__":
    run(convert, train, classify)
