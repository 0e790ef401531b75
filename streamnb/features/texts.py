"""Strings as kernels see them: bytes and offsets, shared with Arrow where possible."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamnb.kernels.arrays import Bytes, Ints, UInt32s
from streamnb.kernels.hashing import HASH_SCRATCH, hash_spans
from streamnb.kernels.vectors import STRIDE

SPARE = np.zeros(STRIDE, np.uint8)
"""Kernels read whole vectors, so their text ends with this."""


class Texts(NamedTuple):
    """String i is `data[offsets[i] : offsets[i + 1]]`."""

    data: Bytes
    offsets: Ints

    @classmethod
    def from_arrow(cls, strings: pa.Array) -> Self:
        """View a large_string or large_binary array; nulls are empty."""
        if strings.null_count:  # A null slot may cover real bytes.
            strings = strings.fill_null("")
        _, offsets, data = strings.buffers()
        return cls(
            np.frombuffer(data or b"", np.uint8),
            np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
            if len(strings)
            else np.zeros(1, np.int64),
        )

    @classmethod
    def from_bytes(cls, strings: Sequence[bytes]) -> Self:
        offsets = [0]
        for string in strings:
            offsets.append(offsets[-1] + len(string))
        return cls(np.frombuffer(b"".join([*strings, SPARE.data]), np.uint8), np.array(offsets))

    def to_arrow(self) -> pa.Array:
        """As large_string, unchecked."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)

    def as_spans(self) -> tuple[Bytes, UInt32s]:
        """A copy with spare bytes, and each string's edges in it."""
        first, last = self.offsets[0], self.offsets[-1]
        edges = np.repeat((self.offsets - first).astype(np.uint32), 2)[1:-1]
        return np.concatenate([self.data[first:last], SPARE]), edges

    def hashes(self, seed: int) -> UInt32s:
        return span_hashes(*self.as_spans(), seed)


def span_hashes(text: Bytes, edges: UInt32s, seed: int = 0) -> UInt32s:
    """`mmh3.hash(span, seed, signed=False)` of each span."""
    hashes = np.empty(len(edges) // 2, np.uint32)
    hash_spans(text, edges, seed, np.empty(HASH_SCRATCH, np.uint32), hashes)
    return hashes
