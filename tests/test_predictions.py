"""What `classify` writes, and what it refuses to write over."""

import contextlib
import datetime
import decimal
import gzip
import io
import json
import os
import pty
import subprocess
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamnb
from streamnb.errors import InputError, OutputError, UsageError
from streamnb.execution.runner import Threads
from streamnb.jobs.labelling import streaming
from streamnb.outputs.json_lines import encode_json_lines
from tests.support import COMMAND, cli, labelled, write_rows
from tests.tickets import during_job, read_rows, snapshot, tickets

OUTPUTS = ["out.parquet", "out.jsonl", "out"]
TINY_PARTS = {"partition_mb": 0.004}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    streamnb.train(write_rows(folder / "train.jsonl", tickets(200)), folder / "model", tune=False)
    return folder / "model"


@pytest.fixture
def inbox(tmp_path):
    write_rows(tmp_path / "in/a.jsonl", tickets(300, 1000))
    write_rows(tmp_path / "in/b.parquet", tickets(300, 1300), row_group_size=50)
    write_rows(tmp_path / "in/c.jsonl", tickets(300, 1600))
    return tmp_path / "in"


def column(rows, name):
    return [row.get(name) for row in rows]


@pytest.mark.parametrize("name", OUTPUTS)
def test_every_document_gets_one_row_in_input_order(model, inbox, tmp_path, name):
    result = streamnb.classify(inbox, model, tmp_path / name, keep=["text"], **TINY_PARTS)
    rows, loaded = read_rows(tmp_path / name), streamnb.load(model)
    texts = column(rows, "text")
    assert result.documents == result.scored == 900
    assert column(rows, "id") == list(range(1000, 1900))
    assert column(rows, "prediction") == loaded.predict(texts)
    assert column(rows, "probability") == pytest.approx(loaded.predict_proba(texts).max(1))
    assert (rows[301]["source"], rows[301]["position"]) == (str(inbox / "b.parquet"), 1)
    assert (inbox / "c.jsonl").read_bytes()[rows[-1]["position"] :].startswith(b'{"id": 1899')


def test_the_output_records_the_model(model, inbox, tmp_path):
    for name in OUTPUTS[:2]:
        streamnb.classify(inbox, model, tmp_path / name)
    made_by = {"model_id": streamnb.load(model).id, "model_version": 1}
    metadata = json.loads(pq.read_metadata(tmp_path / "out.parquet").metadata[b"streamnb"])
    assert metadata == {"model": str(model), **made_by}
    assert read_rows(tmp_path / "out.jsonl")[0].items() >= made_by.items()


@pytest.mark.parametrize("name", OUTPUTS)
def test_top_ranks_the_labels_and_min_probability_abstains(model, inbox, tmp_path, name):
    streamnb.classify(inbox, model, tmp_path / name, top=5, min_probability=0.8)
    rows = read_rows(tmp_path / name)
    assert 0 < column(rows, "prediction").count(None) < len(rows)
    for row in rows:
        ranked = column(row["top"], "probability")
        assert ranked == sorted(ranked, reverse=True)
        assert (len(ranked), sum(ranked), ranked[0]) == (3, pytest.approx(1), row["probability"])
        assert row["prediction"] == (row["top"][0]["label"] if ranked[0] >= 0.8 else None)


def test_a_document_that_every_class_rules_out_has_no_label(tmp_path):
    train = write_rows(tmp_path / "train.jsonl", labelled(("a", "x"), ("b", "y")))
    streamnb.train(train, tmp_path / "model", tune=False, alpha=0)
    source = write_rows(tmp_path / "in.jsonl", [{"text": "x y"}, {"text": "y"}])
    streamnb.classify(source, tmp_path / "model", tmp_path / "out.jsonl", top=1)
    rows = read_rows(tmp_path / "out.jsonl")
    assert [(row["prediction"], row["probability"]) for row in rows] == [(None, None), ("b", 1)]


def test_other_tools_read_a_directory_as_it_is(model, inbox, tmp_path):
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    dask_frames = pytest.importorskip("dask.dataframe")
    with (inbox / "a.jsonl").open("a") as file:
        file.write("broken\n")
    out = tmp_path / "out"
    assert streamnb.classify(inbox, model, out, top=2, on_bad_row="skip", **TINY_PARTS).bad_rows
    expected = streamnb.classify(inbox, model, on_bad_row="skip")["prediction"].to_pylist()
    assert pq.read_table(out)["prediction"].to_pylist() == expected
    assert list(dask_frames.read_parquet(out)["prediction"].compute(scheduler="sync")) == expected
    for path in (str(out), f"{out}/*.parquet"):
        assert [row[0] for row in duckdb.read_parquet(path)["prediction"].fetchall()] == expected
    assert polars.read_parquet(f"{out}/*.parquet")["prediction"].to_list() == expected


@pytest.mark.parametrize("name", OUTPUTS)
def test_no_documents_make_an_empty_output(model, inbox, tmp_path, name):
    result = streamnb.classify(inbox, model, tmp_path / name, where=["label=none"])
    assert (result.not_selected, read_rows(tmp_path / name)) == (900, [])


# Columns that are copied


def files_with(folder, name, columns):
    """The second column goes where the first look at the input does not reach."""
    folder.mkdir()
    for number, values in enumerate([columns[0], columns[1], *[columns[0]] * 7]):
        extra = {} if values is None else {name: values}
        pq.write_table(pa.table({"text": ["refund"], **extra}), folder / f"{number}.parquet")
    return folder


@pytest.mark.parametrize("output", ["out.parquet", "out"])
@pytest.mark.parametrize("name", ["id", "extra"])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (([1], ["a"]), ["1", "a"]),
        ((pa.array([1], pa.int8()), [2**40]), [1, 2**40]),
        (([1], [2.5]), [1.0, 2.5]),
        (([2**53 + 1], [2.0]), [str(2**53 + 1), "2"]),
        (([-1], pa.array([2**64 - 1], pa.uint64())), ["-1", str(2**64 - 1)]),
        ((["a"], [b"\xff"]), ["a", "\\xff"]),
        (([{"a": 1}], [{"b": 2}]), [{"a": 1, "b": None}, {"a": None, "b": 2}]),
        (([True], [[1, 2]]), ["true", "[1, 2]"]),
        (([7], [None]), [7, None]),
    ],
)
def test_types_that_differ_between_files_lose_no_value(
    model, tmp_path, output, name, columns, expected
):
    source = files_with(tmp_path / "in", name, columns)
    streamnb.classify(source, model, tmp_path / output, keep=[name], partition_mb=0.1)
    assert column(read_rows(tmp_path / output), name) == [*expected, *expected[:1] * 7]


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_id_that_only_one_file_has_is_kept(model, tmp_path, name):
    streamnb.classify(files_with(tmp_path / "in", "id", (None, [5])), model, tmp_path / name)
    assert column(read_rows(tmp_path / name), "id") == [None, 5, *[None] * 7]


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_kept_column_never_hides_an_output_column(model, tmp_path, name):
    row = {"text": "refund", "source": "web", "model_id": "x", "input_source": 1, "notes": {}}
    source = write_rows(tmp_path / "in.jsonl", [row])
    streamnb.classify(source, model, tmp_path / name, keep=["source", "model_id", "notes"])
    (found,) = read_rows(tmp_path / name)
    assert (found["input_source"], found["input_model_id"]) == ("web", "x")
    assert (found["source"], "id" in found) == (str(source), False)
    with pytest.raises(UsageError, match="input_source"):
        streamnb.classify(source, model, keep=["source", "input_source"])


def test_jsonl_is_valid_for_every_arrow_type(model, tmp_path):
    moment, stamp = pa.array([1], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001"
    cases = {
        "moment": (moment, stamp),
        "day": ([datetime.date(2020, 1, 2)], "2020-01-02"),
        "wait": (pa.array([5], pa.duration("ns")), "5"),
        "nested": (pa.ListArray.from_arrays([0, 1], moment), [stamp.replace("T", " ")]),
        "nan": ([float("nan")], None),
        "small": (pa.array([float("inf")], pa.float32()), None),
        "deep": ([{"a": [float("nan"), 1.5]}], {"a": [None, 1.5]}),
        "money": ([decimal.Decimal("1.10")], "1.10"),
        "bytes": ([b"\xff\n"], "\\xff\n"),
        "map": (pa.array([[(1, "a")]], pa.map_(pa.int8(), pa.string())), [[1, "a"]]),
        "uuid": (pa.array([bytes(16)], pa.uuid()), str(uuid.UUID(int=0))),
        "nothing": ([None], None),
        'na"me': (["\x1b[2J\u2028"], "\x1b[2J\u2028"),
    }
    table = pa.table({"text": ["refund"]} | {name: case[0] for name, case in cases.items()})
    pq.write_table(table, tmp_path / "in.parquet")
    done = cli(
        "classify", tmp_path / "in.parquet", "--model", model, *(f"--keep={n}" for n in cases)
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout[:-1].isprintable()
    assert {name: json.loads(done.stdout)[name] for name in cases} == {
        name: case[1] for name, case in cases.items()
    }


@settings(max_examples=150)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "text": st.none() | st.text(),
                "float": st.none() | st.floats(allow_nan=False, allow_infinity=False),
                "whole": st.none() | st.integers(-(2**63), 2**63 - 1),
                "list": st.none() | st.lists(st.text(), max_size=2),
            }
        ),
        min_size=2,
        max_size=5,
    )
)
def test_jsonl_reads_back_as_the_same_values(rows):
    lines = str(encode_json_lines(pa.RecordBatch.from_pylist(rows)[1:], {}), "utf-8").splitlines()
    found = [json.loads(line) for line in lines]
    for row in found:
        row["float"] = row["float"] and float(row["float"])
    assert found == rows[1:]


# Reruns into a directory


def test_a_rerun_with_nothing_due_writes_nothing(model, inbox, tmp_path):
    streamnb.classify(inbox, model, tmp_path / "out", **TINY_PARTS)
    before = snapshot(tmp_path)
    result = streamnb.classify(inbox, model, tmp_path / "out")
    assert (result.scored, result.documents, snapshot(tmp_path)) == (0, 900, before)


def test_a_rerun_scores_only_what_is_missing_or_changed(model, inbox, tmp_path):
    out = tmp_path / "out"

    def rerun():
        scored = streamnb.classify(inbox, model, out, partition_mb=0.01).scored
        fresh = streamnb.classify(inbox, model).sort_by("id")
        assert pq.read_table(out).sort_by("id").to_pylist() == fresh.to_pylist()
        assert (out / "_SUCCESS").exists()
        return scored

    assert rerun() == 900
    os.utime(inbox / "a.jsonl", (1, 1))
    assert rerun() == 0
    write_rows(inbox / "d.jsonl", tickets(10, 5000))
    assert rerun() == 10
    write_rows(inbox / "a.jsonl", tickets(20, 6000))
    assert rerun() == 20
    max(out.glob("part-*")).unlink()
    assert rerun() == 20


@pytest.mark.parametrize("change", ["inputs", "options", "model"])
def test_another_job_needs_overwrite_and_leaves_no_stale_rows(model, inbox, tmp_path, change):
    out, job = tmp_path / "out", {"inputs": inbox, "model": model}
    streamnb.classify(**job, output=out, **TINY_PARTS)
    (out / "_notes.txt").write_text("mine")
    streamnb.train(inbox, tmp_path / "other", tune=False)
    job |= {
        "inputs": {"inputs": inbox / "a.jsonl"},
        "options": {"top": 2},
        "model": {"model": tmp_path / "other"},
    }[change]
    before = snapshot(out)
    with pytest.raises(OutputError, match="--overwrite"):
        streamnb.classify(**job, output=out)
    assert snapshot(out) == before
    streamnb.classify(**job, output=out, overwrite=True)
    assert read_rows(out) == streamnb.classify(**job).to_pylist()
    assert (out / "_notes.txt").exists()


def test_an_input_or_a_model_is_never_written_over(model, inbox, tmp_path):
    (tmp_path / "link").symlink_to(inbox)
    before = snapshot(tmp_path), snapshot(model)
    places = [inbox, inbox / "a.jsonl", inbox / "new", tmp_path, tmp_path / "link/x.jsonl"]
    for place in [*places, model, model / "out.parquet"]:
        with pytest.raises(OutputError, match="overlaps"):
            streamnb.classify(inbox, model, place, overwrite=True)
        with pytest.raises(OutputError, match="overlaps"):
            streamnb.classify(inbox, model, tmp_path / "out", bad_rows=place)
    assert (snapshot(tmp_path), snapshot(model)) == before


@pytest.mark.parametrize("name", OUTPUTS[:2])
def test_only_its_own_file_is_replaced_unasked(model, inbox, tmp_path, name):
    theirs = write_rows(tmp_path / name, [{"source": "web", "model_version": 1}])
    with pytest.raises(OutputError, match="--overwrite"):
        streamnb.classify(inbox, model, theirs)
    streamnb.classify(inbox, model, theirs, overwrite=True)
    assert streamnb.classify(inbox / "a.jsonl", model, theirs).documents == len(read_rows(theirs))


def test_a_directory_of_other_files_is_left_alone(model, inbox, tmp_path):
    write_rows(tmp_path / "out/part-00000.parquet", tickets(1))
    with pytest.raises(OutputError, match="did not write"):
        streamnb.classify(inbox, model, tmp_path / "out", overwrite=True)


# Failures and overlapping runs


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_bad_row_leaves_no_half_made_output(model, inbox, tmp_path, name):
    (inbox / "d.jsonl").write_text('{"text": "a"}\nbroken\n')
    with pytest.raises(InputError, match=r"d\.jsonl line 2"):
        streamnb.classify(inbox, model, tmp_path / name, **TINY_PARTS)
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_list_of_bad_rows_goes_once_they_are_fixed(model, inbox, tmp_path, name):
    (inbox / "d.jsonl").write_text('{"text": "a"}\nbroken\n')
    listed = streamnb.classify(inbox, model, tmp_path / name, on_bad_row="skip").bad_rows_file
    assert column(read_rows(tmp_path / listed), "line") == [2]
    (inbox / "d.jsonl").write_text('{"text": "a"}\n')
    streamnb.classify(inbox, model, tmp_path / name, on_bad_row="skip")
    assert not os.path.exists(listed)


@pytest.mark.parametrize("name", [*OUTPUTS, "evaluate"])
def test_a_file_may_grow_while_it_is_read_but_not_change(model, inbox, tmp_path, name):
    def run():
        if name == "evaluate":
            return streamnb.evaluate(inbox, model, workers=1, **TINY_PARTS)
        return streamnb.classify(inbox, model, tmp_path / name, workers=1, **TINY_PARTS)

    def append():
        with (inbox / "a.jsonl").open("a") as file:
            file.write('{"text": "late"}\n')

    with (
        during_job(lambda: write_rows(inbox / "a.jsonl", tickets(400, 7000)), share=1),
        pytest.raises(InputError, match=r"a\.jsonl changed while"),
    ):
        run()
    assert os.listdir(tmp_path) == ["in"]
    with during_job(append):
        assert run().documents == 1000


def test_a_task_that_runs_again_after_writing_adds_no_row(model, inbox, tmp_path, monkeypatch):
    compute = Threads.compute
    monkeypatch.setattr(Threads, "compute", lambda *given: compute(*given) and compute(*given))
    assert streamnb.classify(inbox, model, tmp_path / "out", **TINY_PARTS).scored == 900
    assert column(read_rows(tmp_path / "out"), "id") == list(range(1000, 1900))


def test_overlapping_runs_both_finish_with_no_row_twice(model, inbox, tmp_path):
    def run():
        return streamnb.classify(inbox, model, tmp_path / "out", workers=1, **TINY_PARTS)

    def overtake():
        write_rows(inbox / "d.jsonl", tickets(100, 1900))
        assert run().documents == 1000

    with during_job(overtake, share=0.5):
        assert run().documents == 1000
    assert column(read_rows(tmp_path / "out"), "id") == list(range(1000, 2000))
    assert (tmp_path / "out/_SUCCESS").exists()


def test_a_failure_spares_a_directory_that_another_run_has_joined(model, inbox, tmp_path):
    (inbox / "d.jsonl").write_text('{"text": "a"}\nbroken\n')
    run = {"inputs": inbox, "model": model, "output": tmp_path / "out", "workers": 1, **TINY_PARTS}
    with (
        during_job(lambda: streamnb.classify(**run, on_bad_row="skip")),
        pytest.raises(InputError),
    ):
        streamnb.classify(**run)
    assert len(read_rows(tmp_path / "out")) == 901
    assert (tmp_path / "out/_SUCCESS").exists()


def test_a_run_that_is_overwritten_meanwhile_gives_way(model, inbox, tmp_path):
    run = {"inputs": inbox, "model": model, "output": tmp_path / "out", "overwrite": True}
    with (
        during_job(lambda: streamnb.classify(**run, top=1), share=0.5),
        pytest.raises(OutputError, match="taken over"),
    ):
        streamnb.classify(**run, workers=1, **TINY_PARTS)
    assert read_rows(tmp_path / "out") == streamnb.classify(inbox, model, top=1).to_pylist()


# Memory, streams and terminals


@pytest.mark.parametrize("name", ["one-group.parquet", "all.jsonl.gz"])
def test_a_file_that_cannot_be_split_is_not_held_in_memory(model, tmp_path, monkeypatch, name):
    monkeypatch.setattr(streaming, "MOST_HELD_BYTES", 2**20)
    text, count, source = "refund " * 1500, 10_000, tmp_path / name
    if name.endswith(".gz"):
        source.write_bytes(gzip.compress(f'{{"text": "{text}"}}\n'.encode() * count, 1))
    else:
        write_rows(source, [{"text": text}] * count, use_dictionary=False)
    before, held = pa.total_allocated_bytes(), []

    def sample(*arguments):
        held.append(pa.total_allocated_bytes() - before)
        return encode_json_lines(*arguments)

    monkeypatch.setattr("streamnb.outputs.writers.encode_json_lines", sample)
    assert streamnb.classify(source, model, tmp_path / "o.jsonl", keep=["text"]).documents == count
    assert (tmp_path / "o.jsonl").read_bytes().count(b"\n") == count
    assert max(held) < len(text) * count / 2


def test_a_stream_loads_the_model_first_and_answers_line_by_line(tmp_path):
    streamnb.train(write_rows(tmp_path / "train.jsonl", tickets(50)), tmp_path / "m", tune=False)
    # Once the command waits for input, its model is taken away.
    script = (
        "import shutil; from streamnb.sources import blocks; from streamnb.cli import main\n"
        "read = blocks._stdin_blocks\n"
        "blocks._stdin_blocks = lambda reading: shutil.rmtree('m') or read(reading)\n"
        "main()"
    )
    command = [COMMAND[0], "-c", script, "classify", "-", "--model", "m"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        for text, label in [("refund invoice", "billing"), ("parcel courier", "shipping")]:
            print(json.dumps({"text": text}), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert (answer["prediction"], "id" in answer) == (label, False)
    assert process.returncode == 0


def test_rows_can_go_to_a_standard_output_that_takes_only_text(model, inbox):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        streamnb.classify(inbox, model, "-")
    assert [json.loads(line)["id"] for line in printed.getvalue().splitlines()] == [
        *range(1000, 1900)
    ]


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command, shown = [*COMMAND, *map(str, arguments)], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        try:
            while chunk := os.read(ours, 2**16):
                shown += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(ours)
    return shown.decode()


def test_bars_are_for_terminals_and_never_drawn_over_rows(model, inbox, tmp_path):
    arguments = "classify", inbox, "--model", model
    shown = on_a_terminal(*arguments, "--output", tmp_path / "out")
    assert "Classifying" in shown
    assert "━" in shown
    assert "\x1b" not in on_a_terminal(*arguments)
    logged = cli(*arguments, "--output", tmp_path / "out.jsonl")
    assert logged.returncode == 0
    assert "━" not in logged.stderr
