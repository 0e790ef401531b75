"""Check UTF-8 at the speed of memory. Arrow's check takes as long as decoding the file."""

from numba import uint8, uint64

from streamnb.kernels.arrays import Bytes, Ints
from streamnb.kernels.compiler import helper, kernel

_CHUNK = 1024
"""This much ASCII is passed over at a time."""


@helper
def _is_continuation(byte: int) -> bool:
    return bool(uint8(byte & 0xC0) == uint8(0x80))


@helper
def _is_fault(third_last: int, second_last: int, last: int, byte: int) -> bool:
    """Whether a byte cannot follow the three before it. With no branch, so that it vectorises."""
    is_due = (last >= 0xC0) | (second_last >= 0xE0) | (third_last >= 0xF0)
    is_overlong = (uint8(byte & 0xFE) == 0xC0) | (last == 0xE0) & (byte < 0xA0)
    is_overlong |= (last == 0xF0) & (byte < 0x90)
    is_surrogate = (last == 0xED) & (byte >= 0xA0)
    is_too_high = (byte > 0xF4) | (last == 0xF4) & (byte >= 0x90)
    return bool((is_due != _is_continuation(byte)) | is_overlong | is_surrogate | is_too_high)


@helper
def _byte_or_zero(text: Bytes, at: int) -> int:
    return text[at] if 0 <= at < len(text) else uint8(0)  # type: ignore[no-any-return]


@kernel
def are_utf8(data: Bytes, offsets: Ints) -> bool:
    """Whether every string is."""
    text, faults = data[offsets[0] : offsets[len(offsets) - 1]], uint8(0)
    for start in range(0, len(text), _CHUNK):
        chunk, bits = text[start : start + _CHUNK + 3], uint8(0)
        for i in range(len(chunk)):
            bits = uint8(bits | chunk[i])
        seconds, thirds, fourths = chunk[1:], chunk[2:], chunk[3:]
        for i in range(len(fourths) if bits > 127 else 0):
            faults = uint8(faults | _is_fault(chunk[i], seconds[i], thirds[i], fourths[i]))
    for at in (0, 1, 2, len(text)):
        a, b = _byte_or_zero(text, at - 3), _byte_or_zero(text, at - 2)
        faults |= _is_fault(a, b, _byte_or_zero(text, at - 1), _byte_or_zero(text, at))
    for start in offsets:
        if start - offsets[0] < len(text):
            faults |= _is_continuation(data[uint64(start)])
    return bool(faults == 0)
