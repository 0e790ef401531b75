"""One spelling for each label, whatever type or format it was saved in."""

import re
import unicodedata
from decimal import Decimal

_WHOLE_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0")


def label_text(value: object) -> str | None:
    """`1`, `1.0` and `"1"` are one label. Null, NaN and blank are none."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        return str(int(value)) if float(value).is_integer() else repr(float(value))
    return str(value)


def untyped_label(text: str | None) -> str | None:
    """A label from CSV or a path, where pandas writes `1.0` and `True` for 1 and true."""
    label = label_text(text)
    if label in ("True", "False", "TRUE", "FALSE"):
        return label.lower()
    return str(int(label[:-2])) if label and _WHOLE_FLOAT.fullmatch(label[:400]) else label
