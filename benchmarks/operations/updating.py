"""Updates, whose cost should follow what is new rather than what is known."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus import Shape
from benchmarks.operations.bench import Bench, Figure, Figures, OperationError, streamnb
from benchmarks.processes import Run, in_child

_SMALL_FILE_MB = 0.02
_DAY_MB = 0.5


def _update(inputs: Path, model: Path, is_new: bool = True) -> Run:
    run = streamnb("update", inputs, "--model", model, "--json")
    if json.loads(run.stdout)["changed"] != is_new:
        raise OperationError(f"update {'learned nothing' if is_new else 'changed the model'}")
    return run


def add_little(bench: Bench) -> Figures:
    new = bench.grown(Shape(mb=bench.scaled(10), seed=2))
    what = f"add {bench.scaled(10)} MB to the model"
    yield Figure(what, _update(new, bench.model()), "train on it alone", bench.train(new))


def nothing_new(bench: Bench) -> Figures:
    n_files, model = bench.scaled(10_000), bench.fresh("known")
    inputs = bench.grown(Shape(mb=n_files * _SMALL_FILE_MB, file_mb=_SMALL_FILE_MB))
    streamnb("train", inputs, "--model", model)
    run = _update(inputs, model, is_new=False)
    yield Figure(
        f"update with {n_files:,} known files", run, "info", streamnb("info", "--model", model)
    )


def daily(bench: Bench) -> Figures:
    """The founding data is as large as all the days, so that no timed update has to retune."""
    early, late = bench.scaled(10), bench.scaled(366, least=3)
    days = sorted(bench.grown(Shape(mb=late * _DAY_MB, file_mb=_DAY_MB, seed=3)).iterdir())
    inbox, model = bench.fresh("inbox"), bench.fresh("daily")
    inbox.mkdir()
    streamnb("train", bench.grown(Shape(mb=1.1 * late * _DAY_MB, seed=4)), "--model", model)
    runs = []
    for *untimed, last in (days[:early], days[early:]):
        in_child(_learn_each, untimed, inbox, model)
        shutil.copy(last, inbox)
        runs.append(_update(inbox, model))
    yield Figure(f"daily update {late}", runs[1], f"daily update {early}", runs[0])


def _learn_each(days: Sequence[Path], inbox: Path, model: Path) -> None:
    from streamnb import update

    for day in days:
        shutil.copy(day, inbox)
        update(inbox, model)
