"""Train and classify every shape of work, changing one thing at a time from the base case."""

import argparse
import sys
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.contest import STEPS, Contest, add_tool_options, fastest_peer
from benchmarks.corpus import Shape, grow
from benchmarks.processes import Run, in_child
from benchmarks.survey import survey
from benchmarks.tables import figure, print_header, print_row, ratio, seconds_of
from benchmarks.warming import warm_up

_STEP_COLUMNS = ("MB/s", "x fastest peer", "time / floor's", "peak MB")


@dataclass(frozen=True)
class Row:
    shape: Shape
    sources: tuple[str, ...] = ("20newsgroups", "imdb")
    features: tuple[str, ...] = ()
    has_peers: bool = True


def rows_at(mb: float) -> dict[str, Row]:
    """The names that state a size hold at 1000 MB."""
    base = Shape(mb=mb)
    return {
        "base": Row(base),
        "long-documents": Row(replace(base, join=40)),
        "one-line": Row(replace(base, lines=True)),
        "manpages": Row(base, ("manpages_lang",)),
        "udhr": Row(base, ("udhr_lang",)),
        "chinese": Row(base, ("thucnews_titles_zh",)),
        "untuned": Row(base, ("ag_news_test", "austen_melville")),
        "bigrams": Row(base, features=("--ngrams", "2")),
        "char-ngrams": Row(base, features=("--char-ngrams", "2", "4")),
        "2-classes": Row(replace(base, classes=2)),
        "400-classes": Row(replace(base, classes=400)),
        "10000-classes": Row(replace(base, classes=10_000)),
        "zstd": Row(replace(base, codec="zstd")),
        "one-row-group": Row(replace(base, file_mb=mb, group_mb=mb)),
        "small-files": Row(replace(base, file_mb=0.05)),
        "jsonl": Row(replace(base, format="jsonl")),
        "jsonl-gzip": Row(replace(base, format="jsonl.gz")),
        "1mb": Row(replace(base, mb=1)),
        "10gb": Row(replace(base, mb=10 * mb)),
        "ten-times-over": Row(replace(base, copies=10), has_peers=False),
    }


def corpus_of(row: Row, data: Path, work: Path) -> Path:
    """Built once, and shared by the rows that differ only in features."""
    path = work / f"corpus-{zlib.crc32(repr((row.shape, row.sources)).encode()):08x}"
    if not path.exists():
        sources = [data / f"{name}.parquet" for name in row.sources]
        if missing := [str(source) for source in sources if not source.is_file()]:
            raise SystemExit(f"No such file: {', '.join(missing)}")
        in_child(grow, path, sources, row.shape)
    return path


def _cells(runs: Mapping[str, Run], text_mb: float) -> list[str]:
    ours, peer = runs.get("streamnb", Run()), fastest_peer(runs)
    against_peer = f"{ratio(runs[peer], ours)} {peer}" if peer else ""
    speed = figure(text_mb / ours.seconds, 1)
    return [speed, against_peer, ratio(ours, runs.get("floor")), figure(ours.peak_mb)]


def _measure_row(name: str, contest: Contest) -> bool:
    """Returns whether streamnb did both jobs."""
    results: dict[str, dict[str, Run]] = defaultdict(dict)
    notes = []
    for step, tool, run in contest.runs():
        results[step][tool] = run
        outcome = run.failure or f"{seconds_of(run)} s, {figure(run.peak_mb)} MB {run.note}"
        print(f"  {name}, {step}, {tool}: {outcome}", file=sys.stderr, flush=True)
        if run.failure or (run.note and tool == "streamnb"):
            notes.append(f"{tool} {step} {run.failure or run.note}")
    has_passed = not any(runs["streamnb"].failure for runs in results.values())
    text_mb = contest.corpus.text_mb
    cells = [cell for step in STEPS for cell in _cells(results[step], text_mb)]
    print_row(name, figure(text_mb), figure(contest.corpus.n_classes), *cells, "; ".join(notes))
    return has_passed


def main() -> None:
    names = list(rows_at(1))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.matrix", description=__doc__)
    parser.add_argument("data", type=Path, help="the source corpora, as NAME.parquet")
    parser.add_argument("work", type=Path, help="where grown corpora are kept")
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--mb", type=float, default=1000, help="text in the base case (1000)")
    parser.add_argument("--prepare", action="store_true", help="only build the corpora")
    add_tool_options(parser)
    given = parser.parse_args()
    rows = {name: rows_at(given.mb)[name] for name in given.rows}
    if given.prepare:
        for name, row in rows.items():
            print(name, corpus_of(row, given.data, given.work), flush=True)
        return

    warm_up()
    columns = (f"{step}: {column}" for step in STEPS for column in _STEP_COLUMNS)
    print_header("row", "text MB", "classes", *columns, "notes")
    failed = []
    for name, row in rows.items():
        corpus = in_child(survey, corpus_of(row, given.data, given.work))
        tools = [tool for tool in given.tools if row.has_peers or tool == "floor"]
        contest = Contest(corpus, row.features, tools, given.repeat, given.limit, given.peer_python)
        if not _measure_row(name, contest):
            failed.append(name)
    if failed:
        raise SystemExit(f"streamnb failed on {', '.join(failed)}.")


if __name__ == "__main__":
    main()
