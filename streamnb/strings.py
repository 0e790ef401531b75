"""Make users' text safe to encode and to show."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def encodable(text: str) -> str:
    """A lone surrogate cannot be UTF-8; a space separates words as it would."""
    return text if text.isascii() else _SURROGATE.sub(" ", text)


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith(("ss", "ch")) else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
