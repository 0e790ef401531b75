"""Sort JSONL lines into those that a strict, typed parser can take together.

This only predicts. A wrong answer costs time, and never changes what is read.
"""

from streamnb.kernels.arrays import Bytes, Ints, Out
from streamnb.kernels.compiler import helper, kernel

ODD = -1
"""The shape of a line that is not strict JSON."""

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _MINUS, _ZERO, _NINE, _U = b'"\\,: -09u'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_ESCAPES = tuple(b'"\\/bfnrt')
_IN_FRACTIONS = tuple(b".eE+-")
_NULL, _TRUE, _FALSE = (int.from_bytes(word) for word in (b"null", b"true", b"false"))
_STRING, _INTEGER, _FRACTION, _BOOLEAN, _NESTED = 0, 1, 2, 4, 8
_KEY, _AFTER_KEY, _VALUE, _AFTER_VALUE = range(4)
_DEEPEST = 62
MOST_KEYS = 15


def key_mark(key: bytes) -> int:
    """What `find_shapes` knows a key by."""
    return len(key) << 16 | key[0] << 8 | key[-1]


@helper
def _surrogate_at(text: Bytes, at: int, end: int) -> int:
    """1 at an escape of a pair's first half, 2 at one of its second half, else 0."""
    if at + 6 > end or text[at] != _BACKSLASH or text[at + 1] != _U or text[at + 2] | 32 != 0x64:
        return 0
    digit = text[at + 3] | 32
    return 0 if digit < 0x38 else 1 if digit < 0x63 else 2


@helper
def _past_string(text: Bytes, at: int, end: int) -> int:
    """From just inside a string to just past it, or ODD."""
    while at < end:
        byte = text[at]
        if _SPACE <= byte < 0x80 and byte != _QUOTE and byte != _BACKSLASH:
            at += 1
        elif byte == _QUOTE:
            return at + 1
        elif byte == _BACKSLASH and at + 1 < end:
            half = _surrogate_at(text, at, end)
            if half == 1 and _surrogate_at(text, at + 6, end) == 2:
                at += 12
            elif not half and (text[at + 1] == _U or text[at + 1] in _ESCAPES):
                at += 2
            else:
                return ODD
        elif 0xC2 <= byte <= 0xF4:
            past = at + 2 + (byte >= 0xE0) + (byte >= 0xF0)
            for following in range(at + 1, past):
                if following >= end or text[following] & 0xC0 != 0x80:
                    return ODD
            at = past
        else:
            return ODD
    return ODD


@helper
def _past_scalar(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Past a number, true, false or null, or ODD; and its kind."""
    start = at = at + int(text[at] == _MINUS)
    if at < end and _ZERO <= text[at] <= _NINE:
        kind = _INTEGER
        while at < end and (_ZERO <= text[at] <= _NINE or text[at] in _IN_FRACTIONS):
            kind = kind if _ZERO <= text[at] <= _NINE else _FRACTION
            at += 1
        return at, kind
    word = 0
    while at < min(end, start + 5) and 0x61 <= text[at] <= 0x7A:
        word, at = word << 8 | int(text[at]), at + 1
    if word == _NULL:
        return at, _STRING
    return at if word in (_TRUE, _FALSE) else ODD, _BOOLEAN


@helper
def _shape(text: Bytes, at: int, end: int, marks: Ints) -> int:
    shape, seen, key, expected = 0, 0, -1, _VALUE
    depth, objects, previous = 0, 0, 0  # `objects` has a bit for each open bracket.
    while 0 <= at < end:
        byte, start, kind = int(text[at]), at, _STRING
        at += 1
        if byte <= _SPACE:
            continue
        if byte in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            may_close = expected == _AFTER_VALUE or previous in (_OPEN_OBJECT, _OPEN_ARRAY)
            if not (depth and may_close) or (byte == _CLOSE_OBJECT) != objects & 1:
                return ODD
            depth, objects, expected = depth - 1, objects >> 1, _AFTER_VALUE
        elif expected == _AFTER_VALUE and byte == _COMMA and depth:
            expected = _KEY if objects & 1 else _VALUE
        elif expected == _AFTER_KEY and byte == _COLON:
            expected = _VALUE
        elif expected == _KEY and byte == _QUOTE:
            at, expected = _past_string(text, at, end), _AFTER_KEY
            if at > start + 2:
                mark = (at - start - 2) << 16 | int(text[start + 1]) << 8 | int(text[at - 2])
                for number in range(len(marks)):
                    key = number if marks[number] == mark else key
        elif expected == _VALUE and depth < _DEEPEST:
            if byte == _QUOTE:
                at, expected = _past_string(text, at, end), _AFTER_VALUE
            elif byte in (_OPEN_OBJECT, _OPEN_ARRAY):
                kind, expected = _NESTED, _KEY if byte == _OPEN_OBJECT else _VALUE
            else:
                (at, kind), expected = _past_scalar(text, start, end), _AFTER_VALUE
            if key >= 0:
                shape |= kind << 4 * key
            if key >= 0 and depth == 1:  # A key that is there twice makes a shape of its own.
                shape, seen = shape | (seen >> key & 1) << 4 * MOST_KEYS, seen | 1 << key
            if kind == _NESTED:
                depth, objects = depth + 1, objects << 1 | (byte == _OPEN_OBJECT)
            key = -1
        else:
            return ODD
        previous = byte
    return shape if at == end and not depth else ODD


@kernel
def find_shapes(text: Bytes, offsets: Ints, marks: Ints, shapes: Out[Ints]) -> None:
    """Give lines equal shapes if the marked keys, up to MOST_KEYS, hold the same kinds of value."""
    for line in range(len(shapes)):
        shapes[line] = _shape(text, offsets[line], offsets[line + 1], marks)
