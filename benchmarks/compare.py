"""Time streamnb beside other tools and the read-only floor, as whole processes."""

import argparse
from collections import defaultdict
from pathlib import Path

from benchmarks.contest import Contest, add_tool_options, fastest_peer
from benchmarks.peers.job import CORES
from benchmarks.processes import Run, in_child
from benchmarks.survey import survey
from benchmarks.tables import figure, print_header, print_row, ratio, seconds_of
from benchmarks.warming import warm_up


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("corpus", type=Path, help="Parquet or JSONL files of id, label and text")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--ngrams", choices=("1", "2"))
    kinds.add_argument("--char-ngrams", nargs=2, metavar=("MIN", "MAX"))
    add_tool_options(parser)
    given = parser.parse_args()
    features = ["--ngrams", given.ngrams] if given.ngrams else []
    features += ["--char-ngrams", *given.char_ngrams] if given.char_ngrams else []

    corpus = in_child(survey, given.corpus)
    warm_up()
    print(f"{corpus}; {CORES} cores.\n")
    print_header("job", "tool", "seconds", "MB/s", "time / streamnb's", "peak MB", "note")
    contest = Contest(corpus, features, given.tools, given.repeat, given.limit, given.peer_python)
    results: dict[str, dict[str, Run]] = defaultdict(dict)
    for step, tool, run in contest.runs():
        results[step][tool] = run
        speed = figure(corpus.text_mb / run.seconds, 1, "under " * run.was_stopped)
        times = ratio(run, results[step]["streamnb"])
        note = run.failure or run.note
        print_row(step, tool, seconds_of(run), speed, times, figure(run.peak_mb), note)
    if any(runs["streamnb"].failure for runs in results.values()):
        raise SystemExit("streamnb failed.")

    print()
    print_header("job", "fastest peer", "streamnb is faster by", "streamnb's time / floor's")
    for step, runs in results.items():
        ours, peer = runs["streamnb"], fastest_peer(runs) or ""
        print_row(step, peer, ratio(runs.get(peer), ours), ratio(ours, runs.get("floor")))


if __name__ == "__main__":
    main()
