"""Tuning, evaluating, reclassifying, merging and listing words, and the memory of bigrams."""

from benchmarks.corpus import Shape
from benchmarks.operations.bench import Bench, Figure, Figures, info_of, streamnb

_BYTES_IN_A_PAIR = 24


def tuning(bench: Bench) -> Figures:
    untuned = bench.train(bench.corpus.path, "--no-tune")
    yield Figure("train", bench.train(bench.corpus.path), "train --no-tune", untuned)


def evaluate(bench: Bench) -> Figures:
    held_out = bench.grown(Shape(mb=bench.regrown_mb, seed=1))
    classified = bench.classify(held_out)
    evaluated = streamnb("evaluate", held_out, "--model", bench.model())
    yield Figure(f"evaluate {bench.regrown_mb:,.0f} MB held out", evaluated, "classify", classified)


def reclassify(bench: Bench) -> Figures:
    classified, model = bench.classify(bench.corpus.path), bench.model()
    command = ["reclassify", bench.corpus.path, "--model", model, "--output", bench.fresh("runs")]
    yield Figure("all due", streamnb(*command), "classify", classified)
    yield Figure("nothing due", streamnb(*command), "info", streamnb("info", "--model", model))
    streamnb("update", bench.grown(Shape(mb=bench.scaled(10), seed=2)), "--model", model)
    yield Figure(
        "all due, and compared with the last run", streamnb(*command), "classify", classified
    )


def merge(bench: Bench) -> Figures:
    other, merged = bench.fresh("other"), bench.fresh("merged")
    streamnb("train", bench.grown(Shape(mb=bench.regrown_mb, seed=1)), "--model", other)
    run = streamnb("merge", bench.model(), other, "--model", merged)
    what = f"merge the model with one of {bench.regrown_mb:,.0f} MB"
    yield Figure(what, run, "verify, which reads the result", streamnb("verify", "--model", merged))


def bigram_memory(bench: Bench) -> Figures:
    """More classes make a larger table of the same text."""
    for inputs in (bench.corpus.path, bench.grown(Shape(mb=bench.regrown_mb, classes=400))):
        run = bench.train(inputs, "--ngrams", 2)
        info = info_of(bench.scratch / "model")
        table_mb = info["pairs"] * _BYTES_IN_A_PAIR / 1e6
        size = (
            f"a table of {table_mb:,.0f} MB, and a peak of {run.peak_mb / table_mb:.1f} times that"
        )
        yield Figure(f"train with bigrams and {len(info['classes'])} classes: {size}", run)


def words(bench: Bench) -> Figures:
    model = bench.model()
    verified = streamnb("verify", "--model", model)
    for what, chosen in {"the most informative words": [], "one word": ["the"]}.items():
        run = streamnb("words", *chosen, "--model", model)
        yield Figure(what, run, "verify, which reads the model", verified)
