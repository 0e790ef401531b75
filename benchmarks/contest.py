"""Train and classify one corpus with each tool in turn."""

import argparse
import math
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.corpus import Shape, grow
from benchmarks.peers.job import BUCKETS, files_in
from benchmarks.processes import MOST_BYTES, STREAMNB, Run, in_child, measure
from benchmarks.survey import Corpus, cache_files

STEPS = ("train", "classify")
USUAL_PEERS = ("duckdb", "polars", "sklearn")
OPTIONAL_PEERS = ("spark", "fasttext", "vw")
_CONVERTING = ("fasttext", "vw")
_WITH_DENSE_WEIGHTS = (*USUAL_PEERS, "spark")
_SHORTEST_LIMIT_SECONDS = 10
_EXCERPT_MB = 16


def add_tool_options(parser: argparse.ArgumentParser) -> None:
    usual = ("floor", *USUAL_PEERS)
    add = parser.add_argument
    add(
        "--tools",
        nargs="+",
        choices=("streamnb", *usual, *OPTIONAL_PEERS),
        default=usual,
        help=f"what to run beside streamnb ({' '.join(usual)})",
    )
    add("--repeat", type=int, default=1, help="report the fastest of this many runs")
    add(
        "--limit",
        type=float,
        default=20,
        help="stop a peer at this multiple of streamnb's time (20), but never before 10 s",
    )
    add(
        "--peer-python",
        type=lambda path: str(Path(path).absolute()),
        default=sys.executable,
        help="an interpreter that has pyarrow and pyspark, fasttext or vowpalwabbit",
    )


def fastest_peer(runs: Mapping[str, Run]) -> str | None:
    """A stopped peer counts with the time at which it was stopped."""
    peers = [tool for tool in runs if tool in USUAL_PEERS + OPTIONAL_PEERS]
    timed = [tool for tool in peers if not runs[tool].failure]
    return min(timed, key=lambda tool: runs[tool].seconds, default=None)


@dataclass(frozen=True)
class Contest:
    corpus: Corpus
    features: Sequence[str]
    """Flags that every tool takes."""
    tools: Sequence[str]
    repeat: int
    limit: float
    peer_python: str

    def runs(self) -> Iterator[tuple[str, str, Run]]:
        """Each step, tool and run, as it ends. streamnb goes first, and sets the time limit."""
        with tempfile.TemporaryDirectory(prefix="streamnb-benchmark-") as directory:
            trained: dict[str, Run] = {}
            for step in STEPS:
                ours = self._best(step, "streamnb", Path(directory, "streamnb"), math.inf)
                yield step, "streamnb", ours
                if ours.failure:
                    return
                limit = max(self.limit * ours.seconds, _SHORTEST_LIMIT_SECONDS)
                for tool in (tool for tool in self.tools if tool != "streamnb"):
                    scratch = Path(directory, tool)
                    if step == "train":
                        trained[tool] = self._train(tool, scratch, limit)
                        yield step, tool, trained[tool]
                    else:
                        yield step, tool, self._classify(tool, scratch, limit, trained[tool])

    def _train(self, tool: str, scratch: Path, limit: float) -> Run:
        if "--char-ngrams" in self.features and tool in ("spark", "vw"):
            return Run(failure="has no character n-grams")
        if tool in _CONVERTING:
            conversion = measure(self._command("convert", tool, scratch))
            if conversion.failure:
                return conversion
        return self._best("train", tool, scratch, limit)

    def _classify(self, tool: str, scratch: Path, limit: float, training: Run) -> Run:
        weights_bytes = 4 * BUCKETS * self.corpus.n_classes
        if tool in _WITH_DENSE_WEIGHTS and weights_bytes > MOST_BYTES:
            return Run(failure=f"would need {weights_bytes / 1e9:,.0f} GB of weights")
        if not training.failure and not training.was_stopped:
            return self._best("classify", tool, scratch, limit)
        if self._train_on_excerpt(tool, scratch).failure:
            return Run(failure="has no model")
        run = self._best("classify", tool, scratch, limit)
        return replace(run, note="with a model of an excerpt")

    def _train_on_excerpt(self, tool: str, scratch: Path) -> Run:
        """So that a peer that cannot train in time still classifies. A smaller model helps it."""
        excerpt, apart = scratch.parent / "excerpt", scratch / "excerpt"
        if not excerpt.exists():
            shape = Shape(mb=min(_EXCERPT_MB, self.corpus.text_mb))
            in_child(grow, excerpt, [Path(files_in(self.corpus.path)[0])], shape)
        smaller = replace(self, corpus=replace(self.corpus, path=excerpt), repeat=1)
        run = smaller._train(tool, apart, math.inf)
        if not run.failure:
            shutil.rmtree(scratch / "model", ignore_errors=True)
            (apart / "model").rename(scratch / "model")
        return run

    def _best(self, step: str, tool: str, scratch: Path, limit: float) -> Run:
        made, runs = scratch / ("model" if step == "train" else "output"), []
        for _ in range(max(self.repeat, 1)):
            shutil.rmtree(made, ignore_errors=True)
            cache_files(self.corpus.path)
            runs.append(measure(self._command(step, tool, scratch), limit))
            if runs[-1].failure or runs[-1].was_stopped:
                return runs[0] if runs[-1].was_stopped else runs[-1]
        if step == "classify" and tool != "floor":
            n_rows = sum(pq.read_metadata(part).num_rows for part in made.rglob("[!._]*.parquet"))
            if n_rows != self.corpus.n_documents:
                return Run(failure=f"labelled {n_rows:,} of {self.corpus.n_documents:,} documents")
        return min(runs, key=lambda run: run.seconds)

    def _command(self, step: str, tool: str, scratch: Path) -> list[object]:
        if tool == "streamnb":
            options = self.features if step == "train" else ["--output", scratch / "output"]
            return [*STREAMNB, step, self.corpus.path, "--model", scratch / "model", *options]
        python = self.peer_python if tool in OPTIONAL_PEERS else sys.executable
        module = f"benchmarks.peers.{tool}"
        return [python, "-m", module, step, self.corpus.path, scratch, *self.features]
