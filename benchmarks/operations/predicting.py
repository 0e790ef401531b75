"""`predict` on a loaded model, against scikit-learn's pipeline."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.corpus import Shape
from benchmarks.operations.bench import Bench, Figure, Figures
from benchmarks.processes import Run, in_child

_TRAINING_TEXTS = 50_000


def predict(bench: Bench) -> Figures:
    n_texts = bench.scaled(10**6)
    lines = bench.grown(Shape(mb=bench.scaled(100), lines=True))
    ours = in_child(_time_streamnb, bench.model(), lines, n_texts)
    theirs = in_child(_time_sklearn, lines, n_texts)
    cases = "one short text, median", f"{n_texts:,} short texts"
    for what, seconds, reference in zip(cases, ours, theirs, strict=True):
        yield Figure(what, Run(seconds), "scikit-learn", Run(reference))


def _time_streamnb(path: Path, lines: Path, n_texts: int) -> tuple[float, float]:
    import streamnb

    model = streamnb.load(path)
    return _time(model.predict, model.predict, lines, n_texts)


def _time_sklearn(lines: Path, n_texts: int) -> tuple[float, float]:
    """CountVectorizer, since with a hashing one MultinomialNB copies 2**20 rows at each call."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    training = pq.read_table(lines).slice(0, _TRAINING_TEXTS).to_pydict()
    pipeline = make_pipeline(CountVectorizer(token_pattern=r"\w\w+"), MultinomialNB())
    pipeline.fit(training["text"], training["label"])
    return _time(lambda text: pipeline.predict([text]), pipeline.predict, lines, n_texts)


def _time(
    one: Callable[[str], object], many: Callable[[list[str]], object], lines: Path, n_texts: int
) -> tuple[float, float]:
    texts = list(islice(cycle(pq.read_table(lines)["text"].to_pylist()), n_texts))
    many(texts[:1000])
    each = [timeit.timeit(partial(one, text), number=1) for text in texts[:500]]
    return statistics.median(each), timeit.timeit(partial(many, texts), number=1)
