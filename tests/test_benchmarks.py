"""The benchmarks run, at toy size. Nothing here depends on how fast."""

import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from benchmarks.contest import Contest, fastest_peer
from benchmarks.corpus import Shape, grow
from benchmarks.operations.__main__ import ROWS
from benchmarks.processes import Run, measure
from benchmarks.survey import Corpus, survey
from benchmarks.tables import ratio
from tests.support import ROOT, write_rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")

SAMPLE = ROOT / "streamnb" / "sample" / "train.jsonl"
IS_LONG = os.environ.get("STREAMNB_LONG_TESTS") == "1"


def benchmark(name, *arguments):
    """The rows of the tables that it prints."""
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = (line for line in done.stdout.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    path = tmp_path_factory.mktemp("benchmarks") / "corpus"
    benchmark("corpus", path, SAMPLE, "--mb", 0.2, "--file-mb", 0.1)
    return path


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "jsonl.gz"])
def test_a_corpus_has_the_size_files_and_classes_asked_for(tmp_path, suffix):
    grow(tmp_path / "out", [SAMPLE], Shape(mb=0.3, file_mb=0.1, format=suffix, classes=7))
    found = survey(tmp_path / "out")
    assert found.text_mb == pytest.approx(0.3, rel=0.05)
    assert found.n_classes == 7
    assert len(list(found.path.glob(f"*.{suffix}"))) == 3


def test_copies_have_the_same_text_under_other_ids(tmp_path):
    grow(tmp_path / "out", [SAMPLE], Shape(mb=0.1, copies=2))
    first, second = (pq.read_table(path).to_pydict() for path in (tmp_path / "out").iterdir())
    assert first["text"] == second["text"]
    assert len({*first["id"], *second["id"]}) == 2 * len(first["id"])


def test_compare_times_every_usual_tool_on_both_jobs(toy):
    rows = benchmark("compare", toy, "--limit", 1000)
    tools = ["streamnb", "floor", "duckdb", "polars", "sklearn"]
    assert [row[:2] for row in rows[2:12]] == [[j, t] for j in ("train", "classify") for t in tools]
    assert all(float(row[2]) > 0 and row[5] and not row[6] for row in rows[2:12])
    assert all(row[1] in tools[2:] and row[2].endswith("x") for row in rows[-2:])


@pytest.mark.parametrize("tool", ["duckdb", "polars"])
def test_a_peer_really_learns(tmp_path, tool):
    grow(tmp_path / "in", [SAMPLE], Shape(mb=0.1, format="jsonl"))
    grow(tmp_path / "truth", [SAMPLE], Shape(mb=0.1))
    for step in ("train", "classify"):
        benchmark(f"peers.{tool}", step, tmp_path / "in", tmp_path, "--char-ngrams", 2, 4)
    joined = (
        pq.read_table(tmp_path / "truth")
        .to_pandas()
        .merge(pq.read_table(tmp_path / "output").to_pandas(), on="id")
    )
    assert (joined.label == joined.prediction).mean() > 0.9


def test_the_matrix_prints_the_rows_asked_for(tmp_path):
    for name in ("20newsgroups", "imdb"):
        rows = [{"label": name, "text": f"this is line {n} of {name}. " * 3} for n in range(50)]
        write_rows(tmp_path / f"{name}.parquet", rows)
    options = ["--mb", 0.1, "--rows", "one-line", "--tools", "floor"]
    header, _, row = benchmark("matrix", tmp_path, tmp_path / "work", *options)
    cells = dict(zip(header, row, strict=True))
    assert (cells["row"], cells["classes"]) == ("one-line", "2")
    assert cells["classify: time / floor's"].endswith("x")


def test_operations_print_the_rows_asked_for(toy, tmp_path):
    names = list(ROWS) if IS_LONG else ["add-10mb", "plan"]
    rows = benchmark("operations", toy, tmp_path, "--scale", 0.001, "--rows", *names)
    assert list(dict.fromkeys(row[0] for row in rows[2:])) == names


def test_a_stopped_peer_gives_a_lower_bound_and_a_failed_one_none():
    stopped = measure([sys.executable, "-c", "import time; time.sleep(60)"], limit=0.2)
    failed = measure([sys.executable, "-c", "raise SystemExit('no luck')"])
    assert "no luck" in failed.failure
    assert fastest_peer({"floor": Run(0.01), "duckdb": failed, "polars": stopped}) == "polars"
    assert ratio(stopped, Run(0.1)).startswith("over ")


def test_peak_memory_covers_children():
    child = "import time; held = b'x' * 200_000_000; time.sleep(1.5)"
    run = measure(["sh", "-c", '"$0" -c "$1" & "$0" -c "$1"; wait', sys.executable, child])
    assert run.peak_mb > 400


def test_a_peer_is_not_asked_for_absurd_weights(toy):
    contest = Contest(Corpus(toy, 0.2, 1, 10**6), [], ["duckdb"], 1, 20, sys.executable)
    assert "GB of weights" in contest._classify("duckdb", toy.parent, 10, Run(1)).failure
