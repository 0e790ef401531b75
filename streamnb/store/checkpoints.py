"""Finished work of a long run, kept so that a rerun can pick it up.

Checkpoints are only a shortcut: one that cannot be written, or read back whole, is redone.
"""

import contextlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import mmh3
import pyarrow as pa

from streamnb import locations
from streamnb.errors import StorageError
from streamnb.version import __version__

FEWEST_PARTS_TO_RESUME = 8
"""A job of fewer parts keeps no checkpoints."""

_SUFFIX = ".checkpoint"
_DIGEST_BYTES = 16
_ARROW_ALIGNMENT = 64

Saved = tuple[Any, list[pa.Table]]
"""Anything that JSON can hold, and some tables."""


def key_of(*parts: object) -> str:
    """A name for some work, from everything that its result depends on."""
    return mmh3.mmh3_x64_128_digest(ascii((__version__, parts)).encode()).hex()[:24]


@dataclass(frozen=True)
class Checkpoints:
    location: str

    def keys(self) -> set[str]:
        names = locations.names_in(self.location)
        return {name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)}

    def save(self, key: str, values: Any, tables: Sequence[pa.Table]) -> None:
        """The file is a line of JSON, Arrow streams, and the digest of all that."""
        streams = [_stream(table) for table in tables]
        header = json.dumps([values, [stream.size for stream in streams]]).encode()
        padding = b" " * (-(len(header) + 1) % _ARROW_ALIGNMENT)
        chunks, hasher = [header + padding + b"\n", *streams], mmh3.mmh3_x64_128()
        for chunk in chunks:
            hasher.update(chunk)
        with contextlib.suppress(StorageError):
            locations.write(self.path(key), *chunks, hasher.digest(), durable=False)

    def load(self, key: str) -> Saved | None:
        try:
            data = locations.read(self.path(key))
        except StorageError:
            return None
        if mmh3.mmh3_x64_128_digest(memoryview(data)[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
            return None
        start = data.index(b"\n") + 1
        values, sizes = json.loads(data[:start])
        tables = []
        for size in sizes:
            tables.append(pa.ipc.open_stream(pa.py_buffer(data).slice(start, size)).read_all())
            start += size
        return values, tables

    def remove(self, keys: Iterable[str]) -> None:
        with contextlib.suppress(StorageError):
            for key in keys:
                locations.remove(self.path(key))

    def clear(self) -> None:
        with contextlib.suppress(StorageError):
            for name in locations.names_in(self.location):
                if name.endswith((_SUFFIX, locations.TEMPORARY_SUFFIX)):
                    locations.remove(f"{self.location}/{name}")
        locations.remove_if_empty(self.location)

    def path(self, key: str) -> str:
        return f"{self.location}/{key}{_SUFFIX}"


def _stream(table: pa.Table) -> pa.Buffer:
    """Sized first, since a buffer that grows leaves the allocator holding twice as much."""

    def write(sink: pa.NativeFile) -> int:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return int(sink.tell())

    stream = pa.allocate_buffer(write(pa.MockOutputStream()), pa.system_memory_pool())
    write(pa.FixedSizeBufferWriter(stream))
    return stream
