"""What it costs to start."""

from benchmarks.corpus import Shape
from benchmarks.operations.bench import Bench, Figure, Figures, streamnb, timed
from benchmarks.processes import STREAMNB, Run


def show_help(bench: Bench) -> Figures:
    for arguments in (["--help"], ["train", "--help"]):
        seconds = min(streamnb(*arguments).seconds for _ in range(3))
        yield Figure(f"{' '.join(arguments)}, best of 3", Run(seconds))


def train_little(bench: Bench) -> Figures:
    runs = [bench.train(bench.grown(Shape(mb=1))) for _ in range(3)]
    yield Figure("train on 1 MB, best of 3", min(runs, key=lambda run: run.seconds))


def first_run(bench: Bench) -> Figures:
    inputs = bench.grown(Shape(mb=1))
    empty_cache = {"NUMBA_CACHE_DIR": str(bench.fresh("kernels"))}
    command = [*STREAMNB, "train", inputs, "--model", bench.fresh("model")]
    cold = timed(command, environment=empty_cache)
    yield Figure("train on 1 MB with no compiled kernels", cold, "warm", bench.train(inputs))
