"""The tuning sample: the texts with the lowest hashes, whatever the partitioning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamnb.bayes.counter import Labels
from streamnb.features.extraction import Features
from streamnb.features.texts import Texts
from streamnb.kernels.arrays import (
    Flags,
    Ints,
    UInt32s,
    offsets_of,
    owners_of,
    run_offsets,
    run_sums,
)

MOST_TEXTS = 5_000
MOST_FEATURES = 4_000_000
MOST_FEATURES_IN_TEXT = 100_000
_FEW = 100
_NO_CUTOFF = 2**63 - 1

_SCHEMA = pa.schema(
    {
        "key": pa.int64(),
        "label": pa.large_string(),
        "copies": pa.int64(),
        "learned": pa.int64(),
        "buckets": pa.large_binary(),  # As uint32s: Arrow copies bytes far faster than lists.
    }
)


@dataclass(frozen=True, eq=False)
class Sample:
    """A row for each (text, label), sorted by the text's key.

    It has how many copies were read, how many of those the model has learned, and the
    text's buckets with repeats.
    """

    rows: pa.RecordBatch
    cutoff: int = _NO_CUTOFF
    """Every text read whose key is below this is here, and no other."""

    @classmethod
    def empty(cls) -> "Sample":
        return cls(pa.record_batch([pa.nulls(0, field.type) for field in _SCHEMA], schema=_SCHEMA))

    @classmethod
    def union(cls, parts: Sequence["Sample"]) -> "Sample":
        rows = pa.concat_batches([cls.empty().rows, *(part.rows for part in parts)])
        cutoff = min((part.cutoff for part in parts), default=_NO_CUTOFF)
        keys = rows["key"].to_numpy()
        labels = rows["label"].dictionary_encode().indices.to_numpy()
        order = np.lexsort((labels, keys))
        order = order[keys[order] < cutoff]
        if not len(order):
            return cls(cls.empty().rows, cutoff)
        pairs = np.union1d(run_offsets(keys[order]), run_offsets(labels[order]))
        firsts = order[pairs[:-1]]
        texts = firsts[run_offsets(keys[firsts])[:-1]]
        sizes = np.cumsum(np.diff(Texts.from_arrow(rows["buckets"]).offsets)[texts]) // 4
        n_texts = min(MOST_TEXTS, int(sizes.searchsorted(MOST_FEATURES, "right")))
        if n_texts < len(texts):
            cutoff = int(keys[texts[n_texts]])
        n_rows = keys[firsts].searchsorted(cutoff)
        kept = rows.take(firsts[:n_rows])
        for name in ("copies", "learned"):
            totals = run_sums(rows[name].to_numpy()[order], pairs)[:n_rows]
            kept = kept.set_column(_SCHEMA.get_field_index(name), name, pa.array(totals))
        return cls(kept, cutoff)

    def __len__(self) -> int:
        return len(self.rows)

    def buckets(self) -> tuple[UInt32s, Ints]:
        """All rows' buckets, and the offset of each row in them."""
        return _unpacked(self.rows["buckets"])

    def unordered(self) -> "Sample":
        """Sort each text's buckets, so that no sentence can be read back from them."""
        buckets, offsets = self.buckets()
        ordered = np.sort(owners_of(offsets) << 32 | buckets).astype(np.uint32)
        packed = _packed(ordered, offsets)
        return Sample(self.rows.set_column(len(_SCHEMA) - 1, "buckets", packed), self.cutoff)


def _packed(buckets: UInt32s, offsets: Ints) -> pa.Array:
    return Texts(buckets.view(np.uint8), 4 * offsets).to_arrow().view(pa.large_binary())


def _unpacked(packed: pa.Array) -> tuple[UInt32s, Ints]:
    data, offsets = Texts.from_arrow(packed)
    return data[offsets[0] : offsets[-1]].view(np.uint32), (offsets - offsets[0]) // 4


class _Candidates(NamedTuple):
    keys: Ints
    labels: np.ndarray
    learned: Flags
    hashes: pa.Array


class Sampler:
    """Gathers the sample of one task. Most candidates are soon beaten, so they wait unbuilt."""

    def __init__(self, hash_bits: int) -> None:
        self._mask = np.uint32((1 << hash_bits) - 1)
        self._sample, self._cutoff = Sample.empty(), _NO_CUTOFF
        self._waiting: list[_Candidates] = []
        self._lowest_keys = np.zeros(0, np.int64)
        self._n_unranked = self._n_features = 0

    def add(self, features: Features, labels: Labels, learned: Flags | bool) -> None:
        keys, offsets = (features.bag_keys() >> 2).view(np.int64), features.offsets
        chosen = np.flatnonzero(keys < self._cutoff)
        chosen = chosen[offsets[chosen + 1] - offsets[chosen] <= MOST_FEATURES_IN_TEXT]
        if not len(chosen):
            return
        if len(chosen) < _FEW:  # For so few, Arrow's call costs more than the copying.
            texts = [features.hashes[offsets[doc] : offsets[doc + 1]] for doc in chosen.tolist()]
            hashes = _packed(np.concatenate(texts), offsets_of(np.array(list(map(len, texts)))))
        else:
            hashes = _packed(features.hashes, offsets).take(chosen)
        names = np.array(labels.names, object)[labels.codes[chosen]]
        is_learned = np.full(len(chosen), learned) if isinstance(learned, bool) else learned[chosen]
        self._waiting.append(_Candidates(keys[chosen], names, is_learned, hashes))
        self._n_unranked += 1
        self._n_features += hashes.buffers()[2].size // 4 + 8 * len(chosen)
        if self._n_features > 2 * MOST_FEATURES:
            self._build()
        elif self._n_unranked * len(chosen) > MOST_TEXTS // 4:
            self._lower_cutoff()

    def finish(self) -> Sample:
        self._build()
        return self._sample

    def _lower_cutoff(self) -> None:
        unranked = (waiting.keys for waiting in self._waiting[-self._n_unranked :])
        keys = np.sort(np.concatenate([self._lowest_keys, *unranked]))
        self._lowest_keys = keys[run_offsets(keys)[:-1]][: MOST_TEXTS + 1]
        if len(self._lowest_keys) > MOST_TEXTS:
            self._cutoff = min(self._cutoff, int(self._lowest_keys[-1]))
        self._n_unranked = 0

    def _build(self) -> None:
        if not self._waiting:
            return
        keys, names, learned, hashes = zip(*self._waiting, strict=True)
        kept = np.flatnonzero(np.concatenate(keys) < self._cutoff)
        buckets, offsets = _unpacked(pa.concat_arrays(hashes).take(kept))
        columns = [
            np.concatenate(keys)[kept],
            np.concatenate(names)[kept],
            np.ones(len(kept), np.int64),
            np.concatenate(learned)[kept].astype(np.int64),
            _packed(buckets & self._mask, offsets),
        ]
        fresh = Sample(pa.record_batch(columns, schema=_SCHEMA), self._cutoff)
        self._sample = Sample.union([self._sample, fresh])
        self._cutoff, self._waiting = self._sample.cutoff, []
        self._n_unranked = self._n_features = 0
