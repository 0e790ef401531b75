"""Features of documents that a Python caller holds in memory."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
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

Document = str | list[str] | tuple[str | list[str], ...] | None

_FEW = 16
_BATCH_BYTES = 2**20
_CONVERTED_AT_ONCE = 2**14
_TEXT, _LISTS = pa.large_binary(), pa.large_list(pa.large_binary())


def features_of(documents: Sequence[Document], options: FeatureOptions) -> Features:
    return extract(_columns(documents), options)


def feature_batches(documents: Iterable[Document], options: FeatureOptions) -> Iterator[Features]:
    """From a list, an array, or a pandas, Polars or Arrow column."""
    if (
        isinstance(documents, list)
        and len(documents) < _FEW
        and all(type(d) is str and len(d) < _BATCH_BYTES for d in documents)
    ):
        # Going through Arrow would take longer than all the rest.
        yield Features.of(tokenise(Texts.from_bytes([_encode(d) for d in documents]), options))
        return
    for columns in _column_batches(documents):
        n_rows = len(columns[0])
        step = max(n_rows * _BATCH_BYTES // (sum(column.nbytes for column in columns) + 1), 1)
        for start in range(0, n_rows, step):
            part = [column[start : start + step] for column in columns]
            if sum(column.nbytes for column in part) > limits.DOCUMENT_BYTES + 2**20:
                raise InputError(
                    f"A document is larger than the limit of {limits.DOCUMENT_BYTES >> 20} MiB."
                )
            yield extract(part, options)


def spellings_of(word: str, options: FeatureOptions) -> list[str]:
    """What a user may mean by a word: as the tokeniser spells it, or exactly as typed."""
    typed = _encode(word).decode()
    folded = unicodedata.normalize("NFC", typed)
    folded = folded.lower().replace("ς", "σ") if options.lowercase else folded
    return [" ".join(folded.split()), typed]


def _column_batches(documents: Any) -> Iterator[list[pa.Array]]:
    if (
        getattr(documents, "ndim", 1) != 1
        or hasattr(documents, "columns")
        or isinstance(documents, dict | bytes)
    ):
        raise InputError("Give a list or one column of documents, not a table or a mapping.")
    if _is_arrow_text(documents):
        column = pa.chunked_array(documents).cast(_TEXT)
        yield from ([chunk] for chunk in column.chunks if len(chunk))
        return
    rows = documents.to_pylist() if hasattr(documents, "to_pylist") else documents
    rows = rows.to_list() if hasattr(rows, "to_list") else list(rows)
    for start in range(0, len(rows), _CONVERTED_AT_ONCE):
        yield _columns(rows[start : start + _CONVERTED_AT_ONCE])


def _is_arrow_text(documents: Any) -> bool:
    kind = str(getattr(documents, "type", None) or getattr(documents, "dtype", "")).lower()
    return hasattr(documents, "__arrow_c_stream__") and kind in ("str", "string", "large_string")


def _columns(documents: Sequence[Any]) -> list[pa.Array]:
    if documents and all(isinstance(document, tuple) for document in documents):
        return [_column(column) for column in zip(*documents, strict=True)]
    return [_column(documents)]


def _column(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, _TEXT, from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        pass
    present = [v for v in values if v is not None and not (isinstance(v, float) and v != v)]
    if all(isinstance(value, str) for value in present):
        return pa.array([_encode(v) if isinstance(v, str) else None for v in values], _TEXT)
    if all(_is_feature_list(value) for value in present):
        lists = [list(map(_encode, v)) if _is_feature_list(v) else None for v in values]
        return pa.array(lists, _LISTS)
    kinds = ", ".join(sorted({type(value).__name__ for value in present}))
    raise InputError(f"Documents must all be strings, or all be lists of strings (found: {kinds}).")


def _is_feature_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray) and all(isinstance(item, str) for item in value)


def _encode(text: str) -> bytes:
    return encodable(text).encode()
