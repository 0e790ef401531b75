"""What a peer is asked to do. Imports nothing heavy, since start-up is timed."""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BUCKETS = 2**20
"""The peers' usual hash width. Their weights are dense, so a wider one only slows them."""
CORES = len(os.sched_getaffinity(0))


def files_in(corpus: Path) -> list[str]:
    suffixes = (".parquet", ".jsonl", ".jsonl.gz")
    return sorted(entry.path for entry in os.scandir(corpus) if entry.name.endswith(suffixes))


@dataclass(frozen=True)
class Job:
    files: list[str]
    model: Path
    """A directory, like `output` and `converted`."""
    output: Path
    converted: Path
    ngrams: int
    char_sizes: range

    @property
    def is_parquet(self) -> bool:
        return self.files[0].endswith(".parquet")


def run(*steps: Callable[[Job], None]) -> None:
    """Run the step that the command line names."""
    by_name = {step.__name__: step for step in steps}
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=by_name)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--ngrams", type=int, choices=(1, 2), default=1)
    parser.add_argument("--char-ngrams", type=int, nargs=2, default=(1, 0))
    given = parser.parse_args()
    model, output, converted = (given.scratch / name for name in ("model", "output", "converted"))
    for directory in (model, output, converted):
        directory.mkdir(parents=True, exist_ok=True)
    sizes = range(given.char_ngrams[0], given.char_ngrams[1] + 1)
    by_name[given.step](Job(files_in(given.corpus), model, output, converted, given.ngrams, sizes))
