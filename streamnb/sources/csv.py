"""Read CSV and TSV with pyarrow, having first made sure where each record ends.

Left to itself, pyarrow lets a stray quote swallow the rows after it, and names no lines.
"""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamnb import limits
from streamnb.errors import InputError
from streamnb.kernels.arrays import Bytes, Flags, Ints
from streamnb.kernels.lines import count_cells, find_empty_records, join_records
from streamnb.sources.blocks import Block, line_ends, positions_of, read_blocks
from streamnb.sources.csv_header import Header, find_header
from streamnb.sources.fields import match_name
from streamnb.sources.raw import Raw
from streamnb.sources.reports import Reading
from streamnb.strings import counted

_UNCLOSED = "a quote is never closed, or is followed by more text"
_AMBIGUOUS = "a quote spans lines that are each a whole row; quote the field fully"
_FIRST_LINE_ENDS_IN_RETURN = re.compile(rb"[^\r\n]*+\r++(?!\n)")


def read_csv(reading: Reading) -> Iterator[Raw]:
    parser, pending, wanted_bytes, stored_bytes = None, bytearray(), 0, 0
    for block in _with_newlines(read_blocks(reading)):
        pending += block.data if block.offset else block.data.removeprefix(codecs.BOM_UTF8)
        stored_bytes += block.stored_bytes
        if parser is None and pending.strip():
            header = find_header(bytes(pending), reading)
            lines = pending.split(b"\n", header.n_lines)
            parser = _Parser(header, bytes(lines[header.n_lines - 1]) + b"\n", reading)
            pending = bytearray().join(lines[header.n_lines :])
        if parser and len(pending) >= wanted_bytes:
            raw, n_used = parser.parse(pending, len(pending) - limits.DOCUMENT_BYTES)
            pending = pending[n_used:]
            # An open quote must not make each block scan it again.
            wanted_bytes = min(2 * len(pending), len(pending) + limits.DOCUMENT_BYTES // 4)
            yield raw._replace(stored_bytes=stored_bytes)
            stored_bytes = 0
    if parser and pending:
        yield parser.parse(pending, len(pending))[0]._replace(stored_bytes=stored_bytes)


def _with_newlines(blocks: Iterator[Block]) -> Iterator[Block]:
    """Excel for Mac ends lines with a carriage return alone."""
    uses_returns = False
    for block in blocks:
        if not block.offset:
            uses_returns = bool(_FIRST_LINE_ENDS_IN_RETURN.match(block.data))
        if uses_returns:
            block = block._replace(data=block.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        yield block


class _Records(NamedTuple):
    """Record i is `text[offsets[i] : offsets[i + 1]]`, and starts on line `lines[i]`."""

    text: Bytes
    offsets: Ints
    lines: Ints
    n_lines: Ints
    is_malformed: Flags

    def joined(self, chosen: Flags, replaced: dict[int, bytes]) -> Bytes:
        """The chosen records, with some replaced, copied in runs."""
        pieces: list[bytes | memoryview] = []
        start = 0
        for number in sorted({*np.flatnonzero(~chosen).tolist(), *replaced}):
            pieces += [self.text[start : self.offsets[number]].data, replaced.get(number, b"")]
            start = self.offsets[number + 1]
        rest = self.text[start : self.offsets[-1]]
        return np.frombuffer(b"".join([*pieces, rest.data]), np.uint8) if pieces else rest


class _Parser:
    def __init__(self, header: Header, header_line: bytes, reading: Reading) -> None:
        self._header_line = header_line
        self._reading, self._next_line = reading, header.n_lines + 1
        self._delimiter, self._n_cells = header.delimiter.encode(), len(header.names)
        self._n_named = max(n + 1 for n, name in enumerate(header.names) if name.strip())
        names = [match_name(field.name, header.names) for field in reading.fields]
        self._columns = [name and str(header.names.index(name)) for name in names]
        delimiter = re.escape(self._delimiter)
        cell = rb'%s("(?:[^"]++|"")*+"|[^%s]*+)' % (delimiter, delimiter)
        self._find_cells = re.compile(cell).findall

    def parse(self, data: bytearray, may_continue_from: int) -> tuple[Raw, int]:
        """Also returns the bytes used: a record that starts late enough may be unfinished."""
        records = self._split(np.frombuffer(data, np.uint8), may_continue_from)
        is_empty = np.empty(len(records.lines), np.bool_)
        find_empty_records(records.text, records.offsets, ord(self._delimiter), is_empty)
        kept = ~(is_empty | self._repeats_header(records))
        doubtful = (records.is_malformed | self._may_swallow_rows(records)) & kept
        raw = None
        if not doubtful.any():
            raw = self._convert(records.joined(kept, {}), records.lines[kept])
        return raw or self._parse_mending(records, kept, doubtful), int(records.offsets[-1])

    def _split(self, text: Bytes, may_continue_from: int) -> _Records:
        ends, quotes = line_ends(text), positions_of(b'"', text)
        last_lines, is_malformed = np.empty(len(ends), np.int64), np.empty(len(ends), np.bool_)
        count = join_records(
            text, ends, quotes, ord(self._delimiter), may_continue_from, last_lines, is_malformed
        )
        first_lines = np.append(0, last_lines[:count] + 1)
        offsets, lines = np.append(0, ends)[first_lines], self._next_line + first_lines[:-1]
        self._next_line += int(first_lines[-1])
        return _Records(text, offsets, lines, np.diff(first_lines), is_malformed[:count])

    def _repeats_header(self, records: _Records) -> Flags:
        """Files that were joined with `cat` have headers in the middle, which are not rows."""
        repeats = np.zeros(len(records.lines), np.bool_)
        if self._n_cells > 1:
            for line in (self._header_line, codecs.BOM_UTF8 + self._header_line):
                alike = np.flatnonzero(np.diff(records.offsets) == len(line))
                found = records.text[records.offsets[alike, None] + np.arange(len(line))]
                repeats[alike] = (found == np.frombuffer(line, np.uint8)).all(axis=1)
        return repeats

    def _may_swallow_rows(self, records: _Records) -> Flags:
        """In a TSV file with no quoting, two quotes that are only text can pair up."""
        suspects: Flags = (records.n_lines > 1) & (self._delimiter == b"\t" and self._n_cells > 1)
        if suspects.any():
            n_tabs = np.diff(positions_of(b"\t", records.text).searchsorted(records.offsets))
            suspects &= n_tabs == records.n_lines * (self._n_cells - 1)
        return suspects

    def _parse_mending(self, records: _Records, kept: Flags, doubtful: Flags) -> Raw:
        """Mend or reject the irregular records one by one, then let pyarrow parse them all."""
        n_cells = np.empty(len(kept), np.int64)
        count_cells(records.text, records.offsets, ord(self._delimiter), n_cells)
        mended = {}
        for number in np.flatnonzero(kept & (doubtful | (n_cells != self._n_cells))).tolist():
            start, end = records.offsets[number : number + 2]
            record = records.text[start:end].tobytes().rstrip(b"\r\n")
            try:
                mended[number] = self._mended(record, records.is_malformed[number])
            except ValueError as error:
                kept[number] = False
                n_rows = int(records.n_lines[number]) if str(error) == _AMBIGUOUS else 1
                for line in range(records.lines[number], records.lines[number] + n_rows):
                    self._reading.report.rows += 1
                    self._reading.reject(line, str(error))
        if raw := self._convert(records.joined(kept, mended), records.lines[kept]):
            return raw
        raise InputError(
            f"{self._reading.file.path} is not valid CSV after line {records.lines[0]}."
        )

    def _mended(self, record: bytes, is_malformed: bool) -> bytes:
        """With the header's number of cells, each quoted. Raises ValueError with the cause."""
        is_tsv, n_cells = self._delimiter == b"\t", self._n_cells
        if is_malformed and not is_tsv:
            raise ValueError(_UNCLOSED)
        if is_malformed:  # Many TSV files have no quoting, so a quote is only text.
            cells = [_quoted(cell) for cell in record.split(b"\t")]
        else:
            lines = record.split(b"\n")
            are_rows = n_cells > 1 and all(line.count(b"\t") == n_cells - 1 for line in lines)
            if is_tsv and len(lines) > 1 and are_rows:
                raise ValueError(_AMBIGUOUS)
            found = self._find_cells(self._delimiter + record)
            cells = [cell if cell.startswith(b'"') else _quoted(cell) for cell in found]
        if len(cells) < self._n_named or any(cell[1:-1].strip() for cell in cells[n_cells:]):
            raise ValueError(f"{counted(len(cells), 'field')} where the header has {n_cells}")
        cells += [b""] * (n_cells - len(cells))
        return self._delimiter.join(cells[:n_cells]) + b"\n"

    def _convert(self, text: Bytes, lines: Ints) -> Raw | None:
        """None if pyarrow does not find exactly these records."""
        if not len(lines):
            return Raw([pa.nulls(0) for _ in self._columns], lines)
        wanted = list({name for name in self._columns if name})
        if text[:3].tobytes() == codecs.BOM_UTF8:  # pyarrow would drop it, and then see quotes.
            text = np.concatenate([np.frombuffer(b"\n", np.uint8), text])
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(text)),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(text) + 1,
                    column_names=[str(n) for n in range(self._n_cells)],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter.decode(), newlines_in_values=True
                ),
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
        (batch,) = table.combine_chunks().to_batches()
        return Raw([batch[name] if name else pa.nulls(len(lines)) for name in self._columns], lines)


def _quoted(cell: bytes) -> bytes:
    return b'"%s"' % cell.replace(b'"', b'""')
