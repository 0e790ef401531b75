"""Random and damaged input: the readers agree with slow oracles, or refuse in their own words."""

import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import os
import random
import time
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb.errors import InputError
from streamnb.features.extraction import extract
from streamnb.kernels.json_shapes import ODD
from streamnb.options.groups import FeatureOptions
from streamnb.sources import blocks
from streamnb.sources.blocks import line_ends
from streamnb.sources.fields import Field
from streamnb.sources.json_fast import shapes_of
from streamnb.sources.json_line import BadLineError, find_values, parse_line
from streamnb.sources.labels import label_text
from tests.reading import batches_of, read, written

IS_LONG = os.environ.get("STREAMNB_LONG_TESTS") == "1"
LONG_SECONDS_EACH = 120

FIELDS = [Field("text", "text", "--text"), Field("label", "key", "--label")]
PIECES = [*"ab ,;\t\n\"\\{}[]:'é語😀\u2028\u0301ß\0", "word", "\r\n", "ΟΔΟΣ", "नई", '""', '","']
LABELS = ["a", "b", " a ", "", "007", 1, 1.0, 2.5, -0.0, True, None, 2**53 + 1, 2**70, float("nan")]
UNUSED = [1, None, "x", float("nan"), "\ud83d", [[0, 4, "P"]], {"label": 5, "text": []}, 1e300]
ODD_LINES = [
    *(b"", b" ", b"null", b"[1]", b"{}", b"{", b'{"text": "cut', b'{"text": "a" "label": "b"}'),
    *(b'{"text": "\xff"}', b'{"text": "raw\ttab"}', b'{"text": 5}', b'{"label": [1]}'),
    *(b'{"text": "a"}{"text": "b"}', b'{"text": "a", "text": "b"}', b'{"text": "a",}'),
    *(b'{"Text": "a", " label ": 1}', b'{"text": "\\ud83d"}', b'{"text": "\\x"}'),
    *(b'\xef\xbb\xbf{"text": "a"}', b'{"label": 01}', b'{"label": 1e999}', b'{"label": tru}'),
    b'{"text": "\xed\xa0\xbd"}',
]
FEATURE_OPTIONS = [
    FeatureOptions(),
    FeatureOptions(ngrams=3, punctuation=True, lowercase=False),
    FeatureOptions(char_ngrams=(1, 4)),
]


def generators(n_rounds):
    """One for each round. The seed is printed, so that a failure can be run again alone."""
    end, seed = time.monotonic() + LONG_SECONDS_EACH, 0
    while time.monotonic() < end if IS_LONG else seed < n_rounds:
        print("seed", seed)
        yield random.Random(seed)
        seed += 1


@pytest.fixture
def set_block_bytes(monkeypatch):
    return lambda size: monkeypatch.setattr(blocks, "BLOCK_BYTES", size)


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 5, 30])))


def random_lines(rng):
    oddness, usual = rng.choice([0, 0.01, 0.1, 0.6]), rng.sample(LABELS, rng.choice([1, 2]))
    lines = [b'{"text": "first", "label": "a"}']
    for number in range(rng.choice([5, 80, 300])):
        row = {"id": number, "text": random_text(rng), "label": rng.choice(usual)}
        if rng.random() < oddness:
            row |= {"label": rng.choice(LABELS), "unused": rng.choice(UNUSED)}
        if rng.random() < oddness:
            del row[rng.choice(list(row))]
        line = json.dumps(row, ensure_ascii="unused" in row or rng.random() < 0.5).encode()
        lines.append(rng.choice(ODD_LINES) if rng.random() < oddness else line)
    return lines


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3, 20])):
        at = rng.randrange(len(data) + 1)
        inserted = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES).encode(), b"\r"])
        data[at : at + rng.choice([0, len(inserted), len(inserted), 9])] = inserted
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def line_by_line(data):
    pairs, positions, bad_lines, lines = [], [], [], io.BytesIO(data).readlines()
    starts = accumulate(map(len, lines), initial=0)
    for number, (line, start) in enumerate(zip(lines, starts, strict=False), 1):
        try:
            if (record := parse_line(line)) is not None:
                text, label = (found and found.value for found in find_values(record, FIELDS))
                pairs.append((label_text(label), text))
                positions.append(start)
        except BadLineError:
            bad_lines.append(number)
    return pairs, positions, bad_lines


def test_jsonl_cut_anywhere_reads_as_it_does_line_by_line(tmp_path, set_block_bytes):
    for rng in generators(120):
        data = rng.choice([b"\n", b"\r\n"]).join(random_lines(rng)) + rng.choice([b"", b"\n"])
        path, cuts = written(tmp_path / "a.jsonl", data), rng.sample(range(len(data)), 3)
        set_block_bytes(rng.choice([3000, 2**20]))
        pairs, positions, bad_lines = line_by_line(data)
        found = read(path, cuts, on_bad_row="skip")
        assert (found.pairs, found.positions) == (pairs, positions)
        assert [line for line, _ in found.bad] == bad_lines
        assert found.n_rows == len(pairs) + len(bad_lines)
        if bad_lines:
            with pytest.raises(InputError, match=f"a.jsonl line {bad_lines[0]}: "):
                read(path, cuts)


def test_shapes_single_out_the_lines_that_would_fail_a_whole_block():
    plain = [
        b'{"text": "\\ud83d\\ude00 \xc3\xa9\\n", "label": "a"}',
        b'{"label":null,"x":[{},-1.5]}',
    ]
    typed = [b'{"label": 1}', b'{"label": 1.5}', b'{"label": true}', b'{"label":"a","label":"b"}']
    odd = [b'{"x": NaN}', b'{"x": -Infinity}', b'{"x": "\\ud83d"}', b'{"x": "\xe9"}', b'{"x": "a}']
    odd += [b'{"x": 1,}', b'{"x": [1}', b'{"x": 1}{}', b'{"x": "\t"}', b'{"x" 1}']
    text = np.frombuffer(b"\n".join(plain + typed + odd), np.uint8)
    shapes = shapes_of(text, np.append(0, line_ends(text)), FIELDS).tolist()
    assert shapes[0] == shapes[1]
    assert len(set(shapes[1:6]) - {ODD}) == 5
    assert shapes[6:] == [ODD] * len(odd)


def random_csv(rng, delimiter):
    pairs = [(rng.choice("abc"), random_text(rng)) for _ in range(rng.choice([3, 100]))]
    if delimiter == "\t":  # Tabs among quoted newlines can make a TSV file ambiguous.
        pairs = [(label, text.replace("\t", " ")) for label, text in pairs]
    file, lines = io.StringIO(), []
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
    writer.writerow(["text", "label"])
    for label, text in pairs:
        if rng.random() < 0.05:
            writer.writerow(rng.choice([[], ["", ""]]))
        lines.append(file.getvalue().count("\n") + 1)
        writer.writerow([text, label, *([""] if rng.random() < 0.02 else [])])
    return file.getvalue().encode(), pairs, lines


def test_csv_reads_back_whatever_was_written(tmp_path, set_block_bytes):
    for rng in generators(100):
        data, pairs, lines = random_csv(rng, rng.choice(",;\t"))
        set_block_bytes(rng.choice([200, 2**20]))
        assert read(written(tmp_path / "a.csv", data)) == (pairs, lines, [], len(pairs))


def test_damaged_text_files_are_accounted_for_or_refused(tmp_path, set_block_bytes):
    packers = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    packers[".zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)
    for rng in generators(300):
        kind, suffix = rng.choice(["jsonl", "csv", "tsv"]), rng.choice([*packers, *[""] * 12])
        if kind == "jsonl":
            data = b"\n".join(random_lines(rng))
        else:
            data = random_csv(rng, "," if kind == "csv" else "\t")[0]
        path = written(tmp_path / f"a.{kind}{suffix}", damaged(packers[suffix](data), rng))
        set_block_bytes(rng.choice([500, 2**20]))
        encoding = rng.choice(["utf-8"] * 12 + ["cp1252", "utf-16"])
        try:
            found = read(path, on_bad_row="skip", encoding=encoding)
        except InputError as error:
            assert str(path) in str(error)
            assert "is not valid CSV" not in str(error), "every fault has a line and a cause"
        else:
            assert found.n_rows == len(found.pairs) + len(found.bad)
            assert found.positions == sorted(set(found.positions))


def test_damaged_parquet_is_read_or_refused(tmp_path):
    for rng in generators(200):
        texts = [random_text(rng) for _ in range(40)]
        columns = {
            "text": rng.choice([texts, [text.split() for text in texts]]),
            "label": rng.choices(rng.choice(["ab", [1, 2], [0.5, None]]), k=40),
            "id": range(40),
        }
        file, compression = io.BytesIO(), rng.choice(["none", "none", "snappy", "zstd"])
        pq.write_table(pa.table(columns), file, row_group_size=15, compression=compression)
        data = bytearray(file.getvalue())
        for _ in range(rng.choice([1, 3])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        with contextlib.suppress(InputError):
            for rows in batches_of(written(tmp_path / "a.parquet", data), on_bad_row="skip"):
                rows.texts["text"].validate(full=True)
                assert len(extract([rows.texts["text"]], FeatureOptions()).offsets) == len(rows) + 1


def test_kernels_stay_in_bounds_on_any_bytes():
    for rng in generators(300):
        sources = [random_text(rng).encode() * 9, rng.choice(ODD_LINES), rng.randbytes(70)]
        texts = [damaged(rng.choice(sources), rng) for _ in range(rng.choice([1, 20]))]
        column = pa.array(texts, pa.large_binary()).view(pa.large_string())
        features = extract([column], rng.choice(FEATURE_OPTIONS))
        assert features.offsets[-1] == len(features.hashes)
        assert features.edges.max(initial=0) <= len(features.text)
        text = np.frombuffer(b"\n".join(texts), np.uint8)
        assert shapes_of(text, np.append(0, line_ends(text)), FIELDS).min(initial=0) >= ODD
