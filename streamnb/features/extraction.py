"""The features of a batch of documents, from any mix of text and ready-made columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamnb.features.texts import SPARE, Texts, span_hashes
from streamnb.features.tokeniser import Spans, tokenise
from streamnb.kernels.arrays import Bytes, Ints, UInt32s, UInt64s, offsets_of, owners_of
from streamnb.kernels.hashing import hash_bags
from streamnb.kernels.spans import gather_spans
from streamnb.options.groups import FeatureOptions


class Features(NamedTuple):
    """Document i has the features `offsets[i]` up to `offsets[i + 1]`."""

    hashes: UInt32s
    offsets: Ints
    text: Bytes
    edges: UInt32s

    @classmethod
    def of(cls, spans: Spans) -> "Features":
        return cls(span_hashes(spans.text, spans.edges), spans.offsets, spans.text, spans.edges)

    def buckets(self, hash_bits: int) -> UInt32s:
        return (self.hashes & np.uint32((1 << hash_bits) - 1)).view(np.uint32)

    def edges_of(self, chosen: Ints) -> UInt32s:
        return self.edges.view(np.uint64).take(chosen).view(np.uint32)

    def spell(self, chosen: Ints) -> pa.Array:
        """The chosen features as strings."""
        edges = self.edges_of(chosen)
        offsets = offsets_of(edges[1::2] - edges[::2])
        data = np.empty(offsets[-1] + len(SPARE), np.uint8)
        gather_spans(self.text, edges, data)
        return Texts(data[: offsets[-1]], offsets).to_arrow()

    def bag_keys(self) -> UInt64s:
        """A hash of each document that is equal for copies."""
        keys = np.empty(len(self.offsets) - 1, np.uint64)
        hash_bags(self.hashes, self.offsets, keys)
        return keys


def extract(columns: Sequence[pa.Array], options: FeatureOptions) -> Features:
    """Each column is large_string, to be tokenised, or a large_list of features as written."""
    parts = [
        _ready_made(column)
        if pa.types.is_large_list(column.type)
        else tokenise(Texts.from_arrow(column), options)
        for column in columns
    ]
    return Features.of(parts[0] if len(parts) == 1 else _side_by_side(parts))


def _ready_made(lists: pa.Array) -> Spans:
    """Null and empty strings are not features."""
    strings = lists.flatten()
    text, edges = Texts.from_arrow(strings).as_spans()
    offsets = offsets_of(lists.value_lengths().fill_null(0).to_numpy())
    is_feature = edges[1::2] > edges[::2]
    features_before = offsets_of(is_feature.view(np.uint8))
    return Spans(text, edges[np.repeat(is_feature, 2)], features_before[offsets])


def _side_by_side(parts: list[Spans]) -> Spans:
    """Give each document its features from every part. No n-gram crosses a column."""
    offsets = np.sum([part.offsets for part in parts], axis=0)
    edges = np.empty(offsets[-1], np.uint64)  # A feature's two edges move as one number.
    free, text_start = offsets[:-1].copy(), 0
    for part in parts:
        shift = (free - part.offsets[:-1])[owners_of(part.offsets)]
        moved = part.edges + np.uint32(text_start)
        edges[shift + np.arange(len(shift))] = moved.view(np.uint64)
        free += np.diff(part.offsets)
        text_start += len(part.text)
    return Spans(np.concatenate([part.text for part in parts]), edges.view(np.uint32), offsets)
