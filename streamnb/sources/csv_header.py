"""Find the header of a CSV or TSV file, and with it the delimiter."""

import contextlib
import csv
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from streamnb.errors import InputError
from streamnb.sources.fields import match_name, missing_field
from streamnb.sources.reports import Reading

_MOST_TITLE_LINES = 20
_SEARCHED_BYTES = 2**20
_LONGEST_LINE = 100_000


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    n_lines: int
    """With the titles above it."""


def find_header(data: bytes, reading: Reading) -> Header:
    """The line, and the delimiter, that give the most of the wanted fields."""

    def merit(header: Header) -> tuple[int, int, int]:
        n_found = sum(bool(match_name(field.name, header.names)) for field in reading.fields)
        return n_found, -header.n_lines, len(header.names)

    delimiters = "\t,;|" if reading.file.format == "tsv" else ",;\t|"
    header = max(_candidates(data, delimiters), key=merit, default=Header(",", [], 0))
    for field in reading.fields:
        name = match_name(field.name, header.names)
        if name is None and field.flag:
            raise missing_field(reading.file.path, field, header.names)
        if name and header.names.count(name) > 1:
            raise InputError(f"{reading.file.path} has two columns named '{name}'. Rename one.")
    return header


def _candidates(data: bytes, delimiters: str) -> Iterator[Header]:
    text = data[:_SEARCHED_BYTES].decode(errors="replace").replace("\r", "")
    lines = text.split("\n")
    filled = (number for number, line in enumerate(lines) if line.strip())
    for first in islice(filled, _MOST_TITLE_LINES + 1):
        # A quoted name may go on over several lines.
        following = [line[:_LONGEST_LINE] + "\n" for line in lines[first : first + 10]]
        for delimiter in delimiters:
            reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True)
            with contextlib.suppress(csv.Error):
                names = next(reader)
                yield Header(delimiter, names, first + reader.line_num)
