"""A quick look at both ends of a file."""

from typing import IO, NamedTuple

from streamnb import limits
from streamnb.sources.content import HEAD_BYTES, heads_of, open_content
from streamnb.sources.files import InputFile
from streamnb.sources.json_line import whole_lines_size


class Peek(NamedTuple):
    heads: list[str]
    """See `heads_of`. None at all if the file is empty."""
    size: int
    """Stored bytes, less a last line that is not finished."""


def parquet_peek(file: InputFile) -> Peek:
    """Parquet files cannot grow, so their size serves as their head, with no reading."""
    return Peek([f"size-{file.size}"], file.size)


def peek(file: InputFile, waits_for_last_line: bool) -> Peek:
    with open_content(file, read_ahead=False) as (content, _):
        start, size = content.read(HEAD_BYTES), file.size
        if not file.is_plain:
            return Peek(heads_of(start), size)
        # What does not begin like JSONL is left whole, for the reader to say what it is.
        looks_right = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{" and b"\0" not in start[:4]
        if waits_for_last_line and file.format == "jsonl" and looks_right:
            size = _finished_size(content, size)
    return Peek(heads_of(start[:size]), size)


def _finished_size(content: IO[bytes], size: int) -> int:
    length = HEAD_BYTES
    while True:
        start = content.seek(max(size - length, 0))
        tail = content.read(size - start)
        if b"\n" in tail or not start:
            return start + whole_lines_size(tail)
        if length >= limits.DOCUMENT_BYTES:
            return size
        length *= 16
