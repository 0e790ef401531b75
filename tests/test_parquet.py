"""Parquet from any writer, in bounded memory."""

import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb.errors import InputError
from streamnb.options.groups import InputOptions
from streamnb.sources.fields import Field
from streamnb.sources.listing import find_files
from streamnb.sources.planning import Slice
from streamnb.sources.reader import Request, read_partition
from tests.reading import batches_of, read, written
from tests.support import corpus

TEXTS = ["café au lait", None, ""]


def saved(path, options=None, **columns):
    pq.write_table(pa.table(columns), path, **(options or {}))
    return path


def test_files_that_differ_in_their_text_types_read_alike(tmp_path):
    kinds = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()]
    columns = [pa.array(TEXTS, kind) for kind in [*kinds, pa.json_()]]
    for number, column in enumerate([*columns, pa.array(TEXTS).dictionary_encode()]):
        saved(tmp_path / f"{number}.parquet", text=column, label=["x"] * 3)
    assert read(tmp_path).pairs == [("x", text) for text in TEXTS] * 7


@pytest.mark.parametrize(
    ("labels", "spelt"),
    [
        (pa.array([1, None], pa.int8()), ["1", None]),
        ([1.0, float("nan")], ["1", None]),
        (pa.array([0.1, 2], pa.float32()), ["0.1", "2"]),
        (pa.array([0.5, 2], pa.float16()), ["0.5", "2"]),
        ([True, False], ["true", "false"]),
        ([decimal.Decimal("1.00"), decimal.Decimal("1.50")], ["1", "1.5"]),
        ([datetime.date(2020, 1, 1), None], ["2020-01-01", None]),
        ([b" a ", b""], ["a", None]),
        (pa.DictionaryArray.from_arrays([2, None], ["unused", "b", "a"]), ["a", None]),
        ([None, None], [None, None]),
    ],
)
def test_labels_of_any_type_have_one_spelling(tmp_path, labels, spelt):
    path = saved(tmp_path / "a.parquet", text=["a", "b"], label=labels)
    assert [label for label, _ in read(path).pairs] == spelt


def test_nested_fields_and_names_with_dots_are_found(tmp_path):
    path = saved(tmp_path / "a.parquet", Post=[{"body": "a", "n": 1}, None], **{"m.tag": [1, 2]})
    assert read(path, text="post.body", label="m.tag").pairs == [("1", "a"), ("2", None)]


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda inner: pa.list_(inner, 2)])
def test_lists_of_strings_are_ready_made_features(tmp_path, kind):
    column = pa.array([["a", "b"], ["c", None]], kind(pa.string()))
    path = saved(tmp_path / "a.parquet", text=column, label=["x", "y"])
    assert read(path).pairs == [("x", ["a", "b"]), ("y", ["c", None])]


def test_a_column_of_the_wrong_type_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a.parquet: field 'text' holds int64.*--text"):
        read(saved(tmp_path / "a.parquet", text=[1], label=["x"]))
    with pytest.raises(InputError, match=r"a.parquet: field 'label' holds list.*--label"):
        read(saved(tmp_path / "a.parquet", text=["a"], label=[["x"]]))


def test_the_one_file_that_lacks_a_column_is_named(tmp_path):
    saved(tmp_path / "a.parquet", text=["a"], label=["x"])
    saved(tmp_path / "b.parquet", text=["a"], tag=["x"])
    with pytest.raises(InputError, match=r"b.parquet: no field 'label' \(found: text, tag\)"):
        read(tmp_path)


def test_text_that_is_not_utf8_is_a_bad_row(tmp_path):
    path = saved(tmp_path / "a.parquet", text=[b"a", b"caf\xe9", b"b"], label=["x"] * 3)
    with pytest.raises(InputError, match=r"a\.parquet row 1: field 'text' is not UTF-8"):
        read(path)
    found = read(path, on_bad_row="skip")
    assert (found.positions, found.n_rows) == ([0, 2], 3)


def test_a_file_that_is_empty_or_cut_short_is_named(tmp_path):
    whole = saved(tmp_path / "a.parquet", text=["a"], label=["x"]).read_bytes()
    for content in (b"", whole[:-9]):
        with pytest.raises(InputError, match=r"Cannot read .*a\.parquet as Parquet"):
            read(written(tmp_path / "a.parquet", content))


def test_position_is_the_row_however_the_file_is_cut(tmp_path):
    texts = [f"text {n}" for n in range(1000)]
    path = saved(tmp_path / "a.parquet", {"row_group_size": 70}, text=texts, label=["x"] * 1000)
    size = path.stat().st_size
    found = read(path, cuts=[1, size // 3, size // 2, size - 1])
    assert found[:2] == ([("x", text) for text in texts], list(range(1000)))


def peak_arrow_bytes(path):
    before = pa.total_allocated_bytes()
    sizes = [(len(rows), pa.total_allocated_bytes() - before) for rows in batches_of(path)]
    return sum(n_rows for n_rows, _ in sizes), max(n_bytes for _, n_bytes in sizes)


@pytest.mark.parametrize("keeps_dictionary", [False, True])
def test_a_small_file_that_decodes_to_gigabytes_is_read_in_little_memory(
    tmp_path, keeps_dictionary
):
    # A row group of short documents, then one with 2.2 GB in documents of 2 MB.
    indices = pa.array([0] * 1100, pa.int32())
    tables = [
        pa.table({"text": pa.DictionaryArray.from_arrays(indices, [text]), "label": indices})
        for text in ("short", "word " * 400_000)
    ]
    options = {"store_schema": keeps_dictionary, "dictionary_pagesize_limit": 2**30}
    with pq.ParquetWriter(tmp_path / "a.parquet", tables[0].schema, **options) as writer:
        for table in tables:
            writer.write_table(table)
    n_rows, peak = peak_arrow_bytes(tmp_path / "a.parquet")
    assert n_rows == 2200
    assert peak < 300e6


def test_one_large_row_group_is_read_a_few_megabytes_at_a_time(tmp_path):
    texts = pa.repeat("word " * 200, 60_000)
    options = {"use_dictionary": False, "compression": "none"}
    path = saved(tmp_path / "a.parquet", options, text=texts, label=pa.repeat("x", len(texts)))
    n_rows, peak = peak_arrow_bytes(path)
    assert n_rows == 60_000
    assert peak < 16e6
    assert 10 < len(list(batches_of(path))) < 20


def test_tiny_files_share_batches(tmp_path):
    content = saved(tmp_path / "0.parquet", text=["a"] * 3, label=["x"] * 3).read_bytes()
    for number in range(300):
        written(tmp_path / f"{number}.parquet", content)
    assert [len(rows) for rows in batches_of(tmp_path)] == [900]


def test_the_parquet_projects_test_files_read_as_pyarrow_reads_them():
    files = find_files([str(corpus("parquet-testing"))], InputOptions()).files
    assert len(files) > 10
    for file in files:
        table = pq.read_table(file.path)
        texts = [f.name for f in table.schema if f.type in (pa.string(), pa.binary())]
        fields = [Field(name, "value", "--keep") for name in table.column_names]
        fields += [Field(name, "text", "--text") for name in texts]
        request = Request(tuple(fields), skips_bad_rows=False)
        batches = [rows for rows, _ in read_partition((Slice(file, 0),), request, [])]
        for name in table.column_names:
            values = [value for rows in batches for value in rows.values[name].to_pylist()]
            assert values == table[name].to_pylist(), (file.path, name)
        for name in texts:
            values = [value for rows in batches for value in rows.texts[name].to_pylist()]
            assert values == table[name].cast(pa.string()).to_pylist(), (file.path, name)
