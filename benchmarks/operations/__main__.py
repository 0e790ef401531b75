"""Time streamnb's other operations, each against its own floor or reference."""

import argparse
import math
import tempfile
from pathlib import Path

from benchmarks.operations import jobs, planning, predicting, reading, scaling, starting, updating
from benchmarks.operations.bench import Bench, OperationError
from benchmarks.peers.job import CORES
from benchmarks.processes import Run, in_child
from benchmarks.survey import survey
from benchmarks.tables import figure, print_header, print_row, ratio
from benchmarks.warming import warm_up

ROWS = {
    "help": starting.show_help,
    "train-1mb": starting.train_little,
    "first-run": starting.first_run,
    "tuning": jobs.tuning,
    "evaluate": jobs.evaluate,
    "reclassify": jobs.reclassify,
    "merge": jobs.merge,
    "words": jobs.words,
    "bigram-memory": jobs.bigram_memory,
    "add-10mb": updating.add_little,
    "nothing-new": updating.nothing_new,
    "daily": updating.daily,
    "odd-lines": reading.odd_lines,
    "pipe": reading.pipe,
    "cluster": scaling.cluster,
    "resume": scaling.resume,
    "plan": planning.plan,
    "predict": predicting.predict,
}


def _duration(run: Run | None) -> str:
    if not run or math.isnan(run.seconds):
        return ""
    return f"{run.seconds * 1e6:,.0f} µs" if run.seconds < 0.01 else f"{run.seconds:,.2f} s"


def _measure_row(name: str, bench: Bench) -> bool:
    try:
        for found in ROWS[name](bench):
            run, reference = found.run, found.reference
            what = f"{found.what} ({run.note})" if run.note else found.what
            compared = found.against, _duration(reference), ratio(run, reference)
            print_row(name, what, _duration(run), figure(run.peak_mb), *compared)
    except OperationError as error:
        print_row(name, error, *[""] * 5)
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operations", description=__doc__)
    add = parser.add_argument
    add("corpus", type=Path, help="Parquet or JSONL files of id, label and text")
    add("work", type=Path, help="where grown corpora are kept")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    add("--scale", type=float, default=1, help="multiply the numbers of files, days and texts")
    given = parser.parse_args()

    corpus, work = in_child(survey, given.corpus), given.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    warm_up()
    print(f"{corpus}; {CORES} cores.\n")
    print_header("row", "what", "time", "peak MB", "against", "its time", "time / its time")
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=work) as scratch:
        bench = Bench(corpus, work, Path(scratch), given.scale)
        failed = [name for name in given.rows if not _measure_row(name, bench)]
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
