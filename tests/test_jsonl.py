"""JSONL as people have it."""

import bz2
import gzip
import json
import lzma
import random

import pyarrow as pa
import pytest

from streamnb import limits
from streamnb.errors import InputError
from streamnb.sources import json_line, jsonl
from streamnb.sources.fields import Field
from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice
from streamnb.sources.reader import Request, read_partition
from tests.reading import read, written

LINE = b'{"text": "a b", "label": "x"}\n'
PAIR = ("x", "a b")
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture(params=[1, 200], ids=["few lines", "many lines"])
def n(request):
    """Few lines are parsed one by one, and many in bulk."""
    return request.param


@pytest.fixture
def parsed_singly(monkeypatch):
    lines, parse_line = [], jsonl.parse_line
    monkeypatch.setattr(jsonl, "parse_line", lambda line: lines.append(line) or parse_line(line))
    return lines


def test_marks_line_ends_blank_lines_and_empty_files_read_as_if_clean(tmp_path, n):
    crlf = LINE.replace(b"\n", b"\r\n")
    written(tmp_path / "a.jsonl", b"\xef\xbb\xbf" + crlf * n + b"\r\n\n  \n" + LINE * n + LINE[:-1])
    written(tmp_path / "b.jsonl", b"")
    found = read(tmp_path)
    assert (found.pairs, found.n_rows) == ([PAIR] * (2 * n + 1), 2 * n + 1)


@pytest.mark.parametrize(
    ("line", "pair"),
    [
        ('{"text": "a\u2028b", "label": "x"}', ("x", "a\u2028b")),
        (r'{"text": "a\ud83db", "label": "x"}', ("x", "a b")),
        ('{"text": "a b", "label": "x", "score": NaN}', PAIR),
        ('{"text": "a b", "label": "x", "spans": [[0,4,"P"]]}', PAIR),
        ('{"Text": "a b", "LABEL": "x"}', PAIR),
        ('{" text ": "a b", "label": "x"}', PAIR),
        ('{"Text": "no", "text": "a b", "label": "x"}', PAIR),
        ('{"text": "a b"}', (None, "a b")),
    ],
)
def test_an_unusual_line_is_one_document(tmp_path, n, line, pair):
    path = written(tmp_path / "a.jsonl", LINE * n + line.encode() + b"\n" + LINE * n)
    assert read(path).pairs == [PAIR] * n + [pair] + [PAIR] * n


def test_a_line_of_five_megabytes_is_one_document(tmp_path, n):
    text = "word " * 10**6
    long = json.dumps({"text": text, "label": "x"}).encode() + b"\n"
    path = written(tmp_path / "a.jsonl", LINE * n + long + LINE)
    assert read(path, cuts=[10**6, 2 * 10**6]).pairs == [PAIR] * n + [("x", text), PAIR]


def test_labels_have_one_spelling(tmp_path, n):
    spellings = {"1": "1", "1.0": "1", '"1"': "1", "true": "true", '"007"': "007", "2.5": "2.5"}
    spellings |= {'"2020-01-01"': "2020-01-01", '" spam "': "spam", str(2**63 + 1): str(2**63 + 1)}
    spellings |= dict.fromkeys(["null", "NaN", '""'])
    lines = "".join(f'{{"text": "a", "label": {label}}}\n' for label in spellings)
    found = read(written(tmp_path / "a.jsonl", lines * n))
    assert [label for label, _ in found.pairs] == list(spellings.values()) * n


def test_nested_fields_are_found_by_dotted_names(tmp_path, n):
    lines = b'{"post": {"body": "a"}}\n' + b'{"post": {"body": "b"}, "meta": {"tag": 7}}\n' * n
    found = read(written(tmp_path / "a.jsonl", lines), text="post.body", label="meta.tag")
    assert found.pairs == [(None, "a")] + [("7", "b")] * n


def test_an_escaped_key_in_another_case_is_found(tmp_path, n):
    lines = '{"text": "a"}\n' + (json.dumps({"text": "b", "Étiquette": "x"}) + "\n") * n
    found = read(written(tmp_path / "a.jsonl", lines), label="étiquette")
    assert found.pairs == [(None, "a")] + [("x", "b")] * n


def test_a_wrong_field_name_lists_the_fields_found(tmp_path, n):
    path = written(tmp_path / "a.jsonl", b'{"body": "a", "label": "x"}\n' * n)
    with pytest.raises(
        InputError, match=r"a.jsonl: no field 'text' \(found: body, label\).*--text"
    ):
        read(path)


def test_a_first_task_that_meets_only_rows_without_text_does_not_fail(tmp_path):
    path = written(tmp_path / "a.jsonl", b'{"label": "x"}\n' + LINE)
    assert read(path, cuts=[5]).pairs == [("x", None), PAIR]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "a b, "label": "x"}', "not valid JSON"),
        (b'{"text": "caf\xe9", "label": "x"}', "byte 0xe9 is not UTF-8"),
        (b'{"text": 5, "label": "x"}', "field 'text' is not text"),
        (b'{"text": "a", "label": ["x", "y"]}', "field 'label' holds several values"),
        (b"null", "not a JSON object"),
        (b'{"x": ' + b"[" * 200 + b"]" * 200 + b"}", "nested deeper than the limit of 200"),
        (b'{"x": ' + b"[" * 50_000 + b"]" * 50_000 + b"}", "nested deeper than the limit of 200"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_or_skipped(tmp_path, line, cause):
    path = written(tmp_path / "a.jsonl", LINE * 811 + line + b"\n" + LINE * 100)
    with pytest.raises(InputError, match=f"a.jsonl line 812: {cause}"):
        read(path, cuts=[9000])
    found = read(path, cuts=[9000], on_bad_row="skip")
    assert (found.pairs, [line for line, _ in found.bad]) == ([PAIR] * 911, [812])


def test_nesting_up_to_the_limit_is_read(tmp_path, n):
    deep = LINE[:-2] + b', "x": ' + b"[" * 199 + b"]" * 199 + b"}\n"
    assert read(written(tmp_path / "a.jsonl", LINE * n + deep)).pairs == [PAIR] * (n + 1)


@pytest.mark.parametrize(
    "odd", [b'{"x": NaN}', rb'{"text": "\ud83d"}', b'{"label": 1}', b'{"text": "a}', b"{"]
)
def test_an_odd_line_leaves_its_neighbours_on_the_fast_path(tmp_path, parsed_singly, odd):
    path = written(tmp_path / "a.jsonl", (LINE * 999 + odd + b"\n") * 10)
    assert read(path, on_bad_row="skip").n_rows == 10_000
    assert len(parsed_singly) < 15


def test_an_inner_key_with_a_wanted_name_stays_on_the_fast_path(tmp_path, parsed_singly):
    path = written(tmp_path / "a.jsonl", (LINE[:-2] + b', "user": {"id": 5}}\n') * 1000)
    assert read(path).pairs == [PAIR] * 1000
    assert len(parsed_singly) < 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"text": "a"}]), "is a JSON array"),
        (json.dumps([{"text": "a"}], indent=2), "is a JSON array"),
        (json.dumps({"text": "a"}, indent=2), "is indented JSON"),
        (LINE.decode().encode("utf-16"), "is UTF-16. Read it with --encoding utf-16"),
        (gzip.compress(LINE, mtime=0), "is compressed with gzip"),
    ],
    ids=["array", "indented array", "indented", "utf-16", "gzip"],
)
def test_a_file_of_another_kind_is_called_what_it_is(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path / "a.jsonl", content), on_bad_row="skip")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_read_when_named(tmp_path, encoding):
    content = '{"text": "café", "label": "é"}\n'.encode(encoding)
    assert read(written(tmp_path / "a.jsonl", content), encoding=encoding).pairs == [("é", "café")]


@pytest.mark.parametrize("suffix", PACKERS)
def test_every_member_of_a_compressed_file_is_read(tmp_path, suffix):
    path = written(tmp_path / f"a.jsonl.{suffix}", PACKERS[suffix](LINE * 30) * 3)
    assert read(path).pairs == [PAIR] * 90


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_cut_short_is_an_error_even_when_skipping(tmp_path, suffix):
    path = written(tmp_path / f"a.jsonl.{suffix}", PACKERS[suffix](LINE * 30)[:-5])
    with pytest.raises(InputError, match=f"a.jsonl.{suffix}.*cut short"):
        read(path, on_bad_row="skip")


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("a.jsonl.gz", gzip.compress)])
def test_a_line_past_the_limit_is_refused_by_its_number(tmp_path, monkeypatch, name, pack):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 2 * 2**20)
    path = written(tmp_path / name, pack(LINE * 2 + b"x" * 3 * 2**20))
    with pytest.raises(InputError, match="line 3 is longer than the limit of 2 MiB"):
        read(path)


def test_skipping_stops_at_the_limit_of_bad_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BAD_ROWS", 10)
    with pytest.raises(InputError, match="more than the limit of 10 bad rows"):
        read(written(tmp_path / "a.jsonl", LINE + b"x\n" * 11), on_bad_row="skip")


def test_a_task_inside_a_line_past_the_limit_refuses_it_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1000)
    path = written(tmp_path / "a.jsonl", LINE + b"x" * 5000)
    inside = Slice(InputFile(str(path), path.stat().st_size, "", "jsonl"), 0, 2000, 2500, False)
    with pytest.raises(InputError, match="the line at byte 2,000 is longer than the limit"):
        list(read_partition((inside,), Request((Field("text", "text", "--text"),), False), []))


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_long_text_decoded_in_pieces_equals_one_decoded_whole(
    tmp_path, monkeypatch, ensure_ascii
):
    monkeypatch.setattr(json_line, "LONG_TEXT_BYTES", 1000)
    text = "".join(random.Random(0).choices(["語" * 1500, *'😀😀"\\\né:a ' * 40], k=200_000))
    line = json.dumps({"x": [": ", {"y": text}], "text": text}, ensure_ascii=ensure_ascii).encode()
    assert json_line.parse_line(line)["text"] == text.encode()
    path = written(tmp_path / "a.jsonl", LINE + line + b"\n" + line[:-5] + b"\n" + LINE)
    found = read(path, on_bad_row="skip")
    assert (found.pairs, [line for line, _ in found.bad]) == ([PAIR, (None, text), PAIR], [3])
