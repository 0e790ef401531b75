"""The corpora, the model and the commands that the operations share."""

import json
import math
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.corpus import Shape, grow
from benchmarks.peers.job import files_in
from benchmarks.processes import STREAMNB, Run, in_child, measure
from benchmarks.survey import Corpus

_MOST_REGROWN_MB = 1000


class OperationError(Exception):
    """A command failed, or did not do the work that was to be timed."""


@dataclass(frozen=True)
class Figure:
    what: str
    run: Run
    against: str = ""
    reference: Run | None = None


Figures = Iterator[Figure]


def timed(
    command: Sequence[object], limit: float = math.inf, environment: Mapping[str, str] | None = None
) -> Run:
    run = measure(command, limit, environment)
    if run.failure:
        raise OperationError(run.failure)
    return run


def streamnb(*arguments: object, limit: float = math.inf) -> Run:
    return timed([*STREAMNB, *arguments], limit)


def info_of(model: Path) -> dict:
    return json.loads(streamnb("info", "--model", model, "--json").stdout)


def counts_digest(model: Path) -> str:
    return info_of(model)["counts_digest"]


@dataclass(frozen=True)
class Bench:
    corpus: Corpus
    work: Path
    """Keeps grown corpora from one run to the next."""
    scratch: Path
    scale: float

    def scaled(self, count: int, least: int = 1) -> int:
        return max(round(count * self.scale), least)

    @property
    def regrown_mb(self) -> float:
        return min(self.corpus.text_mb, _MOST_REGROWN_MB)

    def grown(self, shape: Shape) -> Path:
        """Other files, grown from the corpus's first."""
        path = self.work / f"corpus-{zlib.crc32(repr((self.corpus, shape)).encode()):08x}"
        if not path.exists():
            in_child(grow, path, [Path(files_in(self.corpus.path)[0])], shape)
        return path

    def fresh(self, name: str) -> Path:
        """A path at which there is nothing."""
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self.scratch / name

    @cached_property
    def _shared_model(self) -> Path:
        streamnb("train", self.corpus.path, "--model", self.fresh("shared-model"))
        return self.scratch / "shared-model"

    def model(self) -> Path:
        """A new copy of the whole corpus's model."""
        return shutil.copytree(self._shared_model, self.fresh("copied-model"))

    def train(self, inputs: Path, *options: object) -> Run:
        return streamnb("train", inputs, "--model", self.fresh("model"), *options)

    def classify(self, inputs: Path, *options: object) -> Run:
        output = self.fresh("output")
        return streamnb("classify", inputs, "--model", self.model(), "--output", output, *options)
