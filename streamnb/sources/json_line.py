"""Parse one JSONL line with the standard library. This defines what a line means."""

import codecs
import contextlib
import json
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamnb import limits
from streamnb.sources.fields import Field, match_name
from streamnb.strings import encodable

_decode = json.JSONDecoder(strict=False).decode
_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING}"

LONG_TEXT_BYTES = 4 * 2**20
# The closing quote is optional, so that a string cut short is scanned only once.
_STRING = re.compile(rb'(:\s*+)?"((?:[^"\\]++|\\.)*+)("?)')
# Never ends inside a character, an escape or a surrogate pair.
_PIECE = re.compile(
    rb"(?i)(?:[^\\]{1,4096}+[\x80-\xbf]*+|\\ud[89ab]..\\ud[c-f]..|\\u....|\\.){1,256}+"
)


class BadLineError(ValueError):
    """Its message is the cause. It never quotes the line, which may be private."""


class Found(NamedTuple):
    path: tuple[str, ...]
    value: Any


def parse_line(line: bytes) -> dict[str, Any] | None:
    """None if the line is blank. A very long string comes as UTF-8 bytes."""
    if len(line) > LONG_TEXT_BYTES:
        with contextlib.suppress(ValueError):  # Parsing it whole gives the cause and its place.
            return _parse_long(line)
    return _parse_whole(line, _decode)


def _parse_long(line: bytes) -> dict[str, Any] | None:
    """Decode long strings in pieces: one emoji makes a `str` take four bytes a character."""
    set_aside: dict[str, bytes] = {}

    def with_stand_in(match: re.Match[bytes]) -> bytes:
        start, end = match.span(2)
        if not (match[1] and match[3]) or end - start < LONG_TEXT_BYTES:
            return match[0]
        pieces = (_decode(f'"{piece[0].decode()}"') for piece in _PIECE.finditer(line, start, end))
        stand_in = secrets.token_hex()
        set_aside[stand_in] = b"".join(encodable(piece).encode() for piece in pieces)
        return f':"{stand_in}"'.encode()

    def restored(record: dict[str, Any]) -> dict[str, Any]:
        return {k: set_aside.get(v, v) if isinstance(v, str) else v for k, v in record.items()}

    decoder = json.JSONDecoder(strict=False, object_hook=restored)
    return _parse_whole(_STRING.sub(with_stand_in, line), decoder.decode)


def _parse_whole(line: bytes, decode: Callable[[str], Any]) -> dict[str, Any] | None:
    try:
        # Files that were joined with `cat` have byte-order marks in the middle.
        text = line.removeprefix(codecs.BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise BadLineError(f"byte 0x{byte:02x} is not UTF-8 (see --encoding)") from None
    if not text or text.isspace():
        return None
    try:
        record = decode(text)
    except RecursionError:
        raise BadLineError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise BadLineError(f"not valid JSON ({cause} at character {error.pos + 1})") from None
    except ValueError:
        raise BadLineError("a number is too long") from None
    if not isinstance(record, dict):
        raise BadLineError("not a JSON object")
    if text.count("[") + text.count("{") > limits.NESTING and _depth(record) > limits.NESTING:
        raise BadLineError(_TOO_DEEP)
    return record


def _depth(record: dict[str, Any]) -> int:
    depth, level = 0, list[Any]([record])
    while level:
        inner = (
            v for outer in level for v in (outer.values() if isinstance(outer, dict) else outer)
        )
        depth, level = depth + 1, [value for value in inner if isinstance(value, dict | list)]
    return depth


def find_value(name: str, record: dict[str, Any]) -> Found | None:
    """By the whole name, or else by its dotted parts."""
    if key := match_name(name, record):
        return Found((key,), record[key])
    outer, _, inner = name.partition(".")
    key = match_name(outer, record) if inner else None
    if key and isinstance(record[key], dict) and (found := find_value(inner, record[key])):
        return Found((key, *found.path), found.value)
    return None


def find_values(record: dict[str, Any], fields: Sequence[Field]) -> list[Found | None]:
    """Each field's value, checked against its role."""
    values = [find_value(field.name, record) for field in fields]
    return [
        found and Found(found.path, _checked(found.value, field))
        for field, found in zip(fields, values, strict=True)
    ]


def _checked(value: Any, field: Field) -> Any:
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, bytes):
        return value if field.role == "text" else value.decode()
    if value is None or value != value:
        return None
    if field.role == "text":
        if isinstance(value, list) and all(isinstance(item, str | None) for item in value):
            return [item and encodable(item) for item in value]
        hint = f" (name one inside it, as {field.name}.NAME)" if isinstance(value, dict) else ""
        raise BadLineError(f"field '{field.name}' is not text or a list of strings{hint}")
    if field.role == "key" and isinstance(value, dict | list):
        raise BadLineError(f"field '{field.name}' holds several values, not one")
    return value


def whole_lines_size(tail: bytes) -> int:
    """How much of the end of a file is finished: its last line may still be being written."""
    start = tail.rfind(b"\n") + 1
    try:
        parse_line(tail[start:])
    except BadLineError:
        return start
    return len(tail)
