"""Read a slice of a text file, or standard input, as blocks of whole lines."""

import codecs
import os
import re
import select
import sys
import time
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from streamnb import limits
from streamnb.errors import InputError
from streamnb.kernels.arrays import Bytes, Ints
from streamnb.kernels.lines import find_byte
from streamnb.sources.content import Digester, chunks_of, count_lines, open_content, wrong_encoding
from streamnb.sources.files import STDIN
from streamnb.sources.reports import Reading

BLOCK_BYTES = 6 * 2**20
"""Each call for a block may wait for the GIL, so larger blocks keep threads busier."""

_SIGNATURES = {
    b"\xff\xfe": "is UTF-16. Read it with --encoding utf-16",
    b"\xfe\xff": "is UTF-16. Read it with --encoding utf-16",
    b"{\0": "is UTF-16. Read it with --encoding utf-16-le",
    b"\0{": "is UTF-16. Read it with --encoding utf-16-be",
    b"\x1f\x8b": "is compressed with gzip. Decompress it, or end its name in .gz",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Decompress it, or end its name in .zst",
    b"\xfd7zXZ": "is compressed with xz. Decompress it, or end its name in .xz",
    b"BZh91AY&SY": "is compressed with bzip2. Decompress it, or end its name in .bz2",
    b"PK\x03\x04": "is a zip archive or a spreadsheet. Unpack it, or export it as CSV",
    b"PAR1\x15": "is Parquet. End its name in .parquet",
}
_LONGEST_WAIT_SECONDS = 0.03
_LONGEST_PAUSE_SECONDS = 0.003


class Block(NamedTuple):
    data: bytes
    offset: int
    stored_bytes: int


def positions_of(byte: bytes, text: Bytes) -> Ints:
    found = np.empty(len(text) // 32 + 1, np.int64)
    if (count := find_byte(text, ord(byte), found)) > len(found):
        find_byte(text, ord(byte), found := np.empty(count, np.int64))
    return found[:count]


def line_ends(text: Bytes) -> Ints:
    """Past each line's newline; the last line may lack one."""
    ends = positions_of(b"\n", text) + 1
    return np.append(ends, len(text)) if len(text) and text[-1] != ord("\n") else ends


def read_blocks(reading: Reading) -> Iterator[Block]:
    for block in _stdin_blocks(reading) if reading.file.path == STDIN else _file_blocks(reading):
        for signature, diagnosis in _SIGNATURES.items():
            if not block.offset and block.data.startswith(signature):
                # A stream has no name to change.
                if reading.file.path == STDIN:
                    diagnosis = re.sub(r"(, or e|\. E)nd its name .*", "", diagnosis)
                raise InputError(f"{reading.file.name} {diagnosis}.")
        yield block


def _too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than the limit of {limits.DOCUMENT_BYTES >> 20} MiB. "
        "Each document must end with a newline."
    )


def _file_blocks(reading: Reading) -> Iterator[Block]:
    part, file, report = reading.part, reading.file, reading.report
    size = file.content_size
    end, digester = size if part.end is None else part.end, Digester(part.start, part.end)
    with open_content(file) as (content, stored):
        offset = report.start = _go_to_first_line(content, reading, end)
        told = part.start if file.is_plain else 0
        while offset < end and (data := content.read(min(BLOCK_BYTES, end - offset))):
            if not data.endswith(b"\n"):
                begun = len(data) - data.rfind(b"\n") - 1
                room = min(limits.DOCUMENT_BYTES - begun + 1, size - offset - len(data))
                rest = content.readline(max(room, 0))
                if begun + len(rest) > limits.DOCUMENT_BYTES:
                    line = count_lines(file, offset + len(data)) + 1
                    raise _too_long(f"{file.path} line {line}")
                data += rest
                del rest
            if part.digested:
                digester.feed(offset, data)
            told, before = offset + len(data) if file.is_plain else stored.tell(), told
            yield Block(data, offset, told - before)
            offset += len(data)
        if part.digested:
            report.digest = digester.finish(content, size) if file.is_plain else digester.total()
            report.size = size if file.is_plain else offset


def _go_to_first_line(content: IO[bytes], reading: Reading, end: int) -> int:
    part = reading.part
    if not reading.file.is_plain:
        return sum(map(len, chunks_of(content, part.start)))
    if part.starts_line:
        return content.seek(part.start)
    offset = content.seek(part.start - 1)
    # Tasks run in any order, so a large one inside an endless line must not just pass over it.
    if end - offset > limits.DOCUMENT_BYTES // 16:
        end = min(max(end, part.start + limits.DOCUMENT_BYTES), reading.file.size)
    while offset < end and (skipped := content.readline(min(BLOCK_BYTES, end - offset))):
        offset += len(skipped)
        if offset - part.start >= limits.DOCUMENT_BYTES:
            raise _too_long(f"{reading.file.path}: the line at byte {part.start:,}")
        if skipped.endswith(b"\n"):
            break
    return offset


def _stdin_blocks(reading: Reading) -> Iterator[Block]:
    """Gather what is arriving, but never keep a whole line waiting for long."""
    line_ends(np.empty(0, np.uint8))  # Loading the first kernel is slow; do it before any input.
    descriptor = sys.stdin.fileno()
    pending, offset, whole, deadline = bytearray(), 0, 0, 0.0
    for chunk in _arrivals(descriptor, reading.file.encoding):
        if (newline := chunk.rfind(b"\n")) >= 0:
            deadline = deadline if whole else time.monotonic() + _LONGEST_WAIT_SECONDS
            whole = len(pending) + newline + 1
        pending += chunk
        if len(pending) - whole > limits.DOCUMENT_BYTES:
            raise _too_long(f"stdin line {reading.report.lines + 1}")
        patience = min(deadline - time.monotonic(), _LONGEST_PAUSE_SECONDS)
        may_wait = whole < BLOCK_BYTES and patience > 0
        if whole and not (may_wait and select.select([descriptor], [], [], patience)[0]):
            yield Block(bytes(memoryview(pending)[:whole]), offset, 0)
            pending, offset, whole = pending[whole:], offset + whole, 0
    if pending:
        yield Block(bytes(pending), offset, 0)


def _arrivals(descriptor: int, encoding: str) -> Iterator[bytes]:
    """Whatever has arrived, in UTF-8. Unbuffered, so that `select` sees all that is unread."""

    def read() -> bytes:
        select.select([descriptor], [], [])  # A parent may have left the pipe non-blocking.
        return os.read(descriptor, BLOCK_BYTES)

    if encoding == "utf-8":
        yield from iter(read, b"")
        return
    try:
        yield from (text.encode() for text in codecs.iterdecode(iter(read, b""), encoding))
    except UnicodeError as error:
        raise wrong_encoding("stdin", encoding, error) from error
