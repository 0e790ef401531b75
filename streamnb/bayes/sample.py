"""The tuning sample: the texts with the lowest hashes, whatever the partitioning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamnb.bayes.counter import Labels
from streamnb.features.extraction import Features
from streamnb.features.texts import Texts
from streamnb.kernels.arrays import Flags, Ints, UInt32s, owners_of, run_offsets, run_sums

MOST_TEXTS = 5_000
MOST_FEATURES = 4_000_000
MOST_FEATURES_IN_TEXT = 100_000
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


class Sampler:
    """Gathers the sample of one task."""

    def __init__(self, hash_bits: int) -> None:
        self._mask = np.uint32((1 << hash_bits) - 1)
        self._parts = [Sample.empty()]
        self._n_rows = 0

    def add(self, features: Features, labels: Labels, learned: Flags | bool) -> None:
        keys = (features.bag_keys() >> 2).view(np.int64)
        is_candidate = keys < self._parts[0].cutoff
        is_candidate &= np.diff(features.offsets) <= MOST_FEATURES_IN_TEXT
        chosen = np.flatnonzero(is_candidate)
        if not len(chosen):
            return
        hashes, offsets = _unpacked(_packed(features.hashes, features.offsets).take(chosen))
        columns = [
            keys[chosen],
            pa.array(labels.names, pa.large_string()).take(labels.codes[chosen]),
            np.ones(len(chosen), np.int64),
            np.broadcast_to(learned, keys.shape)[chosen].astype(np.int64),
            _packed(hashes & self._mask, offsets),
        ]
        self._parts.append(Sample(pa.record_batch(columns, schema=_SCHEMA)))
        self._n_rows += len(chosen)
        if self._n_rows > MOST_TEXTS:
            self._parts, self._n_rows = [Sample.union(self._parts)], 0

    def finish(self) -> Sample:
        return Sample.union(self._parts)
