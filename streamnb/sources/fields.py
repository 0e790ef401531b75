"""The fields that a job reads, and how their names are found."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from streamnb.errors import InputError, some


class Field(NamedTuple):
    name: str
    role: Literal["text", "key", "value"]
    """A key is compared as a label is; a value is only passed through."""
    flag: str | None
    """The option that names it; None if files may lack it."""


def match_name(name: str, names: Collection[str]) -> str | None:
    """The name itself, or else the only one that differs just in case or outer spaces."""
    if name in names:
        return name
    close = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return close[0] if len(close) == 1 else None


def missing_field(source: str, field: Field, found: Iterable[str]) -> InputError:
    names = some((name[:40] for name in found), 20)
    return InputError(
        f"{source}: no field '{field.name}' (found: {names}). Name it with {field.flag}."
    )
