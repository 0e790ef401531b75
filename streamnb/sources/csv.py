"""Read CSV and TSV with pyarrow, having first made sure where each record ends."""

import codecs
import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamnb import limits
from streamnb.errors import InputError
from streamnb.kernels.arrays import Flags, Ints
from streamnb.kernels.lines import join_records
from streamnb.sources.blocks import line_ends, positions_of, read_blocks
from streamnb.sources.fields import match_name, missing_field
from streamnb.sources.raw import Raw
from streamnb.sources.reports import Reading

_MOST_TITLE_LINES = 20
_UNCLOSED = "a quote is never closed, or is followed by more text"
_LONE_RETURN = re.compile(rb"\r(?!\n)")


class _Header(NamedTuple):
    delimiter: str
    names: list[str]
    n_lines: int
    """With the titles above it."""


def read_csv(reading: Reading) -> Iterator[Raw]:
    parser, pending, wanted, ends_lines_with_return = None, b"", 0, False
    for block in read_blocks(reading):
        if not block.offset:
            ends_lines_with_return = b"\n" not in block.data.partition(b"\r")[0] and bool(
                _LONE_RETURN.match(block.data, max(block.data.find(b"\r"), 0))
            )
        pending += _LONE_RETURN.sub(b"\n", block.data) if ends_lines_with_return else block.data
        if parser is None:
            pending = pending.removeprefix(codecs.BOM_UTF8)
            if not pending.strip():
                continue
            parser = _Parser(_find_header(pending, reading), reading)
            pending = b"".join(pending.split(b"\n", parser.line - 1)[parser.line - 1 :])
        if len(pending) >= wanted:
            raw, pending = parser.parse(pending, at_end=len(pending) > limits.DOCUMENT_BYTES)
            wanted = 2 * len(pending)  # An open quote must not make each block scan it again.
            yield raw._replace(stored_bytes=block.stored_bytes)
    if parser and pending:
        yield parser.parse(pending, at_end=True)[0]


def _find_header(data: bytes, reading: Reading) -> _Header:
    """The line, and the delimiter, that give the most of the wanted fields."""
    delimiters = "\t,;" if reading.file.format == "tsv" else ",;\t"
    lines = data[: 2**20].decode(errors="replace").split("\n")[:_MOST_TITLE_LINES]
    candidates = [
        _Header(
            delimiter,
            next(csv.reader([line[:100_000].replace("\r", "")], delimiter=delimiter)),
            number + 1,
        )
        for number, line in enumerate(lines)
        for delimiter in delimiters
        if line.strip()
    ]

    def merit(header: _Header) -> tuple[int, int]:
        n_found = sum(bool(match_name(field.name, header.names)) for field in reading.fields)
        return n_found, -header.n_lines * 10**6 + len(header.names)

    header = max(candidates, key=merit, default=_Header(",", [], 0))
    for field in reading.fields:
        name = match_name(field.name, header.names)
        if name is None and field.flag:
            raise missing_field(reading.file.path, field, header.names)
        if name and header.names.count(name) > 1:
            raise InputError(f"{reading.file.path} has two columns named '{name}'. Rename one.")
    return header


class _Parser:
    def __init__(self, header: _Header, reading: Reading) -> None:
        self._header, self._reading = header, reading
        self._delimiter = header.delimiter.encode()
        self.line = header.n_lines + 1
        names = [match_name(field.name, header.names) for field in reading.fields]
        self._columns = [name and str(header.names.index(name)) for name in names]
        cell = rb'%s("(?:[^"]++|"")*+"|[^%s]*+)' % (self._delimiter, self._delimiter)
        self._find_cells = re.compile(cell).findall
        self._is_empty = re.compile(rb'(?:[\s%s]|"")*' % self._delimiter).fullmatch

    def parse(self, data: bytes, at_end: bool) -> tuple[Raw, bytes]:
        """Also returns the start of a record that is not finished."""
        text = np.frombuffer(data, np.uint8)
        ends = line_ends(text)
        last_lines, malformed = np.empty(len(ends), np.int64), np.empty(len(ends), np.bool_)
        quotes = positions_of(b'"', text)
        count = join_records(
            text, ends, quotes, ord(self._delimiter), at_end, last_lines, malformed
        )
        first_lines = np.append(0, last_lines[:count] + 1)
        offsets = np.append(0, ends)[first_lines]
        records = pa.Array.from_buffers(
            pa.large_binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        )
        lines, self.line = self.line + first_lines[:-1], self.line + int(first_lines[-1])
        doubtful = malformed[:count] | self._may_be_empty(text, offsets)
        if self._delimiter == b"\t":
            doubtful |= np.diff(first_lines) > 1
        raw = None if doubtful.any() else self._convert(data[: offsets[-1]], lines)
        return raw or self._parse_with_care(records, lines, malformed), data[offsets[-1] :]

    def _may_be_empty(self, text: np.ndarray, offsets: Ints) -> Flags:
        is_short = np.diff(offsets) <= 4 * len(self._header.names) + 64
        first, second = text[offsets[:-1]], text[np.minimum(offsets[:-1] + 1, len(text) - 1)]
        blanks = list(b' \t\r\n"' + self._delimiter)
        is_blank: Flags = np.isin(first, blanks) & (np.isin(second, blanks) | (first == ord("\n")))
        return is_short & is_blank

    def _parse_with_care(self, records: pa.Array, lines: Ints, malformed: Flags) -> Raw:
        """Mend or reject records one by one, then let pyarrow parse the rest."""
        kept, numbers = [], []
        for record, line, is_malformed in zip(
            records.to_pylist(), lines.tolist(), malformed, strict=False
        ):
            if self._is_empty(record):
                continue
            try:
                kept.append(self._mended(record.rstrip(b"\r\n"), is_malformed))
                numbers.append(line)
            except ValueError as error:
                self._reading.report.rows += 1
                self._reading.reject(line, str(error))
        raw = self._convert(b"\n".join([*kept, b""]), np.array(numbers, np.int64))
        if raw is None:
            raise InputError(f"{self._reading.file.path} is not valid CSV after line {lines[0]}.")
        return raw

    def _mended(self, record: bytes, is_malformed: bool) -> bytes:
        delimiter, wanted = self._delimiter, len(self._header.names)
        if is_malformed and delimiter != b"\t":
            raise ValueError(_UNCLOSED)
        if is_malformed:  # Many TSV files have no quoting, so a quote is only text.
            cells = [b'"%s"' % cell.replace(b'"', b'""') for cell in record.split(delimiter)]
        else:
            cells = self._find_cells(delimiter + record)
            lines = record.split(b"\n")
            if (
                delimiter == b"\t"
                and wanted > 1 < len(lines)
                and all(n.count(b"\t") == wanted - 1 for n in lines)
            ):
                raise ValueError(
                    "a quote spans lines that are each a whole row; quote the field fully"
                )
        if len(cells) < wanted or any(cell.strip() for cell in cells[wanted:]):
            raise ValueError(f"{len(cells)} fields where the header has {wanted}")
        quoted = (
            c if c.startswith(b'"') else b'"%s"' % c.replace(b'"', b'""') for c in cells[:wanted]
        )
        return delimiter.join(quoted)

    def _convert(self, data: bytes, lines: Ints) -> Raw | None:
        """None if pyarrow does not find exactly these records."""
        wanted = list({name for name in self._columns if name})
        if not len(lines):
            return Raw([pa.nulls(0) for _ in self._columns], lines)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=[str(n) for n in range(len(self._header.names))],
                ),
                pyarrow.csv.ParseOptions(delimiter=self._header.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.large_string()),
                    include_columns=wanted,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        self._reading.report.rows += len(lines)
        columns = [table[n].combine_chunks() if n else pa.nulls(len(lines)) for n in self._columns]
        return Raw(columns, lines)
