"""Split text into words and n-grams."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.features.characters import character_table
from streamnb.features.texts import SPARE, Texts
from streamnb.kernels import folding, spans
from streamnb.kernels.arrays import Bytes, Flags, Ints, UInt32s
from streamnb.kernels.vectors import STRIDE
from streamnb.options.groups import FeatureOptions


class Spans(NamedTuple):
    """Where features lie in a text (see `kernels.spans`), and each document's first feature."""

    text: Bytes
    edges: UInt32s
    offsets: Ints


def tokenise(texts: Texts, options: FeatureOptions) -> Spans:
    folded, needs_nfc = _fold(texts, options)
    if needs_nfc is not None:
        mended, _ = _fold(_composed(texts, needs_nfc), options)
        folded = _replaced(folded, needs_nfc, mended)
    words = _words(folded)
    return words if options.ngrams == 1 and not options.char_ngrams else _ngrams(words, options)


def _fold(texts: Texts, options: FeatureOptions) -> tuple[Texts, Flags | None]:
    """Also returns which documents may not be in NFC, or None if all are."""
    n_documents = len(texts.offsets) - 1
    offsets, needs_nfc = np.empty(n_documents + 1, np.int64), np.empty(n_documents, np.bool_)
    size = int(texts.offsets[-1] - texts.offsets[0])
    # Unspaced scripts and punctuation grow up to fourfold. Fresh memory is slow, so a large
    # text with no sign of them tries a tighter fit first.
    may_grow = size < 2**16 or options.punctuation or _has_wide_characters(texts)
    for growth in (4,) if may_grow and size < 2**23 else (1.1, 4):
        folded = np.empty(int(size * growth) + n_documents + 5 * STRIDE, np.uint8)
        flagged = folding.fold(
            *texts,
            *character_table(),
            options.lowercase,
            options.punctuation,
            folded,
            offsets,
            needs_nfc,
        )
        if flagged >= 0:
            break
    return Texts(folded[: offsets[-1] + 2 * STRIDE], offsets), needs_nfc if flagged else None


def _has_wide_characters(texts: Texts) -> bool:
    """Whether many take three bytes or more, going by a few bytes from all over."""
    probes = texts.data[texts.offsets[0] : texts.offsets[-1] : 2**12]
    return bool(np.count_nonzero(probes >= 0xE0) > len(probes) // 200)


def _composed(texts: Texts, chosen: Flags) -> Texts:
    """The chosen texts, in NFC."""
    data, offsets = Texts.from_arrow(texts.to_arrow().filter(pa.array(chosen)))
    blanked = Texts(data.copy(), offsets)
    folding.blank_for_nfc(*blanked, *character_table())
    return Texts.from_arrow(pc.utf8_normalize(blanked.to_arrow(), "NFC"))


def _replaced(folded: Texts, chosen: Flags, others: Texts) -> Texts:
    """Folded text with other documents in the chosen places, and the same zeros around it."""
    strings = pc.replace_with_mask(folded.to_arrow(), pa.array(chosen), others.to_arrow())
    data, offsets = Texts.from_arrow(strings)
    pieces = SPARE[:1], data[offsets[0] : offsets[-1]], SPARE, SPARE
    return Texts(np.concatenate(pieces), offsets - offsets[0] + 1)


def _words(folded: Texts) -> Spans:
    marks = np.empty(len(folded.data) // STRIDE, np.uint64)
    offsets = np.empty_like(folded.offsets)
    n_edges = spans.mark_edges(*folded, marks, offsets)
    edges = np.empty(n_edges + spans.EDGE_SLACK, np.uint32)
    spans.list_edges(marks.view(np.uint8), edges)
    return Spans(folded.data, edges[:n_edges], offsets)


def _ngrams(words: Spans, options: FeatureOptions) -> Spans:
    shortest, longest = options.char_ngrams or (1, 0)
    n_words = len(words.edges) // 2
    n_characters = int(words.edges[1::2].sum() - words.edges[::2].sum()) if longest else 0
    most_word_ngrams = n_words * max(options.ngrams, 1)
    most_char_ngrams = (n_characters + n_words) * (longest - shortest + 1)
    text = np.empty(3 * len(words.text) + n_words, np.uint8)
    edges = np.empty(2 * (most_word_ngrams + most_char_ngrams), np.uint32)
    offsets, recent = np.empty_like(words.offsets), np.zeros(options.ngrams, np.int64)
    count = spans.list_ngrams(
        *words, options.ngrams, shortest, longest, recent, text, edges, offsets
    )
    return Spans(text, edges[: 2 * count], offsets)
