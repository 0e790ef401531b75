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
from streamnb.kernels.json_shapes import ODD
from streamnb.sources.blocks import BLOCK_BYTES, Block, line_ends, read_blocks
from streamnb.sources.columns import array_of, concatenate
from streamnb.sources.fields import missing_field
from streamnb.sources.json_fast import LONGEST_LINE_BYTES, Layout, shapes_of
from streamnb.sources.json_line import BadLineError, Found, find_values, parse_line
from streamnb.sources.raw import Raw
from streamnb.sources.reports import Reading
from streamnb.strings import encodable

FEWEST_BULK_LINES = 24
"""Fewer lines are parsed sooner one by one."""

_PARTS_AFTER_FAILURE = 4
_MOST_NARROWINGS = 4
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*$)")
_INDENTED = re.compile(rb'\s*\{\s*\n\s+"')


def read_jsonl(reading: Reading) -> Iterator[Raw]:
    reading.report.absent = [field.name for field in reading.fields]
    is_uniform = True
    for block in read_blocks(reading):
        if not block.offset:
            _check_is_lines(block.data[:4096].removeprefix(codecs.BOM_UTF8), reading.file.name)
        parser = _BlockParser(block, reading)
        raw = parser.parse(expects_uniform=is_uniform)
        is_uniform = parser.is_uniform
        if not block.offset and len(raw.positions):
            _check_text_is_there(block, reading)
        yield raw


def _check_text_is_there(first: Block, reading: Reading) -> None:
    """Spark leaves nulls out, but no text in a whole file or a long start means a wrong name."""
    is_whole_file = reading.part.n_bytes == reading.file.size
    if len(first.data) >= BLOCK_BYTES or is_whole_file:
        for field in reading.fields:
            if field.role == "text" and field.name in reading.report.absent:
                raise missing_field(reading.file.name, field, reading.report.found)


def _check_is_lines(start: bytes, source: str) -> None:
    for pattern, what, query in (
        (_ARRAY, "a JSON array", ".[]"),
        (_INDENTED, "indented JSON", "."),
    ):
        if pattern.match(start):
            raise InputError(
                f"{source} is {what}, not JSONL with one object on each line. "
                f"Convert it, for example with: jq -c '{query}'"
            )


def _names_in(record: dict[str, Any]) -> Iterator[str]:
    """With those inside objects, as they would be typed."""
    for name, value in record.items():
        inner = list(_names_in(value)) if isinstance(value, dict) else []
        yield from [f"{name}.{rest}" for rest in inner] or [name]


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
        self._retries = _MOST_NARROWINGS
        self.is_uniform = True
        """Whether pyarrow could take all the regular lines at once."""

    def parse(self, expects_uniform: bool) -> Raw:
        is_regular, is_blank = self._outlines()
        self._odd += np.flatnonzero(~is_regular & ~is_blank).tolist()
        regular = np.flatnonzero(is_regular)
        if not (expects_uniform and self._try_in_bulk(regular)):
            self._parse_by_shape(regular)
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

    def _outlines(self) -> tuple[Flags, Flags]:
        """Which lines look like one object that pyarrow can take, and which are empty."""
        starts, last = self._offsets[:-1], self._offsets[1:] - 1
        for ending in b"\n\r":
            last -= self._text[last] == ending
        is_blank = last < starts
        is_regular = (self._text[starts] == ord("{")) & (self._text[last] == ord("}"))
        return is_regular & ~is_blank & (last - starts < LONGEST_LINE_BYTES), is_blank

    def _parse_by_shape(self, numbers: Ints) -> None:
        """pyarrow fails a whole call for one line, so find such lines without it."""
        shapes = shapes_of(self._text, self._offsets, self._reading.fields)[numbers]
        self._odd += numbers[shapes == ODD].tolist()
        kinds = np.unique(shapes[shapes != ODD])
        self.is_uniform = len(kinds) < 2 and ODD not in shapes
        for kind in kinds:
            self._narrow_down(numbers[shapes == kind], _MOST_NARROWINGS)

    def _narrow_down(self, numbers: Ints, tries: int) -> None:
        """For the rare failure that shapes do not predict."""
        if not tries:
            self._odd += numbers.tolist()
        elif not self._try_in_bulk(numbers):
            for part in np.array_split(numbers, _PARTS_AFTER_FAILURE):
                self._narrow_down(part, tries - 1)

    def _try_in_bulk(self, numbers: Ints) -> bool:
        """False, with nothing done, if some line stands in the way."""
        if len(numbers) < FEWEST_BULK_LINES:
            self._odd += numbers.tolist()
            return True
        if not (layout := self._layout(numbers[0])):
            return False
        lines = self._chosen(numbers)
        if (columns := layout.parse(lines)) is None:
            return False
        doubtful = layout.doubtful(columns, lines)
        self._accept(numbers, columns, ~doubtful)
        # They may agree on a layout of their own, if the first line lacked a field.
        if doubtful.any() and (doubtful[0] or not self._try_again(numbers[doubtful])):
            self._odd += numbers[doubtful].tolist()
        return True

    def _try_again(self, numbers: Ints) -> bool:
        self._retries -= 1
        return self._retries >= 0 and self._try_in_bulk(numbers)

    def _chosen(self, numbers: Ints) -> pa.Array:
        if numbers[-1] - numbers[0] == len(numbers) - 1:
            return self._lines.slice(numbers[0], len(numbers))
        return self._lines.take(numbers)

    def _layout(self, number: int) -> Layout | None:
        with contextlib.suppress(BadLineError):
            return Layout(self._reading.fields, self._values(number) or ())
        return None

    def _accept(self, numbers: Ints, columns: list[pa.Array], kept: Flags) -> None:
        for field, column in zip(self._reading.fields, columns, strict=True):
            if column.null_count < len(column):
                self._note_present(field.name)
        if not kept.all():
            numbers, columns = numbers[kept], [column.filter(kept) for column in columns]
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
            report.found = report.found or list(map(encodable, _names_in(record)))[:50]
            for field, found in zip(self._reading.fields, values, strict=True):
                if found:
                    self._note_present(field.name)
        return values

    def _note_present(self, name: str) -> None:
        report = self._reading.report
        report.absent = [other for other in report.absent if other != name]
