"""Features of documents that a Python caller holds in memory."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb import limits
from streamnb.errors import InputError
from streamnb.features.extraction import Features, extract
from streamnb.features.texts import Texts
from streamnb.features.tokeniser import tokenise
from streamnb.options.groups import FeatureOptions
from streamnb.strings import encodable

Document = str | list[str] | tuple[str | list[str] | None, ...] | None

_VARIATION_SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_FEW = 16
_BATCH_BYTES = 2**20
_CONVERTED_AT_ONCE = 2**13
_TEXT, _LISTS = pa.large_binary(), pa.large_list(pa.large_binary())
_TEXT_TYPES = ("str", "string", "large_string", "string_view", "string[pyarrow]")


def features_of(documents: Sequence[Document], options: FeatureOptions) -> Features:
    return _extract(_columns(documents), options)


def feature_batches(documents: Iterable[Document], options: FeatureOptions) -> Iterator[Features]:
    """From any iterable, or a NumPy, pandas, Polars or Arrow column, a little at a time."""
    if (
        isinstance(documents, list)
        and 0 < len(documents) < _FEW
        and all(type(text) is str and len(text) < _BATCH_BYTES for text in documents)
    ):
        # Going through Arrow would take longer than all the rest.
        texts = Texts.from_bytes([_encode(text) for text in documents])
        yield Features.of(tokenise(texts, options))
        return
    for columns in _column_batches(documents):
        yield from (_extract(part, options) for part in _small_parts(columns))


def folded(text: str, options: FeatureOptions) -> str:
    """In the tokeniser's normal form and case, but not split."""
    composed = _VARIATION_SELECTOR.sub("", unicodedata.normalize("NFC", text))
    return composed.lower().replace("ς", "σ") if options.lowercase else composed


def spellings_of(word: str, options: FeatureOptions) -> list[str]:
    """What a user may mean by a word: as the tokeniser spells it, or exactly as typed."""
    typed = encodable(word)
    return [" ".join(folded(typed, options).split()), typed]


def _extract(columns: list[pa.Array], options: FeatureOptions) -> Features:
    if len(columns[0]) == 1 and _size(columns) > limits.DOCUMENT_BYTES + _BATCH_BYTES:
        raise InputError(
            f"A document is larger than the limit of {limits.DOCUMENT_BYTES >> 20} MiB."
        )
    return extract(columns, options)


def _size(columns: list[pa.Array]) -> int:
    return sum(column.nbytes for column in columns)


def _small_parts(columns: list[pa.Array]) -> Iterator[list[pa.Array]]:
    """Halve until a part fits the processor's cache or is one document, however sizes vary."""
    middle = len(columns[0]) // 2
    if not middle or _size(columns) <= _BATCH_BYTES:
        yield columns
    else:
        yield from _small_parts([column[:middle] for column in columns])
        yield from _small_parts([column[middle:] for column in columns])


def _column_batches(documents: Any) -> Iterator[list[pa.Array]]:
    _check_is_a_column(documents)
    if _is_arrow_text(documents):
        column = pa.chunked_array([documents] if isinstance(documents, pa.Array) else documents)
        yield from ([chunk.cast(_TEXT)] for chunk in column.chunks if len(chunk))
        return
    is_arrow = isinstance(documents, pa.Array | pa.ChunkedArray)
    rows = documents.to_pylist() if is_arrow else documents
    # Iterating over a Polars column of lists would give a Series for each.
    remaining = iter(rows.to_list() if hasattr(type(rows), "to_list") else rows)
    while batch := list(islice(remaining, _CONVERTED_AT_ONCE)):
        yield _columns(batch)


def _check_is_a_column(documents: Any) -> None:
    # Asked of the type, because a pandas Series answers for the labels of its index too.
    is_table = hasattr(type(documents), "columns") or getattr(documents, "ndim", 1) != 1
    is_iterable = isinstance(documents, Iterable | pa.Array | pa.ChunkedArray)
    if is_table or not is_iterable or isinstance(documents, str | bytes | Mapping):
        raise InputError(
            f"Give a list, or a column such as frame['text'], not a {type(documents).__name__}. "
            "For several text columns, give a tuple for each document."
        )


def _is_arrow_text(documents: Any) -> bool:
    """Whether Arrow can take the text as it lies, with no Python string for each document."""
    if isinstance(documents, pa.Array | pa.ChunkedArray):
        return str(documents.type) in _TEXT_TYPES
    kind = getattr(documents, "dtype", None)
    is_in_python = getattr(kind, "storage", None) == "python"  # May hold lone surrogates.
    is_shared = hasattr(documents, "__arrow_c_stream__") and not is_in_python
    return is_shared and str(kind).lower() in _TEXT_TYPES


def _columns(documents: Sequence[Any]) -> list[pa.Array]:
    first = next((document for document in documents if not _is_missing(document)), None)
    if not isinstance(first, tuple):
        return [_column(documents)]
    rows = [(None,) * len(first) if _is_missing(row) else row for row in documents]
    if not first or not all(isinstance(row, tuple) and len(row) == len(first) for row in rows):
        raise InputError("With several text columns, each document is a tuple of one length.")
    return [_column(column) for column in zip(*rows, strict=True)]


def _column(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, _TEXT, from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        pass  # Ready-made features, a lone surrogate, or something that is no document.
    present = [value for value in values if not _is_missing(value)]
    if all(isinstance(value, str) for value in present):
        return pa.array([_encode(v) if isinstance(v, str) else None for v in values], _TEXT)
    if all(_is_feature_list(value) for value in present):
        lists = [None if _is_missing(v) else [_encode(item) for item in v] for v in values]
        return pa.array(lists, _LISTS)
    kinds = ", ".join(sorted({type(value).__name__ for value in present}))
    raise InputError(f"Documents must all be strings, or all be lists of strings (found: {kinds}).")


def _is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA."""
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


def _is_feature_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray) and all(isinstance(item, str) for item in value)


def _encode(text: str) -> bytes:
    return encodable(text).encode()
