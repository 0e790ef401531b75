"""Read JSONL: in bulk where lines are regular, and one by one where they are not."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.errors import InputError
from streamnb.kernels.arrays import Flags, Ints
from streamnb.sources.blocks import Block, line_ends, read_blocks
from streamnb.sources.columns import array_of, concatenate
from streamnb.sources.fields import missing_field
from streamnb.sources.json_fast import LONGEST_LINE_BYTES, Layout
from streamnb.sources.json_line import BadLineError, Found, find_values, parse_line
from streamnb.sources.raw import Raw
from streamnb.sources.reports import Reading
from streamnb.strings import encodable

FEWEST_BULK_LINES = 24
"""Fewer lines are parsed sooner one by one."""

_PARTS_AFTER_FAILURE = 4
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*$)")
_INDENTED = re.compile(rb'\s*\{\s*\n\s+"')


def read_jsonl(reading: Reading) -> Iterator[Raw]:
    report = reading.report
    report.absent = [field.name for field in reading.fields]
    for block in read_blocks(reading):
        if not block.offset:
            _check_is_lines(block.data[:4096].removeprefix(codecs.BOM_UTF8), reading.file.path)
        raw = _BlockParser(block, reading).parse()
        # Spark leaves nulls out, but a megabyte with no text at all is a wrong name.
        for field in reading.fields:
            is_missing = field.role == "text" and field.name in report.absent
            if is_missing and not block.offset and len(raw.positions):
                raise missing_field(reading.file.path, field, report.found)
        yield raw


def _check_is_lines(start: bytes, source: str) -> None:
    for pattern, what in ((_ARRAY, "a JSON array"), (_INDENTED, "indented JSON")):
        if pattern.match(start):
            spread = ".[]" if pattern is _ARRAY else "."
            raise InputError(
                f"{source} is {what}, not JSONL with one object on each line. "
                f"Convert it, for example with: jq -c '{spread}'"
            )


class _BlockParser:
    def __init__(self, block: Block, reading: Reading) -> None:
        self._block, self._reading = block, reading
        self._text = np.frombuffer(block.data, np.uint8)
        self._offsets = np.append(0, line_ends(self._text))
        self._lines = pa.Array.from_buffers(
            pa.large_binary(),
            len(self._offsets) - 1,
            [None, pa.py_buffer(self._offsets), pa.py_buffer(block.data)],
        )
        self._parts: list[tuple[Ints, list[pa.Array]]] = []
        self._odd: list[int] = []

    def parse(self) -> Raw:
        is_regular, is_blank = self._shapes()
        self._odd += np.flatnonzero(~is_regular & ~is_blank).tolist()
        self._parse_in_bulk(np.flatnonzero(is_regular), None)
        self._parse_one_by_one(sorted(self._odd))
        self._reading.report.lines += len(self._lines)
        numbers = np.concatenate([numbers for numbers, _ in self._parts])
        self._reading.report.rows += len(numbers)
        columns = [
            concatenate([part[n] for _, part in self._parts], field, self._reading.file.path)
            for n, field in enumerate(self._reading.fields)
        ]
        if (numbers[1:] < numbers[:-1]).any():
            order = np.argsort(numbers, kind="stable")
            numbers, columns = numbers[order], [column.take(order) for column in columns]
        return Raw(columns, self._block.offset + self._offsets[numbers], self._block.stored_bytes)

    def _shapes(self) -> tuple[Flags, Flags]:
        starts, last = self._offsets[:-1], self._offsets[1:] - 1
        for ending in b"\n\r":
            last -= self._text[last] == ending
        is_blank = last < starts
        is_regular = (self._text[starts] == ord("{")) & (self._text[last] == ord("}"))
        return is_regular & ~is_blank & (last - starts < LONGEST_LINE_BYTES), is_blank

    def _parse_in_bulk(self, numbers: Ints, layout: Layout | None) -> None:
        """pyarrow does not say which line it failed on, so narrow it down."""
        if len(numbers) < FEWEST_BULK_LINES:
            self._odd += numbers.tolist()
            return
        lines = self._chosen(numbers)
        offsets = np.frombuffer(lines.buffers()[1], np.int64)[lines.offset :]
        text = lines.buffers()[2].slice(offsets[0], offsets[len(lines)] - offsets[0])
        layout = self._layout(numbers[0]) or layout
        if layout and (columns := layout.parse(text, len(lines))) is not None:
            self._accept(numbers, columns, layout.doubtful(columns, lines))
        elif layout and not layout.is_usable:
            self._odd += numbers.tolist()
        else:
            for part in np.array_split(numbers, _PARTS_AFTER_FAILURE):
                self._parse_in_bulk(part, layout)

    def _chosen(self, numbers: Ints) -> pa.Array:
        if numbers[-1] - numbers[0] == len(numbers) - 1:
            return self._lines.slice(numbers[0], len(numbers))
        return self._lines.take(numbers)

    def _layout(self, number: int) -> Layout | None:
        with contextlib.suppress(BadLineError):
            return Layout(self._reading.fields, self._values(number) or ())
        return None

    def _accept(self, numbers: Ints, columns: list[pa.Array], doubtful: Flags) -> None:
        for field, column in zip(self._reading.fields, columns, strict=True):
            if column.null_count < len(column):
                self._note_present(field.name)
        if doubtful.any():
            self._odd += numbers[doubtful].tolist()
            numbers, columns = numbers[~doubtful], [column.filter(~doubtful) for column in columns]
        self._parts.append((numbers, columns))

    def _parse_one_by_one(self, numbers: list[int]) -> None:
        kept, rows = [], list[list[Any]]()
        for number in numbers:
            try:
                if (values := self._values(number)) is not None:
                    kept.append(number)
                    rows.append([found and found.value for found in values])
            except BadLineError as error:
                self._reading.report.rows += 1
                self._reading.reject(self._reading.report.lines + number + 1, str(error))
        if kept or not self._parts:
            source, fields = self._reading.file.path, enumerate(self._reading.fields)
            columns = [array_of([row[n] for row in rows], field, source) for n, field in fields]
            self._parts.append((np.array(kept, np.int64), columns))

    def _values(self, number: int) -> list[Found | None] | None:
        record = parse_line(self._block.data[self._offsets[number] : self._offsets[number + 1]])
        if record is None:
            return None
        values, report = find_values(record, self._reading.fields), self._reading.report
        if report.absent:
            report.found = report.found or list(map(encodable, record))[:50]
            for field, found in zip(self._reading.fields, values, strict=True):
                if found:
                    self._note_present(field.name)
        return values

    def _note_present(self, name: str) -> None:
        report = self._reading.report
        report.absent = [other for other in report.absent if other != name]
