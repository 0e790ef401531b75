"""Whole jobs on corpora as people have them: finding files, selecting rows, and failing well."""

import bz2
import gzip
import json
import lzma

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import streamnb
from streamnb import limits
from streamnb.errors import StreamnbError
from tests.reading import read, written
from tests.support import cli, labelled, write_rows

ROWS = labelled(("a", "x x y"), ("b", "y z"), ("b", "z"))
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
TEXTS = [
    'say "hi", then\nleave',
    "tab\there; café",
    "नई किताब 😀",
    "back\\slash a/b",
    "NA",
    " pad ",
]


@pytest.fixture
def train(tmp_path):
    return lambda inputs, **options: streamnb.train(
        inputs, model=tmp_path / "model", tune=False, replace=True, **options
    )


def classes_in(tmp_path):
    return streamnb.info(model=tmp_path / "model").classes


def write_with_every_library(table, folder):
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    pytest.importorskip("pandas")
    lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode()
    for suffix, pack in {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress}.items():
        written(folder / f"dumps.jsonl{suffix}", pack(lines))
    written(folder / "dumps.jsonl.xz", lzma.compress(lines))
    written(folder / "dumps.jsonl.zst", pa.compress(lines, "zstd", asbytes=True))
    in_pandas, in_polars = table.to_pandas(), polars.from_arrow(table)
    in_duckdb = duckdb.from_arrow(table)
    for codec in ("snappy", "gzip", "zstd", "brotli", "lz4"):
        pq.write_table(table, folder / f"arrow-{codec}.parquet", compression=codec)
        in_pandas.to_parquet(folder / f"pandas-{codec}.parquet", compression=codec)
        in_polars.write_parquet(folder / f"polars-{codec}.parquet", compression=codec)
        in_duckdb.write_parquet(str(folder / f"duckdb-{codec}.parquet"), compression=codec)
    for suffix in ("", ".gz", ".bz2", ".xz"):
        in_pandas.to_json(folder / f"pandas.jsonl{suffix}", orient="records", lines=True)
    for suffix in ("", ".gz", ".zst"):
        in_duckdb.query("rows", f"COPY rows TO '{folder}/duckdb.jsonl{suffix}' (FORMAT json)")
    in_polars.write_ndjson(folder / "polars.jsonl")
    for kind, delimiter in (("csv", ","), ("tsv", "\t")):
        options = pyarrow.csv.WriteOptions(delimiter=delimiter)
        pyarrow.csv.write_csv(table, folder / f"arrow.{kind}", options)
        in_polars.write_csv(folder / f"polars.{kind}", separator=delimiter)
        for suffix in ("", ".gz", ".bz2", ".xz"):
            in_pandas.to_csv(folder / f"pandas.{kind}{suffix}", sep=delimiter)
        for suffix in ("", ".gz", ".zst"):
            in_duckdb.write_csv(str(folder / f"duckdb.{kind}{suffix}"), sep=delimiter)


@pytest.mark.parametrize("labels", [["007", "NA", None], [1, 20, None], [True, False, None]])
def test_every_writer_format_and_compression_gives_the_same_counts(tmp_path, train, labels):
    texts = [f"{TEXTS[n % len(TEXTS)]} w{n % 7}" for n in range(58)] + ["", None]
    table = pa.table({"text": texts, "label": [labels[n % 5 % 3] for n in range(60)]})
    (folder := tmp_path / "data").mkdir()
    write_with_every_library(table, folder)
    results = {path.name: train(path, dry_run=True) for path in sorted(folder.iterdir())}
    found = {name: (r.counts_digest, r.learned, r.unlabelled) for name, r in results.items()}
    assert len(found) == 51
    assert found == dict.fromkeys(found, (results["dumps.jsonl"].counts_digest, 48, 12))


def test_the_summary_accounts_for_every_row(tmp_path, train):
    rows = [{"text": "a", "label": label, "lang": "en"} for label in ("Spam", "spam", None, "")]
    rows += [{"text": "a", "lang": "en"}, {"text": "a", "label": "ham", "lang": "fr"}]
    path = write_rows(tmp_path / "a.jsonl", rows)
    written(path, path.read_bytes() + b'broken\n{"text": "\xff"}\n')
    result = train(path, where="lang=en", on_bad_row="skip")
    counts = result.learned, result.unlabelled, result.not_selected, result.bad_rows
    assert (result.rows, counts) == (8, (2, 3, 1, 2))
    assert result.similar_labels == [["Spam", "spam"]]
    with open(result.bad_rows_file) as file:
        listed = [json.loads(line) for line in file]
    assert [(row["source"], row["line"]) for row in listed] == [(str(path), 7), (str(path), 8)]
    assert "not UTF-8" in listed[1]["cause"]


def test_labels_and_conditions_come_from_directories(tmp_path, train):
    for folder in ("y=1/label=007", "y=1/label=a%2Fb", "y=1/label=__HIVE_DEFAULT_PARTITION__"):
        write_rows(tmp_path / "data" / folder / "p.parquet", [{"text": folder}])
    write_rows(tmp_path / "data/y=1/label=wins/p.jsonl", labelled(("loses", "a")))
    written(tmp_path / "data/y=2/label=other/p.parquet", b"never opened")
    assert train(tmp_path / "data", where="y=1").unlabelled == 1
    assert classes_in(tmp_path) == {"007": 1, "a/b": 1, "wins": 1}


def test_conditions_take_any_value_of_a_column_and_every_column(tmp_path, train):
    rows = [
        {"text": "a", "label": f"{n}{ok}", "n": n, "ok": ok} for n in (1, 2, 3) for ok in (0, 1)
    ]
    train(write_rows(tmp_path / "a.parquet", rows), where=["n=1", "n=2.0", "ok=1"])
    assert classes_in(tmp_path) == {"11": 1, "21": 1}


def test_splits_share_out_the_rows_and_keep_copies_together(tmp_path, train):
    path = write_rows(tmp_path / "a.jsonl", labelled(*[("x", f"w{n}") for n in range(500)] * 3))
    sizes = [train(path, split=split, dry_run=True).learned for split in ("train", "dev", "test")]
    assert sum(sizes) == 1500
    assert [size % 3 for size in sizes] == [0, 0, 0]
    assert sizes == pytest.approx([1200, 150, 150], abs=75)


def test_what_is_not_data_is_passed_over_and_what_may_be_is_named(tmp_path, train):
    folder = tmp_path / "data"
    write_rows(folder / "part-0.parquet", ROWS)
    for name in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/0/p.parquet", "README.md"):
        written(folder / name, b"junk")
    maybe = [written(folder / name, LINES) for name in ("_old.jsonl", "part-1")]
    result = train(folder)
    assert (result.learned, result.passed_over) == (3, list(map(str, maybe)))


def test_a_file_without_a_suffix_needs_its_format(tmp_path):
    path = written(tmp_path / "part-00000", LINES)
    with pytest.raises(streamnb.InputError, match="Name it with --format"):
        read(path)
    assert len(read(path, format="jsonl").pairs) == len(read(tmp_path, format="jsonl").pairs) == 3


@pytest.mark.parametrize("name", ["my file.jsonl", "données/é.parquet", "a[1].parquet", "A.JSONL"])
def test_any_file_name_is_read(tmp_path, name):
    path = write_rows(tmp_path / name, ROWS)
    assert len(read(path).pairs) == len(read(tmp_path).pairs) == 3


def test_globs_go_to_any_depth_in_the_order_of_paths(tmp_path):
    for name in ("b/c/x.jsonl", "a.jsonl", "b/x.parquet"):
        write_rows(tmp_path / name, labelled((name, "a")))
    assert read(tmp_path / "**/*.jsonl").pairs == [("a.jsonl", "a"), ("b/c/x.jsonl", "a")]


BROKEN_INPUTS = {
    "missing.jsonl": (None, "No such file or directory: .*missing.jsonl"),
    "*.ndjson": (None, r"No file matches .*\*.ndjson"),
    "body.jsonl": (b'{"body": "a", "label": "x"}\n', "body.jsonl: no field 'text'"),
    "line.jsonl": (LINES * 270 + LINES[:40] + b"\n" + LINES, "line.jsonl line 812: not valid"),
    "cut.jsonl.gz": (gzip.compress(LINES * 99)[:-20], "cut.jsonl.gz.*cut short"),
    "corrupt.parquet": (b"PAR1 and no more", "corrupt.parquet as Parquet"),
    "quote.csv": (b'label,text\nx,"a\ny,b\n', "quote.csv line 2: a quote is never closed"),
}


@pytest.mark.parametrize("name", BROKEN_INPUTS)
def test_a_broken_input_is_named_and_leaves_nothing_half_made(tmp_path, train, name):
    content, message = BROKEN_INPUTS[name]
    good = write_rows(tmp_path / "data/good.jsonl", labelled(("a", "p"), ("c", "q")))
    inputs, model = [good, tmp_path / "data" / name], tmp_path / "model"
    if content:
        written(inputs[1], content)
    with pytest.raises(StreamnbError, match=message):
        train(inputs)
    assert not model.exists()
    train(good)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(StreamnbError, match=message):
        streamnb.update(inputs, model=model)
    for output in ("out.parquet", "out.jsonl"):
        with pytest.raises(StreamnbError, match=message):
            streamnb.classify(inputs, model=model, output=tmp_path / output)
    assert sorted(tmp_path.rglob("*")) == before
    with pytest.raises(StreamnbError, match=message):
        streamnb.classify(inputs, model=model, output=tmp_path / "parts")
    assert not (tmp_path / "parts/_SUCCESS").exists()


def test_the_command_fails_in_one_line(tmp_path):
    path = written(tmp_path / "a.jsonl", LINES + b"{oops\n" + LINES)
    done = cli("train", path, "--model", tmp_path / "model")
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"streamnb: error: {path} line 4: not valid")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (range(500), "500 new values in 500 documents"),
        (range(limits.CLASSES + 1), "more than the limit of 100,000 classes"),
        (["word " * 300], "longer than the limit of 1,000 characters"),
    ],
)
def test_a_label_that_is_an_id_or_free_text_is_caught_by_name(tmp_path, train, labels, message):
    path = write_rows(tmp_path / "a.parquet", [{"text": "a", "key": label} for label in labels])
    with pytest.raises(streamnb.InputError, match=f"'key'.*{message}.*--label"):
        train(path, label="key")
