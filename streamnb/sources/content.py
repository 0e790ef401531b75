"""A file's content, which is its bytes once decompressed and in UTF-8, and its digest."""

import contextlib
import io
import lzma
from collections.abc import Collection, Iterator
from typing import IO, NamedTuple, cast

import mmh3

from streamnb import locations
from streamnb.errors import InputError, StreamnbError, reason
from streamnb.sources.files import UNKNOWN_SIZE, InputFile

CHUNK_BYTES = 2**20
HEAD_BYTES = 4096


class Opened(NamedTuple):
    content: IO[bytes]
    stored: IO[bytes]


@contextlib.contextmanager
def open_content(file: InputFile, read_ahead: bool = True) -> Iterator[Opened]:
    with locations.open_file(file.path, read_ahead) as stored:
        try:
            if not file.is_plain:
                yield Opened(_decoded(stored, file), stored)
            elif isinstance(stored, io.BufferedReader):
                yield Opened(stored, stored)
            else:  # fsspec's own `readline` takes no limit.
                yield Opened(io.BufferedReader(cast(io.RawIOBase, stored)), stored)
        except UnicodeError as error:
            raise wrong_encoding(file.path, file.encoding, error) from error
        except (StreamnbError, BrokenPipeError):
            raise
        except (OSError, EOFError, lzma.LZMAError) as error:
            advice = " It is damaged or cut short; fetch it again." if file.compression else ""
            raise InputError(f"Cannot read {file.path}: {reason(error)}.{advice}") from error


def wrong_encoding(source: str, encoding: str, error: UnicodeError) -> InputError:
    return InputError(f"{source} is not in {encoding}: {reason(error)}. Check --encoding.")


def _decoded(stored: IO[bytes], file: InputFile) -> IO[bytes]:
    import pyarrow as pa

    if file.compression == "xz":
        stream = pa.PythonFile(lzma.LZMAFile(stored), "r")  # noqa: SIM115 - `stored` gets closed.
    else:
        stream = pa.input_stream(pa.PythonFile(stored, "r"), compression=file.compression)
    if file.encoding != "utf-8":
        stream = pa.transcoding_input_stream(stream, file.encoding, "utf-8")
    return io.BufferedReader(stream, 2**16)


def chunks_of(content: IO[bytes], n_bytes: int | None) -> Iterator[bytes]:
    """The next `n_bytes`, or all that is left."""
    left = UNKNOWN_SIZE if n_bytes is None else n_bytes
    while left > 0 and (chunk := content.read(min(left, CHUNK_BYTES))):
        left -= len(chunk)
        yield chunk


class Digester:
    """Digests the chunks that start in a range of the content.

    A digest is the sum of its chunks' hashes, each seeded by its place. So tasks can digest
    the ranges that they read, and however a file is cut, the parts add up to the same.
    """

    def __init__(self, start: int = 0, end: int | None = None) -> None:
        self.position = start + -start % CHUNK_BYTES
        self.end = UNKNOWN_SIZE if end is None else end + -end % CHUNK_BYTES
        self._total = 0
        self._chunk: mmh3.mmh3_x64_128 | None = None

    def feed(self, offset: int, data: bytes) -> None:
        """Take whatever of `data`, found at `offset`, comes next."""
        if offset > self.position:
            return
        view = memoryview(data)[self.position - offset : max(self.end - offset, 0)]
        while view:
            number, used = divmod(self.position, CHUNK_BYTES)
            if not used or self._chunk is None:
                self._total, self._chunk = self.total(), mmh3.mmh3_x64_128(seed=number % 2**32)
            piece, view = view[: CHUNK_BYTES - used], view[CHUNK_BYTES - used :]
            self._chunk.update(piece)
            self.position += len(piece)

    def finish(self, content: IO[bytes], size: int) -> int:
        """Read whatever was not fed, from a plain file whose content ends at `size`."""
        content.seek(self.position)
        for chunk in chunks_of(content, min(self.end, size) - self.position):
            self.feed(self.position, chunk)
        return self.total()

    def total(self) -> int:
        return self._total + (self._chunk.uintdigest() if self._chunk else 0)


def spell_digest(total: int) -> str:
    return f"{total % 2**128:032x}"


class Measured(NamedTuple):
    size: int
    digest: str
    prefixes: dict[int, str]


def measure(file: InputFile, prefix_sizes: Collection[int] = (), whole: bool = True) -> Measured:
    """Digest the content, and its first so many bytes for each size that it reaches."""
    digester, prefixes = Digester(), {}
    limit = file.content_size
    stops = sorted(size for size in prefix_sizes if size <= limit)
    with open_content(file) as (content, _):
        for stop in [*stops, limit] if whole else stops:
            for chunk in chunks_of(content, stop - digester.position):
                digester.feed(digester.position, chunk)
            if digester.position < stop:
                break
            prefixes[stop] = spell_digest(digester.total())
    return Measured(digester.position, spell_digest(digester.total()), prefixes)


def heads_of(start: bytes) -> list[str]:
    """Hashes of the first 1, 2, 4... bytes. A content's head is the last of its own.

    Another content can be equal to it, or continue it, only if it has that head among its
    own. Most new files are thus known to be new without being read twice.
    """
    sizes = (1 << power for power in range(min(len(start), HEAD_BYTES).bit_length()))
    return [f"{size:x}-{mmh3.hash64(start[:size], signed=False)[0]:x}" for size in sizes]


def count_lines(file: InputFile, end: int) -> int:
    if not end:
        return 0
    with open_content(file) as (content, _):
        return sum(chunk.count(b"\n") for chunk in chunks_of(content, end))
