"""JSONL off the easy path: with odd lines, and through a pipe."""

import shlex
from pathlib import Path

from benchmarks.corpus import Shape
from benchmarks.operations.bench import Bench, Figure, Figures, timed
from benchmarks.processes import STREAMNB

_ODD_LINES = {
    "a number for a label": (b'{"id": "odd", "label": 7, "text": "an odd line"}\n', "fail"),
    "broken and skipped": (b'{"id": "odd", "label": \n', "skip"),
}


def _jsonl(bench: Bench) -> Path:
    return bench.grown(Shape(mb=bench.regrown_mb, format="jsonl"))


def odd_lines(bench: Bench) -> Figures:
    clean = bench.train(_jsonl(bench))
    for kind, (odd_line, on_bad_row) in _ODD_LINES.items():
        spoilt = bench.fresh("spoilt")
        spoilt.mkdir()
        for path in _jsonl(bench).iterdir():
            with path.open("rb") as lines, (spoilt / path.name).open("wb") as out:
                out.writelines(odd_line if n % 1000 == 1 else line for n, line in enumerate(lines))
        run = bench.train(spoilt, "--on-bad-row", on_bad_row)
        yield Figure(f"train with one line in 1,000 {kind}", run, "clean JSONL", clean)


def pipe(bench: Bench) -> Figures:
    """Both write JSONL to standard output, so that only the input differs."""
    files = shlex.join(map(str, sorted(_jsonl(bench).iterdir())))
    classify = shlex.join([*STREAMNB, "classify", "--model", str(bench.model()), "--output", "-"])
    from_files, from_pipe = (
        timed(["sh", "-c", f"{line} > /dev/null"])
        for line in (f"{classify} {files}", f"cat {files} | {classify} -")
    )
    yield Figure(f"classify {bench.regrown_mb:,.0f} MB from a pipe", from_pipe, "files", from_files)
